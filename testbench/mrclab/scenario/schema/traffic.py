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
    "description": "Sizes, each with the share of flows up to it; a file of bytes and cumulative percent; "
    f"or one of {', '.join(STANDARD)}.",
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
_COMMANDS = {"type": "object", "description": "A command for each host.", "additionalProperties": _TEXT}


class TrafficEntry(Section, Generic[Open]):
    id: Name[Open] = derived()
    pattern: Annotated[Pattern, choice(Pattern)] | None = None
    sources: Names | None = Field(None, alias="from")
    destinations: Names | None = Field(None, alias="to")
    by: Annotated[int, integer(-(1 << 31), 1 << 31)] | None = None
    size_bytes: Size | None = Field(None, alias="size")
    at_ps: Time = Field(0, alias="at")
    after: Names | None = None
    after_count: Count | None = None
    count: Count = 1
    depth: Annotated[int, integer(1, 4096)] | None = None
    qps: Annotated[int, integer(1, 4096)] = 1
    """See `has_qp_per_flow`."""
    regions: Annotated[Regions, choice(Regions)] = Regions.PER_FLOW
    source_offset: Offset = 0
    destination_offset: Offset = 0
    immediates: Probability | None = None
    reconnect_ps: Time | None = Field(None, alias="reconnect_at")
    reconnect_by: Annotated[Teardown, choice(Teardown)] | None = None

    load: Annotated[float, read_by(_parse_load, units.format_probability, forms.SHARE)] | None = None
    duration_ps: Annotated[int, time(1)] | None = Field(None, alias="duration")
    warm_up_ps: Time | None = Field(None, alias="warm_up")
    sizes: (
        Annotated[Distribution, read_by(_parse_distribution, _format_distribution, _DISTRIBUTION)] | None
    ) = None

    collective: Annotated[Collective, choice(Collective)] | None = None
    ranks: Names | None = None
    algorithm: Annotated[Algorithm, choice(Algorithm)] | None = None
    root: Name | None = None
    chunk_bytes: Annotated[int, size(256, 64 << 20)] | None = Field(None, alias="chunk")
    phases: tuple[PhaseEntry, ...] | None = None
    parallel: Parallel | None = None
    microbatches: Count | None = None
    activation_bytes: Annotated[int, size(1, MAX_MESSAGE_BYTES)] | None = Field(None, alias="activations")
    schedule: Annotated[Schedule, choice(Schedule)] | None = None

    trace: Annotated[str, read_by(_parse_text, form=_TEXT)] | None = None
    groups: GivenGroups | None = None
    size_scale: _Scale = 1
    time_scale: _Scale = 1
    outline: Outline | None = None

    programs: Annotated[Commands, read_by(_parse_commands, dict, _COMMANDS)] | None = None
    torch: Annotated[str, read_by(_parse_text, form=_TEXT)] | None = None
    directory: Annotated[str, read_by(_parse_text, form=_TEXT)] | None = None
    tflops: Annotated[float, number(1e-6, 1e9)] = 400
    cpu_limit_ps: Annotated[int, time(S // 10, 10**6 * S)] = Field(60 * S, alias="cpu_limit")

    tenant: Name | None = None
    priority: Annotated[Priority, choice(Priority)] = Priority.NORMAL
    transport: Transport[Open] = Transport.model_construct()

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
    rate_limit_bps: Annotated[int, rate(10**7, 10**12)] | None = Field(None, alias="rate_limit")
