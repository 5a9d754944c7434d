"""What the formats of lines have in common: their limits, their numbers, and messages that name the line."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mrclab.errors import InputError
from mrclab.scenario import units
from mrclab.scenario.invalid import Invalid, KeyPath, quoted
from mrclab.scenario.text import read_text

MAX_FILE_BYTES = 16 << 20
MAX_LINES = 500_000
MOST_ROW_CHARACTERS = 10_000
MAX_LISTED_FLOWS = 100_000
"""Each is an entry of its own, and the results.json of more would be too large to run again."""

Note = Callable[[str], None]
"""Tells the user of something in a file that is not used, or not as its own tool would."""

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SPREADSHEET_ERROR = re.compile(r"(?m)^#(?:DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|SPILL!|VALUE!)")
"""At the start of a row it would pass for a comment, and the row would be lost."""


@dataclass
class Imported:
    """The value of one key of a scenario."""

    path: Path
    data: Any
    lines: dict[KeyPath, int] = field(default_factory=dict)
    """Of the parts of `data`."""

    def where(self, keys: KeyPath) -> str:
        line = self.lines.get(keys[:1])
        return f"{self.path}:{line}" if line else str(self.path)


def read_lines(path: Path, what: str) -> list[str]:
    text = read_text(path, what, MAX_FILE_BYTES)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path}: a {what} can have at most {MAX_LINES:,} lines")
    if error := _SPREADSHEET_ERROR.search(text):
        line = 1 + text.count("\n", 0, error.start())
        raise InputError(f"{path}:{line}: {quoted(error[0])} is a spreadsheet's error: put the value there")
    return text.split("\n")


def statements(path: Path, what: str) -> Iterator[tuple[int, str]]:
    """The lines that say something, with their numbers and without their comments."""
    for number, line in enumerate(read_lines(path, what), start=1):
        if text := line.partition("#")[0].strip():
            yield number, text


def note_titles(path: Path, lines: Iterable[tuple[int, str]], note: Note) -> None:
    """Of the numbered lines above a table. Comments, empty rows and Excel's `sep=;` are no titles."""
    texts = ((number, line.partition("#")[0].strip(' \t,;|"')) for number, line in lines)
    if titles := [(number, text) for number, text in texts if text not in ("", "sep=")]:
        (number, text), more = titles[0], len(titles) - 1
        note(
            f"{path}:{number}: taken for a title: {quoted(text)}" + f", and {more} more line(s)" * (more > 0)
        )


@contextmanager
def on_line(path: Path, number: int | None) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        place = f"{path}:{number}" if number else path
        raise InputError(": ".join(map(str, (place, *error.path, error)))) from None


def check_flow_count(flows: int) -> None:
    if flows > MAX_LISTED_FLOWS:
        raise Invalid(f"a file can list at most {MAX_LISTED_FLOWS:,} flows")


def is_bare(text: str) -> bool:
    """It is a number without a unit."""
    return re.fullmatch(NUMBER, text) is not None


def whole(text: str, least: int = 0) -> int:
    if not least <= (number := units.parse_integer(text)) < 1 << 64:
        raise Invalid(f"must be at least {least} and fit 64 bits, not {quoted(text)}")
    return number


def time_in(text: str, unit: str) -> str:
    """A time as a scenario has it. A bare number is in `unit`; programs print more digits than make a ps."""
    if not is_bare(text):
        return text
    return units.format_time(round(units.parse_exact(text) * units.parse_time(f"1{unit}")))


def delimiter_of(headings: str) -> str | None:
    """None if nothing parts the line. The rows would mislead, because a number may hold a comma."""
    sniffer = csv.Sniffer()
    sniffer.preferred = [*sorted("\t;|,", key=headings.count, reverse=True), " "]
    try:
        return sniffer.sniff(headings[:MOST_ROW_CHARACTERS], "".join(sniffer.preferred)).delimiter
    except csv.Error:
        return None


def cells_of(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:MOST_ROW_CHARACTERS]], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]
