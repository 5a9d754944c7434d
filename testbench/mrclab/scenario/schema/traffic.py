"""The keys of an entry under `traffic`, and of one under `tenants`."""

from enum import StrEnum
from itertools import pairwise
from typing import Annotated, Generic

from pydantic import Field

from mrc_host.collectives import Algorithm, Collective
from mrc_rtl.config import MAX_MESSAGE_BYTES
from mrclab.scenario import forms, units
from mrclab.scenario.fields import Open, Section, choice, derived, integer, number, rate, read_by, size, time
from mrclab.scenario.invalid import Invalid, nearest, quoted, within
from mrclab.scenario.schema.common import Name, Names, Probability, Time
from mrclab.scenario.schema.distributions import STANDARD, standard_sizes
from mrclab.scenario.schema.traces import GivenGroups, Outline
from mrclab.scenario.schema.training import Parallel, PhaseEntry, Schedule
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.units import S

MAX_FLOWS = 250_000

Offset = Annotated[int, size(0, 4095)]
Size = Annotated[int, size(0, MAX_MESSAGE_BYTES)]
Count = Annotated[int, integer(1, MAX_FLOWS)]
_Scale = Annotated[float, number(1e-9, 1000)]
Distribution = tuple[tuple[int, float], ...]
"""Sizes, each with the share of flows that are no larger."""
Commands = tuple[tuple[str, str], ...]
"""Hosts, each with a command."""


class Pattern(StrEnum):
    PERMUTATION = "permutation"
    INCAST = "incast"
    SHIFT = "shift"
    ALL_TO_ALL = "all_to_all"
    POISSON = "poisson"
    TRAINING = "training"


class Regions(StrEnum):
    PER_FLOW = "per_flow"
    SHARED = "shared"


class Teardown(StrEnum):
    DESTROY = "destroy"
    RESET = "reset"


class Priority(StrEnum):
    NORMAL = "normal"
    URGENT = "urgent"


def _parse_load(value: object) -> float:
    try:
        load = units.parse_probability(value)
    except Invalid:
        load = 0
    if not load:
        raise Invalid(f"a load is above 0% and at most 100%, such as 50% or 0.5, not {quoted(value)}")
    return load


def _parse_distribution(value: object) -> Distribution:
    form = "a list of [size, share of flows up to that size], such as [[1kB, 0%], [10kB, 90%], [1MB, 100%]]"
    if isinstance(name := value, str) and not (value := standard_sizes(name)):
        raise Invalid(f"{quoted(name)} is not a standard distribution; {nearest(name, STANDARD)}")
    if not isinstance(value, list | tuple) or not value:
        raise Invalid(f"expected {form}")
    points = []
    for index, point in enumerate(value):
        with within(index):
            if not isinstance(point, list | tuple) or len(point) != 2:
                raise Invalid(f"expected {form}")
            points.append((units.parse_size(point[0]), units.parse_probability(point[1])))
            if not 0 <= points[-1][0] <= MAX_MESSAGE_BYTES:
                raise Invalid(f"a size is from 0B to 2GiB, not {quoted(point[0])}")
    for index, (before, after) in enumerate(pairwise(points), start=1):
        if after[0] < before[0] or after[1] < before[1]:
            raise Invalid("neither the sizes nor the shares may fall: the shares are cumulative", index)
    if points[-1][1] != 1:
        raise Invalid("the last share must be 100%: the shares are cumulative", len(points) - 1)
    return tuple(points)


def _format_distribution(points: Distribution) -> list[list[str]]:
    return [[units.format_size(size), units.format_probability(share)] for size, share in points]


_DISTRIBUTION = {
    "type": ["array", "string"],
    "description": f"The standard ones are {', '.join(STANDARD)}.",
    "items": {"type": "array", "prefixItems": [forms.SIZE, forms.SHARE], "minItems": 2, "maxItems": 2},
}


def _parse_text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise Invalid(f"expected text, not {quoted(value)}")
    return value.strip()


def _parse_commands(value: object) -> Commands:
    if not isinstance(value, dict) or not value:
        raise Invalid("expected a command for each host, such as {h1: ib_write_bw, h0: 'ib_write_bw {h1}'}")
    commands = []
    for host, command in value.items():
        with within(host):
            commands.append((str(host), _parse_text(command)))
    return tuple(commands)


_TEXT = {"type": "string", "minLength": 1}
_COMMANDS = {"type": "object", "additionalProperties": _TEXT}


class TrafficEntry(Section, Generic[Open]):
    """One source of traffic: flows, random arrivals, a collective, a training job, a trace or programs."""

    id: Name[Open] = derived()
    """Its name in the results. A pattern or a `count` numbers what it sends `id.0`, `id.1` and so on.
    Default: the name of its pattern or collective, or `flow`; with the entry's position if it is not the only
    one.
    """
    pattern: Annotated[Pattern, choice(Pattern)] | None = None
    """`permutation`: each host sends to a random other one, so that each also receives once. `incast`: many
    send to one. `shift`: host n sends to host n + `by`, wrapping round. `all_to_all`: each sends to every
    other. `poisson`: flows arrive at random. `training`: a job runs `phases`. Default: none, for a flow
    between `from` and `to`.
    """
    sources: Names | None = Field(None, alias="from")
    """The sender. `incast` and `poisson` take a list, by default of all hosts that can send."""
    destinations: Names | None = Field(None, alias="to")
    """The receiver. `poisson` takes a list, by default of all hosts."""
    by: Annotated[int, integer(-(1 << 31), 1 << 31)] | None = None
    """The distance of a `shift`."""
    size_bytes: Size | None = Field(None, alias="size")
    """The size of each flow; flows need this or `sizes`. For a collective it is required, and is the whole
    array as nccl-tests counts it: the output of `all_gather`, and otherwise one rank's input. That is rounded
    down to whole elements, and to equal blocks where ranks have one each; a size that leaves nothing is
    refused.
    """
    at_ps: Time = Field(0, alias="at")
    """When it starts, counted from the end of set-up or, with `after`, from the end of that wait."""
    after: Names | None = None
    """The ids of entries or flows to wait for."""
    after_count: Count | None = None
    """Start once this many of those flows have ended well. The entry fails only if so many no longer can.
    Default: all.
    """
    count: Count = 1
    """The flows for each pair of hosts, posted in order; or the repeats of a collective, each of which a rank
    starts when it has finished the last; or the steps of training.
    """
    depth: Annotated[int, integer(1, 4096)] | None = None
    """The flows, or chunks of a collective, that may be outstanding to one peer. Default: no limit; 64 for
    collectives.
    """
    qps: Annotated[int, integer(1, 4096)] = 1
    """QPs for each pair of hosts. No two entries share a QP. Default: 1; with `poisson`, one for each flow.
    """
    regions: Annotated[Regions, choice(Regions)] = Regions.PER_FLOW
    """`shared` puts all the entry's buffers on a host in one memory region for sending and one for receiving,
    so that a large `count` needs no larger NIC.
    """
    source_offset: Offset = 0
    """The misalignment of the sender's buffers."""
    destination_offset: Offset = 0
    """The misalignment of the receiver's buffers."""
    immediates: Probability | None = None
    """The share of the flows that are Writes with Immediate. Each part of such a flow completes a receive.
    The board backend and third-party NICs refuse it. Default: 0%.
    """
    reconnect_ps: Time | None = Field(None, alias="reconnect_at")
    """When both ends tear their QPs down and connect again, counted from time 0 whatever the entry waits for.
    The board backend and third-party NICs refuse it. Default: never.
    """
    reconnect_by: Annotated[Teardown, choice(Teardown)] | None = None
    """With `destroy`, the new QP has the old one's row in the NIC, and so the low bits of its number, and its
    first PSN. With `reset`, it has the same number, and a first PSN a power of two away, outside the old
    window. Default: `destroy`.
    """

    load: Annotated[float, read_by(_parse_load, units.format_probability, forms.SHARE)] | None = None
    """Required by `poisson`: the mean payload offered, as a share of the link rate of the senders, or of the
    receivers if they are fewer.
    """
    duration_ps: Annotated[int, time(1)] | None = Field(None, alias="duration")
    """Required by `poisson`: for how long the measured flows arrive."""
    warm_up_ps: Time | None = Field(None, alias="warm_up")
    """With `poisson`: for how long flows arrive before that, only to load the fabric. Default: 0."""
    sizes: (
        Annotated[Distribution, read_by(_parse_distribution, _format_distribution, _DISTRIBUTION)] | None
    ) = None
    """A distribution from which each flow's size is drawn: a list of `[size, share of flows up to that size]`
    that ends at 100%, with straight lines between its points; a file; or the name of a standard one.
    """

    collective: Annotated[Collective, choice(Collective)] | None = None
    """Runs this collective. `send_receive` sends to the next rank."""
    ranks: Names | None = None
    """The hosts of a collective, job, trace or PyTorch script, by rank, which is the order of a ring.
    Default: all hosts; for a trace h0, h1 and so on.
    """
    algorithm: Annotated[Algorithm, choice(Algorithm)] | None = None
    """The algorithm of an all-reduce, or of those in a trace. Default: `ring`."""
    root: Name | None = None
    """The host that a `broadcast` starts from. Default: the first rank."""
    chunk_bytes: Annotated[int, size(256, 64 << 20)] | None = Field(None, alias="chunk")
    """The largest write of a collective. Default: 32 x `mtu`."""
    phases: tuple[PhaseEntry, ...] | None = None
    """With `training`: the list of what each rank does in a step."""
    parallel: Parallel | None = None
    """With `training`: the degrees of parallelism. Default: all ranks form one group."""
    microbatches: Count | None = None
    """How often a training step runs its forward and its backward pass. Default: the degree of `pipeline`."""
    activation_bytes: Annotated[int, size(1, MAX_MESSAGE_BYTES)] | None = Field(None, alias="activations")
    """Required in a pipeline: what each rank sends to the next stage after a forward pass, and gets back for
    the backward pass.
    """
    schedule: Annotated[Schedule, choice(Schedule)] | None = None
    """The order of a pipeline's passes. `gpipe` runs all forward passes first. Default: `1f1b`."""

    trace: Annotated[str, read_by(_parse_text, form=_TEXT)] | None = None
    """Replays a trace: a GOAL file; or for Chakra what comes before `.0.et` in the files' names, their
    directory, or one such file. Each may end in `.gz`.
    """
    groups: GivenGroups | None = None
    """A mapping from the names of a trace's process groups to lists of ranks, or a JSON file of one, as
    ASTRA-sim takes it. Default: PyTorch's metadata in the trace, or else the ranks that name each group.
    """
    size_scale: _Scale = 1
    """Multiplies all sizes of a trace, and the summary and the results say so. Latencies do not shrink with
    it, so small messages weigh more.
    """
    time_scale: _Scale = 1
    """Multiplies all compute times of a trace, and the summary and the results say so."""
    outline: Outline | None = None
    """mrclab writes this into `results.json`: a trace's digest and groups, so that results open without the
    trace.
    """

    programs: Annotated[Commands, read_by(_parse_commands, dict, _COMMANDS)] | None = None
    """A mapping from hosts to the commands that they run."""
    torch: Annotated[str, read_by(_parse_text, form=_TEXT)] | None = None
    """A PyTorch script and its arguments, run with a rank on each of `ranks`."""
    directory: Annotated[str, read_by(_parse_text, form=_TEXT)] | None = None
    """The working directory of the programs. Default: the scenario's."""
    tflops: Annotated[float, number(1e-6, 1e9)] = 400
    """The rate at which a PyTorch rank computes; also that of a Chakra node with `num_ops` and no duration.
    """
    cpu_limit_ps: Annotated[int, time(S // 10, 10**6 * S)] = Field(60 * S, alias="cpu_limit")
    """The processor time that a program may take without a call, before it counts as hung."""

    tenant: Name | None = None
    """The one of `tenants` that it belongs to."""
    priority: Annotated[Priority, choice(Priority)] = Priority.NORMAL
    """An `urgent` entry goes first in its NIC, and has its own queue in the switches. It needs no tenant, but
    counts against its tenant's limit.
    """
    transport: Transport[Open] = Transport.model_construct()
    """Keys that replace those of the top-level `transport`."""

    @property
    def is_job(self) -> bool:
        """Its ranks follow a script, and it has no flows."""
        return self.collective is not None or self.trace is not None or self.pattern is Pattern.TRAINING

    @property
    def has_processes(self) -> bool:
        return self.programs is not None or self.torch is not None

    @property
    def has_qp_per_flow(self) -> bool:
        """Random arrivals stand for independent applications, unless the entry says how they share QPs."""
        return self.pattern is Pattern.POISSON and not {"qps", "depth"} & self.model_fields_set

    @property
    def shares_regions(self) -> bool:
        return self.regions is Regions.SHARED or self.pattern is Pattern.POISSON


class Tenant(Section):
    """A tenant has its own protection domain on each host, so its QPs reach only its own memory. Entries
    without a `tenant` share another domain.
    """

    rate_limit_bps: Annotated[int, rate(10**7, 10**12)] | None = Field(None, alias="rate_limit")
    """Limits the payload that each NIC sends for the tenant, over all its QPs and with its resends. After a
    pause it may burst to catch up 8 us at that rate.
    """
