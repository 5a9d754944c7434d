"""`mrclab soak`, and the slice of it that every test run includes."""

import json
import os
import signal
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from mrc_rtl.config import PROFILES
from mrclab import scenario
from mrclab.cli import app
from mrclab.errors import LabError
from mrclab.progress import Silent
from mrclab.studies.soak import campaign, trial
from mrclab.studies.soak.draw import HAUL_EVERY, MARATHON_EVERY, draw
from mrclab.studies.soak.features import FEATURES
from mrclab.studies.soak.files import parsed


class Uncounted(Silent):
    def counting(self, *_):
        pass


def soak(out, *options):
    return CliRunner().invoke(app, ["soak", "--out", str(out), "--jobs", "1", *map(str, options)])


@pytest.fixture
def hopeless(monkeypatch):
    """Number 1 loses every ACK for ever."""

    def changed(seed, number):
        return draw(seed, number) | ({"faults": [{"kind": "drop", "opcode": "ack"}]} if number == 1 else {})

    for module in (trial, campaign):
        monkeypatch.setattr(module, "draw", changed)


def test_a_slice_passes_and_every_feature_fires(tmp_path):
    ran = campaign.Campaign(1, range(130), tmp_path)
    ran.run(1, Uncounted())
    assert [each for each, _ in ran.failures] == []
    too_long = {"request count wrap", "byte count wrap"}
    assert {name for name, times in ran.fired.items() if times} == set(FEATURES) - too_long
    assert not any(tmp_path.iterdir())


def test_a_fault_of_every_packet_ends_before_the_retries_do_however_long_the_traffic_may_take(tmp_path):
    ran = campaign.Campaign(32, range(19686, 19687), tmp_path)
    ran.run(1, Uncounted())
    assert ran.failures == []
    with parsed(draw(32, 19686)) as described:
        longest_ps = max(each.until_ps or 0 for each in described.link_faults())
        assert round(longest_ps / described.transport.timeout_ps) == 64


def test_every_scenario_is_valid_and_needs_one_of_five_nics():
    configs = set()
    for number in (*range(250), MARATHON_EVERY - 1, HAUL_EVERY - 1):
        with parsed(draw(2, number)) as described:
            configs.add(described.nic_config)
            assert 2 <= described.topology.hosts <= 4
    with_options = replace(PROFILES["100g"].config, roce=True, tenants=16)
    assert configs == {with_options, *(each.config for each in PROFILES.values())}


def test_a_trace_is_kept_beside_its_scenario_and_moves_with_it(tmp_path):
    number = next(n for n in range(200) if any("trace" in each for each in draw(1, n)["traffic"]))
    assert soak(tmp_path / "a", "--start", number, "--count", 1, "--keep").exit_code == 0
    file = (tmp_path / "a").rename(tmp_path / "b") / f"seed1-{number}.yaml"
    (job,) = scenario.load(file).jobs()
    with parsed(draw(1, number)) as drawn:
        assert job.work.outline == drawn.jobs()[0].work.outline


def test_a_file_holds_its_scenario_wherever_the_soak_started(tmp_path):
    assert soak(tmp_path / "a", "--count", 4, "--keep").exit_code == 0
    assert soak(tmp_path / "b", "--start", 2, "--count", 2, "--keep", "--jobs", 2).exit_code == 0
    assert sorted(each.name for each in (tmp_path / "b").iterdir()) == ["seed1-2.yaml", "seed1-3.yaml"]
    for number in (2, 3):
        first, second = (tmp_path / each / f"seed1-{number}.yaml" for each in "ab")
        assert first.read_text() == second.read_text()
        assert scenario.load(first) == scenario.parse(draw(1, number))
    assert draw(1, 2) != draw(2, 2)


def test_a_failure_leaves_a_file_that_run_replays_with_the_same_verdict(tmp_path, hopeless):
    result = soak(tmp_path / "soak", "--count", 3)
    (file,) = (tmp_path / "soak").iterdir()
    assert (result.exit_code, file.name) == (1, "seed1-1.yaml")
    assert "FAILED: 1 of 3 scenarios" in result.stdout and f"mrclab run {file}" in result.stdout

    assert CliRunner().invoke(app, ["run", str(file), "--out", str(tmp_path / "run")]).exit_code == 1
    flows = json.loads((tmp_path / "run" / "results.json").read_text())["flows"]
    told = {line.partition(": ")[2] for line in file.read_text().splitlines()[1:] if line.startswith("#")}
    assert told == {each["message"] for each in flows}


def test_a_file_that_has_been_edited_is_kept(tmp_path, hopeless):
    (tmp_path / "seed1-1.yaml").write_text("mine")
    for _ in range(2):
        soak(tmp_path, "--start", 1, "--count", 1)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["seed1-1.2.yaml", "seed1-1.yaml"]
    assert (tmp_path / "seed1-1.yaml").read_text() == "mine"


def test_ctrl_c_keeps_what_was_found_and_says_how_to_go_on(tmp_path, hopeless, monkeypatch):
    def try_one(seed, number):
        if number == 2:
            os.kill(os.getpid(), signal.SIGINT)
        return trial.try_one(seed, number)

    monkeypatch.setattr(campaign, "try_one", try_one)
    result = soak(tmp_path, "--count", 9)
    assert result.exit_code == 130
    assert (
        "interrupted after 2 scenarios" in result.stdout and "--seed 1 --start 2 --count 7" in result.stdout
    )
    assert (tmp_path / "seed1-1.yaml").exists()


def test_a_fault_in_the_lab_leaves_a_file_and_the_soak_goes_on(tmp_path, monkeypatch):
    def broken(*_):
        raise LabError("the NIC's wlast disagrees with its awlen")

    monkeypatch.setattr(trial.backends, "run", broken)
    result = soak(tmp_path, "--count", 2)
    assert result.exit_code == 4
    assert all("wlast" in (tmp_path / f"seed1-{number}.yaml").read_text() for number in range(2))


def die_at_two(seed, number):
    if number == 2:
        os._exit(1)
    return trial.Trial(number, [])


def test_a_worker_that_dies_costs_only_its_own_scenario(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setattr(campaign, "try_one", die_at_two)
    trials = list(campaign.trials_of(1, range(4), 2))
    assert [(each.number, each.broke) for each in trials] == [(n, n == 2) for n in range(4)]


def test_bad_options(tmp_path):
    (tmp_path / "file").touch()
    result = soak(tmp_path / "file")
    assert result.exit_code == 2 and "Choose another --out" in result.stderr
    assert soak(tmp_path, "--count", 0).exit_code == 2
