"""What a run found, and its form in results.json. None is what did not happen or cannot be known."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mrclab.results.output import write_whole

if TYPE_CHECKING:
    from mrclab.results.recording import Recording

VERSION = 1

FlowStatus = Literal["ok", "unfinished", "qp_error", "corrupt"]
ProgramStatus = Literal["ok", "unfinished", "failed", "hung"]


@dataclass(frozen=True, kw_only=True)
class FlowResult:
    id: str
    source: str
    """A host's name; `from` in the file."""
    destination: str
    """A host's name; `to` in the file."""
    bytes: int
    status: FlowStatus
    message: str | None = None
    verified: bool
    placed_bytes: int | None = None
    tenant: str | None = None
    start_us: float | None = None
    """When the work request was posted."""
    delivered_us: float | None = None
    """When its last byte was placed."""
    finish_us: float | None = None
    """When the sender had its completion."""
    goodput_gbps: float | None = None
    slowdown: float | None = None
    """From when it was due until `finish_us`, over what that would take on an empty fabric."""
    warm_up: bool = False
    """It arrived in its entry's `warm_up`, and belongs in no statistic of slowdowns."""
    reposted: bool = False
    """A reconnection flushed it, and it was posted again."""
    packets: int | None = None
    """First transmissions."""
    retransmits: int | None = None
    timeouts: int | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok" and self.verified


@dataclass(frozen=True, kw_only=True)
class CollectiveResult:
    id: str
    collective: str
    algorithm: str | None = None
    ranks: int
    bytes: int
    """Of the whole array, as nccl-tests counts."""
    status: FlowStatus
    message: str | None = None
    verified: bool
    wrong: int = 0
    """Elements, at all ranks together."""
    tenant: str | None = None
    start_us: float | None = None
    """At the first rank."""
    finish_us: float | None = None
    """At the last."""
    algbw_gbps: float | None = None
    busbw_gbps: float | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok" and self.verified


@dataclass(frozen=True, kw_only=True)
class ProgramResult:
    id: str
    """Of its entry."""
    host: str
    status: ProgramStatus
    message: str | None = None
    exit_status: int | None = None
    """As a shell gives it: 128 more than the number of a signal."""
    tenant: str | None = None
    start_us: float | None = None
    finish_us: float | None = None
    bytes: int = 0
    """Of its writes that have succeeded."""
    first_post_us: float | None = None
    last_completion_us: float | None = None
    """Of a write."""
    compute_us: float | None = None
    """What a PyTorch rank has been charged."""
    packets: int = 0
    retransmits: int = 0
    timeouts: int = 0

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def named(self) -> "ProgramResult":
        """With an id that no other has."""
        return replace(self, id=f"{self.id}.{self.host}")


@dataclass(frozen=True, kw_only=True)
class TraceResult:
    id: str
    status: FlowStatus
    message: str | None = None
    tenant: str | None = None
    ranks: int
    nodes: int
    """At all ranks together."""
    bytes: int
    """That its ranks have received."""
    size_scale: float = 1
    time_scale: float = 1
    start_us: float | None = None
    finish_us: float | None = None
    compute_us: float | None = None
    """For how long a rank had some computation under way: the mean of all ranks."""
    gpu_idle_share: float | None = None

    @property
    def ok(self) -> bool:
        return self.status == "ok"


TrafficResult = FlowResult | CollectiveResult | ProgramResult | TraceResult


@dataclass(frozen=True, kw_only=True)
class ProgramConnection:
    id: str
    """Of the entry whose programs have made it."""
    hosts: tuple[int, int]
    ordinal: int
    """How many connections come before it between the same two hosts."""


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    id: str
    ranks: int
    steps: int
    compute_us: float
    """In each step."""
    step_times_us: tuple[float, ...]
    """Of the steps that all ranks finished."""
    step_us: float | None = None
    """Their mean."""
    start_us: float | None = None
    finish_us: float | None = None
    gpu_idle_share: float | None = None


@dataclass(frozen=True, kw_only=True)
class Percentiles:
    """Of slowdowns. Each is that of a flow, and none lies between two."""

    up_to_bytes: int | None
    """Of the flows up to that size, and above that of the class before. None is of all."""
    flows: int
    mean: float
    p50: float
    p95: float
    p99: float
    max: float


@dataclass(frozen=True, kw_only=True)
class ArrivalsResult:
    id: str
    load: float
    offered_load: float | None = None
    """Of the flows that were drawn."""
    warm_up_flows: int = 0
    """All other figures leave these out."""
    flows: int
    failed: int
    """These have no slowdown, so the percentiles leave them out."""
    slowdown: Percentiles | None
    slowdown_by_size: tuple[Percentiles, ...]


@dataclass(frozen=True, kw_only=True)
class TenantResult:
    id: str
    rate_limit_gbps: float | None
    """At each NIC."""
    senders: int
    placed_bytes: int
    goodput_gbps: float | None
    """Of all its senders, from its first post to its last byte."""


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Data packets of the whole run."""

    lost: int | None = None
    """To faults."""
    corrupted: int | None = None
    """By faults."""
    dropped: int | None = None
    """By switches."""
    trimmed: int | None = None
    ecn_marked: int | None = None
    retransmits: int | None = None
    duplicates: int | None = None
    """Seen by receivers."""


@dataclass(frozen=True, kw_only=True)
class FaultResult:
    id: str
    periods: int | None = None
    """For a fault that repeats: how often it began. Its counts are then sums, and its times the worst."""
    lost: int | None = None
    matched: int | None = None
    """For a directed fault: the packets that it counted."""
    hits: int | None = None
    """And those that it acted on."""
    bypass_us: float | None = None
    """For `down`: until the traffic that it hit sent its last data packet into it."""
    recovery_us: float | None = None
    """For `down`: until all that this traffic lost to it had been delivered."""
    later_lost: int | None = None
    """For `down`: the part of `lost` that belongs to traffic which came later."""
    later_connections: int | None = None
    """The QPs of that traffic."""


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    backend: str
    switch: str
    clock: Literal["simulated", "wall"] = "simulated"
    slowdown: float | None = None
    """On the wall clock: the wall time that counts as one unit of the scenario's time."""
    late_s: float | None = None
    """On the wall clock: how long the NICs' time stood still because the machine did not keep up."""
    rtl_hash: str | None = None
    p4_hash: str | None = None
    tools: dict[str, str] = field(default_factory=dict)
    plugins: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of the source of each block that the scenario has replaced."""
    foreign_hosts: tuple[str, ...] = ()
    """Those whose NIC was not ours."""
    build_s: float
    wall_s: float
    """All but building."""
    setup_s: float
    """The part of `wall_s` before time 0."""
    time_zero_us: float | None = None
    """The scenario's time 0 on the clock of captures, which starts before set-up."""
    nic_cycles: int | None = None
    """Evaluated, not skipped."""


@dataclass(frozen=True, kw_only=True)
class Results:
    complete: bool = True
    """False if Ctrl-C has cut the run short."""
    scenario: dict[str, Any]
    """`Scenario.to_data()`."""
    derived: dict[str, Any] | None = None
    """The part of that which its author did not give."""
    base_rtt_us: float
    flows: tuple[FlowResult, ...]
    collectives: tuple[CollectiveResult, ...] = ()
    training: tuple[TrainingResult, ...] = ()
    traces: tuple[TraceResult, ...] = ()
    programs: tuple[ProgramResult, ...] = ()
    program_connections: tuple[ProgramConnection, ...] = ()
    """In the order in which they follow the scenario's own in the telemetry."""
    arrivals: tuple[ArrivalsResult, ...] = ()
    tenants: tuple[TenantResult, ...] = ()
    totals: Totals
    faults: tuple[FaultResult, ...] = ()
    nics: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each host's counters that are not zero, by name."""
    switches: dict[str, dict[str, int]] = field(default_factory=dict)
    problems: tuple[str, ...] = ()
    """Findings that belong to no one flow, such as a stray write to memory."""
    notes: tuple[str, ...] = ()
    """On input that had no effect."""
    run: RunInfo
    recording: "Recording | None" = field(default=None, repr=False, compare=False)
    """It has a file of its own."""

    @property
    def traffic(self) -> tuple[TrafficResult, ...]:
        return (*self.flows, *self.collectives, *self.traces, *(each.named for each in self.programs))

    @property
    def ok(self) -> bool:
        return self.complete and not self.problems and all(each.ok for each in self.traffic)

    @property
    def finish_us(self) -> float:
        """Of the last traffic that finished."""
        ends: list[TrafficResult | TrainingResult] = [*self.traffic, *self.training]
        return max((each.finish_us or 0 for each in ends), default=0)

    def to_data(self) -> dict[str, Any]:
        names = {"source": "from", "destination": "to"}
        data = {"version": VERSION, "ok": self.ok, **asdict(replace(self, recording=None))}
        del data["recording"]
        data["flows"] = [
            {names.get(key, key): value for key, value in flow.items()} for flow in data["flows"]
        ]
        return {key: list(value) if isinstance(value, tuple) else value for key, value in data.items()}

    def write(self, path: Path) -> None:
        """Write the file whole or not at all."""
        text = json.dumps(self.to_data(), indent=2, allow_nan=False) + "\n"
        write_whole(path, text.encode())
