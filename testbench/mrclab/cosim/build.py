"""Verilates the NIC into a simulator for cocotb."""

import re
import shlex
import shutil
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from cocotb_tools.config import libs_dir, share_dir

from mrc_rtl import export
from mrc_rtl.config import NicConfig
from mrclab.build.cache import OnBuild, cached
from mrclab.build.design import NicDesign
from mrclab.build.toolchain import Toolchain, toolchain
from mrclab.build.verilated import VERILATOR_FLAGS, compile_jobs, model_jobs, runtime_jobs
from mrclab.cosim.launch import run_cocotb

__all__ = ["run_cocotb", "simulator"]

_MAIN = share_dir / "lib/verilator/verilator.cpp"
_VERILATOR_FLAGS = (
    *VERILATOR_FLAGS,
    *("--vpi", "--top-module", export.TOP, "--prefix", "Vtop", "--timescale", "1ps/1ps"),
    # What has no initial value, which is every RAM, starts as the run's seed decides.
    *("--x-initial", "unique"),
)
_WAVES_FLAGS = ("--trace-fst", "--trace-max-width", "4096", "--output-split-ctrace", "2000")
# VPI passes values as strings, for which Verilator's default allows 2048 bits.
_COMPILE_FLAGS = ("-std=c++20", "-pthread", "-w", "-DVM_VPI=1", "-DVL_VALUE_STRING_MAX_WORDS=128")
_WAVES_DEFINES = ("-DVM_TRACE=1", "-DVM_TRACE_FST=1")
_WAVES_LINKING = ("-llz4", "-lz", "-Wl,--export-dynamic-symbol=mrclab_record_waves")
_WAVES_WINDOW = Path(__file__).parent / "cpp/waves.h"
# Or the points would be named after a directory that is gone when the build is done.
_WITHOUT_PATH = '`line 1 "nic.v" 0\n'
# Python takes most of each cycle, so more optimisation would cost more time than it saves.
_PER_CYCLE = "-O1"


def simulator(
    design: NicConfig | NicDesign,
    *,
    waves: bool = False,
    coverage: bool = False,
    on_build: OnBuild | None = None,
) -> Path:
    """The executable for `run_cocotb`. Tests see the NIC's ports; a waveform has all its signals.

    With `coverage`, each run leaves Verilator's line coverage of `nic.v` in its directory, as `coverage.dat`.
    """
    nic, tools = NicDesign.of(design), toolchain(on_build)
    verilator_flags = [*_VERILATOR_FLAGS, *(_WAVES_FLAGS if waves else ())]
    flags = [*_COMPILE_FLAGS, *(_WAVES_DEFINES if waves else ()), *shlex.split(tools.env.get("CPPFLAGS", ""))]
    if coverage:
        verilator_flags.append("--coverage-line")
        flags.append("-DVM_COVERAGE=1")
    prelude = _WAVES_WINDOW.read_text() if waves else ""

    def build(directory: Path) -> None:
        work = directory / "work"
        work.mkdir()
        verilog = nic.verilog()
        (work / "nic.v").write_text(_WITHOUT_PATH * coverage + verilog)
        (work / "ports.vlt").write_text(_public_ports(verilog))
        tools.run([tools.verilator, *verilator_flags, "--Mdir", work, work / "ports.vlt", work / "nic.v"])
        (work / "main.cpp").write_text(f'{prelude}#include "{_MAIN}"\n')
        objects = compile_jobs(tools, work, flags, model_jobs(work, work / "main.cpp", [_PER_CYCLE]))
        objects += sorted(runtime.glob("*.o"))
        libraries = [f"-L{libs_dir}", f"-Wl,-rpath,{libs_dir}", "-lcocotbvpi_verilator"]
        libraries += [*shlex.split(tools.env.get("LDFLAGS", "")), *(_WAVES_LINKING if waves else ())]
        # With the new tags, the toolchain's libraries are not forced on the Python that cocotb loads.
        linking = ["-pthread", "-Wl,--enable-new-dtags", "-Wl,--allow-shlib-undefined"]
        tools.run([tools.cxx, *objects, *libraries, *linking, "-o", directory / export.TOP])
        shutil.rmtree(work)

    runtime = _runtime(tools, flags, ["verilated_fst_c"] * waves + ["verilated_cov"] * coverage, on_build)
    key = [
        nic.digest,
        export.source_digest("writer"),
        repr(nic.config),
        runtime.name,
        version("cocotb"),
        str(libs_dir),
    ]
    key += [*verilator_flags, *flags, _PER_CYCLE, *filter(None, [prelude])]
    return cached("NIC for cocotb", key, build, on_build) / export.TOP


def _public_ports(verilog: str) -> str:
    """A Verilator control file. What is public cannot be optimised away, so nothing else is."""
    top = re.search(rf"^module {export.TOP} ?\(.*?^endmodule", verilog, re.MULTILINE | re.DOTALL)
    assert top
    ports = re.findall(r"^ *(input|output) +(?:wire +|logic +)?(?:\[.*?\] )?(\w+)", top[0], re.MULTILINE)
    access = {"input": "public_flat_rw", "output": "public_flat_rd"}
    lines = (f'{access[direction]} -module "{export.TOP}" -var "{name}"\n' for direction, name in ports)
    return "`verilator_config\n" + "".join(lines)


def _runtime(tools: Toolchain, flags: Sequence[str], extras: Sequence[str], on_build: OnBuild | None) -> Path:
    parts = ["verilated", "verilated_vpi", "verilated_dpi", "verilated_threads", *extras]

    def build(directory: Path) -> None:
        compile_jobs(tools, directory, flags, runtime_jobs(tools, parts))

    key = [tools.identity, *parts, *flags]
    return cached("Verilator runtime for cocotb", key, build, on_build)
