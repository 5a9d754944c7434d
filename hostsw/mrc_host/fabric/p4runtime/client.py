"""The fabric manager's side of P4Runtime."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Self

import grpc
from google.protobuf import json_format
from google.rpc import status_pb2
from p4.v1 import p4runtime_pb2 as pb
from p4.v1 import p4runtime_pb2_grpc

from mrc_host.errors import MrcError
from mrc_host.fabric.p4info import Entry, P4Info
from mrc_host.fabric.p4runtime.codec import Codec, Message
from mrc_p4 import CompiledProgram

DEVICE_ID = 1
"""What p4runtime-shell asks for unless it is told otherwise."""

_PATIENCE_S = 60
_BATCH = 100
"""Updates in one request. Their errors must fit gRPC's 8 KiB of metadata."""


class P4RuntimeError(MrcError):
    """The switch did not answer, or refused."""


class Client:
    """A session with one switch, at a gRPC address such as `unix:/run/leaf.sock` or `127.0.0.1:9559`.

    The default election id is the lowest, so that any other controller can take over. Reads still work then.
    """

    def __init__(self, address: str, election_id: int = 1) -> None:
        self._channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self._stub = p4runtime_pb2_grpc.P4RuntimeStub(self._channel)
        high, low = divmod(election_id, 1 << 64)
        self._identity = {"device_id": DEVICE_ID, "election_id": {"high": high, "low": low}}
        self._schema: tuple[P4Info, Codec] | None = None
        self._requests: SimpleQueue[Message] = SimpleQueue()
        self._requests.put(pb.StreamMessageRequest(arbitration=self._identity))
        try:
            with _errors():
                # The session lasts as long as this stream. The switch's first word is on who is primary.
                self._stream = self._stub.StreamChannel(iter(self._requests.get, None))
                next(self._stream)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._requests.put(None)
        self._channel.close()

    def load(self, program: CompiledProgram) -> None:
        """Replace the switch's pipeline. Its tables are empty afterwards."""
        request = pb.SetForwardingPipelineConfigRequest(action="VERIFY_AND_COMMIT", **self._identity)
        json_format.ParseDict(program.p4info, request.config.p4info, ignore_unknown_fields=True)
        request.config.p4_device_config = json.dumps(program.bmv2_json).encode()
        with _errors():
            self._stub.SetForwardingPipelineConfig(request, timeout=_PATIENCE_S)
        self._schema = P4Info(program.p4info), Codec(program.p4info)

    def install(self, entries: Iterable[Entry]) -> None:
        """Add entries. If one does not fit P4Info, raise ValueError and add none."""
        self._write("INSERT", list(entries))

    def remove(self, entries: Iterable[Entry]) -> None:
        self._write("DELETE", list(entries))

    def _write(self, kind: str, entries: list[Entry]) -> None:
        p4info, codec = self._learn()
        p4info.check(entries)
        for first in range(0, len(entries), _BATCH):
            batch = entries[first : first + _BATCH]
            request = pb.WriteRequest(**self._identity)
            for entry in batch:
                request.updates.add(type=kind, entity={"table_entry": codec.encode(entry)})
            with _errors(batch):
                self._stub.Write(request, timeout=_PATIENCE_S)

    def entries(self) -> list[Entry]:
        _, codec = self._learn()
        return [codec.decode(each.table_entry) for each in self._read([{"table_entry": {}}])]

    def read_counter(self, name: str, cells: int) -> list[tuple[int, int]]:
        """(packets, bytes) of the first `cells` cells of a counter array."""
        _, codec = self._learn()
        counter = codec.counters[name]
        if cells > int(counter["size"]):
            raise ValueError(f"{name} has {counter['size']} cells, not {cells}")
        wanted = [{"counter_id": counter["id"], "index": {"index": index}} for index in range(cells)]
        read = self._read([{"counter_entry": each} for each in wanted])
        data = {each.counter_entry.index.index: each.counter_entry.data for each in read}
        return [(data[index].packet_count, data[index].byte_count) for index in range(cells)]

    def _learn(self) -> tuple[P4Info, Codec]:
        """What this client has loaded, or else what the switch runs."""
        if self._schema is None:
            request = pb.GetForwardingPipelineConfigRequest(
                device_id=DEVICE_ID, response_type="P4INFO_AND_COOKIE"
            )
            with _errors():
                response = self._stub.GetForwardingPipelineConfig(request, timeout=_PATIENCE_S)
            p4info = json_format.MessageToDict(response.config.p4info)
            self._schema = P4Info(p4info), Codec(p4info)
        return self._schema

    def _read(self, entities: list[Message]) -> list[Message]:
        with _errors():
            request = pb.ReadRequest(device_id=DEVICE_ID, entities=entities)
            return [each for part in self._stub.Read(request, timeout=_PATIENCE_S) for each in part.entities]


@contextmanager
def _errors(batch: Iterable[Entry] = ()) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        # A write that failed has a verdict for each of its updates in the trailer (12.3).
        trailer = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
        for entry, detail in zip(batch, status_pb2.Status.FromString(trailer).details, strict=False):
            if (verdict := pb.Error.FromString(detail.value)).canonical_code:
                raise P4RuntimeError(f"{entry.table}, entry {dict(entry.match)}: {verdict.message}") from None
        raise P4RuntimeError(f"{error.code().name}: {error.details()}") from None
