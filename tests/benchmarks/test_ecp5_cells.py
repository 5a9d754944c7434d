"""The cells that `netlist` simulates behave as the Verilog that Yosys made them from."""

from collections import Counter

import pytest

from benchmarks import ecp5_cells
from mrclab.nic.synth import flow, tools
from tests import icarus

PORTS = "(input clk, input [35:0] a, input [3:0] s, t, input write, read, output reg [35:0] y);"
BENCH = """
module bench;
    reg clk = 0, write, read;
    reg [35:0] a;
    reg [3:0] s, t;
    wire [35:0] wanted, got;
    source source(.y(wanted), .*);
    gates gates(.y(got), .*);
    integer compared = 0;
    initial begin
        repeat (1000) begin
            {a, s, t, write, read} = {$random, $random};
            #1 clk = 1;
            #1 clk = 0;
            if (^wanted !== 1'bx) begin
                if (got !== wanted) $fatal(1, "%h, not %h", got, wanted);
                compared++;
            end
        end
        $display("%0d", compared);
    end
endmodule
"""


def ram(style, width, access):
    return f'(* ram_style = "{style}", no_rw_check *) reg [{width - 1}:0] rows [0:1023]; {clocked(access)}'


def clocked(statements):
    return f"always @(posedge clk) begin {statements} end"


def two_ports(apart="s != t"):
    return f"if (write) rows[s] <= a; if (read && {apart}) y <= rows[t];"


def simulate(body, directory):
    design = flow.Design(
        sources={"top.sv": f"module source{PORTS} {body} endmodule"},
        top="source",
        device=flow.Device("LFE5U-25F", "BG381", "8"),
        clocks={"clk": 1_000_000},
    )
    module = flow.compacted(design, flow.synthesize(tools.Tools.find(), design))["modules"]["source"]
    (directory / "all.sv").write_text(design.sources["top.sv"] + BENCH + ecp5_cells.verilog("gates", module))
    icarus.run("iverilog", "-g2012", "all.sv", cwd=directory)
    compared = int(icarus.run("vvp", "a.out", cwd=directory))
    return compared, Counter(cell["type"] for cell in module["cells"].values())


@pytest.mark.parametrize(
    ("cell", "body"),
    [
        ("DP16KD", ram("block", 9, two_ports())),
        ("DP16KD", ram("block", 18, two_ports())),
        ("DP16KD", ram("block", 36, two_ports()).replace("1023", "511")),
        ("DP16KD", ram("block", 18, "if (write) rows[s] <= a; else if (read) y <= rows[s];")),
        ("TRELLIS_DPR16X4", ram("distributed", 10, two_ports()).replace("1023", "15")),
        ("MULT18X18D", clocked("y <= a[17:0] * a[35:18];")),
        ("CCU2C", clocked("y <= {(a[9:0] < a[19:10]) ^ read, a[30:20] + s, a[8:0] - 9'd3};")),
    ],
    ids=["9 bits", "18 bits", "36 bits", "one port", "LUT RAM", "product", "carries"],
)
def test_the_cells_do_what_the_source_does(cell, body, tmp_path):
    compared, cells = simulate(body, tmp_path)
    assert compared > 800
    assert cells[cell]


def test_a_block_ram_that_is_read_where_it_is_written_gives_junk(tmp_path):
    with pytest.raises(AssertionError, match=", not "):
        simulate(ram("block", 18, two_ports(apart="1")), tmp_path)


def test_a_block_ram_with_two_readers_is_refused(tmp_path):
    access = "if (write) rows[s] <= a; else y[17:0] <= rows[s]; y[35:18] <= rows[t];"
    with pytest.raises(ValueError, match="two readers"):
        simulate(ram("block", 18, access), tmp_path)
