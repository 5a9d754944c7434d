"""A feature without a counter must not be taken to have fired when it has not."""

import pytest

from mrclab import backends
from mrclab.experiment.options import RunOptions
from mrclab.progress import Silent
from mrclab.scenario import parse
from mrclab.studies.soak import pools
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.features import firings
from mrclab.studies.soak.sharing import TWIN


def fired(data):
    scenario = parse(data)
    results = backends.run(scenario, RunOptions(threads=1), Silent())
    assert results.ok
    return firings(scenario, results)


@pytest.mark.parametrize(
    ("feature", "packets", "keys"),
    [
        ("packet log exhausted", 85, {}),
        ("request pool exhausted", 1, {"count": 7}),
        ("immediate pool exhausted", 1, {"count": 7, "immediates": "100%"}),
    ],
)
def test_a_pool_runs_short_with_many_qps_and_not_with_two(feature, packets, keys):
    data = pools.crowd(Dice("")) | {"nic": {"profile": "fpga"}}
    data["fabric"] |= {"planes": 2, "link_rate": "500Mbps"}
    entry = {key: value for key, value in data["traffic"][0].items() if key not in ("count", "immediates")}
    until_ps = 4 * 10**9
    data["faults"] = [pools.census(until_ps), pools.holes(data, until_ps)]
    for qps in (2, 12):
        data["traffic"] = [entry | keys | {"qps": qps, "size": qps * packets * 256}]
        assert bool(fired(data)[feature]) == (qps == 12)


@pytest.mark.parametrize("context", ["peer", "qp"])
def test_a_window_is_handed_on_only_in_a_shared_context(context):
    data = {
        "fabric": {"leaves": 1, "hosts_per_leaf": 2},
        "transport": {"context": context},
        "traffic": [
            {"id": "a", "from": "h0", "to": "h1", "size": "200kB"},
            {"id": TWIN, "after": "a", "from": "h0", "to": "h1", "size": "200kB"},
        ],
        "faults": [{"kind": "trim", "nth": "30..40"}],
        "telemetry": {"period": "2us"},
    }
    assert bool(fired(data)["a context for two entries"]) == (context == "peer")
