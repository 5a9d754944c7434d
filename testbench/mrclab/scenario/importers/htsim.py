"""What a connection matrix means in a scenario: entries of traffic, and faults."""

from collections import Counter, defaultdict
from typing import Any

from mrc_host.fabric import LeafSpine
from mrclab.errors import InputError
from mrclab.scenario import units
from mrclab.scenario.importers.lines import Imported, Note, is_bare, on_line, time_in
from mrclab.scenario.importers.matrix import Connection, Failure, Matrix
from mrclab.scenario.invalid import Invalid, within

MAX_WAITS = 2_000_000
"""Names under `after`, in all entries together."""

_SURELY_US_BELOW = 1000
"""As picoseconds, all would start within the first nanosecond."""
_SURELY_PS_ABOVE = 3600 * 10**6
"""As microseconds, that is past the hour that a scenario can have."""


def traffic_of(matrix: Matrix, start_unit: str | None, note: Note) -> Imported:
    """An entry for each flow."""
    path, unit = matrix.path, start_unit or _start_unit(matrix, note)
    named = _named(matrix, note)
    waits = _waits(matrix, named)
    traffic = Imported(path, [])
    for name, (flow, count) in named.items():
        entry: dict[str, Any] = {"id": name, "from": f"h{flow.source}", "to": f"h{flow.destination}"}
        entry["size"] = flow.size_bytes
        if count > 1:
            entry["count"] = count
        if flow.start is not None:
            with on_line(path, flow.line), within("start"):
                entry["at"] = time_in(flow.start, unit)
        traffic.lines[len(traffic.data),] = flow.line
        traffic.data.append(entry | waits.get(name, {}))

    if any(flow.has_priority for flow in matrix.connections):
        note(f"{path}: prio is ignored")
    if any("recv_done_trigger" in flow.fires for flow in matrix.connections):
        note(
            f"{path}: recv_done_trigger fires when the sender has its completion. "
            "htsim_uec fires it only with -conn_reuse"
        )
    awaited = {flow.trigger for flow in matrix.connections}
    if idle := [str(number) for number in matrix.triggers if number not in awaited]:
        note(f"{path}: {len(idle):,} trigger(s) start no flow and are ignored, such as trigger {idle[0]}")
    if any(each.count and each.kind != "barrier" for each in matrix.triggers.values()):
        note(f"{path}: the count of a trigger that is no barrier is ignored")
    return traffic


def faults_of(matrix: Matrix, topology: LeafSpine, note: Note) -> list[dict[str, Any]]:
    note(f"{matrix.path}: a failed link is down from time 0, and the NICs have to find that out")
    faults = []
    for failure in matrix.failures:
        with on_line(matrix.path, failure.line):
            faults.append({"kind": "down", "link": _link(failure, topology)})
    return faults


def _link(failure: Failure, topology: LeafSpine) -> list[str]:
    """To the nth switch above, or from the top tier below. Of a bundle htsim fails the first cable."""
    tiers = topology.tiers
    if failure.tier >= len(tiers) or len(tiers) == 1:
        raise Invalid(f"this fabric has only {len(tiers)} tier(s)", "switch_type")
    tier = tiers[failure.tier]
    if failure.switch >= topology.count(tier):
        raise Invalid(f"must be from 0 to {topology.count(tier) - 1}, not {failure.switch}", "switch_id")
    switch = topology.numbered(0, tier, failure.switch)
    group = topology.downlinks(tier) if tier is tiers[-1] else topology.uplinks(tier)
    others = [topology.neighbour(switch, port) for port in group.ports]
    names = list(dict.fromkeys(other.name for other in others if not isinstance(other, int)))
    if failure.link >= len(names):
        raise Invalid(f"must be from 0 to {len(names) - 1}, not {failure.link}", "link_id")
    return [switch.name, names[failure.link], *["0"] * (group.cables > 1)]


def _start_unit(matrix: Matrix, note: Note) -> str:
    """uet-htsim reads microseconds, but its generators write picoseconds, as its forks read."""
    latest, line, text = 0.0, 0, ""
    for flow in matrix.connections:
        if flow.start and is_bare(flow.start) and float(flow.start) > latest:
            latest, line, text = float(flow.start), flow.line, flow.start
    if _SURELY_US_BELOW <= latest <= _SURELY_PS_ABOVE:
        as_us, as_ps = (units.format_time(round(latest * scale)) for scale in (units.US, 1))
        raise InputError(
            f"{matrix.path}:{line}: 'start {text}' is {as_us} to uet-htsim, but {as_ps} to its generators "
            "and its forks. Say which with --start-unit us or --start-unit ps"
        )
    unit = "us" if latest < _SURELY_US_BELOW else "ps"
    if latest:
        note(f"{matrix.path}: start is read in {unit}; --start-unit changes that")
    return unit


def _named(matrix: Matrix, note: Note) -> dict[str, tuple[Connection, int]]:
    """The entries by their ids, each with its `count`. Lines of one id are a connection's messages."""
    sharing: defaultdict[int | None, list[Connection]] = defaultdict(list)
    for flow in matrix.connections:
        sharing[flow.id].append(flow)
    alike = {
        name
        for name, (first, *others) in sharing.items()
        if first.start is not None and not first.fires and all(first == other for other in others)
    }
    named: dict[str, tuple[Connection, int]] = {}
    seen: Counter[int] = Counter()
    for position, flow in enumerate(matrix.connections):
        if flow.id is None:
            named[f"flow{position}"] = flow, 1
            continue
        lines = sharing[flow.id]
        if flow is not lines[0] and not flow.is_message:
            with on_line(matrix.path, flow.line):
                raise Invalid(f"id {flow.id} is already on line {lines[0].line}, and this is no 'msg'")
        if len(lines) == 1 or flow.id in alike:
            named.setdefault(str(flow.id), (flow, len(lines)))
        else:
            named[f"{flow.id}.{seen[flow.id]}"] = flow, 1
            seen[flow.id] += 1
    if seen:
        note(f"{matrix.path}: messages of one id that differ or have triggers get a QP each, in no set order")
    return named


def _waits(matrix: Matrix, named: dict[str, tuple[Connection, int]]) -> dict[str, dict[str, Any]]:
    """The keys `after` and `after_count` of the flows that a trigger starts."""
    firings: defaultdict[int, list[str]] = defaultdict(list)
    for name, (flow, _) in named.items():
        for number in (*flow.fires.values(), flow.trigger):
            if number is not None and number not in matrix.triggers:
                with on_line(matrix.path, flow.line):
                    raise Invalid(f"there is no line 'trigger id {number}'")
        for number in flow.fires.values():
            firings[number].append(name)
    firers = {number: tuple(dict.fromkeys(names)) for number, names in firings.items()}

    waits: dict[str, dict[str, Any]] = {}
    targets: Counter[int] = Counter()
    total = 0
    for name, (flow, _) in named.items():
        if (number := flow.trigger) is None:
            continue
        trigger, fired = matrix.triggers[number], len(firings[number])
        targets[number] += 1
        needed = {"oneshot": 1, "multishot": targets[number], "barrier": trigger.count}[trigger.kind]
        with on_line(matrix.path, flow.line):
            if needed > fired:
                raise Invalid(f"it needs {needed} firing(s) of trigger {number}, which gets only {fired}")
            if needed < fired and len(firers[number]) < fired:
                raise Invalid(f"a flow fires trigger {number} twice, which only a barrier of all can count")
            if (total := total + len(firers[number])) > MAX_WAITS:
                raise Invalid(f"all flows together can wait for at most {MAX_WAITS:,} others")
        waits[name] = {"after": firers[number]} | ({"after_count": needed} if needed < fired else {})
    return waits
