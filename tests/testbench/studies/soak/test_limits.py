"""The soak's limits on time and resends. A bad setting stands for a NIC that does not keep to a good one."""

import pytest
from typer.testing import CliRunner

from mrclab import backends
from mrclab.cli import app
from mrclab.experiment.options import RunOptions
from mrclab.progress import Silent
from mrclab.scenario import parse
from mrclab.studies.soak import campaign, trial
from mrclab.studies.soak.limits import Limits

GOOD = {
    "fabric": {"leaves": 2, "spines": 2, "hosts_per_leaf": 1},
    "transport": {"mtu": 1024},
    "traffic": [{"from": "h0", "to": "h1", "size": "100kB"}],
    "telemetry": {"enabled": False},
}
LOSSES = [{"kind": "drop", "nth": [5, 40]}]
TINY_WINDOW = {"window": 2300}
SHORT_TIMEOUT = {"timeout": "1us", "adaptive_timeout": False, "exponential_retries": 12}


def run(data, setting):
    changed = parse(data | {"transport": data["transport"] | setting})
    return changed, backends.run(changed, RunOptions(threads=1), Silent())


@pytest.mark.parametrize(
    ("faults", "setting", "breach"),
    [
        ([], TINY_WINDOW, "too slow"),
        (LOSSES, TINY_WINDOW, "too slow"),
        ([], SHORT_TIMEOUT, "too many resends"),
        (LOSSES, SHORT_TIMEOUT, "too many resends"),
        ([{"kind": "drop", "psn": 97, "nth": 1}], {"tail_probes": 0, "timeout": "1ms"}, "too slow"),
    ],
)
def test_a_bad_setting_is_caught_unless_the_scenario_asks_for_it(faults, setting, breach):
    data = GOOD | {"faults": faults, "transport": GOOD["transport"] | {"initial_psn": 0}}
    good, results = run(data, {})
    assert list(Limits(good, results).breaches()) == []

    bad, results = run(data, setting)
    assert results.ok
    assert [each.partition(":")[0] for each in Limits(good, results).breaches()] == [breach]
    assert list(Limits(bad, results).breaches()) == []


def test_a_breach_fails_the_soak_and_is_written_down(tmp_path, monkeypatch):
    _, results = run(GOOD, TINY_WINDOW)
    monkeypatch.setattr(trial.backends, "run", lambda *_: results)
    for module in (trial, campaign):
        monkeypatch.setattr(module, "draw", lambda *_: GOOD)
    assert CliRunner().invoke(app, ["soak", "--out", str(tmp_path), "--count", "1"]).exit_code == 1
    assert "# too slow: it took" in (tmp_path / "seed1-0.yaml").read_text()
