"""The example programs run, and so does the cluster under them."""

import runpy
from pathlib import Path

import pytest

from mrclab.cluster import Cluster
from mrclab.errors import InputError
from tests.hostsw.pair import FABRIC

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(name, capsys):
    runpy.run_path(str(EXAMPLES / name))
    return capsys.readouterr().out.splitlines()


def test_verbs(capsys):
    assert output_of("verbs.py", capsys) == [
        "h1 got immediate 42, and the message: True",
        "h0 sent 37 packets: SUCCESS",
    ]


def test_controller(capsys):
    first, *paths, last = output_of("controller.py", capsys)
    assert first == "the NIC reports Ev(port=1, path=0) as ASSUMED_BAD"
    assert [line.split()[-2:] for line in paths] == [["ns", "GOOD"]] * 2 + [
        ["response", "DENIED"],
        ["ns", "GOOD"],
    ]
    assert last == "the write: SUCCESS"


def test_a_program_that_is_stuck_is_named(pair):
    with pytest.raises(TimeoutError, match=r"^h1 had not returned"):
        pair.cluster.run({0: pair.a.context.flush(), 1: pair.b.context.get_cq_event()})


def test_a_cluster_takes_no_traffic():
    with pytest.raises(InputError, match="no 'traffic'"):
        Cluster(fabric=FABRIC, traffic=[])
