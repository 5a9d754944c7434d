"""Our blocks and the examples pass the same benches, and each check catches a block made to fail it."""

from functools import cache
from pathlib import Path

import pytest
from amaranth import Fragment
from typer.testing import CliRunner

from mrc_rtl.algorithms import Algorithms
from mrc_rtl.paths.evs import EvTables
from mrc_rtl.tables import HostTables
from mrclab.cli import app
from mrclab.nic import plugins
from mrclab.nic.plugins import benches
from mrclab.nic.plugins.benches import congestion, selector
from mrclab.nic.plugins.benches.rig import Breach
from mrclab.scenario.schema.plugins import Location

ODD = Path(__file__).with_name("odd_blocks.py")


def odd(kind, name):
    return plugins.load(kind, Location(ODD, name), {}, benches.CONFIG)


@cache
def bench_with(kind, name):
    return benches.BENCHES[kind].Bench(odd(kind, name), 1)


@pytest.mark.parametrize("kind", plugins.KINDS)
def test_our_own_block_passes(kind):
    verdicts = list(benches.run(kind, getattr(Algorithms(), kind)))
    assert len(verdicts) == len(benches.BENCHES[kind].CHECKS)
    assert [each for each in verdicts if not each.passed] == []


@pytest.mark.parametrize(("kind", "name"), [("selector", "Reckless"), ("congestion", "Extreme")])
def test_an_adapter_has_every_port_of_the_block_that_it_stands_for(kind, name):
    tables = [HostTables(benches.CONFIG), *([EvTables(benches.CONFIG)] if kind == "selector" else [])]
    ours, adapter = getattr(Algorithms(), kind)(*tables), odd(kind, name).adapter(*tables)
    for each in ours, adapter:
        Fragment.get(each, None)
    for port, member in ours.signature.members.items():
        assert port == "now" or adapter.signature.members[port] == member


@pytest.mark.parametrize(
    ("kind", "name", "check"),
    [
        ("selector", "Reckless", selector.answers_every_pick_with_a_usable_ev),
        ("selector", "Reckless", selector.finds_the_last_good_ev_and_then_any),
        ("congestion", "Extreme", congestion.answers_every_signal_with_room_for_a_packet),
        ("congestion", "Extreme", congestion.leaves_a_fixed_window_alone),
        ("congestion", "WorksOn", congestion.stands_still_while_idle),
    ],
)
def test_the_adapter_keeps_its_promises(kind, name, check):
    assert check(bench_with(kind, name))


@pytest.mark.parametrize(
    ("kind", "name", "check", "message"),
    [
        ("selector", "Deaf", selector.takes_reports_while_a_pick_waits_for_room, "a report was not taken"),
        ("selector", "Stuck", selector.uses_every_port, r"by the ports \[1, 2, 3\]"),
        ("congestion", "Restless", congestion.stands_still_while_idle, "changes between requests"),
        ("congestion", "Sleepless", congestion.leaves_a_fixed_window_alone, "busy did not fall"),
        ("congestion", "Resentful", congestion.yields_to_congestion_and_recovers, "is still 4,096"),
        ("congestion", "Resentful", congestion.starts_a_reopened_qp_afresh, "and then with 4,096"),
    ],
)
def test_a_check_catches(kind, name, check, message):
    with pytest.raises(Breach, match=message):
        check(bench_with(kind, name))


def test_the_selector_bench_catches_an_adapter_that_ignores_denials(monkeypatch):
    monkeypatch.setattr("mrc_rtl.plugins.selector.usable_paths", lambda word, desperate: ~word.bad)
    with pytest.raises(Breach, match=r"denied|does not have"):
        selector.answers_every_pick_with_a_usable_ev(selector.Bench(odd("selector", "Stuck"), 1))


def test_a_verilog_module_with_registers_runs_on_the_bench():
    done = CliRunner().invoke(app, ["plugin", "test", "congestion", f"{ODD.with_name('slow.sv')}:slow"])
    assert done.exit_code == 1, done.output
    assert "ok      answers every signal with room for a packet: at most 5 cycles" in done.stdout
    failed = [line for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert len(failed) == 1 and "yields to congestion" in failed[0]
