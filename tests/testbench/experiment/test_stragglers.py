"""Hosts whose `nic` and `host` differ."""

import pytest

from mrclab import backends, scenario
from mrclab.errors import InputError
from mrclab.experiment.options import Backend, RunOptions
from mrclab.progress import Silent
from mrclab.report.analysis.causes import endpoint_causes
from mrclab.report.analysis.run import Run
from tests.testbench.experiment.runs import deliver, describe, flow


def test_settings_for_all_hosts_are_those_of_the_top_level():
    host = {"memory_latency": "2us", "memory_stalls": "30%", "reaction": "3us", "uptime": "1ms"}
    data = describe("100g", traffic=[flow("100kB")])
    common = deliver(data | {"host": host, "nic": {"profile": "100g", "clock": "200MHz"}})
    hosts = {"h0-h3": {"host": host, "nic": {"clock": "200MHz"}}}
    apart = deliver(data | {"hosts": hosts, "transport": common.scenario["transport"]})
    assert (apart.flows, apart.nics) == (common.flows, common.nics)


@pytest.mark.parametrize(
    ("name", "section", "key", "value"),
    [
        ("h0", "host", "memory_latency", "5us"),
        ("h2", "host", "memory_stalls", "80%"),
        ("h2", "nic", "clock", "50MHz"),
    ],
)
def test_a_straggler_slows_only_its_own_flow_and_its_key_is_named(name, section, key, value):
    data = describe(
        "100g", traffic=[flow("300kB"), flow("300kB", "h1", "h3")], hosts={name: {section: {key: value}}}
    )
    results = deliver(data)
    assert results.flows[0].goodput_gbps < 0.6 * results.flows[1].goodput_gbps
    (cause,) = endpoint_causes(Run(scenario.parse(data), results))
    assert f"hosts.{name}.{section}.{key}" in cause.finding.keys


def test_nics_of_three_profiles_work_together():
    """They differ in MPR, immediates, MTU, EVs and the size of their tables of QPs."""
    writes = {"count": 40, "immediates": "100%"}
    traffic = [
        flow(100, **writes),
        flow(100, "h2", "h1", **writes),
        flow("150kB", "h1", "h2", reconnect_at="30us"),
        {"collective": "all_reduce", "size": "16kB"},
    ]
    hosts = {"h1": {"nic": {"profile": "400g"}}, "h2": {"nic": {"profile": "fpga"}}}
    faults = [{"kind": "loss", "host": "h2", "probability": "2%"}]
    data = describe("100g", traffic=[each | {"regions": "shared"} for each in traffic[:3]] + traffic[3:])
    data |= {"hosts": hosts, "faults": faults}
    results = deliver(data)
    assert results.flows[-1].reposted
    assert results.recording.mishaps["count"].sum() >= results.totals.lost > 0
    assert Run(scenario.parse(data), results).blind_spot == "The NIC of h2 does not count for each path."
    assert deliver(results.scenario).flows == results.flows


def test_a_backend_names_the_entry_that_it_refuses():
    data = describe("100g", traffic=[flow(1)], hosts={"h1-h2": {"host": {"memory_stalls": "1%"}}})
    with pytest.raises(InputError, match=r"hosts\.h1-h2\.host\.memory_stalls: --backend cocotb"):
        backends.run(scenario.parse(data), RunOptions(out=None, backend=Backend.COCOTB), Silent())
