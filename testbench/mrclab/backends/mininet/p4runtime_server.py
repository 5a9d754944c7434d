"""A P4Runtime server for one switch: arbitration, the pipeline's config, table entries and counters.

Anything else is answered with UNIMPLEMENTED. Section numbers are those of the P4Runtime specification.
"""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, Protocol

import grpc
from google.protobuf import json_format
from google.rpc import status_pb2
from grpc import StatusCode
from p4.v1 import p4runtime_pb2 as pb
from p4.v1 import p4runtime_pb2_grpc

from mrc_host.fabric.p4info import Entry, P4Info
from mrc_host.fabric.p4runtime.client import DEVICE_ID
from mrc_host.fabric.p4runtime.codec import Codec, Message, Node
from mrc_p4 import CompiledProgram
from mrclab.backends.mininet.p4runtime_election import Election

_THREADS = 32
"""Each controller's stream keeps one."""


class Pipeline(Protocol):
    """A program that is running in a switch. Only one thread calls it at a time."""

    def update(self, old: Entry | None, new: Entry | None) -> None:
        """Take out `old` and put in `new`, with no packet in between. ValueError leaves all as it was."""

    def read_counter(self, name: str, cells: int) -> list[tuple[int, int]]:
        """(packets, bytes) of the first `cells` cells of a counter array."""


Load = Callable[[CompiledProgram], Pipeline]
"""Makes the switch run a program, with empty tables. ValueError leaves the last one running."""


@contextmanager
def serve(address: str, load: Load) -> Iterator[None]:
    """Answer at a gRPC address for as long as the context lasts. Nobody is authenticated."""
    server = grpc.server(ThreadPoolExecutor(_THREADS), maximum_concurrent_rpcs=_THREADS)
    p4runtime_pb2_grpc.add_P4RuntimeServicer_to_server(_Service(load), server)
    server.add_insecure_port(address)
    server.start()
    try:
        yield
    finally:
        server.stop(None).wait()


class _Refusal(Exception):
    def __init__(self, code: StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def _code(error: Exception) -> StatusCode:
    return error.code if isinstance(error, _Refusal) else StatusCode.INVALID_ARGUMENT


class _Entities:
    """What a controller can write and read in one pipeline. Reads of entries are answered from a copy."""

    def __init__(self, config: Message, p4info: Node, pipeline: Pipeline) -> None:
        self.config = config
        self._p4info, self._codec = P4Info(p4info), Codec(p4info)
        self._pipeline = pipeline
        self._entries: dict[object, Entry] = {}

    def write(self, update: Message) -> None:
        if not update.entity.HasField("table_entry"):
            raise _Refusal(StatusCode.UNIMPLEMENTED, "only table entries can be written")
        if update.type not in (pb.Update.INSERT, pb.Update.MODIFY, pb.Update.DELETE):
            raise ValueError("an update must insert, modify or delete")
        entry = self._decode(update.entity.table_entry)
        old = self._entries.get(_identity(entry))
        if update.type == pb.Update.INSERT and old:
            raise _Refusal(StatusCode.ALREADY_EXISTS, "an installed entry has the same match")
        if update.type != pb.Update.INSERT and not old:
            raise _Refusal(StatusCode.NOT_FOUND, "no installed entry has that match")
        if update.type == pb.Update.DELETE:
            self._pipeline.update(old, None)
            del self._entries[_identity(entry)]
        else:
            self._p4info.check([entry])
            self._pipeline.update(old, entry)
            self._entries[_identity(entry)] = entry

    def read(self, entity: Message) -> Iterable[Message]:
        if entity.HasField("table_entry"):
            return [{"table_entry": self._codec.encode(each)} for each in self._select(entity.table_entry)]
        if entity.HasField("counter_entry"):
            return [{"counter_entry": each} for each in self._cells(entity.counter_entry)]
        raise _Refusal(StatusCode.UNIMPLEMENTED, "only table entries and counters can be read")

    def _decode(self, message: Message) -> Entry:
        # Better refused than accepted and ignored.
        unknown = {field.name for field, _ in message.ListFields()} - {
            "table_id",
            "match",
            "action",
            "priority",
        }
        if (kind := message.action.WhichOneof("type")) not in (None, "action", "action_profile_action_set"):
            unknown.add(kind)
        if unknown:
            raise _Refusal(StatusCode.UNIMPLEMENTED, f"{min(unknown)} is not supported")
        return self._codec.decode(message)

    def _select(self, message: Message) -> list[Entry]:
        """What a read leaves out is a wildcard."""
        if not message.ListFields():
            return list(self._entries.values())
        wanted = self._decode(message)
        return [
            entry
            for entry in self._entries.values()
            if entry.table == wanted.table
            and wanted.match in ({}, entry.match)
            and wanted.priority in (0, entry.priority)
            and wanted.action in ("", entry.action)
        ]

    def _cells(self, message: Message) -> Iterator[Message]:
        counters = self._codec.counters
        for counter in [counters[message.counter_id]] if message.counter_id else counters.nodes:
            indices = range(int(counter["size"]))
            if message.HasField("index"):
                if message.index.index not in indices:
                    raise _Refusal(StatusCode.OUT_OF_RANGE, f"{counter['name']} has {len(indices)} cells")
                indices = indices[message.index.index :][:1]
            cells = self._pipeline.read_counter(counter["name"], indices.stop)
            for index in indices:
                data = dict(zip(("packet_count", "byte_count"), cells[index], strict=True))
                yield {"counter_id": counter["id"], "index": {"index": index}, "data": data}


def _identity(entry: Entry) -> object:
    return entry.table, frozenset(entry.match.items()), entry.priority


class _Service(p4runtime_pb2_grpc.P4RuntimeServicer):
    def __init__(self, load: Load) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._election = Election()
        self._loaded: _Entities | None = None

    def Capabilities(self, request: Message, context: Any) -> Message:
        return pb.CapabilitiesResponse(p4runtime_api_version="1.4.1")

    def StreamChannel(self, requests: Iterator[Message], context: Any) -> Iterator[Message]:
        # A thread listens, so that this one can pass on what other controllers' comings and goings cause.
        replies: SimpleQueue[Message] = SimpleQueue()
        threading.Thread(target=self._listen, args=(requests, replies), daemon=True).start()
        for reply in iter(replies.get, None):
            if isinstance(reply, Exception):
                context.abort(_code(reply), str(reply))
            yield reply

    def SetForwardingPipelineConfig(self, request: Message, context: Any) -> Message:
        with self._answering(request, context, writes=True):
            if request.action != request.VERIFY_AND_COMMIT:
                raise _Refusal(StatusCode.UNIMPLEMENTED, "the only action is VERIFY_AND_COMMIT")
            p4info = json_format.MessageToDict(request.config.p4info)
            pipeline = self._load(CompiledProgram(json.loads(request.config.p4_device_config), p4info))
            self._loaded = _Entities(request.config, p4info, pipeline)
        return pb.SetForwardingPipelineConfigResponse()

    def GetForwardingPipelineConfig(self, request: Message, context: Any) -> Message:
        with self._answering(request, context):
            response = pb.GetForwardingPipelineConfigResponse(config=self._entities.config)
        if request.response_type not in (request.ALL, request.P4INFO_AND_COOKIE):
            response.config.ClearField("p4info")
        if request.response_type not in (request.ALL, request.DEVICE_CONFIG_AND_COOKIE):
            response.config.ClearField("p4_device_config")
        return response

    def Write(self, request: Message, context: Any) -> Message:
        with self._answering(request, context, writes=True):
            if request.atomicity != request.CONTINUE_ON_ERROR:
                raise _Refusal(StatusCode.UNIMPLEMENTED, "the only atomicity is CONTINUE_ON_ERROR")
            entities, verdicts = self._entities, []
            for update in request.updates:
                try:
                    entities.write(update)
                    verdicts.append(pb.Error())
                except (_Refusal, ValueError) as error:
                    verdicts.append(pb.Error(canonical_code=_code(error).value[0], message=str(error)))
            if any(verdict.canonical_code for verdict in verdicts):
                # The call fails as UNKNOWN, with a verdict for each update in its trailer (12.3).
                status = status_pb2.Status(code=StatusCode.UNKNOWN.value[0], message="an update failed")
                for verdict in verdicts:
                    status.details.add().Pack(verdict)
                context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
                raise _Refusal(StatusCode.UNKNOWN, status.message)
        return pb.WriteResponse()

    def Read(self, request: Message, context: Any) -> Iterator[Message]:
        with self._answering(request, context):
            found = [each for entity in request.entities for each in self._entities.read(entity)]
        yield pb.ReadResponse(entities=found)

    @property
    def _entities(self) -> _Entities:
        if self._loaded is None:
            raise _Refusal(StatusCode.FAILED_PRECONDITION, "no pipeline has been set")
        return self._loaded

    @contextmanager
    def _answering(self, request: Message, context: Any, *, writes: bool = False) -> Iterator[None]:
        try:
            with self._lock:
                _check_device(request)
                if writes and (request.role or not self._election.permits(request)):
                    raise _Refusal(StatusCode.PERMISSION_DENIED, "only the primary controller may write")
                yield
        except (_Refusal, ValueError) as error:
            context.abort(_code(error), str(error))

    def _listen(self, requests: Iterator[Message], replies: SimpleQueue[Message]) -> None:
        try:
            with suppress(grpc.RpcError):  # the controller has gone
                for request in requests:
                    if not request.HasField("arbitration") or request.arbitration.role.name:
                        raise _Refusal(
                            StatusCode.UNIMPLEMENTED, "only the default role's arbitration is known"
                        )
                    _check_device(request.arbitration)
                    with self._lock:
                        self._election.stand(replies.put, request.arbitration)
        except (_Refusal, ValueError) as error:
            replies.put(error)
        finally:
            with self._lock:
                self._election.leave(replies.put)
            replies.put(None)


def _check_device(message: Message) -> None:
    if message.device_id != DEVICE_ID:
        raise _Refusal(StatusCode.NOT_FOUND, f"this is device {DEVICE_ID}, not {message.device_id}")
