"""From the keys of a directed fault to the packets that it picks."""

from collections.abc import Sequence
from dataclasses import dataclass

from mrc_rtl.layouts.wire import WRITES, Opcode
from mrclab.scenario.invalid import Invalid, nearest, quoted
from mrclab.scenario.schema.faults import OPCODES, PSNS, FaultEntry, FaultKind, format_range
from mrclab.scenario.traffic import Flow, QueuePair

SELECTORS = ("opcode", "flow", "qp", "psn", "resend", "nth")

# A trim needs a payload to cut, and a mark needs the data class, in which probes travel too (Table 7-8).
_POSSIBLE: dict[FaultKind, set[int]] = {
    FaultKind.TRIM: set(WRITES),
    FaultKind.MARK: {*OPCODES["data"], Opcode.PROBE},
}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A packet must pass every test. None and an empty tuple pass all."""

    words: str
    opcodes: tuple[int, ...]
    flow: Flow | None
    """Its QP numbers are known only when it has been set up."""
    qp: int | None
    psns: tuple[range, ...]
    """As on the wire."""
    resend: bool | None
    nths: tuple[range, ...]


def selection_of(entry: FaultEntry, pairs: Sequence[QueuePair]) -> Selection:
    """`entry` has its `opcode` filled in."""
    assert entry.opcode is not None
    opcodes = {n for name in entry.opcode for n in (OPCODES[name] if isinstance(name, str) else (name,))}
    opcodes &= _POSSIBLE.get(entry.kind, opcodes)
    if not opcodes:
        which = "MRC's data" if entry.kind is FaultKind.TRIM else "data and probes"
        raise Invalid(f"a {entry.kind} can only hit {which}", "opcode")

    flow, psns = None, entry.psn or ()
    if entry.flow is not None:
        if entry.qp is not None:
            raise Invalid("give 'flow' or 'qp', and not both", "qp")
        flow = _find_flow(entry.flow, pairs)
        psns = _psns_of(flow, pairs[flow.qp], psns, only_data=opcodes <= {*OPCODES["data"]})
    elif any(each.start < 0 for each in psns):
        raise Invalid("a PSN below 0 counts from the end of a flow, so it needs 'flow'", "psn")
    return Selection(
        words=_in_words(entry),
        opcodes=tuple(sorted(map(int, opcodes))),
        flow=flow,
        qp=entry.qp,
        psns=psns,
        resend=entry.resend,
        nths=entry.nth or (),
    )


def _find_flow(name: str, pairs: Sequence[QueuePair]) -> Flow:
    flows = {flow.id: flow for pair in pairs for flow in pair.flows}
    if name not in flows:
        hint = f"; {nearest(name, flows, always=True)}" if flows else ""
        raise Invalid(f"there is no flow {quoted(name)}{hint}", "flow")
    return flows[name]


def _psns_of(flow: Flow, pair: QueuePair, places: Sequence[range], *, only_data: bool) -> tuple[range, ...]:
    """The PSNs on the wire of the packets at these places in the flow."""
    first = pair.initial_psn + sum(each.packets for each in pair.flows[: pair.flows.index(flow)])
    own = range(first, first + flow.packets)
    if not places and only_data and len(pair.flows) > 1:
        places = [range(len(own))]

    psns = []
    for place in places:
        if place.start < 0 <= place[-1]:
            raise Invalid("both ends of a range must count from the start, or both from the end", "psn")
        if place.start < -len(own) or place[-1] >= len(own):
            raise Invalid(f"the flow's packets are 0 to {len(own) - 1}, not {format_range(place)}", "psn")
        start = own[place.start] % PSNS
        stop = start + len(place)
        psns += [range(start, stop)] if stop <= PSNS else [range(start, PSNS), range(stop - PSNS)]
    return tuple(psns)


def _in_words(entry: FaultEntry) -> str:
    words = [",".join(name if isinstance(name, str) else f"0x{name:02X}" for name in entry.opcode or ())]
    if entry.resend is not None:
        words.append("resent" if entry.resend else "not resent")
    if entry.psn:
        words.append(f"PSN {','.join(map(format_range, entry.psn))}")
    if entry.nth:
        words.append(f"#{','.join(map(format_range, entry.nth))}")
    if entry.flow is not None:
        words.append(f"of {entry.flow}")
    if entry.qp is not None:
        words.append(f"to QP {entry.qp}")
    return " ".join(words)
