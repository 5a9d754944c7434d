"""From the entries under `hosts`, which may overlap, to sets of hosts that have the same keys."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mrc_host.fabric.topology import LeafSpine
from mrclab.scenario.invalid import Invalid, quoted, within
from mrclab.scenario.names import find_host
from mrclab.scenario.schema.nic import HostsEntry

_RANGE = re.compile(r"(h[0-9]{1,9})(?:\s*-\s*h?([0-9]{1,9}))?")


@dataclass(frozen=True, kw_only=True)
class HostSet:
    name: str
    """As a key of `hosts`."""
    hosts: tuple[int, ...]
    nic: Mapping[str, Any]
    host: Mapping[str, Any]
    """Both hold the fields that its entries give."""
    origins: Mapping[str, str]
    """For each of those keys, such as `nic.clock`, the entry that decides it."""


def host_sets(entries: Mapping[str, HostsEntry], topology: LeafSpine) -> list[HostSet]:
    named: dict[str, tuple[int, ...]] = {}
    for name, entry in entries.items():
        with within(name):
            hosts = _hosts_named(name, topology)
        if entry.nic.model_fields_set or entry.host.model_fields_set:
            named[name] = hosts
    # The narrowest entry decides, so their order does not matter, nor whether --set has added one.
    covering: defaultdict[int, list[str]] = defaultdict(list)
    for name in sorted(named, key=lambda name: (len(named[name]), name)):
        for host in named[name]:
            covering[host].append(name)
    alike: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for host in sorted(covering):
        alike[tuple(covering[host])].append(host)

    sets = []
    for names, own in alike.items():
        values: dict[str, dict[str, Any]] = {"nic": {}, "host": {}}
        origins: dict[str, str] = {}
        for name in names:
            for section, key, field, value in _settings(entries[name]):
                first = origins.setdefault(f"{section}.{key}", name)
                if values[section].setdefault(field, value) != value and len(named[first]) == len(
                    named[name]
                ):
                    raise Invalid(
                        f"h{own[0]} gets another value from {quoted(first)}, which names as many hosts",
                        *(name, section, key),
                    )
        name = names[0] if len(named[names[0]]) == len(own) else _name_of(own)
        sets.append(HostSet(name=name, hosts=tuple(own), origins=origins, **values))
    return sets


def _settings(entry: HostsEntry) -> list[tuple[str, str, str, Any]]:
    """The section, key, field and value of each."""
    settings = [
        (name, type(section).model_fields[field].alias or field, field, value)
        for name, section in (("nic", entry.nic), ("host", entry.host))
        for field, value in section.given().items()
    ]
    # A plug-in does not get the parameters of the one that it replaces.
    for kind in ("selector", "congestion"):
        if getattr(entry.nic, kind) and (key := f"{kind}_parameters") not in entry.nic.model_fields_set:
            settings.append(("nic", key, key, ()))
    return settings


def _hosts_named(name: str, topology: LeafSpine) -> tuple[int, ...]:
    hosts: set[int] = set()
    for part in name.lower().split(","):
        if not (ends := _RANGE.fullmatch(part.strip())):
            raise Invalid("expected a host, a range or a list of those, such as h3, h4-h7 or 'h0,h4-h7'")
        first = find_host(topology, ends[1])
        last = find_host(topology, f"h{ends[2]}") if ends[2] else first
        if last < first:
            raise Invalid(f"the range {quoted(part.strip())} ends before it starts")
        hosts.update(range(first, last + 1))
    return tuple(sorted(hosts))


def _name_of(hosts: Sequence[int]) -> str:
    runs = ([host for _, host in run] for _, run in groupby(enumerate(hosts), lambda each: each[1] - each[0]))
    return ",".join(f"h{run[0]}-h{run[-1]}" if run[1:] else f"h{run[0]}" for run in runs)
