"""A Verilog module inside Amaranth's simulator, so that one bench serves both languages."""

import ctypes
import shutil
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from amaranth import Signal
from amaranth.lib.wiring import In

from mrc_rtl.plugins.interfaces import Ports, width
from mrclab.build.cache import OnBuild, cached
from mrclab.build.toolchain import toolchain
from mrclab.build.verilated import LIBRARY_FLAGS, compile_jobs, library_runtime

_GLUE = """\
#include <string>
{includes}

static std::string stopped;
static void stop(const char* why) {{ throw std::string(why); }}
void vl_fatal(const char*, int, const char*, const char* message) {{ stop(message); }}
void vl_stop(const char*, int, const char*) {{ stop("$stop, or an assertion failed"); }}
void vl_finish(const char*, int, const char*) {{ stop("$finish"); }}

struct Block {{
    struct Context : VerilatedContext {{ Context() {{ threads(1); }} }} context;
    Vblock model{{&context}};
    void* ports[{count}] = {{{addresses}}};
}};

#pragma GCC visibility push(default)
extern "C" Block* block_new() {{ return new Block; }}
extern "C" void block_delete(Block* block) {{
    Verilated::threadContextp(&block->context);
    delete block;
}}
extern "C" void* block_port(Block* block, int index) {{ return block->ports[index]; }}
extern "C" const char* block_eval(Block* block) try {{
    Verilated::threadContextp(&block->context);
    block->model.eval();
    return nullptr;
}} catch (const std::string& why) {{
    return (stopped = why).c_str();
}}
"""


class VerilatedBlock:
    def __init__(self, verilog: str, flags: Sequence[str], ports: Ports, on_build: OnBuild | None) -> None:
        """`flags` are Verilator's, and give the model the prefix `Vblock`."""
        self._ports = ports
        self._library = library = ctypes.CDLL(str(_built(verilog, flags, ports, on_build)))
        library.block_new.restype = library.block_port.restype = ctypes.c_void_p
        library.block_eval.restype = ctypes.c_char_p

    def process(self, wires: Mapping[str, Signal]) -> Any:
        """Each time that the simulator starts it, the module starts anew."""
        inputs = {
            name: wires[name] for name, port in self._ports.items() if port.flow is In and name != "rst"
        }
        outputs = [name for name, port in self._ports.items() if port.flow is not In]

        async def follow(ctx: Any) -> None:
            self._power_up()
            async for values in ctx.changed(*inputs.values()):
                self._evaluate(dict(zip(inputs, values, strict=True)))
                for name in outputs:
                    value = ctypes.string_at(self._addresses[name], self._bytes(name))
                    ctx.set(wires[name], int.from_bytes(value, "little"))

        return follow

    def _power_up(self) -> None:
        library = self._library
        self._block = ctypes.c_void_p(library.block_new())
        weakref.finalize(self, library.block_delete, self._block)
        self._addresses = {name: library.block_port(self._block, n) for n, name in enumerate(self._ports)}
        for clock, reset in ((0, 1), (1, 1), (0, 0)):
            self._evaluate({"clk": clock, "rst": reset})

    def _evaluate(self, inputs: Mapping[str, int]) -> None:
        for name in inputs.keys() & self._ports.keys():
            size = self._bytes(name)
            ctypes.memmove(self._addresses[name], inputs[name].to_bytes(size, "little"), size)
        if why := self._library.block_eval(self._block):
            raise AssertionError(f"the module stopped the simulation: {why.decode()}")

    def _bytes(self, name: str) -> int:
        return -(-width(self._ports[name]) // 8)


def _built(verilog: str, flags: Sequence[str], ports: Ports, on_build: OnBuild | None) -> Path:
    tools = toolchain(on_build)

    def build(directory: Path) -> None:
        work = directory / "work"
        work.mkdir()
        (work / "block.sv").write_text(verilog)
        tools.run([tools.verilator, *flags, "--x-initial", "0", "--Mdir", work, work / "block.sv"])
        includes = "\n".join(f'#include "{path.name}"' for path in sorted(work.glob("V*.cpp")))
        addresses = ", ".join(f"&model.{name}" for name in ports)
        (work / "glue.cpp").write_text(_GLUE.format(includes=includes, count=len(ports), addresses=addresses))
        objects = compile_jobs(tools, work, LIBRARY_FLAGS, [(work / "glue.cpp", ["-O0"])])
        tools.compile_library(
            [*objects, *library_runtime(tools, on_build)], directory / "block.so", exports=["block_*"]
        )
        shutil.rmtree(work)

    return (
        cached("plug-in", [verilog, *flags, *LIBRARY_FLAGS, _GLUE, tools.identity], build, on_build)
        / "block.so"
    )
