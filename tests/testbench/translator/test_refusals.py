import re
import shutil

import pytest

from mrc_p4.compile import COMPILER, compile_program
from mrclab.errors import InputError
from mrclab.translator import SwitchProgram
from tests.testbench.translator.features import SOURCE, compiled

LINES = SOURCE.read_text().splitlines()
FIELD = {"type": "field", "value": ["sum", "a"]}


def line_of(text):
    return next(number for number, line in enumerate(LINES, 1) if text in line)


def refusal(bmv2, p4info):
    with pytest.raises(InputError) as caught:
        SwitchProgram(bmv2, p4info, on_build=pytest.fail)
    return str(caught.value)


def expression(op, left, right):
    return {"type": "expression", "value": {"op": op, "left": left, "right": right}}


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"op": "recirculate"}, "'recirculate'"),
        (
            {"parameters": [{"type": "field", "value": ["standard_metadata", "mcast_grp"]}, FIELD]},
            "multicast",
        ),
        ({"parameters": [FIELD, expression("two_comp_mod", FIELD, FIELD)]}, "signed arithmetic"),
        ({"parameters": [FIELD, expression("%", FIELD, FIELD)]}, "the operator '%'"),
        (
            {"parameters": [FIELD, expression(">>", expression("+", FIELD, FIELD), FIELD)]},
            "a value that may be negative or wider than 128 bits",
        ),
    ],
)
def test_a_statement_is_refused_with_its_line(change, what):
    bmv2, p4info = compiled()
    next(action for action in bmv2["actions"] if action["name"] == "ingress.answer")["primitives"][0] |= (
        change
    )
    line = line_of("action answer")
    assert refusal(bmv2, p4info) == f"features.p4:{line}: the embedded switch does not cover {what}"


@pytest.mark.parametrize(
    ("change", "what"),
    [
        ({"with_counters": True}, "the direct counter"),
        ({"support_timeout": True}, "the idle timeout"),
    ],
)
def test_a_table_is_refused_with_its_line(change, what):
    bmv2, p4info = compiled()
    next(table for table in bmv2["pipelines"][0]["tables"] if table["name"] == "ingress.rules").update(change)
    where = f"features.p4:{line_of('table rules')}"
    assert (
        refusal(bmv2, p4info) == f"{where}: the embedded switch does not cover {what} of table ingress.rules"
    )


@pytest.mark.parametrize(
    ("field", "what"),
    [
        (["x", "*"], "variable-length field tag.x"),
        (["x", 136, False], "tag.x, a field of more"),
        (["x", 8, True], "signed"),
    ],
)
def test_a_field_is_refused_by_name_and_line(field, what):
    bmv2, p4info = compiled()
    next(node for node in bmv2["header_types"] if node["name"] == "tag_t")["fields"].append(field)
    message = refusal(bmv2, p4info)
    assert message.startswith(f"features.p4:{line_of('header tag_t')}: ")
    assert what in message


def test_a_hash_is_refused_by_its_algorithm():
    bmv2, p4info = compiled("externs")
    bmv2["pipelines"][0]["action_profiles"][0]["selector"]["algo"] = "random"
    assert re.fullmatch(r"externs.p4:\d+: .* not cover the hash algorithm random", refusal(bmv2, p4info))


@pytest.mark.skipif(not shutil.which(COMPILER), reason=f"needs p4c: {COMPILER} is not on PATH")
@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("truncate(10)", "clone(CloneType.E2E, 1)", "clone"),
        (
            "struct headers_t {",
            "header_union either_t { tag_t a; tag_t b; } struct headers_t { either_t either;",
            "the header union either_t",
        ),
        (
            "state tag {",
            "state tag { meta.next_op = hdr.sum.op |-| 1; hdr.sum.op = meta.next_op;",
            "saturating arithmetic",
        ),
    ],
)
def test_what_p4c_makes_of_an_edit_is_refused(tmp_path, old, new, what):
    edited = tmp_path / "edited.p4"
    edited.write_text(SOURCE.read_text().replace(old, new))
    message = refusal(*compile_program(edited))
    assert message == f"edited.p4:{line_of(old)}: the embedded switch does not cover {what}"
