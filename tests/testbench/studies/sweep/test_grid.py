"""What a sweep does before any point runs."""

import shutil
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import mrc_p4
from mrclab.cli import app
from mrclab.errors import InputError
from mrclab.nic import plugins
from mrclab.scenario import load
from mrclab.studies.sweep.grid import Grid
from mrclab.studies.sweep.parcel import Packer

PLUGINS = Path(__file__).parents[4] / "examples" / "plugins"
SCENARIO = "fabric: {leaves: 2, hosts_per_leaf: 1}\ntraffic: [{from: h0, to: h1, size: 1kB}]\n"
TUNED = """\
from pathlib import Path
from aimd import Aimd

class Tuned(Aimd):
    def __init__(self):
        super().__init__(increase=int((Path(__file__).parent / "tables/increase.txt").read_text()))
"""


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("s.yaml").write_text(SCENARIO)


@pytest.fixture
def own_blocks():
    """Overrides that name files in the directory `home`."""
    shutil.copytree(PLUGINS, "home")
    shutil.copytree(mrc_p4.COMPILED, "home/switch")
    Path("home/tuned.py").write_text(TUNED)
    Path("home/tables").mkdir()
    Path("home/tables/increase.txt").write_text("3")
    return ["nic.congestion=home/tuned.py:Tuned", "fabric.program=home/switch"]


def test_only_commas_between_values_split_them():
    grid = Grid.parse(
        [
            "Faults[0].link=[h0, p0.leaf0],[h1,p0.leaf1]",
            "transport={mtu: 256, paths: 2}, null",
            "a=x.py:X,1%",
        ],
        "7, 1-3",
    )
    assert grid.axes == {
        "faults.0.link": ["[h0, p0.leaf0]", "[h1,p0.leaf1]"],
        "transport": ["{mtu: 256, paths: 2}", "null"],
        "a": ["x.py:X", "1%"],
    }
    assert (grid.seeds, len(grid)) == ([7, 1, 2, 3], 32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing to sweep"),
        ("--vary transport.mtu", "write key.path=a,b,c"),
        ("--vary transport.mtu=256,,512", "write key.path=a,b,c"),
        ("--vary transport.mtu=256,256", "256 is there more than once"),
        ("--vary transport.mtu=256 --vary transport.MTU=512", "already varied"),
        ("--vary transport.mut=256", "did you mean 'mtu'"),
        ("--vary transport.mtu=256,1000", "--vary transport.mtu=1000: transport.mtu"),
        ("--vary fabric.leaves=3,2 --vary traffic.0.to=h1,h2", "point fabric.leaves=2, traffic.0.to=h2"),
        ("--vary variant=none", "there is no variant 'none'"),
        ("--vary nic.congestion=gone.py:Gone", "cannot read"),
        ("--vary fabric.program=gone", "holds no compiled program"),
        ("--vary seed=1,2", "write --seeds 1,2"),
        ("--seeds 5-1", "rising ranges"),
        ("--seeds 1-3,2", "2 is there more than once"),
        ("--seeds 1-99999999999", "can have 100,000"),
        ("--seeds 1-60000 --vary transport.mtu=256,512", "120,000 points"),
        ("--seeds 1 --workers 2 --scheduler 127.0.0.1:1", "no --workers"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message):
    done = CliRunner().invoke(app, ["sweep", "s.yaml", *options.split()])
    assert (done.exit_code, Path("runs").exists()) == (2, False)
    assert message in done.stderr


def test_without_dask_it_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    done = CliRunner().invoke(app, ["sweep", "s.yaml", "--seeds", "1-2", "--scheduler", "tcp://127.0.0.1:1"])
    assert done.exit_code == 3
    assert "pip install '.[sweep]'" in done.stderr


def test_a_parcel_needs_none_of_the_files_that_it_was_made_from(own_blocks, tmp_path):
    scenario = load("s.yaml", overrides=[*own_blocks, "nic.selector=home/round_robin.v:round_robin"])
    parcel, design = Packer().pack(scenario), plugins.design_of(scenario.nic)
    shutil.rmtree("home")
    unpacked = parcel.unpack(tmp_path / "worker")
    assert plugins.design_of(unpacked.nic).hashes == design.hashes
    assert mrc_p4.load(unpacked.fabric.program) == mrc_p4.load()
    assert unpacked.flows() == scenario.flows()
    assert "bursts.py" not in {path.name for path in Path("worker").rglob("*")}


def test_a_plug_in_that_makes_other_hardware_on_the_worker_is_refused(own_blocks, tmp_path):
    Path("outside.txt").write_text("3")
    Path("home/tuned.py").write_text(TUNED.replace("tables/increase.txt", str(tmp_path / "outside.txt")))
    parcel = Packer().pack(load("s.yaml", overrides=own_blocks))
    Path("outside.txt").write_text("5")
    with pytest.raises(InputError, match="other hardware on the worker"):
        parcel.unpack(tmp_path / "worker")


def test_a_key_follows_what_files_hold_and_not_where_they_are(own_blocks):
    def key(home):
        return (
            Packer().pack(load("s.yaml", overrides=[each.replace("home", home) for each in own_blocks])).key
        )

    keys = [key("home")]
    Path("home").rename("moved")
    Path("moved/bursts.py").write_text("# Nothing imports this.")
    assert key("moved") == keys[0]
    for name, old, new in [
        ("tables/increase.txt", "3", "5"),
        ("aimd.py", "256 *", "255 *"),
        ("switch/switch.json", '"pipelines"', '"note": 1, "pipelines"'),
    ]:
        Path("moved", name).write_text(Path("moved", name).read_text().replace(old, new))
        keys.append(key("moved"))
    assert len(set(keys)) == 4
