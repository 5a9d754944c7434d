"""Files as people save them, overrides, and the messages for bad input."""

import copy
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mrclab.errors import InputError
from mrclab.scenario import load, parse
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.faults import FaultEntry
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.nic import Host, Nic
from mrclab.scenario.schema.traffic import TrafficEntry
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.text import read_text

TEXT = """\
fabric:
  planes: 2
  leaves: 2
  hosts_per_leaf: 2
  link_delay: 1µs
traffic:
  - {id: a, from: h0, to: h3, size: 1MB}
faults:
  - link: [p0.leaf0, p0.spine1]
    kind: down
"""
MANUAL = Path(__file__).parents[3] / "docs/scenarios.md"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content=TEXT, **options):
        Path("s.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load("s.yaml", **options)

    return read


def refusal(read, content=TEXT, **options):
    with pytest.raises(InputError) as error:
        read(content, **options)
    return str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, newline):
    assert read(TEXT.replace("\n", newline).encode(encoding)) == read()


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize(
    "text",
    ["stop: 1µs", "stop: 10µs", "0 0\n9 €100\nü", "from,µto“x”,size€", "#\n" * 200_000 + "µs"],
    ids=["odd", "even", "numbers", "marks", "late"],
)
def test_little_is_needed_to_tell_the_encoding(tmp_path, text, encoding):
    (tmp_path / "f").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "f", "file", 2 << 20) == text


def test_letter_case_no_break_spaces_and_merges(read):
    assert read(TEXT.replace("h3", "H3").replace("down", "Down").replace(": ", ":\u00a0")) == read()
    assert read(TEXT.replace("{id: a,", "{<<: [{id: a, size: 1}, {id: b}],")) == read()


def test_json_and_results_load(read):
    data = read().to_data()
    assert read(json.dumps(data, indent="\t")) == read()
    assert read(json.dumps({"version": 1, "scenario": data, "flows": []})) == read()
    assert refusal(read, '{"seed": 1,\n"seed": 2}') == "s.yaml:2: the key 'seed' is already on line 1"
    assert refusal(read, '{"seed": 1,\n"fabrc": 2}') == "s.yaml:2: fabrc: unknown key; did you mean 'fabric'?"


@pytest.mark.parametrize(
    ("old", "new", "line", "says"),
    [
        ("planes", "plains", 2, "fabric.plains: unknown key; did you mean 'planes'?"),
        ("  leaves: 2\n", "", 1, "'leaves' is required"),
        ("leaves: 2", "planes: 2", 3, "already on line 2"),
        ("1µs", "1", 5, "needs a unit"),
        ("link_delay: 1µs", "routing: adaptiv", 5, "did you mean 'adaptive'?"),
        ("link_delay: 1µs", "link_rate: 800G", 5, "no NIC profile carries 2 x 800Gbps"),
        ("link_delay: 1µs", "queue: 100", 5, "at least one frame"),
        ("link_delay: 1µs", "spines: 0", 5, "at least 1 to join"),
        ("  - {id", "    {id", 6, "expected a list"),
        ("traffic:\n  - {id: a, from: h0, to: h3, size: 1MB}\n", "", 1, "'traffic' is required"),
        ("\n  - {id: a, from: h0, to: h3, size: 1MB}", " []", 6, "traffic: "),
        ("h3", "h4", 7, "no host 'h4' among h0 to h3; did you mean 'h3'?"),
        ("1MB", "1,500kB", 7, "a comma ends a value"),
        ("from: h0", "from:h0", 7, "put a space after the colon"),
        ("traffic:", "transport.paths: 1\ntraffic:", 6, "put the rest below 'transport:'"),
        ("h3", "h0", 7, "cannot send to itself"),
        ("1MB", "3GiB", 7, "from 0B to 2GiB"),
        ("id: a", "pattern: permutation", 7, "takes no 'from'"),
        ("id: a", 'id: "a\\e[2J"', 7, "printable"),
        ("id: a", "transport: {window: 64}", 7, "traffic.0.transport.window: must hold one packet"),
        ("faults:", "  - {id: a, pattern: shift, by: 1, size: 1}\nfaults:", 8, "already has the id 'a'"),
        ("faults:", "  - {pattern: shift, by: 4, size: 1}\nfaults:", 8, "each to itself"),
        ("faults:", "  - {pattern: all_to_all, count: 1e5, size: 1}\nfaults:", 8, "the limit is 250,000"),
        ("faults:", "nic: {qps: 3}\nfaults:", 8, "nic.qps: must be a power of two"),
        ("faults:", "nic: {ports: 1}\nfaults:", 8, "2 planes need a port each"),
        ("faults:", "transport: {exponential_retries: 25}\nfaults:", 8, "needs a 'stop'"),
        ("faults:", "future: 1\nversion: 2\nfaults:", 9, "upgrade mrclab"),
        ("p0.spine1", "p0.spin1", 9, "did you mean 'p0.spine1'?"),
        ("p0.spine1", "p1.spine1", 9, "no link from p0.leaf0 to p1.spine1; did you mean 'p0.spine1'?"),
        ("link: [p0.leaf0, p0.spine1]", "plane: 2", 9, "no plane 2"),
        ("kind: down", "kind: loss", 9, "needs 'probability'"),
        ("kind: down", "kind: down\n    switch: p0.leaf0", 9, "exactly one of"),
        ("kind: down", "kind: dwon", 10, "did you mean 'down'?"),
        ("kind: down", "kind: down\n    rate: 1G", 11, "takes no 'rate'"),
        ("kind: down", "kind: down\n    until: 0", 11, "later than 'at'"),
    ],
)
def test_a_mistake_names_its_line(read, old, new, line, says):
    message = refusal(read, TEXT.replace(old, new))
    assert message.startswith(f"s.yaml:{line}: ")
    assert says in message


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "says"),
    [
        pytest.param("", "holds nothing", id="empty"),
        pytest.param(TEXT.encode().replace(b"\xc2", b"\x81"), "s.yaml:5: this is not Unicode", id="bytes"),
        pytest.param(b"PK\x03\x04", "is this a text file", id="binary"),
        pytest.param("- " * 5000, "levels deep", id="deep"),
        pytest.param("a: &a [*a]", "alias holds itself", id="cycle"),
        pytest.param(BOMB, "once aliases are expanded", id="aliases"),
        pytest.param("#" * (3 << 20), "at most 2 MiB", id="large"),
    ],
)
def test_files_that_are_no_scenario(read, content, says):
    assert says in refusal(read, content)


def test_overrides(read):
    overrides = [
        "traffic[0].size=2kB",
        "traffic.1={from: h1, to: h2, size: 5}",
        "transport.mtu=512",
        "fabric.planes=null",
        "faults=[]",
        "seed=5",
    ]
    s = read(overrides=overrides, seed=9)
    assert [flow.size_bytes for flow in s.flows()] == [2000, 5]
    assert (s.transport.mtu, s.fabric.planes, s.link_faults(), s.seed) == (512, 1, (), 9)


@pytest.mark.parametrize(
    ("setting", "says"),
    [
        ("fabric.planes", "key.path=value"),
        ("fabrik.planes=2", "did you mean 'fabric'?"),
        ("fabric.link_rate=100GB", "reads as bytes"),
        ("fabric.planes.x=1", "single value"),
        ("traffic.3.size=1", "a list of 1"),
        ("traffic.0.to=h9", "no host"),
        ("faults=[{", "expected"),
    ],
)
def test_a_bad_override_names_its_option(read, setting, says):
    message = refusal(read, overrides=[setting])
    assert message.startswith(f"--set {setting}: ")
    assert says in message


def example():
    return re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


def test_the_manual_has_every_key():
    sections = (ScenarioFile, Fabric, Nic, Host, Transport, TrafficEntry, FaultEntry)
    keys = {field.alias or name for section in sections for name, field in section.model_fields.items()}
    page = (MANUAL.parent / "reference/keys.md").read_text()
    assert [key for key in keys if f"| `{key}` |" not in page] == []


def places(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places(value)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("manual") / "example.yaml"
    path.write_text(example())
    return load(path).to_data()


WORDS = st.sampled_from(["h1", "p0.leaf1", "1us", "1s", "1G", "1MB", "1%", "shift", "delay", "fpga", "-1ns"])
SCALARS = st.none() | st.booleans() | st.integers(-2, 600) | st.floats() | st.text(max_size=4) | WORDS


@settings(max_examples=300, deadline=None)
@given(st.data(), SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.text(max_size=2), SCALARS))
def test_any_value_anywhere_is_refused_or_survives_being_written(whole, draw, value):
    data = copy.deepcopy(whole)
    spots = list(places(data))
    parent, key = spots[draw.draw(st.integers(0, len(spots) - 1))]
    parent[key] = value
    try:
        scenario = parse(data)
    except InputError:
        return
    assert parse(scenario.to_data()) == scenario
