"""The keys of a training entry's `parallel` and `phases`."""

from enum import StrEnum
from typing import Annotated

from pydantic import BeforeValidator, Field

from mrc_host.collectives import Algorithm, Collective
from mrc_rtl.config import MAX_MESSAGE_BYTES
from mrclab.scenario.fields import Section, choice, integer, number, size
from mrclab.scenario.schema.common import Flag, Name, Time

_Degree = Annotated[int, integer(1, 1 << 20)]


class Dimension(StrEnum):
    TENSOR = "tensor"
    EXPERT = "expert"
    DATA = "data"
    PIPELINE = "pipeline"


class Pass(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"


class Schedule(StrEnum):
    ONE_F_ONE_B = "1f1b"
    GPIPE = "gpipe"


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


_Dimension = Annotated[Dimension, choice(Dimension)]
_Weight = Annotated[float, number(0, 1e6)]


class Parallel(Section):
    """The degrees of parallelism, whose product is the number of ranks. Ranks count through the dimensions in
    this order, so neighbours share a tensor and pipeline stages are farthest apart.
    """

    tensor: _Degree | None = None
    """The degree of tensor parallelism. Default: 1."""
    expert: _Degree | None = None
    """The degree of expert parallelism. Default: 1."""
    data: _Degree | None = None
    """The degree of data parallelism. Default: what the others leave."""
    pipeline: _Degree | None = None
    """The stages of the pipeline. Default: 1."""


class PhaseEntry(Section):
    """One phase of a training step: the GPU computes, and then starts a collective, which overlaps later
    phases.
    """

    compute_ps: Time = Field(0, alias="compute")
    """For how long the GPU works."""
    collective: Annotated[Collective, choice(Collective)] | None = None
    """The collective that it then starts."""
    size_bytes: Annotated[int, size(0, MAX_MESSAGE_BYTES)] | None = Field(None, alias="size")
    """The size of that collective, as in a traffic entry."""
    algorithm: Annotated[Algorithm, choice(Algorithm)] | None = None
    """The algorithm of an all-reduce. Default: `ring`."""
    root: Name | None = None
    """The root of a `broadcast`, as in a traffic entry."""
    blocking: Flag | None = None
    """The next phase waits for this collective, as an expert layer does for its all-to-all. Default: false.
    """
    repeat: Annotated[int, integer(1, 250_000)] = 1
    """How often the phase runs."""
    over: (
        Annotated[tuple[_Dimension, ...], BeforeValidator(_as_list, _Dimension | list[_Dimension])] | None
    ) = None
    """Required with `parallel`: `tensor`, `expert`, `data`, `pipeline`, or a list of those. Ranks that differ
    only in these dimensions form a group. A group of one rank does nothing.
    """
    in_pass: Annotated[Pass, choice(Pass)] | None = Field(None, alias="pass")
    """The phase runs once for each microbatch, at every stage. List the forward pass first, and no other
    phase between the two passes. Default: once in a step.
    """
    weights: Annotated[tuple[_Weight, ...], BeforeValidator(_as_list, _Weight | list[_Weight])] | None = None
    """In an `all_to_all`, each rank divides `size` among its group in these proportions. Those left out are
    1, so `[3]` makes the first expert three times as hot. Default: equal.
    """
    combine: Flag | None = None
    """The same amounts go the other way, from the experts. Default: false."""
