"""The embedded switch against what BMv2 once answered, so that no BMv2 is needed."""

import json

import pytest

from tests.p4.differential import CASES, RECORDED_FRAMES, RECORDING, in_brief, on_embedded
from tests.p4.frames import program

STALE = "has changed: with BMv2 on PATH and as root, run `python -m tests.p4.differential`"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_embedded_switch_answers_as_bmv2_did(case):
    recording = json.loads(RECORDING.read_text())
    recorded = recording["cases"][case.name]
    assert recording["program"] == program().digest, f"the program {STALE}"
    assert recorded["input"] == case.digest(), f"an entry or a frame {STALE}"
    assert in_brief(*on_embedded(case, case.arrivals(RECORDED_FRAMES))) == recorded["answers"]
