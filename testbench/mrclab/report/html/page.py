"""What the pages of a run, a comparison and a sweep have in common."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mrclab.report import summary, tables
from mrclab.report.analysis.alerts import alerts_of
from mrclab.report.analysis.run import Run
from mrclab.report.html import svg
from mrclab.scenario.units import format_rate

MOST_ROWS = 16
_MICROSECONDS = re.compile(r"(?<= )us\b")
"""As the terminal writes them."""


def micro(text: str) -> str:
    return _MICROSECONDS.sub("µs", text)


_TEMPLATES = Environment(
    loader=PackageLoader("mrclab.report.html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"ramp": svg.RAMP, "most_rows": MOST_ROWS}
_TEMPLATES.filters |= {
    "number": tables.number,
    "size": tables.size,
    "micro": micro,
}


@dataclass(frozen=True)
class Page:
    html: str

    def write(self, path: Path) -> None:
        path.write_text(self.html, encoding="utf-8")


def render(template: str, **values: Any) -> Page:
    return Page(_TEMPLATES.get_template(template).render(values))


def verdict_of(run: Run) -> dict[str, Any]:
    results = run.results
    word, _, sentence = summary.verdict(results).partition(": ")
    return {
        "word": word,
        "verdict": sentence,
        "ok": results.ok,
        "reasons": summary.reasons(results),
        "alerts": alerts_of(run),
    }


def setting_of(run: Run) -> list[str]:
    scenario, topology = run.scenario, run.scenario.topology
    transports = sorted({pair.transport.kind for pair in scenario.queue_pairs()})
    plurals = {"leaf": "leaves", "spine": "spines", "core": "cores"}
    shape = ", ".join(
        f"{n:,} {plurals[tier] if n > 1 else tier}" for tier in topology.tiers for n in [topology.count(tier)]
    )
    return [
        tables.count(topology.hosts, "host"),
        f"{tables.count(topology.planes, 'plane')} of {format_rate(scenario.fabric.link_rate_bps)}",
        shape + " in each" * (topology.planes > 1),
        " and ".join({"mrc": "MRC", "roce": "RoCE"}[each] for each in transports),
        f"routing {scenario.plan.routing}",
        f"NIC {scenario.nic.profile}",
        f"seed {scenario.seed}",
    ]
