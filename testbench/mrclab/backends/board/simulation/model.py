"""Builds the board design, and runs one or more of it in this process."""

import ctypes
import shutil
import weakref
import zlib
from pathlib import Path
from typing import Any

from mrc_rtl import export
from mrc_rtl.config import PROFILES
from mrc_rtl.layouts.wire import MIN_FRAME_BYTES
from mrclab.build.cache import OnBuild, cached
from mrclab.build.toolchain import toolchain
from mrclab.build.verilated import VERILATOR_FLAGS, compile_jobs, model_jobs, runtime_jobs

PROFILE = PROFILES["fpga"]
PORTS = range(PROFILE.config.ports)
SLICE_CYCLES = 256
"""Between two looks at the world outside."""

_BIT_CYCLES = 2
"""The fastest that the UART can be. At a board's own baud rate, loading its memory would take a minute."""
_SOURCES = Path(__file__).parent
_VERILATOR_FLAGS = (*VERILATOR_FLAGS, "--top-module", "shell", "--x-initial", "0")
_COMMON_FLAGS = ("-std=c++20", "-fPIC", "-pthread", "-w", "-fvisibility=hidden", "-DVL_TIME_CONTEXT")
_PER_CYCLE_FLAGS = ("-O2", "-march=native", "-fno-stack-protector", "-fcf-protection=none")
_PREAMBLE = b"\x55" * 7 + b"\xd5"
_FCS_BYTES = 4

Port = tuple[int, int]
"""A board on the bench, and one of its ports."""


def build(on_build: OnBuild | None = None) -> Path:
    """The library. It differs from a bitstream's design in its baud rate, and in not waiting for the PHYs."""
    tools = toolchain(on_build)

    def compile_into(directory: Path) -> None:
        from mrc_rtl.shell.shell import Shell  # a build that is cached needs only the digest

        shell = Shell(PROFILE.config, PROFILE.clock_hz, phy_reset_s=0, baud=PROFILE.clock_hz // _BIT_CYCLES)
        work = directory / "work"
        work.mkdir()
        (work / "shell.sv").write_text(export.convert(shell, "shell"))
        tools.run([tools.verilator, *_VERILATOR_FLAGS, "--Mdir", work, work / "shell.sv"])
        jobs = model_jobs(work, _SOURCES / "bench.cpp", _PER_CYCLE_FLAGS)
        jobs += runtime_jobs(tools, ["verilated", "verilated_threads"])
        objects = compile_jobs(tools, work, _COMMON_FLAGS, jobs)
        tools.compile_library(objects, directory / "bench.so", exports=["bench_*"])
        shutil.rmtree(work)

    sources = [(_SOURCES / name).read_bytes() for name in ("bench.cpp", "phy.h", "uart.h")]
    settings = repr((_BIT_CYCLES, _VERILATOR_FLAGS, _COMMON_FLAGS, _PER_CYCLE_FLAGS))
    key: list[str | bytes] = [export.source_digest("shell", "writer"), tools.identity, settings, *sources]
    return cached("board", key, compile_into, on_build) / "bench.so"


class Bench:
    """Boards that share a clock, which moves only in `run`. At first no cable is plugged in."""

    def __init__(self, boards: int = 1, on_build: OnBuild | None = None) -> None:
        self._library = library = ctypes.CDLL(str(build(on_build)))
        library.bench_new.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(library.bench_new(boards, 10**12 // PROFILE.clock_hz, _BIT_CYCLES))
        self._buffer = ctypes.create_string_buffer(1 << 16)
        weakref.finalize(self, library.bench_free, self._handle)

    def run(self, cycles: int = SLICE_CYCLES) -> None:
        self._call("run", cycles)

    def cable(self, one: Port, other: Port) -> None:
        for near, far in (one, other), (other, one):
            self._call("join", *near, *far)
            self.plug(near, True)

    def plug(self, port: Port, plugged: bool) -> None:
        self._call("plug", *port, plugged)

    def send_serial(self, board: int, data: bytes) -> None:
        self._call("serial_send", board, data, len(data))

    def take_serial(self, board: int) -> bytes:
        return self._take("serial_take", board)

    def send_frame(self, port: Port, frame: bytes) -> None:
        """To a port without a `cable`. Frames have no FCS here, as on a packet socket."""
        frame = frame.ljust(MIN_FRAME_BYTES, b"\0")
        burst = _PREAMBLE + frame + _fcs(frame)
        self._call("wire_send", *port, burst, len(burst))

    def take_frames(self, port: Port) -> list[bytes]:
        """Like any other receiver, this drops a frame whose preamble or FCS is wrong."""
        bursts = iter(lambda: self._take("wire_take", *port), b"")
        pairs = ((burst, burst[len(_PREAMBLE) : -_FCS_BYTES]) for burst in bursts)
        return [frame for burst, frame in pairs if burst == _PREAMBLE + frame + _fcs(frame)]

    def _take(self, function: str, *where: int) -> bytes:
        return ctypes.string_at(self._buffer, self._call(function, *where, self._buffer, len(self._buffer)))

    def _call(self, function: str, *arguments: Any) -> int:
        return int(getattr(self._library, f"bench_{function}")(self._handle, *arguments))


class BenchLine:
    """A `mrc_host.board.Line` with no process in between: the bench runs while its host listens."""

    def __init__(self, bench: Bench, board: int = 0) -> None:
        self.name = f"simulated board {board}"
        self._bench = bench
        self._board = board

    def send(self, data: bytes) -> None:
        self._bench.send_serial(self._board, data)

    def receive(self, timeout_s: float) -> bytes:
        self._bench.run()
        return self._bench.take_serial(self._board)

    def close(self) -> None:
        pass


def _fcs(frame: bytes) -> bytes:
    return zlib.crc32(frame).to_bytes(_FCS_BYTES, "little")
