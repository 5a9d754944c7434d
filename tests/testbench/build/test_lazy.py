"""The lazy Verilog and C++ of random designs, against Amaranth's own simulator."""

import ctypes
import random
from pathlib import Path

import pytest
from amaranth import Cat, ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from mrc_rtl.config import NicConfig
from mrc_rtl.lib.bits import xor_map
from mrclab.build import lazy
from mrclab.build.toolchain import toolchain
from mrclab.build.verilated import VERILATOR_FLAGS
from mrclab.kernel import NicModel
from mrclab.nic.plugins.verilated_block import VerilatedBlock
from tests.random_logic import Designs

CYCLES = 300


def test_every_signal_is_the_same_in_every_cycle(seeds=range(5)):
    text = lazy.convert(lambda: Designs(seeds), "block")
    assert "always @(posedge clk) begin : state" in text
    assert "localparam" in text, "no parities became a table"

    design, m = Designs(seeds), Module()
    m.domains.sync = domain = ClockDomain()
    m.submodules.design = design
    members = dict(design.signature.members)
    inputs = {name: getattr(design, name) for name, member in members.items() if member.flow is In}
    theirs = {name: Signal(member.shape) for name, member in members.items() if member.flow is Out}
    block = VerilatedBlock(text, [*VERILATOR_FLAGS, "--prefix", "Vblock"], members | {"clk": In(1)}, None)
    seen, started, clock = set(), Signal(), Signal()
    m.d.comb += clock.eq(domain.clk & started)

    async def bench(ctx):
        rng = random.Random(0)
        await ctx.tick()  # the block has had an edge as it powered up
        await ctx.negedge(domain.clk)
        ctx.set(started, 1)
        for cycle in range(CYCLES):
            for name, port in inputs.items():
                ctx.set(port, cycle % 50 == 49 if name == "clear" else rng.getrandbits(len(port)))
            for name, wire in theirs.items():
                assert ctx.get(wire) == ctx.get(getattr(design, name)), f"{name} in cycle {cycle}"
                seen.add(ctx.get(wire))
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_process(block.process(inputs | theirs | {"clk": clock}))
    simulator.add_testbench(bench)
    simulator.run()
    assert len(seen) > CYCLES, "the designs hardly move"


def test_so_it_is_in_cpp_while_blocks_sleep_and_wake(tmp_path):
    compare_in_cpp(lambda: Designs(range(13, 16)), tmp_path)


class Crcs(wiring.Component):
    """Of 32 and 13 bits, over words of unequal sizes, one of which is no CRC's."""

    def __init__(self):
        super().__init__(
            {"a": In(64), "b": In(64), "c": In(64), "d": In(21), "crc32": Out(32), "crc13": Out(13)}
        )

    def elaborate(self, platform):
        m = Module()
        for register, polynomial in ((self.crc32, 0xEDB88320), (self.crc13, 0x15E7)):
            columns = [polynomial]
            while len(columns) < 213:
                columns.insert(0, columns[0] >> 1 ^ polynomial * (columns[0] & 1))
            columns[70] ^= 2
            message = Cat(self.a ^ register, self.b, self.c, self.d)
            m.d.sync += register.eq(xor_map(columns, message, len(register)))
        return m


@pytest.mark.parametrize("flags", [[], ["-march=native"]], ids=["portable", "native"])
def test_the_words_of_a_crc_are_folded(tmp_path, flags):
    compare_in_cpp(Crcs, tmp_path, flags)
    assert (tmp_path / "core0.cpp").read_text().count("carryless(") == 2 * 4  # a, its register, c and d


def compare_in_cpp(make, tmp_path, flags=()):
    sources, design = lazy.compile_to_cpp(make, tmp_path, 1), make()
    members = design.signature.members
    places = "".join(f'extern "C" void* at_{name}() {{ return &core.{name}; }}\n' for name in members)
    steps = "".join(
        f'extern "C" void do_{step}() {{ core.{step}(); }}\n' for step in ("start", "tick", "settle")
    )
    (glue := tmp_path / "glue.cpp").write_text(f'#include "core.h"\nCore core;\n{places}{steps}')
    toolchain().compile_library([*sources, glue], tmp_path / "core.so", flags=["-O1", "-w", *flags])
    core = ctypes.CDLL(str(tmp_path / "core.so"))

    def memory(name):
        (place := core[f"at_{name}"]).restype = ctypes.c_void_p
        return (ctypes.c_ubyte * -(-len(getattr(design, name)) // 8)).from_address(place())

    ports = {name: memory(name) for name in members if len(getattr(design, name))}
    seen = set()

    async def bench(ctx):
        rng = random.Random(0)
        for cycle in range(2 * CYCLES):
            for name in (each for each in ports if members[each].flow is In):
                port = getattr(design, name)
                if name == "clear" or rng.random() < (1, 0.1, 0.01)[cycle // 20 % 3]:
                    value = cycle % 170 == 169 if name == "clear" else rng.getrandbits(len(port))
                    ctx.set(port, value)
                    ports[name][:] = value.to_bytes(len(ports[name]), "little")
            core.do_settle()
            for name in (each for each in ports if members[each].flow is Out):
                seen.add(value := int.from_bytes(ports[name], "little"))
                assert value == ctx.get(getattr(design, name).as_unsigned()), f"{name} in cycle {cycle}"
            core.do_tick()
            await ctx.tick()

    core.do_start()
    simulator = Simulator(design)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    assert len(seen) > CYCLES, "the designs hardly move"


def test_what_is_not_covered_gets_the_plain_form_and_each_use_says_why(tmp_path, caplog):
    class Divider(wiring.Component):
        def __init__(self):
            super().__init__({"a": In(8), "b": In(8), "q": Out(8)})

        def elaborate(self, platform):
            m = Module()
            m.d.sync += self.q.eq(self.a // self.b)
            return m

    (file := tmp_path / "divider.v").write_text(lazy.convert(Divider, "divider"))
    assert not lazy.compile_to_cpp(Divider, tmp_path, 1)
    assert "a / b" in file.read_text()
    assert lazy.obstacle(file).startswith(f"the operator // at {__file__}:")

    # Its first line in front of a small NIC, which is in the cache the second time at the latest.
    text = file.read_text().partition("\n")[0] + "\n`define WIDTH 512\n`define ADDRESS_BITS 64\n"
    text += (Path(__file__).parents[1] / "kernel/stand_in_nic.sv").read_text()
    for _ in range(2):
        NicModel.from_verilog(NicConfig(width=512, ports=2), text, lambda: text)
    assert [lazy.obstacle(file) in line for line in caplog.messages] == [True, True]
