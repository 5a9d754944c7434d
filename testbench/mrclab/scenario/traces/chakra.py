"""MLCommons Chakra's execution traces, a file for each rank. The numbers are those of its et_def.proto."""

import json
import struct
from array import array
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mrc_host.collectives import Algorithm
from mrclab.errors import InputError
from mrclab.scenario.graphs.calls import Call
from mrclab.scenario.graphs.script import Kind, Names, Role
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.traces import wire
from mrclab.scenario.traces.files import MAX_NODE_BYTES, MAX_NODE_PS, check_count
from mrclab.scenario.units import US

FORM = "node {number} ({name!r})"

_ID, _NAME, _TYPE, _CONTROL, _DATA, _DURATION, _INPUTS, _ATTRIBUTE = 1, 2, 3, 4, 5, 7, 8, 10
_INVALID, _METADATA, _SEND, _RECEIVE, _COLLECTIVE = 0, 1, 5, 6, 7
_COLLECTIVES = (
    *("all_reduce", "reduce", "all_gather", "gather", "scatter", "broadcast", "all_to_all"),
    *("reduce_scatter", "reduce_scatter", "barrier"),
)
_WANTED = frozenset(
    b"comm_type comm_size comm_src comm_dst comm_tag pg_name is_cpu_op num_ops stream tid".split()
)
_OF_PYTORCH = b"rf_id"
_FIXED = {3: "<d", 5: "<f", 19: "<I", 21: "<Q", 23: "<i", 25: "<q"}
_SIGNED, _ZIGZAG = (7, 9), (15, 17)
_LONGEST_NAME = 80


def count_nodes(files: Mapping[int, Path]) -> None:
    """Far quicker than reading them, so that too many are refused soon."""
    nodes = -len(files)
    for path in files.values():
        with suppress(*wire.DAMAGE):  # reading will say where
            for _ in wire.messages(path):
                nodes += 1
                check_count(path, nodes)


class Reader:
    def __init__(self, ranks: int, algorithm: Algorithm, tflops: float) -> None:
        self.names = Names()
        self.groups: dict[str, list[int]] = {}
        """As PyTorch has recorded them. One without ranks has all."""
        self.notes: dict[str, None] = {}
        self._ranks, self._algorithm, self._tflops = ranks, algorithm, tflops
        self._streams: dict[tuple[object, ...], int] = {}

    def read(self, path: Path, rank: int) -> Role:
        role, of_pytorch = Role(), False
        edges = {field: (array("Q"), array("i")) for field in (_DATA, _CONTROL)}
        try:
            messages = wire.messages(path)
            if not _is_metadata(next(messages, None)):
                raise EOFError
            for position, message in enumerate(messages):
                node: dict[int, Any] = {}
                attributes: dict[bytes, Any] = {}
                for field, value in wire.fields(message):
                    if field == _ATTRIBUTE:
                        if (name := value[2 : 2 + value[1]]) in _WANTED:
                            attributes[name] = _value_of(value)
                        elif name == _OF_PYTORCH:
                            of_pytorch = True
                    elif field == _DATA or (field == _CONTROL and not of_pytorch):
                        awaited, waiters = edges[field]
                        awaited.extend(numbers := wire.numbers(value))
                        waiters.extend([position] * len(numbers))
                    else:
                        node[field] = value
                self._add(role, rank, node, attributes)
            if of_pytorch:  # a node's control dependency is then its caller, which ends after it
                del edges[_CONTROL]
            self._connect(role, edges)
        except Invalid as error:
            raise InputError(f"{path}: rank {rank}, {error}") from None
        except (*wire.DAMAGE, struct.error):
            if not role:
                raise InputError(
                    f"{path}: this is not a Chakra trace in protobuf, or it is damaged"
                ) from None
            raise InputError(
                f"{path}: rank {rank}: it is cut short or damaged after node {role.numbers[-1]}"
            ) from None
        return role

    def _add(self, role: Role, rank: int, node: dict[int, Any], attributes: dict[bytes, Any]) -> None:
        number, kind, on_cpu = node.get(_ID, 0), node.get(_TYPE, _INVALID), attributes.get(b"is_cpu_op", 0)
        text = node.get(_NAME, b"")[:_LONGEST_NAME].decode(errors="replace")
        name = self.names[text]
        try:
            if kind in (_INVALID, _METADATA):
                self._note_groups(node.get(_INPUTS, b""))
                role.add(Kind.MARK, name, number=number)
            # PyTorch's call that launches a collective has that type too, but no size.
            elif kind in (_SEND, _RECEIVE, _COLLECTIVE) and (not on_cpu or b"comm_size" in attributes):
                self._add_communication(role, rank, kind, name, number, attributes)
            else:
                time_ps = node.get(_DURATION, 0) * US or round(attributes.get(b"num_ops", 0) / self._tflops)
                if not 0 <= time_ps <= MAX_NODE_PS:
                    raise Invalid("a node can take an hour at most")
                where = on_cpu, attributes.get(b"stream"), attributes.get(b"tid")
                stream = self._streams.setdefault(where, len(self._streams))
                role.add(Kind.CPU if on_cpu else Kind.GPU, name, time_ps, stream, number=number)
        except Invalid as error:
            raise Invalid(f"{FORM.format(number=number, name=text)}: {error}") from None

    def _add_communication(
        self, role: Role, rank: int, kind: int, name: int, number: int, attributes: dict[bytes, Any]
    ) -> None:
        def needed(key: str, limit: int) -> int:
            if (value := attributes.get(key.encode())) is None:
                raise Invalid(f"it has no {key}")
            if not isinstance(value, int | float) or not 0 <= value < limit:
                raise Invalid(f"its {key} is {value!r}, and must be from 0 to {limit - 1:,}")
            return int(value)

        if kind == _COLLECTIVE:
            collective = _COLLECTIVES[needed("comm_type", len(_COLLECTIVES))]
            size = 0 if collective == "barrier" else needed("comm_size", MAX_NODE_BYTES + 1)
            team = str(attributes.get(b"pg_name", ""))
            call = Call(name=collective, team=team, algorithm=self._algorithm, sized_by_input=True)
            role.add_collective(call, name, size, number)
        else:
            size = needed("comm_size", MAX_NODE_BYTES + 1)
            peer = needed("comm_dst" if kind == _SEND else "comm_src", self._ranks)
            own = Kind.SEND if kind == _SEND else Kind.RECEIVE
            role.add(own, name, size, peer - rank, int(attributes.get(b"comm_tag", 0)) % (1 << 63), number)

    def _note_groups(self, inputs: bytes) -> None:
        """PyTorch lists them as JSON, inside the text of a list of arguments."""
        text = dict(wire.fields(inputs)).get(1)
        if isinstance(text, bytes) and b"pg_name" in text:
            try:
                for each in json.loads(text[2:-2]):
                    self.groups[str(each["pg_name"])] = [*map(int, each["ranks"])]
            except (ValueError, KeyError, TypeError):
                self.notes["its list of process groups cannot be read, and is ignored"] = None

    def _connect(self, role: Role, edges: "Mapping[int, tuple[array[int], array[int]]]") -> None:
        if not role:
            return
        order = np.argsort(role.numbers, kind="stable")
        ids = np.asarray(role.numbers)[order]
        if (twice := ids[1:][ids[1:] == ids[:-1]]).size:
            raise Invalid(f"node {twice[0]}: two nodes have this id")
        for field, (awaited, waiters) in edges.items():
            places = np.searchsorted(ids, awaited).clip(max=len(ids) - 1)
            known = ids[places] == awaited
            if not known.all():
                edge = int(known.argmin())
                if field == _DATA:
                    raise Invalid(
                        f"node {role.numbers[waiters[edge]]}: it depends on node {awaited[edge]}, "
                        "which is not in the file"
                    )
                self.notes["control dependencies on nodes that it does not have are ignored"] = None
            role.events.frombytes((2 * order[places[known]] + 1).astype(np.int32).tobytes())
            role.waiters.frombytes(np.asarray(waiters)[known].tobytes())


def _is_metadata(message: bytes | None) -> bool:
    """It has a version and attributes. A node in its place would have an id or a type."""
    return message is not None and all(
        field in (1, 2) and isinstance(value, bytes) for field, value in wire.fields(message)
    )


@lru_cache(maxsize=4096)
def _value_of(attribute: bytes) -> object:
    """Writers differ in which of the many types they choose."""
    for field, value in wire.fields(attribute):
        if field <= 2:
            continue
        if isinstance(value, bytes):
            return (
                struct.unpack(_FIXED[field], value)[0] if field in _FIXED else value.decode(errors="replace")
            )
        if field in _ZIGZAG:
            return value >> 1 ^ -(value & 1)
        return value - (value >> 63 << 64) * (field in _SIGNED)
    return 0
