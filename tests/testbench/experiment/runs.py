"""Runs scenarios on the real NIC and the real switch."""

from pathlib import Path

from mrclab import backends, scenario
from mrclab.experiment.options import RunOptions
from mrclab.progress import Silent

FABRICS = {
    "fpga": {"planes": 2, "link_rate": "1Gbps"},
    "100g": {"planes": 1, "link_rate": "100Gbps"},
    "400g": {"planes": 4, "link_rate": "100Gbps"},
}


def describe(profile="400g", *, fabric=(), **keys):
    """Four hosts on two leaves: h0 and h1, and h2 and h3."""
    shape = {"leaves": 2, "spines": 4, "hosts_per_leaf": 2}
    return {"fabric": shape | FABRICS[profile] | dict(fabric), "nic": {"profile": profile}} | keys


def flow(size, source="h0", destination="h2", **keys):
    return {"from": source, "to": destination, "size": size} | keys


def run(data, *, captures=None, threads=1):
    options = RunOptions(out=captures or Path(), threads=threads, pcap=captures is not None)
    return backends.run(scenario.parse(data), options, Silent())


def deliver(data, **options):
    results = run(data, **options)
    assert results.ok, [*results.problems, *(each for each in results.flows if not each.ok)]
    return results
