"""Notes on keys that the transport does not use."""

import pytest

from mrclab.scenario import parse

FLOW = {"from": "h0", "to": "h1", "size": 1}
ROCE = {"kind": "roce"}


def notes(transport, *own):
    traffic = [FLOW | {"transport": each} for each in own or [{}]]
    return parse(
        {"fabric": {"leaves": 2, "hosts_per_leaf": 1}, "transport": transport, "traffic": traffic}
    ).notes


@pytest.mark.parametrize(
    ("sections", "note"),
    [
        (
            [ROCE | {"paths": 4, "gain": 2}],
            "transport: paths, gain are ignored, because the transport is roce",
        ),
        ([{"dcqcn": {"g": 0.5}}], "transport: dcqcn is ignored, because the transport is mrc"),
        ([{"congestion": "none", "gamma": 0.1}], "transport: gamma is ignored, because congestion is none"),
        (
            [{}, {}, ROCE | {"paths": 4}],
            "traffic.1.transport: paths is ignored, because the transport is roce",
        ),
    ],
)
def test_a_key_without_effect_is_noted(sections, note):
    assert notes(*sections) == (note,)


def test_a_key_that_some_entry_uses_or_that_has_its_default_is_not():
    assert notes({"paths": 4}, ROCE, {}) == ()
    stored = parse(
        {"fabric": {"leaves": 2, "hosts_per_leaf": 1}, "transport": ROCE, "traffic": [FLOW]}
    ).to_data()
    assert parse(stored).notes == ()
