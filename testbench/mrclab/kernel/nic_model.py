"""Compiles the NIC into a shared library that the kernel can clock."""

import ctypes
import logging
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from mrc_rtl.config import NicConfig
from mrclab.build import lazy
from mrclab.build.cache import OnBuild, cached, is_cached, location
from mrclab.build.design import NicDesign
from mrclab.build.toolchain import Toolchain, toolchain, usable_cores
from mrclab.build.verilated import (
    LIBRARY_FLAGS,
    VERILATOR_FLAGS,
    Job,
    compile_jobs,
    library_runtime,
    model_jobs,
)
from mrclab.kernel.native import SOURCES
from mrclab.terminal import plain

_HARNESS, _GLUE, _CPP_GLUE = (SOURCES / "nic" / name for name in ("harness.sv", "model.cpp", "compiled.cpp"))
_HEADERS = SOURCES / "nic/pins.h", SOURCES / "nic_abi.h"
_LIBRARY, _TUNED = "nic.so", "tuned NIC"

# Everything starts at zero, or two runs could differ.
_VERILATOR_FLAGS: tuple[str, ...] = (*VERILATOR_FLAGS, "--top-module", "harness", "--x-initial", "0")
# These passes take most of Verilator's time on a long `always` block, and gain nothing there.
_VERILATOR_FLAGS += ("-fno-split", "-fno-reorder", "-fno-dfg")
_PER_CYCLE_FLAGS = ("-O2", "-march=native", "-fno-stack-protector", "-fcf-protection=none")
# Untuned, the lazy form's C++ gains nothing from the rest of -O2, which doubles the time to compile.
_UNTUNED_FLAGS = (*_PER_CYCLE_FLAGS, "-O1", "-ftree-vectorize")


class NicModel:
    """A compiled NIC. Any number of hosts, in any number of kernels, can share one."""

    def __init__(self, config: NicConfig, library: Path) -> None:
        self.config = config
        entry = ctypes.CDLL(str(library)).mrcnic_ops
        entry.restype = ctypes.c_void_p
        self.ops: int = entry()

    @classmethod
    def build(cls, design: NicConfig | NicDesign, on_build: OnBuild | None = None) -> Self:
        """The project's NIC, tuned if the cache has it so. When it is in the cache, it is not elaborated."""
        design = NicDesign.of(design)
        if library := cls.tuned_library(design, on_build):
            return cls(design.config, library)
        # A plug-in comes as Verilog.
        write_cpp = None if design.plugins else design.write_cpp
        return cls.from_verilog(design.config, _digest(design), design.lazy_verilog, on_build, write_cpp)

    @staticmethod
    def tuned_library(design: NicDesign, on_build: OnBuild | None = None) -> Path | None:
        key = _key(design.config, _digest(design), on_build)
        library = location(_TUNED, key) / _LIBRARY
        return library if library.exists() and is_cached(_TUNED, key) else None

    @classmethod
    def tune(cls, config: NicConfig, rehearse: Callable[[Self], None], on_build: OnBuild | None) -> None:
        """Compiles it twice: to count its branches in `rehearse`, and then with the frequent ones together.

        A cycle runs more code than a processor's first cache holds, unless the rest is out of its way.
        """
        design, tools = NicDesign(config), toolchain(on_build)
        if "clang" in tools.versions["cxx"]:  # its counts need a tool that may not be installed
            return

        def build(directory: Path) -> None:
            (work := directory / "work").mkdir()
            if not (sources := design.write_cpp(work, usable_cores())):
                return  # it needs Verilator, and an entry without a library says so
            sources.append(_CPP_GLUE)
            counting, counts = work / "counting.so", ["-fprofile-generate", "-DMRCNIC_COUNTS"]
            _compile(
                tools, work, [(each, (*_PER_CYCLE_FLAGS, *counts)) for each in sources], counting, counts
            )
            rehearse(cls(config, counting))
            ctypes.CDLL(str(counting)).mrcnic_write_counts()
            jobs = [(each, (*_PER_CYCLE_FLAGS, "-fprofile-use")) for each in sources]
            _compile(tools, work, jobs, directory / _LIBRARY)
            shutil.rmtree(work)

        cached(_TUNED, _key(config, _digest(design)), build, on_build)

    @classmethod
    def from_verilog(
        cls,
        config: NicConfig,
        digest: str,
        verilog: Callable[[], str],
        on_build: OnBuild | None = None,
        write_cpp: Callable[[Path, int], list[Path]] | None = None,
    ) -> Self:
        """Any `mrc_nic` with the ports of docs/nic-interface.md. `digest` must change whenever it does.

        If `write_cpp` gives sources of the same logic, those are compiled instead.
        """
        tools = toolchain(on_build)

        def build(directory: Path) -> None:
            work, objects = directory / "work", list[Path]()
            work.mkdir()
            jobs: list[Job]
            if write_cpp and (sources := write_cpp(work, usable_cores())):
                jobs = [(source, _UNTUNED_FLAGS) for source in (*sources, _CPP_GLUE)]
            else:
                (directory / "mrc_nic.v").write_text(verilog())
                sources = [_HARNESS, directory / "mrc_nic.v"]
                tools.run(
                    [tools.verilator, *_VERILATOR_FLAGS, f"-GW={config.width}", "--Mdir", work, *sources]
                )
                jobs, objects = model_jobs(work, _GLUE, _PER_CYCLE_FLAGS), library_runtime(tools, on_build)
            _compile(tools, work, jobs, directory / _LIBRARY, objects=objects)
            shutil.rmtree(work)

        built = cached("NIC", _key(config, digest), build, on_build)
        if (built / "mrc_nic.v").exists() and (construct := lazy.obstacle(built / "mrc_nic.v")):
            logging.getLogger(__name__).warning(
                "This NIC is simulated in its slower, plain form: the lazy form does not cover %s.",
                plain(construct),
            )
        return cls(config, built / _LIBRARY)


def _digest(design: NicDesign) -> str:
    return design.digest + lazy.source_digest()


def _key(config: NicConfig, digest: str, on_build: OnBuild | None = None) -> list[str | bytes]:
    flags = [*_VERILATOR_FLAGS, *LIBRARY_FLAGS, *_UNTUNED_FLAGS]
    files = [path.read_bytes() for path in (_HARNESS, _GLUE, _CPP_GLUE, *_HEADERS)]
    return [digest, repr(config), toolchain(on_build).identity, *flags, *files]


def _compile(
    tools: Toolchain,
    work: Path,
    jobs: Iterable[Job],
    library: Path,
    link_flags: Iterable[str] = (),
    objects: Iterable[Path] = (),
) -> None:
    own = compile_jobs(tools, work, [*LIBRARY_FLAGS, f"-I{SOURCES}"], jobs)
    tools.compile_library([*own, *objects], library, flags=link_flags, exports=["mrcnic_*"])
