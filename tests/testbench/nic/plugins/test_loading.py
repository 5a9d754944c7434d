"""From the keys of a scenario to a plug-in, or to a message. No NIC is built."""

import hashlib
import os
import sys

import pytest
from typer.testing import CliRunner

from benchmarks.figure import ROOT
from mrclab import scenario
from mrclab.cli import app
from mrclab.nic.plugins import design_of

pytestmark = pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")

SELECTOR = ROOT / "examples/plugins/round_robin.v"
SCENARIO = """\
fabric: {leaves: 1, hosts_per_leaf: 2, link_rate: 1Gbps}
traffic: [{from: h0, to: h1, size: 1kB}]
nic: {congestion: %s}
"""
PYTHON = """\
from mrc_rtl.plugins import CongestionControl
class Mine(CongestionControl):
    def __init__(self, qps, window=1000):
        self.window = window * qps
        super().__init__()
    def build(self, m):
        from sizes import EXTRA
        m.d.comb += self.allowance.window.eq(self.window + EXTRA)
"""
VERILOG = """\
`include "sizes.vh"
module mine #(parameter WINDOW = 1000) (
    input opening_valid, input signal_valid, output opening_ready, output signal_ready,
    output [31:0] allowance_window
);
    assign {opening_ready, signal_ready, allowance_window} = {2'b11, WINDOW + `EXTRA};
endmodule
"""
SOURCES = {"mine.py:Mine": PYTHON, "mine.v:mine": VERILOG}


def written(directory, source, old="", new=""):
    assert old in SOURCES[source]
    (directory / source.partition(":")[0]).write_text(SOURCES[source].replace(old, new, 1))
    (directory / "sizes.py").write_text("EXTRA = 1\n")
    (directory / "sizes.vh").write_text("`define EXTRA 32'd1\n")
    (directory / "scenario.yaml").write_text(SCENARIO % source)
    return directory / "scenario.yaml"


def design(file, *overrides):
    return design_of(scenario.load(file, overrides=overrides).nic)


def refusal(file, *options):
    done = CliRunner().invoke(app, ["run", str(file), "--out", str(file.parent / "out"), *options])
    assert done.exit_code == 2, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("source", "beside", "parameter"),
    [("mine.py:Mine", "sizes.py", "window"), ("mine.v:mine", "sizes.vh", "WINDOW")],
)
def test_a_build_is_named_by_source_imports_and_parameters(tmp_path, source, beside, parameter):
    file = written(tmp_path, source)
    first, varied = design(file), design(file, f"nic.congestion_parameters.{parameter}=2000")
    assert (design(file).digest, varied.hashes) == (first.digest, first.hashes)

    # An edit that keeps the file's size and time would fool Python's own cache.
    before = (tmp_path / beside).stat()
    (tmp_path / beside).write_text((tmp_path / beside).read_text().replace("1", "2"))
    os.utime(tmp_path / beside, ns=(before.st_atime_ns, before.st_mtime_ns))
    edited = design(file)
    assert len({first.digest, varied.digest, edited.digest}) == 3 and edited.hashes != first.hashes
    assert "sizes" not in sys.modules and str(tmp_path) not in sys.path
    assert not (tmp_path / "__pycache__").exists()


def test_the_hash_of_a_lone_python_file_is_its_sha256(tmp_path):
    file = written(tmp_path, "mine.py:Mine", "from sizes import EXTRA", "EXTRA = 1")
    assert design(file).hashes == {
        "congestion": hashlib.sha256((tmp_path / "mine.py").read_bytes()).hexdigest()
    }


def test_a_module_beside_the_file_is_part_of_the_build(tmp_path):
    file = written(tmp_path, "mine.v:mine", "endmodule", "helper #(.N(3)) one(); endmodule")
    (tmp_path / "helper.v").write_text("module helper #(parameter N = 1); endmodule\n")
    assert design(file).plugins["congestion"].verilog().count("module helper") == 1


def test_two_files_may_not_give_one_name_to_different_modules(tmp_path):
    file = written(tmp_path, "mine.v:mine")
    (tmp_path / "other.v").write_text(SELECTOR.read_text().replace("module round_robin", "module mine"))
    assert "different modules named 'mine'" in refusal(file, "--set", f"nic.selector={tmp_path}/other.v:mine")


def test_the_verilog_is_of_the_source_as_loaded_and_keeps_the_contents_of_rams(tmp_path):
    table = (
        "from amaranth.lib.memory import Memory;"
        " m.submodules.t = t = Memory(shape=32, depth=1, init=[0xC0FFEE]);"
        " EXTRA = t.read_port(domain='comb').data"
    )
    file = written(tmp_path, "mine.py:Mine", "from sizes import EXTRA", table)
    plugin = design(file).plugins["congestion"]
    (tmp_path / "mine.py").write_text("an edit during the build")
    text = plugin.verilog()
    assert "c0ffee" in text or str(0xC0FFEE) in text


def test_the_scenario_of_a_result_names_the_same_plug_in(tmp_path):
    settings = [
        f"nic.congestion_parameters.{each}" for each in ("a=0x10", "b=0.5", "c=true", "d=fast", "e=null")
    ]
    loaded = scenario.load(written(tmp_path, "mine.py:Mine"), overrides=settings)
    nic = loaded.to_data()["nic"]
    assert nic["congestion"] == f"{tmp_path}/mine.py:Mine"
    assert nic["congestion_parameters"] == {"a": 16, "b": 0.5, "c": True, "d": "fast"}
    assert scenario.parse(loaded.to_data()) == loaded


@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        ("mine.py:Mine", "window * qps", "window // 0", "mine.py:4: ZeroDivisionError"),
        ("mine.py:Mine", "allowance.window", "allowance.widow", "mine.py:8: AttributeError"),
        ("mine.py:Mine", "def build(self, m):", "def build(self, m)", "mine.py:6: SyntaxError"),
        ("mine.py:Mine", "from sizes import EXTRA", "raise SystemExit(0)", "mine.py:7: SystemExit"),
        ("mine.py:Mine", "class Mine", "class Mein", "has no class 'Mine'; choose from Mein"),
        ("mine.py:Mine", "(CongestionControl)", "", "must be a subclass"),
        ("mine.py:Mine", "super().__init__()", "pass", "must call super().__init__()"),
        (
            "mine.py:Mine",
            "from sizes import EXTRA",
            "from amaranth import Instance; EXTRA = 1; m.submodules.ram = Instance('ram', i_a=self.qp)",
            "has an Instance of 'ram'",
        ),
        ("mine.py:Mine", "m.d.comb", "m.d.fast", "the clock domain 'fast'"),
        ("mine.py:Mine", "import Cong", "import PathSelector as Cong", "the input 'signal_valid' is missing"),
        (
            "mine.v:mine",
            "input signal_valid",
            "input signal_vaild",
            "'signal_vaild'; did you mean 'signal_valid'?",
        ),
        ("mine.v:mine", "[31:0]", "[25:0]", "'allowance_window' must have a width of 32, not 26"),
        ("mine.v:mine", "input opening_valid", "output opening_valid", "'opening_valid' must be an input"),
        (
            "mine.v:mine",
            "input opening_valid",
            "input state, opening_valid",
            "output 'next_state' is missing",
        ),
        ("mine.v:mine", "assign {", "assign assign {", "mine.v:6:"),
        ("mine.v:mine", "module mine", "module other", "'mine' was not found"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, source, old, new, message):
    assert message in refusal(written(tmp_path, source, old, new))


@pytest.mark.parametrize(
    ("source", "setting", "message"),
    [
        ("mine.py:Mine", "congestion_parameters.widnow=1", "no parameter 'widnow'; did you mean 'window'?"),
        ("mine.py:Mine", "congestion_parameters.qps=1", "set nic.qps"),
        ("mine.py:Mine", "congestion_parameters.window=[1]", "expected a number"),
        ("mine.py:Mine", "selector_parameters.a=1", "nic.selector names none"),
        ("mine.py:Mine", "congestion=mine.py", "expected file.py:Class"),
        ("mine.py:Mine", "congestion=absent.py:Mine", "absent.py: No such file"),
        ("mine.v:mine", "congestion_parameters.DEPTH=1", "no parameter 'DEPTH'"),
        ("mine.v:mine", "congestion_parameters.WINDOW=0.5", "must be a signed integer"),
    ],
)
def test_a_mistake_in_the_keys_is_named(tmp_path, source, setting, message):
    assert message in refusal(written(tmp_path, source), "--set", f"nic.{setting}")
