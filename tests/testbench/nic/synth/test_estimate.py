"""`mrclab synth` without a board."""

import json

import pytest
from typer.testing import CliRunner

from benchmarks import timing
from mrc_rtl.export import Source
from mrclab.cli import app
from mrclab.nic.synth.timing import LongestPath, longest_paths

MODULES = [
    Source("", "mrc_nic", "not even Verilog"),
    Source(
        "a",
        "mrc_a",
        """
        module mrc_a(input clk, input [31:0] step, output [31:0] total);
            mrc_a_sum sum(.clk(clk), .step(step), .total(total));
        endmodule
        """,
    ),
    Source(
        "a.sum",
        "mrc_a_sum",
        """
        module mrc_a_sum(input clk, input [31:0] step, output logic [31:0] total);
            always_ff @(posedge clk) total <= total + step;
        endmodule
        """,
    ),
    Source("ab", "mrc_ab", "nor is this"),
]


@pytest.fixture
def synth(tmp_path, monkeypatch):
    monkeypatch.setattr("mrclab.build.design.NicDesign.modules", lambda _: MODULES)
    return lambda *options: CliRunner().invoke(app, ["synth", "--out", str(tmp_path), *options])


def cell(kind, outputs, parameters=None, **pins):
    directions = {pin: "output" if pin in outputs.split() else "input" for pin in pins}
    return {"type": kind, "parameters": parameters or {}, "port_directions": directions, "connections": pins}


def test_a_path_is_the_sum_of_its_cells():
    cells = {
        "a.rows.0.0": cell("RAMB18E1", "DOADO", DOADO=[3], CLKARDCLK=[2]),
        "$lut": cell("LUT3", "O", I0=["1"], I1=[3], I2=[9], O=[4]),
        "$carry": cell("CARRY4", "O CO", CI=["0"], S=["0", 4, "0", "0"], O=[5, 6, 7, 8]),
        "$flop": cell("FDRE", "Q", C=[2], D=[6], R=[8], Q=[9]),
        "c.d.rows.0": cell("RAM32M", "DOA DOB", ADDRA=[8], ADDRB=["0"], DOA=[10], DOB=[11]),
        "$flatten\\e.$mul$x.sv:1$2": cell(
            "DSP48E1", "P", {"AREG": "01", "PREG": "00"}, A=[10], B=[11], P=[12]
        ),
    }
    ports = {"clk": ("input", 2), "out": ("output", 12), "idle": ("output", 10)}
    module = {
        "ports": {name: {"direction": way, "bits": [net]} for name, (way, net) in ports.items()},
        "netnames": {name: {"bits": [9]} for name in ("alias", "b.deep.deeper.state", "$b.c.d.e.f")},
        "cells": cells,
    }
    carried = 2454 + 238 + 618
    assert longest_paths(module) == [
        LongestPath("e", (carried + 642 + 500) / 1000, 1, "a.rows.0.0", "e.DSP48E1"),
        LongestPath("(outputs)", (1153 + 2690) / 1000, 0, "c.d.rows.0", "out"),
        LongestPath("c.d", (carried + 500) / 1000, 1, "a.rows.0.0", "c.d.rows.0"),
        LongestPath("b.deep", (carried + 404) / 1000, 1, "a.rows.0.0", "b.deep.deeper.state"),
    ]


def test_a_block_is_estimated_with_its_children_and_nothing_else(synth, tmp_path):
    result = synth("--profile", "fpga", "--set", "qps=4", "--block", "a")
    assert result.exit_code == 0, result.output
    assert "sum.total -> sum.total" in result.stdout and "without wires" in result.stdout
    report = json.loads((tmp_path / "timing.json").read_text())
    [part] = report["parts"]
    assert (report["nic"]["qps"], part["size"]["flip_flops"], part["cells"]["CARRY4"]) == (4, 32, 8)
    assert 1.5 < part["longest_ns"] == part["paths"][0]["ns"] < 2.5
    assert [all(each.met for each in timing.blocks(["a"], limit)) for limit in (1.5, 2.5)] == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--block", "a.sun"), "did you mean 'a.sum'?"),
        (("--profile", "100"), "did you mean '100g'?"),
        (("--seed", "2"), "need a --board"),
        (("--board", "versa-ecp5", "--block", "a"), "takes no --profile"),
    ],
)
def test_bad_input(synth, options, message):
    result = synth(*options)
    assert result.exit_code == 2 and message in result.stderr
