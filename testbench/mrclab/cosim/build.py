"""Verilates the NIC into a simulator for cocotb."""

import re
import shlex
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

from cocotb_tools.config import libs_dir, share_dir

from mrc_rtl import export
from mrc_rtl.config import NicConfig
from mrclab.build.cache import OnBuild, cached
from mrclab.build.toolchain import Toolchain, toolchain, usable_cores
from mrclab.cosim.launch import run_cocotb

__all__ = ["run_cocotb", "simulator"]

_MAIN = share_dir / "lib/verilator/verilator.cpp"
_VERILATOR_FLAGS = (
    *("--cc", "--vpi", "--top-module", export.TOP, "--prefix", "Vtop", "-O3", "--no-timing"),
    *("--timescale", "1ps/1ps"),
    # What has no initial value, which is every RAM, starts as the run's seed decides.
    *("--x-assign", "fast", "--x-initial", "unique"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("--output-split", "20000", "--output-split-cfuncs", "2000"),
)
# Names that start with an underscore are Yosys's own, and Verilator leaves them out.
_WAVES_FLAGS = ("--trace-fst", "--trace-max-width", "4096", "--output-split-ctrace", "2000")
# VPI passes values as strings, for which Verilator's default allows 2048 bits.
_COMPILE_FLAGS = ("-std=c++20", "-pthread", "-w", "-DVM_VPI=1", "-DVL_VALUE_STRING_MAX_WORDS=128")
_WAVES_DEFINES = ("-DVM_TRACE=1", "-DVM_TRACE_FST=1")
# Python takes most of each cycle, so more optimisation would cost more time than it saves.
_PER_CYCLE, _START_UP = "-O1", "-O0"


def simulator(config: NicConfig, *, waves: bool = False, on_build: OnBuild | None = None) -> Path:
    """The executable for `run_cocotb`. Tests see the NIC's ports; a waveform has all its signals."""
    tools = toolchain(on_build)
    verilator_flags = [*_VERILATOR_FLAGS, *(_WAVES_FLAGS if waves else ())]
    flags = [*_COMPILE_FLAGS, *(_WAVES_DEFINES if waves else ())]

    def build(directory: Path) -> None:
        work = directory / "work"
        work.mkdir()
        verilog = export.verilog(config)
        (work / "nic.v").write_text(verilog)
        (work / "ports.vlt").write_text(_public_ports(verilog))
        tools.run([tools.verilator, *verilator_flags, "--Mdir", work, work / "ports.vlt", work / "nic.v"])
        objects = [*_compile(tools, work, flags, _bundles(work)), *sorted(runtime.glob("*.o"))]
        libraries = [f"-L{libs_dir}", f"-Wl,-rpath,{libs_dir}", "-lcocotbvpi_verilator"]
        libraries += [*shlex.split(tools.env.get("LDFLAGS", "")), *(("-llz4", "-lz") if waves else ())]
        # With the new tags, the toolchain's libraries are not forced on the Python that cocotb loads.
        linking = ["-pthread", "-Wl,--enable-new-dtags", "-Wl,--allow-shlib-undefined"]
        tools.run([tools.cxx, *objects, *libraries, *linking, "-o", directory / export.TOP])
        shutil.rmtree(work)

    runtime = _runtime(tools, flags, waves, on_build)
    key = [export.source_digest(), repr(config), runtime.name, version("cocotb"), str(libs_dir)]
    key += [*verilator_flags, *flags, _PER_CYCLE, _START_UP]
    return cached("NIC for cocotb", key, build, on_build) / export.TOP


def _public_ports(verilog: str) -> str:
    """A Verilator control file. What is public cannot be optimised away, so nothing else is."""
    top = re.search(rf"^module {export.TOP}\(.*?^endmodule", verilog, re.MULTILINE | re.DOTALL)
    assert top
    ports = re.findall(r"^ *(input|output) (?:\[.*?\] )?(\w+);", top[0], re.MULTILINE)
    access = {"input": "public_flat_rw", "output": "public_flat_rd"}
    lines = (f'{access[direction]} -module "{export.TOP}" -var "{name}"\n' for direction, name in ports)
    return "`verilator_config\n" + "".join(lines)


def _runtime(tools: Toolchain, flags: Sequence[str], waves: bool, on_build: OnBuild | None) -> Path:
    parts = ["verilated", "verilated_vpi", "verilated_dpi", "verilated_threads", *["verilated_fst_c"] * waves]

    def build(directory: Path) -> None:
        sources = (tools.verilator_root / f"include/{part}.cpp" for part in parts)
        _compile(tools, directory, flags, [(source, _PER_CYCLE) for source in sources])

    key = [tools.identity, *parts, *flags, _PER_CYCLE]
    return cached("Verilator runtime for cocotb", key, build, on_build)


def _bundles(work: Path) -> list[tuple[Path, str]]:
    """Verilator's many files as a few, because each costs a second of reading headers."""

    def bundle(name: str, sources: Iterable[Path]) -> Path:
        path = work / f"{name}.cpp"
        path.write_text("".join(f'#include "{source}"\n' for source in sources))
        return path

    generated = sorted(work.glob("V*.cpp"), key=lambda path: -path.stat().st_size)
    start_up = [path for path in generated if path.stem.endswith("__Slow")]
    per_cycle = [path for path in generated if path not in start_up]
    count = min(usable_cores(), len(per_cycle))
    # Of two copies of an inline function the linker keeps the first, so optimised code comes first.
    jobs = [(bundle(f"per_cycle{n}", per_cycle[n::count]), _PER_CYCLE) for n in range(count)]
    return [*jobs, (bundle("start_up", [*start_up, _MAIN]), _START_UP)]


def _compile(
    tools: Toolchain, directory: Path, flags: Sequence[str], jobs: Iterable[tuple[Path, str]]
) -> list[Path]:
    include = tools.verilator_root / "include"
    includes = [f"-I{path}" for path in (directory, include, include / "vltstd")]
    includes += shlex.split(tools.env.get("CPPFLAGS", ""))

    def compile_one(job: tuple[Path, str]) -> Path:
        source, optimisation = job
        made = directory / f"{source.stem}.o"
        tools.run([tools.cxx, *flags, optimisation, *includes, "-c", source, "-o", made])
        return made

    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(compile_one, jobs))
