"""Surveys as tables for a terminal."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from ipaddress import ip_network
from itertools import groupby

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from mrc_host.fabric import Tier
from mrclab.studies.planning.survey import Route, Survey, UsidPlan
from mrclab.terminal import plain

_MOST_ROUTES = 8
"""Of a longer run of like routes, only the first two and the last are shown."""


def print_surveys(console: Console, surveys: Sequence[Survey]) -> None:
    surveys = [replace(survey, name=plain(survey.name)) for survey in surveys]
    columns = [_figures(survey) for survey in surveys]
    rows = ([label, *(column[label] for column in columns)] for label in columns[0])
    console.print(
        _table(["", *(each.name for each in surveys)], (row for row in rows if any(row[1:])), "right")
    )
    for survey in surveys:
        if survey.usids:
            _print_usids(console, survey.name, survey.usids, survey.nics)
        console.print(Text(f"\n{survey.name}: the {len(survey.routes):,} routes of {survey.switch}", "bold"))
        console.print(_table(["Prefix", "Action", "Ports", "To"], _route_rows(survey.routes)))


def _figures(survey: Survey) -> dict[str, str]:
    tiers = {each.tier: each for each in survey.tiers}
    switches, links, ratios = {}, {}, {}
    for tier, below in zip(Tier, ("NIC", Tier.LEAF, Tier.SPINE), strict=True):
        each = tiers.get(tier)
        switches[f"  {tier}"] = f"{each.switches:,} of {each.ports} ports" if each else ""
        links[f"  {below} to {tier}"] = f"{each.links:,} x {each.link_gbps:g}G" if each else ""
        ratio = each and each.oversubscription
        ratios[f"Oversubscription of a {tier}"] = f"{ratio:.3g}:1" if ratio else ""
    return {
        "NICs": f"{survey.nics:,}",
        "Links of a NIC": f"{survey.planes} x {survey.tiers[0].link_gbps:g}G",
        "Routing": survey.routing,
        "Switches": f"{survey.switches:,}",
        **switches,
        "Largest switch, Tb/s": f"{max(each.capacity_gbps for each in survey.tiers) / 1000:g}",
        "Links": f"{survey.links:,}",
        **links,
        **ratios,
        "Switches on the longest path": str(survey.hops),
        "Paths between the farthest NICs": f"{survey.paths:,}",
        "NICs on one leaf": f"{survey.nics_per_leaf:,}",
        "One uplink's share of a leaf's": f"{100 * survey.uplink_share:.3g} %" if survey.uplink_share else "",
        "Switches per 1,000 NICs": f"{1000 * survey.switches / survey.nics:,.1f}",
        "Gb/s of links per NIC": f"{survey.link_gbps_per_nic:,.0f}",
    }


def _print_usids(console: Console, name: str, usids: UsidPlan, nics: int) -> None:
    bits = f"plane {usids.plane_bits}, kind {usids.kind_bits}, index {usids.index_bits}"
    console.print(Text(f"\n{name}: uSIDs in {usids.block} (bits: {bits})", "bold"))
    console.print(_table(["Kind", "In plane 0"], ([r.kind, f"{r.first} to {r.last}"] for r in usids.ranges)))
    console.print(Text(f"A path from h0 to h{nics - 1}: {usids.example}"))


def _route_rows(routes: Sequence[Route]) -> Iterable[list[str]]:
    def likeness(route: Route) -> tuple[str, int, str]:
        first = route.neighbours[0] if route.neighbours else ""
        return route.action, ip_network(route.prefix).prefixlen, first.rstrip("0123456789")

    for _, like in groupby(routes, likeness):
        rows = [[each.prefix, each.action, _span(each.ports), _span(each.neighbours)] for each in like]
        if len(rows) > _MOST_ROUTES:
            rows[2:-1] = [[f"... {len(rows) - 3:,} more", "", "", ""]]
        yield from rows


def _span(items: Sequence[object]) -> str:
    words = list(dict.fromkeys(map(str, items)))
    return ", ".join(words) if len(words) <= 3 else f"{words[0]} ... {words[-1]}"


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], justify: JustifyMethod = "left") -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    # Text, and never a str: Rich would read markup in the names of files, and emoji codes in addresses.
    for position, header in enumerate(headers):
        table.add_column(Text(header), justify=justify if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table
