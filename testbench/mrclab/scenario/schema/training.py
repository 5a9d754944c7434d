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
    tensor: _Degree | None = None
    expert: _Degree | None = None
    data: _Degree | None = None
    pipeline: _Degree | None = None


class PhaseEntry(Section):
    compute_ps: Time = Field(0, alias="compute")
    collective: Annotated[Collective, choice(Collective)] | None = None
    size_bytes: Annotated[int, size(0, MAX_MESSAGE_BYTES)] | None = Field(None, alias="size")
    algorithm: Annotated[Algorithm, choice(Algorithm)] | None = None
    root: Name | None = None
    blocking: Flag | None = None
    repeat: Annotated[int, integer(1, 250_000)] = 1
    over: (
        Annotated[tuple[_Dimension, ...], BeforeValidator(_as_list, _Dimension | list[_Dimension])] | None
    ) = None
    in_pass: Annotated[Pass, choice(Pass)] | None = Field(None, alias="pass")
    weights: Annotated[tuple[_Weight, ...], BeforeValidator(_as_list, _Weight | list[_Weight])] | None = None
    combine: Flag | None = None
