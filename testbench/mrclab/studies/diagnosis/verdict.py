"""What `mrclab diagnose` prints and writes."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mrc_host.diagnosis import Count, Finding
from mrc_host.fabric import LeafSpine, Link
from mrclab.report import tables
from mrclab.scenario.units import format_probability
from mrclab.studies.diagnosis.harness import Probing

_MOST_LISTED = 12


class Verdict:
    def __init__(self, topology: LeafSpine, probing: Probing, loss: float) -> None:
        self._topology, self._probing, self._loss = topology, probing, loss
        self._diagnosis = probing.diagnosis

    def document(self) -> dict[str, Any]:
        probing, diagnosis = self._probing, self._diagnosis
        return {
            "version": 1,
            "named": list(map(self._evidence, diagnosis.named)),
            "suspects": list(map(self._evidence, diagnosis.suspects)),
            "untested": list(map(self._ends, diagnosis.untested)),
            "actions": [{"kind": "deny", "link": self._ends(each.link)} for each in diagnosis.named],
            "links": len(self._topology.links),
            "probes": diagnosis.probes._asdict(),
            "rounds": diagnosis.rounds,
            "start_us": probing.start_ps / 1e6,
            "duration_us": probing.duration_ps / 1e6,
            "busiest_load": probing.busiest_load,
        }

    def actions(self) -> str:
        """As a scenario has them."""
        entries = [f"  - {{kind: deny, link: {self._name(each.link)}}}\n" for each in self._diagnosis.named]
        return "actions:\n" + "".join(entries) if entries else "actions: []\n"

    def show(self, console: Console) -> None:
        probing, diagnosis, links = self._probing, self._diagnosis, len(self._topology.links)
        if diagnosis.named:
            console.print(Text(f"Dead or lossy: {len(diagnosis.named):,} of {links:,} links", "bold red"))
            console.print(self._table(diagnosis.named), "")
        else:
            console.print(Text("No link is named", "bold" if diagnosis.suspects else "bold green"))
        if diagnosis.suspects:
            console.print("These lost probes, but too few to tell them from the others on their loops:")
            console.print(self._table(diagnosis.suspects), "")
        if untested := diagnosis.untested:
            console.print(f"Not tested, for want of a loop that avoids the named links: {len(untested):,}")
            for link in untested[:_MOST_LISTED]:
                console.out(f"  {self._name(link)}", highlight=False)
            if untested[_MOST_LISTED:]:
                console.print(f"  and {len(untested) - _MOST_LISTED:,} more, which --json lists")
        cleared = links - len(diagnosis.named) - len(diagnosis.suspects) - len(untested)
        lost, sent = diagnosis.probes
        console.print(
            f"Cleared of a loss of {format_probability(self._loss)} or more: {cleared:,} links\n"
            f"Probes: {sent:,} sent and {lost:,} lost, from {probing.start_ps / 1e6:,.0f} us "
            f"for {probing.duration_ps / 1e6:,.0f} us\n"
            f"Load of the busiest link: {probing.busiest_load:.2%}",
            highlight=False,
        )
        if diagnosis.named:
            console.out(
                f"\nTo deny their paths, add to the scenario:\n{self.actions()}", highlight=False, end=""
            )

    def _table(self, findings: Sequence[Finding]) -> Table:
        table = tables.blank(["Link", "State"], ["Loss", "Probes lost", "Only up", "Only down", "Odds"])
        for each in findings:
            counts = map(_fraction, (each.probes, each.upward, each.downward))
            odds = "-" if each.log10_odds is None else f"1e{int(each.log10_odds)}"
            loss = "-" if each.dead else tables.share(each.loss)
            table.add_row(*map(Text, (self._name(each.link), _state(each), loss, *counts, odds)))
        return table

    def _evidence(self, finding: Finding) -> dict[str, Any]:
        return {
            "link": self._ends(finding.link),
            "state": _state(finding),
            "loss": None if finding.dead else finding.loss,
            **{name: getattr(finding, name)._asdict() for name in ("probes", "upward", "downward")},
            "log10_odds": finding.log10_odds,
        }

    def _ends(self, link: Link) -> list[str | int]:
        """As in a fault or an action: with the cable's number where there are several."""
        parallel = self._topology.downlinks(self._topology.switch(link.b.node).tier).cables > 1
        return [link.a.node, link.b.node, *[link.cable] * parallel]

    def _name(self, link: Link) -> str:
        return f"[{', '.join(map(str, self._ends(link)))}]"


def _state(finding: Finding) -> str:
    return "suspect" if finding.log10_odds is None else "dead" if finding.dead else "lossy"


def _fraction(count: Count) -> str:
    return f"{count.lost:,}/{count.sent:,}" if count.sent else "-"
