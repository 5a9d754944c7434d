"""The arguments of the commands that read a run, a comparison or a sweep, and the way from them to one."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.errors import InputError
from mrclab.terminal import plain

if TYPE_CHECKING:
    from mrclab.studies.stored.study import Study


class Written(StrEnum):
    RUN = "run"
    COMPARISON = "comparison"
    SWEEP = "sweep"


StudyArgument = Annotated[
    Path, typer.Argument(metavar="DIR", help="Where a run, a comparison or a sweep wrote its results.")
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY=A,B",
        help="Only the runs with these values of a varied key or of 'seed'. 30% also finds 0.3. Repeatable.",
    ),
]
KindOption = Annotated[
    Written | None,
    typer.Option(
        help="Which to read, if DIR holds more than one. Without it, export reads the run and says"
        " so, and plot asks."
    ),
]


def note(line: str) -> None:
    print(f"note: {plain(line)}", file=sys.stderr)


def read_study(directory: Path, kind: Written | None) -> "Study":
    from mrclab.studies.stored.directory import open_study
    from mrclab.studies.stored.study import Kind

    return open_study(directory, Kind(kind) if kind else None, note)


def narrowed(study: "Study", where: Sequence[str] | None) -> "Study":
    from mrclab.studies.sweep.grid import split_values

    for option in where or ():
        key, _, text = option.partition("=")
        try:
            if not (values := split_values(text)):
                raise InputError("write key=a,b, such as variant=roce")
            study = study.where({key: values})
        except InputError as error:
            raise InputError(f"--where {option}: {error}") from None
    return study
