"""What a run found, and its form in results.json. None is what did not happen or cannot be known."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mrclab.results.output import write_whole

if TYPE_CHECKING:
    from mrclab.results.recording import Recording

VERSION = 1
FLOW_KEYS = {"source": "from", "destination": "to"}
"""The fields of a flow that have another name in the file."""

FlowStatus = Literal["ok", "unfinished", "qp_error", "corrupt"]
ProgramStatus = Literal["ok", "unfinished", "failed", "hung"]


@dataclass(frozen=True, kw_only=True)
class FlowResult:
    """One RDMA Write."""

    id: str
    source: str
    """The sending host."""
    destination: str
    """The receiving host."""
    bytes: int
    """Its size."""
    status: FlowStatus
    """`ok`, `unfinished`, `qp_error`, or `corrupt` for any failed check of its bytes or completions."""
    message: str | None = None
    """Why it is not `ok`."""
    verified: bool
    """Whether every byte arrived as it was sent."""
    placed_bytes: int | None = None
    """How many did arrive."""
    tenant: str | None = None
    start_us: float | None = None
    """When the work request was posted."""
    delivered_us: float | None = None
    """When its last byte was placed."""
    finish_us: float | None = None
    """When the sender had its completion."""
    goodput_gbps: float | None = None
    """Its payload over the time from `start_us` to `delivered_us`."""
    slowdown: float | None = None
    """From when it was due until `finish_us`, over what that would take on an empty fabric."""
    warm_up: bool = False
    """It arrived in its entry's `warm_up`, and belongs in no statistic of slowdowns."""
    reposted: bool = False
    """A reconnection flushed it, and it was posted again. `start_us` is that of its first post."""
    packets: int | None = None
    """First transmissions. This and the next two are null if QPs that flows share reconnect."""
    retransmits: int | None = None
    """Later transmissions. The NIC counts by QP, so where flows share one, their resends are counted on the
    wire.
    """
    timeouts: int | None = None
    """Expiries of the timer; null if it cannot be told which flow of a shared QP they belong to."""

    @property
    def ok(self) -> bool:
        return self.status == "ok" and self.verified


@dataclass(frozen=True, kw_only=True)
class CollectiveResult:
    """One collective."""

    id: str
    """In a training entry, ids are `ID.STEP.N`."""
    collective: str
    algorithm: str | None = None
    ranks: int
    """The hosts in each group."""
    bytes: int
    """The size of the whole array after rounding, as nccl-tests counts."""
    status: FlowStatus
    """As for a flow, and so is `message`."""
    message: str | None = None
    verified: bool
    """Whether every rank got NumPy's result, or in training what was sent."""
    wrong: int = 0
    """The elements that differ, at all ranks together."""
    tenant: str | None = None
    start_us: float | None = None
    """When the first rank started it."""
    finish_us: float | None = None
    """When the last rank had its result and its completions."""
    algbw_gbps: float | None = None
    """`bytes` over that time."""
    busbw_gbps: float | None = None
    """The bus bandwidth, as in nccl-tests."""

    @property
    def ok(self) -> bool:
        return self.status == "ok" and self.verified


@dataclass(frozen=True, kw_only=True)
class ProgramResult:
    """One process."""

    id: str
    """The id of its entry."""
    host: str
    status: ProgramStatus
    """`ok`, `failed`, `hung` or `unfinished`; `message` says why."""
    message: str | None = None
    exit_status: int | None = None
    """As a shell gives it: 128 more than the number of a signal."""
    tenant: str | None = None
    start_us: float | None = None
    """When the process started."""
    finish_us: float | None = None
    """When it ended."""
    bytes: int = 0
    """The bytes of its writes that succeeded."""
    first_post_us: float | None = None
    """When the first of those was posted."""
    last_completion_us: float | None = None
    """When the last of those completed."""
    compute_us: float | None = None
    """What a PyTorch rank has been charged."""
    packets: int = 0
    """First transmissions of its QPs, which `retransmits` and `timeouts` are of too."""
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
    """One replayed trace."""

    id: str
    status: FlowStatus
    """As for a flow. `message` names the ranks and nodes concerned."""
    message: str | None = None
    tenant: str | None = None
    ranks: int
    nodes: int
    """The nodes of all ranks together."""
    bytes: int
    """What all ranks have received."""
    size_scale: float = 1
    time_scale: float = 1
    start_us: float | None = None
    """When the first rank started."""
    finish_us: float | None = None
    """When the last rank ended."""
    compute_us: float | None = None
    """For how long a rank's GPU computed: the mean of all ranks, idle ones too."""
    gpu_idle_share: float | None = None
    """The rest, as a share of the trace's time."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"


TrafficResult = FlowResult | CollectiveResult | ProgramResult | TraceResult


@dataclass(frozen=True, kw_only=True)
class ProgramConnection:
    """A connection that programs have made."""

    id: str
    """The id of their entry."""
    hosts: tuple[int, int]
    ordinal: int
    """How many connections come before it between the same two hosts."""


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """One training entry."""

    id: str
    ranks: int
    steps: int
    compute_us: float
    """The compute time of one step."""
    step_times_us: tuple[float, ...]
    """The times of the steps that all ranks finished."""
    step_us: float | None = None
    """Their mean."""
    start_us: float | None = None
    """When the first step began."""
    finish_us: float | None = None
    """When the last step ended."""
    gpu_idle_share: float | None = None
    """1 - `compute_us` / `step_us`."""


@dataclass(frozen=True, kw_only=True)
class Percentiles:
    """Slowdowns of flows. Percentiles are by nearest rank."""

    up_to_bytes: int | None
    """The class has the flows up to this size and above the class before: 10kB, 100kB, 1MB or 2GiB. Null
    stands for all sizes.
    """
    flows: int
    mean: float
    p50: float
    p95: float
    p99: float
    max: float


@dataclass(frozen=True, kw_only=True)
class ArrivalsResult:
    """One `poisson` entry."""

    id: str
    load: float
    offered_load: float | None = None
    """The load of the flows that were drawn, in the measure of `load`."""
    warm_up_flows: int = 0
    """The flows of its warm-up, which all its other figures leave out."""
    flows: int
    failed: int
    """Failed flows have no slowdown, so the percentiles leave them out."""
    slowdown: Percentiles | None
    """For all flows."""
    slowdown_by_size: tuple[Percentiles, ...]
    """For each size class that has flows."""


@dataclass(frozen=True, kw_only=True)
class TenantResult:
    """One tenant."""

    id: str
    rate_limit_gbps: float | None
    """Its limit at each NIC."""
    senders: int
    """How many NICs send for it."""
    placed_bytes: int
    """The payload of all its traffic."""
    goodput_gbps: float | None
    """That payload over the time from its first post to its last byte."""


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Data packets of the whole run."""

    lost: int | None = None
    """Lost to faults."""
    corrupted: int | None = None
    """Damaged by faults."""
    dropped: int | None = None
    """Dropped by switches."""
    trimmed: int | None = None
    """Trimmed by switches."""
    ecn_marked: int | None = None
    """Marked by switches."""
    retransmits: int | None = None
    """Sent again."""
    duplicates: int | None = None
    """Those that reached a receiver which already had them."""


@dataclass(frozen=True, kw_only=True)
class FaultResult:
    """One fault. It *hits* the flows and collectives that are under way at its first loss. If none of them
    had begun when the link went down, both times count from the start of the first.
    """

    id: str
    periods: int | None = None
    """For a fault that repeats: how often it began before the traffic ended. Its counts are then sums. Its
    two times are measured from the start of each period, and are the largest of those.
    """
    lost: int | None = None
    """The data packets that it lost or corrupted."""
    matched: int | None = None
    """For a directed fault: the packets that it counted."""
    hits: int | None = None
    """For a directed fault: the packets that it acted on."""
    bypass_us: float | None = None
    """For `down`: from the fault until the traffic that it hit sent its last data packet into it."""
    recovery_us: float | None = None
    """For `down`: from the fault until all that this traffic lost to it had been delivered."""
    later_lost: int | None = None
    """For `down`: the part of `lost` that later traffic lost in finding the dead link anew."""
    later_connections: int | None = None
    """The number of QPs of that later traffic."""


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """How the run was made."""

    backend: str
    """What ran the NICs: `native`, `cocotb`, `mininet` or `board`."""
    switch: str
    """What ran the switches: `embedded` or `bmv2`."""
    clock: Literal["simulated", "wall"] = "simulated"
    """`simulated`, or `wall` under Mininet."""
    slowdown: float | None = None
    """On the wall clock: the wall time that counts as one unit of the scenario's time."""
    late_s: float | None = None
    """On the wall clock: how long the NICs' time stood still because the machine did not keep up."""
    rtl_hash: str | None = None
    """Identifies the NIC's design, as `p4_hash` does the switch's."""
    p4_hash: str | None = None
    tools: dict[str, str] = field(default_factory=dict)
    """The versions of the tools that built them."""
    plugins: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of the source of the scenario's own `selector` and `congestion`. Those of an entry of
    `hosts` are under `hosts.NAME.selector` and `hosts.NAME.congestion`.
    """
    foreign_hosts: tuple[str, ...] = ()
    """The hosts with a third-party NIC."""
    build_s: float
    """The time for building, or for finding builds in the cache."""
    wall_s: float
    """The time for everything else."""
    setup_s: float
    """The part of `wall_s` before time 0."""
    time_zero_us: float | None = None
    """The scenario's time 0 on the clock of the captures, and of the NIC's `now` input in a waveform. That
    clock starts before set-up.
    """
    nic_cycles: int | None = None
    """The clock cycles that were evaluated, not skipped, in all NICs."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """Beside these keys, `version` is 1, and `ok` says whether all traffic was delivered and verified, every
    program exited with 0, and `problems` is empty.
    """

    complete: bool = True
    """False if a signal cut the run short. `ok` is then false too."""
    scenario: dict[str, Any]
    """The input, with every default filled in and its variant applied. `hosts` has a complete entry for each
    set of hosts that are alike, beside the wider ones that were given.
    """
    derived: dict[str, Any] | None = None
    """The part of `scenario` that was not given, in the same shape."""
    base_rtt_us: float
    """The unloaded round trip of a full packet and its SACK on the longest path."""
    flows: tuple[FlowResult, ...]
    collectives: tuple[CollectiveResult, ...] = ()
    training: tuple[TrainingResult, ...] = ()
    traces: tuple[TraceResult, ...] = ()
    programs: tuple[ProgramResult, ...] = ()
    program_connections: tuple[ProgramConnection, ...] = ()
    """In the order in which they follow the scenario's own connections in the telemetry."""
    arrivals: tuple[ArrivalsResult, ...] = ()
    tenants: tuple[TenantResult, ...] = ()
    totals: Totals
    faults: tuple[FaultResult, ...] = ()
    nics: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each host, its NIC's counters that are not zero, by name."""
    switches: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each switch, its counters that are not zero, as `drop_REASON` and `portN_NAME`."""
    problems: tuple[str, ...] = ()
    """Findings that belong to no one flow, such as a stray write to memory, or a completion of no request."""
    notes: tuple[str, ...] = ()
    """Sentences on input that had no effect: parts of a file, keys that the transport ignores, and faults
    after the end.
    """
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
        data = {"version": VERSION, "ok": self.ok, **asdict(replace(self, recording=None))}
        del data["recording"]
        data["flows"] = [
            {FLOW_KEYS.get(key, key): value for key, value in flow.items()} for flow in data["flows"]
        ]
        return {key: list(value) if isinstance(value, tuple) else value for key, value in data.items()}

    def write(self, path: Path) -> None:
        """Write the file whole or not at all."""
        text = json.dumps(self.to_data(), indent=2, allow_nan=False) + "\n"
        write_whole(path, text.encode())
