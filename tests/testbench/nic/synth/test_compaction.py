"""What the flow does to save LUTs changes no function. Yosys proves that with its models of the cells."""

import json
from collections import Counter
from functools import cache
from itertools import count

import pytest

from mrclab.nic.synth import flow, logic, tools

found_tools = cache(tools.Tools.find)

ARITHMETIC = {
    "sum": "a + b",
    "difference": "a[10:0] - b[10:0]",
    "carry_in": "a + b + s[0]",
    "increment": "a + 1",
    "aligned": "a + 64",
    "comparison": "a < b",
    "signed_comparison": "$signed(a) >= $signed(b[8:0])",
    "narrow_operand": "a > b[2:0]",
    "gated": "a + (s[0] ? b : 12'd0)",
    "chosen": "a + (s[0] ? b : c)",
    "chosen_subtrahend": "a - (s[0] ? b : c)",
    "shared_operand": "{a[7:0] + (b[7:0] & c[7:0]), c[7:0] - (b[7:0] & c[7:0])}",
    "operand_read_elsewhere": "{a[7:0] + (b[7:0] ^ c[7:0]), b[7:0] ^ c[7:0]}",
    "carry_to_carry": "c + (a < b)",
    "smaller": "a < b ? a : b",
}


def design_of(body):
    source = f"module top(input clk, input [11:0] a, b, c, input [3:0] s, output [15:0] y); {body} endmodule"
    device = flow.Device("LFE5U-25F", "BG381", "8")
    return flow.Design(sources={"top.v": source}, top="top", device=device, clocks={"clk": 1_000_000})


def compacted(design):
    return flow.compacted(design, flow.synthesize(found_tools(), design))["modules"]["top"]


def prove(design, module, directory, proof):
    """A carry input that is left open takes whatever the slice before it gives, so it is a free variable."""
    nets = count(1_000_000)
    for name, cell in list(module["cells"].items()):
        pins = cell["connections"] = {pin: bits for pin, bits in cell["connections"].items() if bits != ["x"]}
        if cell["type"] == "CCU2C" and "CIN" not in pins:
            pins["CIN"] = [next(nets)]
            module["cells"][f"{name}$free"] = {
                "type": "$anyseq",
                "parameters": {"WIDTH": 1},
                "connections": {"Y": pins["CIN"]},
            }
    (directory / "built.json").write_text(json.dumps({"modules": {"built": module}}))
    (directory / "top.v").write_text(design.sources["top.v"])
    script = (
        "read_verilog -sv top.v; read_json built.json; read_verilog -defer +/lattice/cells_sim_ecp5.v; "
        "miter -equiv -make_assert top built both; hierarchy -top both; proc; flatten -wb; memory; "
        f"opt_clean; sat -verify -prove-asserts {proof} both"
    )
    found_tools().yosys.run("-p", script, log=directory / "proof.log")


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic_keeps_its_function_in_fewer_luts(name, tmp_path):
    design = design_of(f"assign y = {ARITHMETIC[name]};")
    prove(design, compacted(design), tmp_path, "")
    netlist = flow.synthesize(found_tools(), design)
    plain = flow._begin(found_tools(), design, flow._read(netlist), tmp_path / "plain.log", "--pack-only")
    luts = flow.pack(found_tools(), design, netlist, tmp_path)["luts"]
    assert luts.used < plain["utilization"]["TRELLIS_COMB"]["used"]


@pytest.mark.parametrize("shift", ["{a, b, c} >> s", "{a, b} >> {s, c[1:0]}", "$signed({a, b}) >> s"])
def test_a_shift_keeps_its_function(shift, tmp_path):
    design = design_of(f"assign y = {shift};")
    prove(design, compacted(design), tmp_path, "")


def test_a_chain_that_heeds_its_open_carry_fails_the_proof(tmp_path):
    design = design_of("assign y = a + b;")
    module = compacted(design)
    (first,) = (cell for cell in module["cells"].values() if cell["connections"].get("CIN") == ["x"])
    first["parameters"]["INIT0"] = "1" * 16
    with pytest.raises(tools.ToolError, match="proof did fail"):
        prove(design, module, tmp_path, "")


def test_a_reader_of_scattered_bits_takes_whole_cells_of_lut_ram(tmp_path):
    design = design_of("""
        reg [23:0] rows [0:15];
        always @(posedge clk) if (c[4]) rows[c[3:0]] <= {a, b};
        wire [23:0] row = rows[s];
        reg [15:0] written = 0;
        always @(posedge clk) if (c[4]) written[c[3:0]] <= 1;
        assign y = written[s] ? {row[22], row[17], row[13:12], row[9], row[4], row[1]} : 0;
    """)
    module = compacted(design)
    assert Counter(cell["type"] for cell in module["cells"].values())["TRELLIS_DPR16X4"] == 2
    prove(design, module, tmp_path, "-seq 4")


def test_a_table_is_read_with_its_first_pin_as_the_lowest_bit():
    function = logic.of_table("0010", [7, 3])
    assert function == logic.choose(logic.of_bit(3), False, logic.of_bit(7))
    assert logic.table_of(function, [3, "1", 7]) == "01010000"
    assert logic.support(logic.of_table("0010", [7, "0"])) == {7}
