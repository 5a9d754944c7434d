"""`hosts`: settings of `nic` and `host` for some hosts only."""

import json
import re

import pytest
import yaml

from mrclab import scenario
from mrclab.errors import InputError
from mrclab.scenario.ideal import ideal_ps
from mrclab.scenario.stored import derived_part

FABRIC = {"planes": 1, "leaves": 2, "spines": 2, "hosts_per_leaf": 4}
SLOW = {"host": {"memory_latency": "5us"}}
FPGA = {"nic": {"profile": "fpga"}}


def flow(source="h0", destination="h4", size="4MB", **keys):
    return {"from": source, "to": destination, "size": size} | keys


def parse(hosts, *traffic, **keys):
    return scenario.parse({"fabric": FABRIC, "hosts": hosts, "traffic": traffic or [flow()]} | keys)


def latencies_ns(described):
    return [described.hardware[host].host.memory_latency_ps // 1000 for host in range(8)]


def test_the_narrowest_entry_decides_each_key_in_any_order():
    hosts = {"H2": SLOW, "h1-3, h6": {"host": {"memory_latency": "1us", "reaction": "2us"}}}
    for entries in hosts, dict(reversed(hosts.items())):
        described = parse(entries, host={"memory_latency": "100ns", "memory_stalls": "5%"})
        assert latencies_ns(described) == [100, 1000, 5000, 1000, 100, 100, 1000, 100]
        assert described.hardware[2].host.reaction_ps == 2_000_000
        assert described.hardware[2].host.memory_stalls == 0.05


def test_a_nic_grows_for_its_own_host_and_the_others_stay_as_they_were():
    traffic = flow(), flow("h1", "h5")
    plain, described = parse({}, *traffic), parse({"h0": SLOW, "h1": {"nic": {"clock": "300MHz"}}}, *traffic)
    assert described.hardware[0].nic.tx_buffer == parse({}, **SLOW).nic.tx_buffer > plain.nic.tx_buffer
    assert described.hardware[1].config == described.hardware[5].config == plain.nic_config
    assert described.transport == plain.transport
    assert parse({"h4": SLOW}).hardware[4].nic.tx_buffer == plain.nic.tx_buffer


def test_tables_must_hold_only_their_own_hosts_traffic():
    incast = {"pattern": "incast", "to": "h0", "size": 100}
    described = parse({"h0": {"nic": {"qps": 8}}}, incast, nic={"qps": 2})
    assert [described.hardware[host].nic.qps for host in (0, 1)] == [8, 2]


def test_an_entry_gets_the_mtu_and_paths_that_all_its_nics_take():
    described = parse({"h4": FPGA}, flow(), flow("h1", "h5"))
    assert [(each.transport.mtu, each.transport.paths) for each in described.flows()] == [
        (1024, 16),
        (4096, 256),
    ]
    attributes = described.qp_attributes(described.queue_pairs()[0], 0, 1)
    assert (attributes.mpr, attributes.peer_mpr) == (4, 1)


def test_the_ideal_time_waits_three_times_for_the_senders_memory_and_once_for_the_receivers():
    def ideal(hosts):
        described = parse(hosts, flow(size=100))
        return ideal_ps(described, described.flows()[0])

    assert [ideal({name: SLOW}) - ideal({}) for name in ("h0", "h4", "h1")] == [13_500_000, 4_500_000, 0]


def test_a_plug_in_lies_beside_the_file_and_keeps_off_the_parameters_of_another(tmp_path):
    nic = {"selector": "a.py:A", "selector_parameters": {"gain": 1}}
    hosts = {"h1": {"nic": {"selector": "b.py:B"}}, "h2": {"nic": {"selector_parameters": {"gain": 2}}}}
    (file := tmp_path / "s.yaml").write_text(
        yaml.safe_dump({"fabric": FABRIC, "nic": nic, "hosts": hosts, "traffic": [flow()]})
    )
    described = scenario.load(file)
    nics = [described.hardware[host].nic for host in range(3)]
    assert [each.selector.file for each in nics] == [tmp_path / name for name in ("a.py", "b.py", "a.py")]
    assert [dict(each.selector_parameters) for each in nics] == [{"gain": 1}, {}, {"gain": 2}]
    assert scenario.parse(described.to_data()) == described


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["hosts.h0-h2.host.memory_latency=9us"],
        ["hosts.h4=null"],
        ["hosts.h6,h7.nic.window=128", "nic.evs=64"],
    ],
)
def test_stored_results_run_as_their_file_does(tmp_path, overrides):
    hosts = {
        "h0-h2": SLOW,
        "h1": {"nic": {"clock": "125MHz"}},
        "h4": FPGA,
        "h2-h5": {"host": {"uptime": "1s"}},
    }
    data = {"fabric": FABRIC, "hosts": hosts, "traffic": [flow(), flow("h1", "h5")]}
    (file := tmp_path / "s.yaml").write_text(yaml.safe_dump(data))
    first = scenario.load(file)
    stored = {"version": 1, "scenario": first.to_data(), "flows": [], "run": {}}
    stored["derived"] = derived_part(stored["scenario"], first.given_data())
    (results := tmp_path / "results.json").write_text(json.dumps(stored))
    changed, again = (scenario.load(each, overrides=overrides) for each in (file, results))
    assert again == changed
    assert again.to_data() == changed.to_data()
    assert (changed == first) == (not overrides)


def test_a_variant_adds_a_straggler(tmp_path):
    data = {"fabric": FABRIC, "traffic": [flow()], "variants": {"slow": {"hosts": {"h6-h7": SLOW}}}}
    (file := tmp_path / "s.yaml").write_text(yaml.safe_dump(data))
    assert latencies_ns(scenario.load(file, variant="slow")) == [500] * 6 + [5000] * 2
    assert "hosts" not in scenario.load(file).to_data()


@pytest.mark.parametrize(
    ("hosts", "keys", "message"),
    [
        (16, {}, "The number of hosts follows from 'fabric'"),
        ({"h8": SLOW}, {}, "hosts.h8: there is no host 'h8'"),
        ({"h3-h1": SLOW}, {}, "ends before it starts"),
        ({"all": SLOW}, {}, "hosts.all: expected a host, a range"),
        (yaml.safe_load("{h0,h2: {nic: {qps: 8}}}"), {}, "hosts.h0: has no settings"),
        ({"h0": SLOW["host"]}, {}, "hosts.h0.memory_latency: unknown key"),
        ({"h0-h1": SLOW, "h1-h2": {"host": {"memory_latency": 0}}}, {}, "h1 gets another value from 'h0-h1'"),
        ({"h0": {"nic": {"window": 100}}}, {}, "hosts.h0.nic.window: must be a power of two"),
        ({"h0": {"nic": {"qps": 2}}}, {"traffic": [flow(qps=4)]}, "hosts.h0.nic.qps: 2 is too few"),
        ({"h4": FPGA}, {"transport": {"mtu": 4096}}, "at most 1024 (hosts.h4.nic.mtu)"),
        ({"h4": {"nic": {"evs": 8}}}, {"transport": {"paths": 16}}, "(hosts.h4.nic.evs)"),
        (
            {"h4": {"nic": {"roce": False}}},
            {"transport": {"kind": "roce"}},
            "hosts.h4.nic.roce: the transport",
        ),
        ({"h4": FPGA}, {"actions": [{"kind": "rebalance"}]}, "(hosts.h4.nic.steering)"),
    ],
)
def test_what_cannot_work_is_refused_by_its_key(hosts, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse(hosts, **keys)
