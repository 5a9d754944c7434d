"""Other architectures, old formats and damaged files."""

import json
import random

import pytest

from mrclab.errors import InputError
from mrclab.translator import SwitchProgram
from mrclab.translator.program import Program
from mrclab.translator.translate import translate
from tests.testbench.translator.features import compiled
from tests.testbench.translator.test_refusals import refusal


def program(version, pipelines=("ingress", "egress"), **metadata):
    return {
        "header_types": [
            {"name": name, "fields": [[each, 8] for each in metadata[name]]} for name in metadata
        ],
        "headers": [{"name": name, "header_type": name} for name in metadata],
        "parsers": [{}],
        "deparsers": [{}],
        "pipelines": [{"name": name} for name in pipelines],
    } | ({"__meta__": {"version": version}} if version else {})


@pytest.mark.parametrize(
    ("bmv2", "says"),
    [
        (program([2, 23], psa_ingress_input_metadata=[]), "is for PSA"),
        (program([2, 23], ["main_control"], pna_main_input_metadata=[]), "is for PNA"),
        (program([2, 0], standard_metadata=[], intrinsic_metadata=["mgid", "learn_id"]), "is for l2_switch"),
        (program([2, 18], standard_metadata=["egress_spec", "egress_port"]), "is for simple_router"),
        (program([2, 23], ["main"], standard_metadata=[]), "is not for v1model"),
        (program([2, 23]), "it has no standard_metadata"),
        (program(None, standard_metadata=[]), "the JSON format from before 2.0"),
        (program([2, 5], standard_metadata=[]), "has JSON format 2.5"),
        (program([3, 0], standard_metadata=[]), "has JSON format 3.0"),
        ({"pipelines": []}, "not well-formed BMv2 JSON ('header_types' is missing)"),
    ],
)
def test_what_is_not_todays_v1model_is_named(bmv2, says):
    assert says in refusal(bmv2, {})


def test_a_file_that_was_cut_short(tmp_path):
    (tmp_path / "switch.json").write_text(json.dumps(compiled()[0])[:5000])
    with pytest.raises(InputError, match=r"switch\.json is not BMv2's JSON"):
        SwitchProgram.load(directory=tmp_path)


def places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        if key != "source_info":
            yield tree, key
            yield from places(tree[key])


def test_damage_anywhere_is_refused_or_harmless():
    bmv2, draw, refused = compiled()[0], random.Random(1), 0
    for owner, key in draw.sample(list(places(bmv2)), 100):
        whole, owner[key] = owner[key], draw.choice([None, "x", [], {}, -1])
        try:
            translate(Program(bmv2))
        except InputError:
            refused += 1
        owner[key] = whole
    assert refused > 50


def test_multicast_group_0_is_no_multicast():
    bmv2, p4info = compiled()
    group = {"type": "hexstr", "value": "0x0000"}
    target = {"type": "field", "value": ["standard_metadata", "mcast_grp"]}
    action = next(action for action in bmv2["actions"] if action["name"] == "ingress.answer")
    action["primitives"].append({"op": "assign", "parameters": [target, group]})
    assert "s.standard.mcast_grp = u64(0x0);" in translate(Program(bmv2))
    group["value"] = "0x0001"
    assert refusal(bmv2, p4info).endswith("does not cover multicast")
