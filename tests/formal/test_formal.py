"""The proofs of docs/formal.md, and the covers that show them not to be vacuous."""

import os

import pytest

from tests.formal import sby
from tests.formal.completer import Completions
from tests.formal.line import Rings
from tests.formal.regions import Regions, Writes
from tests.formal.scoreboard import Retransmission
from tests.formal.tracker import Reordering
from tests.rtl.harness import small_config

thorough = pytest.mark.skipif(not os.environ.get("MRCLAB_THOROUGH"), reason="set MRCLAB_THOROUGH=1: minutes")

AT_THE_WRAP = {"qp": 0, "psn": 0}


def config(**changes):
    return small_config(immediates=2, explicit_evs=0, **changes)


@pytest.mark.parametrize("harness", [Regions, Writes, Completions])
def test_proof(harness, tmp_path):
    sby.prove(harness(config()), tmp_path)


def test_proof_of_the_lines(tmp_path):
    sby.prove(Rings(config(qps=4)), tmp_path)


def test_covers_of_the_lines(tmp_path):
    sby.reach_covers(Rings(config(qps=4)), tmp_path)


@thorough
def test_proof_for_a_narrow_bus(tmp_path):
    sby.prove(Writes(config(address_bits=32)), tmp_path)


@pytest.mark.parametrize("window", [128, pytest.param(256, marks=thorough)])
@pytest.mark.parametrize("harness", [Reordering, Retransmission])
def test_proof_for_the_psn_at_the_wrap(harness, window, tmp_path):
    sby.prove(harness(config(window=window), **AT_THE_WRAP), tmp_path)


@thorough
@pytest.mark.parametrize("harness", [Reordering, Retransmission])
def test_proof_for_every_psn_and_qp(harness, tmp_path):
    sby.prove(harness(config()), tmp_path)


@pytest.mark.parametrize(
    "harness", [Regions, Writes, Completions, Reordering, pytest.param(Retransmission, marks=thorough)]
)
def test_covers(harness, tmp_path):
    sby.reach_covers(harness(config(), **AT_THE_WRAP), tmp_path)
