# amaranth: UnusedElaboratable=no
"""The SystemVerilog of random and of odd designs, as three tools read it, against Amaranth's simulator."""

import random
import re

import pytest
from amaranth import (
    Array,
    Cat,
    ClockDomain,
    ClockSignal,
    Const,
    Format,
    Instance,
    Module,
    Mux,
    Print,
    Signal,
    signed,
)
from amaranth.lib import data, enum, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from mrc_rtl import export
from mrclab.build.toolchain import toolchain
from mrclab.nic.synth.tools import find_yosys
from tests import icarus
from tests.random_logic import Designs

CYCLES = 200


class Kind(enum.Enum, shape=2):
    DATA = 0
    ACK = 2


PACKET = data.StructLayout({"kind": Kind, "offset": signed(5), "lanes": data.ArrayLayout(3, 3), "nothing": 0})


class Child(wiring.Component):
    """Counts ACKs. A */ must not end this comment."""

    def __init__(self):
        super().__init__({"packet": In(PACKET), "table": Out(4)})
        self.shared = Signal(6, name="shared")

    def elaborate(self, platform):
        m = Module()
        with m.FSM() as self.fsm:
            for state, following in ("IDLE", "wait"), ("wait", "2 more"), ("2 more", "IDLE"):
                with m.State(state), m.If(self.packet.kind == Kind.ACK):
                    m.next = following
                    m.d.sync += self.table.eq(self.table + 1)
        m.d.comb += self.shared[4:].eq(self.table)
        return m


class Oddities(wiring.Component):
    """What `Designs` does not draw."""

    def __init__(self):
        super().__init__({"clear": In(1), "a": In(16), "b": In(4), "c": In(2), "o": Out(256)})

    def elaborate(self, platform):
        m, a, b, c = Module(), self.a, self.b, self.c
        m.submodules.checker = child = Child()
        packet, held = Signal(PACKET), Signal(PACKET)
        m.d.comb += [packet.eq(Mux(c[0], a, held.as_value())), child.packet.eq(packet)]
        m.d.sync += [held.eq(a), held.lanes[c].eq(b), child.shared[:3].eq(b)]

        registers, spread = [Signal(n + 3, name="reg", init=n) for n in range(3)], Signal(11)
        m.d.sync += Array(registers)[c].eq(a)
        m.d.comb += [spread.bit_select(b, 3).eq(a), Cat(spread[9:], spread[0]).eq(c)]
        half = Signal(4, init=0b1010, reset_less=True)
        m.d.sync += half[0].eq(a[0])

        ripple = Signal(4)
        m.d.comb += ripple[0].eq(a[0])
        for bit in range(3):
            with m.If(ripple[bit]):
                m.d.comb += ripple[bit + 1].eq(b[bit])

        m.domains.sudden = sudden = ClockDomain(async_reset=True, local=True)
        count = Signal(4, init=5)
        m.d.comb += [sudden.clk.eq(ClockSignal()), sudden.rst.eq(self.clear)]
        m.d.sudden += count.eq(count + 1)
        with m.FSM(name="own") as fsm:
            for state, following in ("IDLE", "BUSY"), ("BUSY", "IDLE"):
                with m.State(state), m.If(b[0]):
                    m.next = following

        x, y = a[:4].as_signed(), b.as_signed()
        negative = Signal(signed(4))
        m.d.comb += negative.eq(x)
        values = [a // b, a % b, x // y, x % y, x // b, b % y, x * y + a, (x >> c) + a, x >> 9, x << 2, -b]
        values += [
            negative.bit_select(b, 6),
            a.word_select(c, 5),
            b.matches("1-0-", 3),
            b < 16,
            b >= 0,
            x < b,
            Cat().all(),
        ]
        values += [Array([x, b, Const(-3)])[c], packet.offset < 0, packet.lanes[c], fsm.ongoing("BUSY")]
        values += [packet, *registers, spread, half, ripple, count, child.table, child.shared]
        assert len(Cat(values)) <= len(self.o)
        m.d.comb += self.o.eq(Cat(values))
        return m


DESIGNS = {"random": lambda: Designs(range(20, 22)), "odd": Oddities}


def bench_for(design):
    """Random inputs, and after each the outputs that Amaranth's simulator has."""
    members, rng = dict(design.signature.members), random.Random(0)
    lines = [f"logic [{member.shape - 1}:0] {name};" for name, member in members.items()]
    lines += ["logic clk = 0, rst = 0;", "block dut(.*);", "initial begin"]

    async def record(ctx):
        for cycle in range(CYCLES):
            for name, member in members.items():
                if member.flow is In:
                    value = cycle % 50 == 49 if name == "clear" else rng.getrandbits(member.shape)
                    ctx.set(getattr(design, name), value)
                    lines.append(f"{name} = 'h{value:x};")
            for name, member in members.items():
                if member.flow is Out:
                    expected = f"{member.shape}'h{ctx.get(getattr(design, name)):x}"
                    lines.append(
                        f'#1 if ({name} !== {expected}) $fatal(1, "{cycle}: %h", {name} ^ {expected});'
                    )
            await ctx.tick()
            lines.append("clk = 1; #1 clk = 0;")

    simulator = Simulator(design)
    simulator.add_clock(1e-6)
    simulator.add_testbench(record)
    simulator.run()
    return "\n".join(["module bench;", *lines, '$display("all alike");', "end", "endmodule\n"])


def with_zeroed_rams(text):
    """As they are in Amaranth's simulator."""
    text = re.sub(r"(memory \[0:3\];)", r"\1 initial for (int i = 0; i < 4; i++) memory[i] = 0;", text)
    return re.sub(r"(logic \[71:0\] memory_q[01]);", r"\1 = 0;", text)


@pytest.mark.parametrize("name", DESIGNS)
def test_every_output_is_the_same_in_every_cycle(name, tmp_path):
    (tmp_path / "block.sv").write_text(with_zeroed_rams(export.convert(DESIGNS[name](), "block")))
    (tmp_path / "bench.sv").write_text(bench_for(DESIGNS[name]()))
    script = "read_verilog -sv block.sv; proc; opt_clean; memory; write_verilog -noattr yosys.v"
    find_yosys().run("-q", "-p", script, log=tmp_path / "yosys.log")
    for source in "block.sv", "yosys.v":
        icarus.run("iverilog", "-g2012", "-o", f"{source}.vvp", "bench.sv", source, cwd=tmp_path)
        assert "all alike" in icarus.run("vvp", f"{source}.vvp", cwd=tmp_path)

    tools = toolchain()
    found = tools.run([tools.verilator, "--lint-only", "-Wall", "-Wno-fatal", tmp_path / "block.sv"])
    assert "%Warning-WIDTH" not in found


def test_names_are_plain_and_those_of_the_source():
    top, child = export.modules(Oddities(), "mrc_nic", taken=["mrc_checker"])
    assert (child.path, child.name) == ("checker", "mrc_checker_2")
    assert "  mrc_checker_2 checker_ (\n" in top.text
    assert not re.search(r"[\\$]", top.text + child.text)
    assert child.text.startswith("/*\n * Counts ACKs. A * / must not end this comment.\n")
    assert "  output logic [3:0] table_ = 4'd0" in child.text
    assert "if (packet_kind == KIND_ACK)" in child.text
    assert re.search(r"typedef enum logic \[1:0\] {\s+IDLE = 2'd0,\s+WAIT = 2'd1,", child.text)
    assert "fsm_state <= WAIT;" in child.text


class Made(wiring.Component):
    def __init__(self, build):
        super().__init__({"a": In(8), "o": Out(8)})
        self._build = build

    def elaborate(self, platform):
        self._build(m := Module(), self.a, self.o)
        return m


def test_a_ram_has_its_hints_and_no_contents():
    def build(m, a, o):
        hints = {"ram_style": "block", "no_rw_check": 1}
        m.submodules.rows = rows = Memory(shape=8, depth=256, init=[], attrs=hints)
        write, read = rows.write_port(), rows.read_port()
        m.d.comb += [write.addr.eq(a), write.data.eq(~a), write.en.eq(a[0]), read.addr.eq(a), o.eq(read.data)]

    text = export.convert(Made(build), "block")
    assert '(* ram_style = "block", no_rw_check = 1 *) logic [7:0] rows [0:255];' in text
    assert "if (rows_write_en) rows[rows_write_addr] <= rows_write_data;" in text
    assert "rows_q <= rows[rows_read_addr];" in text
    assert "initial" not in text


def test_an_instance_gets_its_parameters_and_a_print_is_printed(tmp_path):
    def build(m, a, o):
        m.submodules.theirs = Instance("adder", p_STEP=-3, p_NAME='a"b', i_x=a + 1, o_y=o[:7])
        m.d.sync += Print(Format("{{100%}} {:x} {}", o, a.as_signed()))

    (tmp_path / "all.sv").write_text(
        export.convert(Made(build), "block")
        + """
        module adder #(parameter STEP = 0, NAME = "") (input [8:0] x, output [6:0] y);
            assign y = NAME == "a\\"b" ? x + STEP : 0;
        endmodule
        module bench;
            logic clk = 0;
            block dut(.clk, .rst(1'b0), .a(8'hf0), .o());
            initial #1 clk = 1;
        endmodule
        """
    )
    icarus.run("iverilog", "-g2012", "-o", "bench", "all.sv", cwd=tmp_path)
    assert icarus.run("vvp", "bench", cwd=tmp_path) == "{100%} 6e -16\n"


def test_a_loop_and_a_second_driver_are_refused():
    def loop(m, a, o):
        m.d.comb += o.eq(a + o)

    def twice(m, a, o):
        m.submodules.other = other = Module()
        other.d.comb += o[3].eq(1)
        m.d.comb += o.eq(a)

    with pytest.raises(Exception, match="Combinational cycle"):
        export.convert(Made(loop), "block")
    with pytest.raises(ValueError, match="two drivers, in other and the top"):
        export.convert(Made(twice), "block")
