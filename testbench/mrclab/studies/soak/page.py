"""What a soak found, as a page for the terminal."""

import shlex

from rich.console import Console
from rich.text import Text

from mrclab.report import tables
from mrclab.studies.soak.campaign import Campaign
from mrclab.studies.soak.features import FEATURES
from mrclab.terminal import plain

_MOST_FAILURES = 10


def print_page(console: Console, campaign: Campaign, wall_s: float) -> None:
    def say(line: str, style: str = "") -> None:
        console.print(Text(plain(line), style), soft_wrap=True)

    table = tables.blank(["Feature"], ["Drawn", "Fired", "Times"])
    table.add_column("Counts")
    for name, unit in FEATURES.items():
        counts = (each[name] for each in (campaign.drawn, campaign.fired_in, campaign.fired))
        style = "" if campaign.fired[name] else "yellow"
        table.add_row(name, *map(tables.number, counts), unit, style=style)
    if campaign.done:
        console.print(table)
        say("Drawn and Fired are numbers of scenarios.\n", "dim")

    failures, numbers = campaign.failures, campaign.numbers
    ran = f"{tables.count(campaign.done, 'scenario')} of seed {campaign.seed}, from number {numbers.start}"
    if campaign.done < len(numbers):
        left = numbers[campaign.done :]
        say(f"INCOMPLETE: interrupted after {ran}; {len(failures):,} failed.", "bold red")
        say(f"To go on: mrclab soak --seed {campaign.seed} --start {left.start} --count {len(left)}")
    elif failures:
        say(f"FAILED: {len(failures):,} of {ran}.", "bold red")
    else:
        say(f"OK: {ran}, with every check passed.", "bold green")
    for trial, path in failures[:_MOST_FAILURES]:
        say(f"  mrclab run {shlex.quote(str(path))}  # {trial.reasons[0]}")
    if len(failures) > _MOST_FAILURES:
        say(f"  and {len(failures) - _MOST_FAILURES:,} more in {campaign.out}")
    say(f"Wall time {wall_s:.1f} s.")
