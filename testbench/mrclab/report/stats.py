"""What `mrclab stats` tells, for people and for programs."""

import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from mrclab.errors import InputError
from mrclab.report import tables
from mrclab.report.analysis import counts, views
from mrclab.report.analysis.alerts import alerts_of
from mrclab.report.analysis.causes import Finding, Inquiry
from mrclab.report.analysis.paths import paths_of
from mrclab.report.analysis.run import Run
from mrclab.report.analysis.sheets import Sheet
from mrclab.report.summary import count_lines, print_alerts
from mrclab.terminal import plain

VERSION = 1
MOST_ROWS = 64
SLOWEST = 5
MOST_FILTERS = 3
_SIMULATOR = "magenta"


@dataclass(frozen=True)
class Stats:
    run: Run
    sheets: list[Sheet]
    inquiries: list[Inquiry] = field(default_factory=list)
    detailed: bool = False
    """It is about one flow, with all that was found."""

    @classmethod
    def overview(cls, run: Run) -> "Stats":
        slowest = run.slowest[:SLOWEST]
        sheets = [views.by_plane(run, None), views.by_flow(slowest, "The slowest flows")]
        return cls(run, sheets, [Inquiry(run, each) for each in slowest])

    @classmethod
    def by(cls, run: Run, what: str, host: int | None) -> "Stats":
        if what == "path":
            if run.blind_spot:
                raise InputError(f"{run.blind_spot} Try --by plane, link or flow.")
            return cls(run, [views.by_path(run, paths_of(run, run.senders(host)))])
        if what == "flow":
            return cls(run, [views.by_flow(each for each in run.transfers if host in (None, *each.hosts))])
        return cls(run, [(views.by_plane if what == "plane" else views.by_link)(run, host)])

    @classmethod
    def of_flow(cls, run: Run, name: str) -> "Stats":
        inquiry = Inquiry(run, run.transfer(name))
        sheets = [views.by_flow([inquiry.transfer], "")]
        sheets += [] if run.blind_spot else [views.by_path(run, inquiry.paths)]
        sheets += [views.packets(run, inquiry.mishaps)] if run.recording else []
        return cls(run, sheets, [inquiry], detailed=True)

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"version": VERSION, "complete": self.run.results.complete}
        data["alerts"] = [asdict(each) for each in alerts_of(self.run)]
        data["nic_drops"] = counts.nic_drops(self.run.results)
        data["simulator"] = {"totals": counts.data_packets(self.run.results)}
        data |= {sheet.name: sheet.to_data() for sheet in self.sheets}
        for row, inquiry in zip(data.get("flows", ()), self.inquiries, strict=False):
            row["likely_cause"] = inquiry.likely and inquiry.likely.kind
            row["caveat"] = inquiry.caveat
            row["findings"] = [
                {key: getattr(each, key) for key in ("kind", "devices", "simulator", "keys")}
                for each in inquiry.findings
            ]
        return data


class Printer:
    """All is Text, and never a str: Rich would read markup and emoji codes in the names from users' files."""

    def __init__(self, console: Console, directory: Path, *, all_rows: bool) -> None:
        self._console, self._directory, self._most = console, directory, None if all_rows else MOST_ROWS
        self._starred = False

    def print(self, stats: Stats) -> None:
        run = stats.run
        if not run.results.complete:
            self._say("The run was interrupted, so this is only its first part.\n", "yellow")
        for sheet in stats.sheets:
            self._sheet(sheet)
            if sheet.name == "flows":
                for inquiry in stats.inquiries:
                    (self._all_findings if stats.detailed else self._likely_cause)(inquiry)
                if stats.inquiries and not stats.detailed:
                    self._say("--flow ID follows one to its paths, links and packets.\n", "dim")
            if sheet.name == "packets":
                self._filters(sheet)
        if not stats.detailed:
            self._counts(run)
        if run.blind_spot:
            self._say(run.blind_spot, "dim")
        if self._starred:
            self._say(
                "* Only the simulator knows this. The rest is what hosts, NICs and switches know.", _SIMULATOR
            )
        if not stats.detailed:
            alerts = alerts_of(run)
            self._say("Alerts of the whole run" + ": none" * (not alerts), "bold")
            print_alerts(self._console, alerts)

    def _say(self, line: str, style: str = "", indent: int = 0) -> None:
        first, later = " " * indent, " " * (indent + 2)
        lines = textwrap.fill(
            plain(line.rstrip()),
            self._console.width,
            initial_indent=first,
            subsequent_indent=later,
            break_on_hyphens=False,
        )
        self._console.print(Text(lines + "\n" * line.endswith("\n"), style))

    def _sheet(self, sheet: Sheet) -> None:
        if sheet.title:
            self._say(sheet.title + ("" if sheet.rows else ": none"), "bold")
        columns, rows = sheet.shown_columns, sheet.shown_rows(self._most)
        if rows:
            table = tables.blank([], [])
            for column in columns:
                style = _SIMULATOR * column.simulator
                header = Text(f"{column.title}{'*' * column.simulator}", style)
                table.add_column(header, justify="right" if column.numeric else "left", style=style)
                self._starred |= column.simulator
            for row in rows:
                table.add_row(*(Text(column.text(row)) for column in columns))
            self._fit(table)
            self._console.print(table, crop=False)
        if len(rows) < len(sheet.rows):
            self._say(f"{len(rows)} of {len(sheet.rows):,}, the worst first. --all shows every one.", "dim")
        self._console.print()

    def _fit(self, table: Table) -> None:
        """Figures must not be cut short, so a table that is too wide moves closer, and then runs over."""
        console = self._console
        unbounded = console.options.update_width(10_000)
        if console.measure(table, options=unbounded).maximum > console.width:
            table.padding = (0, 0, 0, 0)
            table.width = console.measure(table, options=unbounded).maximum

    def _counts(self, run: Run) -> None:
        self._say("The whole run, as in its summary", "bold")
        for line in count_lines(run.results, self._console.width):
            self._console.print(Text(line))
        for line in counts.reconciliation(run):
            self._say(f"* {line}", _SIMULATOR, indent=2)
            self._starred = True
        self._console.print()

    def _finding(self, lead: str, finding: Finding) -> None:
        self._say(f"{lead}{finding.title}{f': {finding.devices}' if finding.devices else ''}")
        if finding.simulator:
            self._say(f"* {finding.simulator}", _SIMULATOR, indent=2)
            self._starred = True
        if finding.advice:
            self._say(finding.advice, indent=2)

    def _likely_cause(self, inquiry: Inquiry) -> None:
        name = inquiry.transfer.result.id
        if inquiry.likely:
            self._finding(f"{name}: probably ", inquiry.likely)
        elif inquiry.slow:
            self._say(f"{name}: {inquiry.outcome}")

    def _all_findings(self, inquiry: Inquiry) -> None:
        self._say(inquiry.outcome)
        for finding in inquiry.findings:
            self._finding("The likely cause is " if finding is inquiry.likely else "There was also ", finding)
        if inquiry.caveat:
            self._say(inquiry.caveat, "dim")
        self._console.print()

    def _filters(self, sheet: Sheet) -> None:
        for row in sheet.rows[: self._most and MOST_FILTERS]:
            capture = self._directory / row["capture"]
            self._say(f"The first packet {row['what']} on {row['link']}, in {capture}:")
            self._console.print(Text(f"  {row['filter']}"), soft_wrap=True)
        if sheet.rows:
            if not (self._directory / sheet.rows[0]["capture"]).exists():
                self._say("This run has no captures. The same run with --pcap has the same packets.", "dim")
            self._console.print()
