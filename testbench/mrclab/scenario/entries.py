"""The kinds of entry under `traffic`: which keys each takes, and what all have in common."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid, nearest, quoted
from mrclab.scenario.schema.traffic import Pattern, Priority, Teardown, TrafficEntry
from mrclab.scenario.waiting import earliest_starts


class _Kind(NamedTuple):
    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...]


_ALWAYS = ("id", "at", "after", "after_count", "tenant", "priority", "transport")
_WRITES = ("qps", "depth", "pattern", "sizes", "source_offset", "destination_offset", "immediates")
_FLOWS = (*_WRITES, "count", "regions", "reconnect_at", "reconnect_by")
_JOBS = ("qps", "depth", "ranks", "count", "chunk")
_PROGRAMS = _Kind("an entry of programs", ("programs",), ("directory", "cpu_limit"))
_TORCH = _Kind("a torch entry", ("torch",), (*_PROGRAMS.optional, "qps", "depth", "ranks", "chunk", "tflops"))
_COLLECTIVE = _Kind("a collective", ("collective", "size"), ("algorithm", "root", *_JOBS))
_TRACE = _Kind(
    "a trace",
    ("trace",),
    (
        "qps",
        "depth",
        "ranks",
        "chunk",
        "algorithm",
        "groups",
        "size_scale",
        "time_scale",
        "tflops",
        "outline",
    ),
)
_KINDS = {
    None: _Kind("an entry without a pattern", ("from", "to", "size"), _FLOWS),
    Pattern.PERMUTATION: _Kind("a permutation", ("size",), _FLOWS),
    Pattern.INCAST: _Kind("an incast", ("to", "size"), ("from", *_FLOWS)),
    Pattern.SHIFT: _Kind("a shift", ("by", "size"), _FLOWS),
    Pattern.ALL_TO_ALL: _Kind("all_to_all", ("size",), _FLOWS),
    Pattern.POISSON: _Kind("poisson", ("load", "duration"), ("from", "to", "size", "warm_up", *_WRITES)),
    Pattern.TRAINING: _Kind(
        "training", ("phases",), ("pattern", "parallel", "microbatches", "activations", "schedule", *_JOBS)
    ),
}


@dataclass(frozen=True, kw_only=True)
class Group:
    """What the flows or the collectives of one entry have in common."""

    id: str
    after: tuple[str, ...]
    """Ids of entries and of flows. The group's times count from the end of the last of them."""
    after_count: int | None
    """So many of those flows are enough."""
    not_before_ps: int
    """That wait cannot end earlier."""
    tenant: str | None
    urgent: bool
    qps: int
    depth: int | None
    shares_regions: bool
    load: float | None
    """Of Poisson arrivals."""
    qp_per_flow: bool
    """As far as the NICs have QPs for that."""
    reconnect_ps: int | None
    """When its QPs are torn down and connected anew, from the scenario's time 0."""
    reconnect_by: Teardown | None


def keys_of(entry: TrafficEntry[Given]) -> tuple[str, ...]:
    kind = _kind(entry)
    return (*_ALWAYS, *kind.required, *kind.optional)


def check_keys(entry: TrafficEntry[Given]) -> None:
    kind, given = _kind(entry), entry.given_keys()
    for key in given:
        if key not in keys_of(entry):
            raise Invalid(f"{kind.name} takes no '{key}'", key)
    for key in kind.required:
        if key not in given and not (key == "size" and "sizes" in given):
            raise Invalid(f"{kind.name} needs '{key}'")
    if "size" in kind.required and {"size", "sizes"} <= {*given}:
        raise Invalid("give 'size' or 'sizes', and not both", "sizes")
    if "reconnect_by" in given and "reconnect_at" not in given:
        raise Invalid("has no effect without 'reconnect_at'", "reconnect_by")


def groups_of(
    entries: Sequence[TrafficEntry], flows: Mapping[str, int], tenants: Collection[str]
) -> list[Group]:
    """`flows` gives the position of each flow's entry."""
    for index, entry in enumerate(entries):
        if entry.tenant is not None and entry.tenant not in tenants:
            hint = nearest(entry.tenant, tenants) if tenants else "list it under 'tenants'"
            raise Invalid(f"there is no tenant {quoted(entry.tenant)}; {hint}", index, "tenant")

    not_before = earliest_starts(entries, flows)
    return [
        Group(
            id=entry.id,
            after=tuple(dict.fromkeys(entry.after or ())),
            after_count=entry.after_count,
            not_before_ps=not_before[index],
            tenant=entry.tenant,
            urgent=entry.priority is Priority.URGENT,
            qps=entry.qps,
            depth=entry.depth,
            shares_regions=entry.shares_regions,
            load=entry.load,
            qp_per_flow=entry.has_qp_per_flow,
            reconnect_ps=entry.reconnect_ps,
            reconnect_by=entry.reconnect_by,
        )
        for index, entry in enumerate(entries)
    ]


def _kind(entry: TrafficEntry[Given]) -> _Kind:
    if entry.has_processes:
        return _PROGRAMS if entry.programs else _TORCH
    if entry.trace:
        return _TRACE
    return _COLLECTIVE if entry.collective and entry.pattern is None else _KINDS[entry.pattern]
