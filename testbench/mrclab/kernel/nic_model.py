"""Verilates the NIC into a shared library that the kernel can clock."""

import ctypes
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from mrc_rtl.config import NicConfig
from mrclab.build.cache import OnBuild, cached
from mrclab.build.toolchain import Toolchain, toolchain, usable_cores
from mrclab.kernel.native import SOURCES

_HARNESS, _GLUE, _ABI = SOURCES / "nic/harness.sv", SOURCES / "nic/model.cpp", SOURCES / "nic_abi.h"

_VERILATOR_FLAGS = (
    *("--cc", "--top-module", "harness", "-O3", "--no-timing"),
    # Everything starts at zero, or two runs could differ.
    *("--x-assign", "fast", "--x-initial", "0"),
    # Lint has a run of its own. Here it would only object to the harness's wide ports.
    *("-Wno-fatal", "-Wno-lint", "-Wno-style"),
    # Compile time grows faster than a function's length.
    *("--output-split", "20000", "--output-split-cfuncs", "2000"),
)
_COMMON_FLAGS = (
    *("-std=c++20", "-fPIC", "-pthread", "-w", "-fvisibility=hidden", "-DVL_TIME_CONTEXT"),
    *("-DVL_USER_FATAL", "-DVL_USER_STOP", "-DVL_USER_FINISH"),  # model.cpp turns them into errors
)
_PER_CYCLE_FLAGS = ("-O2", "-march=native", "-fno-stack-protector", "-fcf-protection=none")
_RUNTIME_FLAGS = ("-O1",)
_START_UP_FLAGS = ("-O0",)


class NicModel:
    """A compiled NIC. Any number of hosts, in any number of kernels, can share one."""

    def __init__(self, config: NicConfig, library: Path) -> None:
        self.config = config
        entry = ctypes.CDLL(str(library)).mrcnic_ops
        entry.restype = ctypes.c_void_p
        self.ops: int = entry()

    @classmethod
    def build(cls, config: NicConfig, on_build: OnBuild | None = None) -> Self:
        """The project's NIC. When it is in the cache, nothing is elaborated."""
        from mrc_rtl import export  # Amaranth is slow to import, and a foreign NIC does not need it

        return cls.from_verilog(config, export.source_digest(), lambda: export.verilog(config), on_build)

    @classmethod
    def from_verilog(
        cls, config: NicConfig, digest: str, verilog: Callable[[], str], on_build: OnBuild | None = None
    ) -> Self:
        """Any `mrc_nic` with the ports of docs/nic-interface.md. `digest` must change whenever it does."""
        tools = toolchain(on_build)

        def build(directory: Path) -> None:
            work = directory / "work"
            work.mkdir()
            (directory / "mrc_nic.v").write_text(verilog())
            sources = [_HARNESS, directory / "mrc_nic.v"]
            tools.run([tools.verilator, *_VERILATOR_FLAGS, f"-GW={config.width}", "--Mdir", work, *sources])
            objects = [*_compile_model(tools, work), *sorted(_runtime(tools, on_build).glob("*.o"))]
            tools.compile_library(objects, directory / "nic.so", exports=["mrcnic_*"])
            shutil.rmtree(work)

        flags = [*_VERILATOR_FLAGS, *_COMMON_FLAGS, *_PER_CYCLE_FLAGS, *_RUNTIME_FLAGS, *_START_UP_FLAGS]
        files = [path.read_bytes() for path in (_HARNESS, _GLUE, _ABI)]
        key: list[str | bytes] = [digest, repr(config), tools.identity, *flags, *files]
        return cls(config, cached("NIC", key, build, on_build) / "nic.so")


def _runtime(tools: Toolchain, on_build: OnBuild | None) -> Path:
    def build(directory: Path) -> None:
        sources = [
            tools.verilator_root / "include" / name for name in ("verilated.cpp", "verilated_threads.cpp")
        ]
        _compile(tools, directory, [(source, _RUNTIME_FLAGS) for source in sources])

    return cached("Verilator runtime", [tools.identity, *_COMMON_FLAGS, *_RUNTIME_FLAGS], build, on_build)


def _compile_model(tools: Toolchain, work: Path) -> list[Path]:
    """Compile Verilator's many files as a few, because each costs a second of reading headers."""

    def bundle(name: str, sources: Iterable[Path]) -> Path:
        path = work / f"{name}.cpp"
        path.write_text("".join(f'#include "{source}"\n' for source in sources))
        return path

    generated = sorted(work.glob("V*.cpp"), key=lambda path: -path.stat().st_size)
    start_up = [path for path in generated if path.stem.endswith("__Slow")]
    per_cycle = [*(path for path in generated if path not in start_up), _GLUE]
    count = min(usable_cores(), len(per_cycle))
    # Of two copies of an inline function the linker keeps the first, so optimised code comes first.
    jobs: list[tuple[Path, tuple[str, ...]]] = [
        (bundle(f"per_cycle{n}", per_cycle[n::count]), _PER_CYCLE_FLAGS) for n in range(count)
    ]
    return _compile(tools, work, [*jobs, (bundle("start_up", start_up), _START_UP_FLAGS)])


def _compile(tools: Toolchain, directory: Path, jobs: Iterable[tuple[Path, tuple[str, ...]]]) -> list[Path]:
    include = tools.verilator_root / "include"
    includes = [f"-I{path}" for path in (directory, SOURCES, include, include / "vltstd")]

    def compile_one(job: tuple[Path, tuple[str, ...]]) -> Path:
        source, flags = job
        made = directory / f"{source.stem}.o"
        tools.run([tools.cxx, *_COMMON_FLAGS, *flags, *includes, "-c", source, "-o", made])
        return made

    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(compile_one, jobs))
