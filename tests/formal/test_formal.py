"""The proofs of docs/formal.md, and the covers that show them not to be vacuous."""

import os

import pytest

from tests.formal import sby
from tests.formal.acknowledgements import Sequences
from tests.formal.bitmap import Walks
from tests.formal.completer import Completions
from tests.formal.in_flight import Releases, Settlements
from tests.formal.line import Queues
from tests.formal.losses import Retransmission
from tests.formal.regions import Regions, Writes
from tests.formal.tracker import Reordering
from tests.rtl.harness import small_config

thorough = pytest.mark.skipif(not os.environ.get("MRCLAB_THOROUGH"), reason="set MRCLAB_THOROUGH=1: minutes")

AT_THE_WRAP = {"qp": 0, "psn": 0}


def config(**changes):
    return small_config(immediates=2, explicit_evs=0, **changes)


FOR_EVERY_PSN = [Regions, Writes, Completions, Sequences, Walks, Retransmission, Settlements, Releases]
LONG_COVERS = Retransmission, Reordering


@pytest.mark.parametrize("harness", FOR_EVERY_PSN)
def test_proof(harness, tmp_path):
    sby.prove(harness(config()), tmp_path)


def test_proof_of_the_lines(tmp_path):
    sby.prove(Queues(config(qps=4)), tmp_path)


def test_covers_of_the_lines(tmp_path):
    sby.reach_covers(Queues(config(qps=4)), tmp_path)


@thorough
def test_proof_for_a_narrow_bus(tmp_path):
    sby.prove(Writes(config(address_bits=32)), tmp_path)


@thorough
@pytest.mark.parametrize("harness", [Sequences, Walks, Retransmission])
def test_proof_for_a_larger_window(harness, tmp_path):
    sby.prove(harness(config(window=256)), tmp_path)


@pytest.mark.parametrize("window", [128, pytest.param(256, marks=thorough)])
def test_proof_of_the_tracker_for_the_psn_at_the_wrap(window, tmp_path):
    sby.prove(Reordering(config(window=window), **AT_THE_WRAP), tmp_path)


@thorough
def test_proof_of_the_tracker_for_every_psn_and_qp(tmp_path):
    sby.prove(Reordering(config()), tmp_path)


@pytest.mark.parametrize(
    "harness",
    [pytest.param(each, marks=[thorough] * (each in LONG_COVERS)) for each in (*FOR_EVERY_PSN, Reordering)],
)
def test_covers(harness, tmp_path):
    sby.reach_covers(harness(config(), **AT_THE_WRAP, slot=0), tmp_path)
