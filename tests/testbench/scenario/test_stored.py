"""A results.json stands in for the file that it came from."""

import json

import pytest

from mrclab.errors import InputError
from mrclab.scenario import load
from mrclab.scenario.stored import derived_part

FABRIC = {"leaves": 2, "hosts_per_leaf": 2}
FLOW = {"from": "h0", "to": "h2", "size": "20MB"}
FILES = {
    "plain": {"fabric": FABRIC, "traffic": [FLOW]},
    "given": {
        "fabric": FABRIC | {"queue": "90kB", "ecn_max": "50kB", "spines": 3},
        "nic": {"profile": "400g", "window": 2048},
        "transport": {"timeout": "300us", "mtu": 2048, "dcqcn": {"g": 0.25}},
        "traffic": [
            FLOW | {"transport": {"mtu": 1024, "reorder": "30us"}},
            FLOW | {"transport": {"kind": "roce"}},
        ],
        "tenants": {"a": None},
        "faults": [{"kind": "down", "link": ["p0.leaf0", "p0.spine1"]}, {"kind": "drop", "nth": 2}],
        "actions": [{"kind": "deny", "plane": 0, "path": 1}],
    },
    "workloads": {
        "fabric": FABRIC | {"preset": "spectrum4", "oversubscription": 2},
        "traffic": [
            {"pattern": "poisson", "load": "50%", "duration": "20us", "size": "20kB"},
            {"collective": "all_reduce", "size": "1MB"},
            {"pattern": "training", "chunk": "10kB", "phases": [{"collective": "broadcast", "size": "1MB"}]},
        ],
    },
}
CHANGES = [
    "fabric.link_delay=100us",
    "fabric.link_rate=400G",
    "fabric.hosts_per_leaf=6",
    "fabric.trimming=false",
    "transport.mtu=512",
    "host.memory_latency=5us",
    "seed=5",
]


def write(path, data):
    path.write_text(json.dumps(data))
    return path


def stored(path, scenario, *, tells=True):
    data = scenario.to_data()
    told = {"derived": derived_part(data, scenario.given_data())} if tells else {}
    return write(path, {"scenario": data, "flows": []} | told)


@pytest.mark.parametrize("tells", [True, False], ids=["with derived", "worked out"])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", FILES)
def test_a_change_gives_what_it_would_on_the_file(name, change, tells, tmp_path):
    file = write(tmp_path / "file.json", FILES[name])
    results = stored(tmp_path / "results.json", load(file), tells=tells)
    assert load(results, overrides=[change]).to_data() == load(file, overrides=[change]).to_data()


@pytest.mark.parametrize("name", FILES)
def test_results_of_results_still_know_what_was_given(name, tmp_path):
    file = write(tmp_path / "file.json", FILES[name])
    again = load(stored(tmp_path / "first.json", load(file)))
    assert again == load(file)
    second = stored(tmp_path / "second.json", again)
    assert load(second, overrides=CHANGES[:1]) == load(file, overrides=CHANGES[:1])


def test_the_fabric_of_results_follows_a_change_too(tmp_path):
    file = write(tmp_path / "file.json", FILES["plain"])
    stored(tmp_path / "results.json", load(file))
    other = write(tmp_path / "other.json", {"fabric": "results.json", "traffic": [FLOW]})
    assert load(other, overrides=CHANGES[:1]) == load(file, overrides=CHANGES[:1])


def test_a_given_value_that_equals_its_default_stays(tmp_path):
    data = {"fabric": FABRIC | {"spines": 2}, "traffic": [FLOW | {"transport": {"mtu": 4096}}]}
    results = stored(tmp_path / "results.json", load(write(tmp_path / "file.json", data)))
    changed = load(results, overrides=["fabric.hosts_per_leaf=8", "transport.mtu=1024"])
    assert (changed.fabric.spines, changed.flows()[0].transport.mtu) == (2, 4096)


def test_a_value_that_was_edited_in_the_results_counts_as_given(tmp_path):
    results = stored(tmp_path / "results.json", load(write(tmp_path / "file.json", FILES["plain"])))
    data = json.loads(results.read_text())
    data["scenario"]["fabric"]["queue"] = "77kB"
    assert load(write(results, data), overrides=CHANGES[:1]).fabric.queue_bytes == 77_000


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"collective": "all_gather", "size": 15}, "traffic.0.size: all_gather needs at least 16 bytes"),
        ({"collective": "broadcast", "size": 0}, "traffic.0.size: broadcast needs at least 4 bytes"),
        ({"pattern": "training", "phases": [{"collective": "all_reduce", "size": 3}]}, "phases.0.size"),
    ],
)
def test_a_collective_of_no_bytes_does_not_run(entry, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path / "file.json", {"fabric": FABRIC, "traffic": [entry]}))
