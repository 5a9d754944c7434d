"""What the pages of a run, a comparison and a sweep have in common."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mrclab.report import summary, tables
from mrclab.report.analysis.alerts import alerts_of
from mrclab.report.analysis.run import Run
from mrclab.report.html import colours, library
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
_TEMPLATES.globals |= {"ramp": colours.RAMP, "most_rows": MOST_ROWS}
_TEMPLATES.filters |= {
    "number": tables.number,
    "size": tables.size,
    "micro": micro,
}


@dataclass(frozen=True)
class Page:
    html: str
    """Without its scripts."""
    shared_scripts: str | None = None
    """The relative URL of a file that holds them. Otherwise the page does."""

    def write(self, path: Path) -> None:
        """The scripts come last, so that the text shows while the browser reads them."""
        body, end, rest = self.html.encode().rpartition(b"</body>")
        if self.shared_scripts:
            body = body.replace(b"script-src", b"script-src 'self' file:", 1)
            scripts = [f'<script src="{self.shared_scripts}" charset="utf-8"></script>\n'.encode()]
        else:
            scripts = [part for each in library.scripts() for part in (b"<script>", each, b"</script>\n")]
        with path.open("wb") as file:
            file.writelines([body, *scripts, end, rest])


def compile_templates() -> None:
    """Now, and not when a page first needs them."""
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def render(template: str, *, time: Mapping[str, Any] | None = None, **values: Any) -> Page:
    """`time` is the axis that the page's time charts share."""
    palette = {name: value for name, value in vars(colours).items() if name.isupper()}
    common = library.packed({"colours": palette, "time": time})
    return Page(_TEMPLATES.get_template(template).render(values, common=common, timed=bool(time)))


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
        f"NIC {' and '.join(dict.fromkeys(each.nic.profile for each in scenario.hardware.in_use))}",
        f"seed {scenario.seed}",
    ]
