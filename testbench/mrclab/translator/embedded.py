"""A translated program, built and loaded, and the switches that run it."""

import ctypes
import hashlib
import json
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

import mrc_p4
from mrc_host.fabric import Entry, P4Info
from mrclab.build.cache import OnBuild, cached
from mrclab.build.toolchain import toolchain
from mrclab.errors import InputError
from mrclab.translator.abi import SwitchOps, SwitchPacket, open_library
from mrclab.translator.program import Node, Program
from mrclab.translator.tables import Table, keyed_tables
from mrclab.translator.translate import translate

_RUNTIME = Path(__file__).parent / "cpp"
_KERNEL_ABI = Path(__file__).parents[1] / "kernel" / "cpp" / "switch_abi.h"
_REFUSALS = {1: "an installed entry has the same match", 2: "the table is full"}
_HEADROOM = 512
"""What BMv2 leaves for headers that a program adds."""


class SwitchProgram:
    """A v1model program as native code. Entries, counters and registers belong to each switch."""

    def __init__(self, bmv2_json: Node, p4info: Node, on_build: OnBuild | None = None) -> None:
        """Raises InputError, before anything is built, for a construct that the translator does not cover."""
        self.digest = hashlib.sha256(json.dumps(bmv2_json, sort_keys=True).encode()).hexdigest()
        self._program = Program(bmv2_json)
        self._library = open_library(_build(translate(self._program), on_build))
        self._tables = keyed_tables(self._program)
        try:
            self._p4info = P4Info(p4info)
        except (LookupError, TypeError, AttributeError):
            raise InputError(
                "the switch's P4Info is damaged. Compile it again with 'mrclab p4 build'"
            ) from None

    @classmethod
    def load(cls, on_build: OnBuild | None = None, directory: Path = mrc_p4.COMPILED) -> Self:
        """The program of `mrc_p4`, or one that `mrc_p4.compile.build` wrote. Raises InputError."""
        try:
            compiled = mrc_p4.load(directory)
        except ValueError as error:
            raise InputError(str(error)) from None
        return cls(compiled.bmv2_json, compiled.p4info, on_build)

    def create(self, seed: int) -> "EmbeddedSwitch":
        """A switch with only the entries that the program lists. `seed` starts its `random()`."""
        return EmbeddedSwitch(self, seed)


@dataclass(frozen=True)
class QueuedFrame:
    """A frame between ingress and egress."""

    port: int
    priority: int
    length: int
    _packet: SwitchPacket = field(repr=False)
    _memory: ctypes.Array[ctypes.c_char] = field(repr=False)


class EmbeddedSwitch:
    """One switch. It shares nothing with others, but only one thread may use it at a time.

    The kernel calls it through `ops` (the address of a SwitchOps) and `handle` (their `self`), which are
    valid for as long as this object lives.
    """

    def __init__(self, program: SwitchProgram, seed: int) -> None:
        self._program = program
        self._library = program._library
        self.ops: int = self._library.p4_ops()
        self.handle: int = self._library.p4_create(seed % (1 << 64))
        # Not at exit, when a kernel's threads may still be running.
        weakref.finalize(self, self._library.p4_destroy, self.handle).atexit = False
        for table in program._tables.values():
            for record in table.initial_records():
                self._library.p4_insert(self.handle, table.index, _words(record))

    def install(self, entries: Iterable[Entry]) -> None:
        """Add entries, or raise ValueError.

        If one of them does not fit P4Info, none is added. If one clashes with an earlier call's, those before
        it stay.
        """
        for entry, table in self._checked(entries):
            if status := self._library.p4_insert(self.handle, table.index, _words(table.encode(entry))):
                raise ValueError(f"{entry.table}, entry {dict(entry.match)}: {_REFUSALS[status]}")

    def remove(self, entries: Iterable[Entry]) -> None:
        """Take out entries. Raises ValueError for the first whose match is not installed."""
        for entry, table in self._checked(entries):
            if not self._library.p4_remove(self.handle, table.index, _words(table.encode(entry))):
                raise ValueError(
                    f"{entry.table}, entry {dict(entry.match)}: no installed entry has that match"
                )

    def _checked(self, entries: Iterable[Entry]) -> list[tuple[Entry, Table]]:
        entries, tables = list(entries), self._program._tables
        self._program._p4info.check(entries)
        for entry in entries:
            if entry.table not in tables:
                raise ValueError(f"{entry.table} has no key, so it takes no entries")
        return [(entry, tables[entry.table]) for entry in entries]

    def read_counter(self, name: str, cells: int) -> list[tuple[int, int]]:
        """(packets, bytes) of the first `cells` cells of a counter array."""
        program = self._program._program
        sizes = {node["name"]: node["size"] for node in program.document["counter_arrays"]}
        if name not in sizes:
            raise ValueError(f"there is no counter {name!r}; the program has {', '.join(sizes) or 'none'}")
        if not 0 <= cells <= sizes[name]:
            raise ValueError(f"{name} has {sizes[name]} cells, not {cells}")
        words = (ctypes.c_uint64 * (2 * cells))()
        self._library.p4_read_counter(self.handle, program.position("counter_arrays", name), cells, words)
        return list(zip(words[::2], words[1::2], strict=True))

    def ingress(self, frame: bytes, port: int, now_ns: int = 0) -> QueuedFrame | None:
        """Run the parser and ingress as the kernel would. None: dropped."""
        ops = SwitchOps.from_address(self.ops)
        memory = ctypes.create_string_buffer(15 + ops.state_bytes + _HEADROOM + len(frame))
        state = ctypes.addressof(memory) + 15 & ~15
        packet = SwitchPacket(state + ops.state_bytes + _HEADROOM, len(frame), _HEADROOM, state)
        ctypes.memmove(packet.data, frame, len(frame))
        verdict = ops.ingress(self.handle, packet, port, now_ns)
        if verdict.port < 0:
            return None
        return QueuedFrame(verdict.port, verdict.priority, verdict.length, packet, memory)

    def egress(self, queued: QueuedFrame, now_ns: int = 0) -> bytes | None:
        """Run egress and the deparser, once for each frame, with v1model's depths at 0. None: dropped."""
        packet = queued._packet
        sent = SwitchOps.from_address(self.ops).egress(self.handle, packet, 0, 0, now_ns)
        return ctypes.string_at(packet.data, packet.length) if sent else None

    def forward(self, frame: bytes, port: int) -> tuple[int, bytes] | None:
        """Pass a frame through without a wait: the port and the bytes that leave. None: dropped."""
        queued = self.ingress(frame, port)
        if queued is None or (sent := self.egress(queued)) is None:
            return None
        return queued.port, sent


class CounterChanges:
    """What switches of one program have counted. Each count is given once, whoever asks."""

    def __init__(self, switches: Sequence[EmbeddedSwitch]) -> None:
        program = switches[0]._program
        assert all(each._program is program for each in switches)
        self.names = [node["name"] for node in program._program.document["counter_arrays"]]
        self._library = program._library
        self._switches = list(switches)  # their handles are valid while they live
        self._handles = _words([each.handle for each in switches])

    def take(self, chosen: NDArray[np.int64]) -> NDArray[np.int64]:
        """From the switches at those positions, which may repeat. A row is such a position, that of an array
        in `names`, a cell's index, and its new packets and bytes.
        """
        which = self._handles, chosen.tobytes(), len(chosen)
        room = np.empty(5 * self._library.p4_count_changes(*which), np.int64)
        return room[: self._library.p4_take_changes(*which, room.ctypes.data)].reshape(-1, 5)


def _words(record: list[int]) -> ctypes.Array[ctypes.c_uint64]:
    return (ctypes.c_uint64 * len(record))(*record)


def _build(source: str, on_build: OnBuild | None) -> Path:
    tools = toolchain(on_build)
    headers = [*sorted(_RUNTIME.glob("*.h")), _KERNEL_ABI]

    def build(directory: Path) -> None:
        (directory / "switch.cpp").write_text(source)
        tools.compile_library(
            [directory / "switch.cpp"],
            directory / "switch.so",
            include_dirs=[_RUNTIME, _KERNEL_ABI.parent],
            exports=["p4_*"],
        )

    key: list[str | bytes] = [source, tools.identity, *(header.read_bytes() for header in headers)]
    return cached("switch", key, build, on_build) / "switch.so"
