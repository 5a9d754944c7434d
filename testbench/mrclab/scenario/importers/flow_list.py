"""A CSV with a row for each flow, as the `traffic` of a scenario."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from mrclab.errors import InputError
from mrclab.scenario import units
from mrclab.scenario.importers.cells import plain_number
from mrclab.scenario.importers.headings import Column, columns_under
from mrclab.scenario.importers.lines import (
    Imported,
    Note,
    cells_of,
    check_flow_count,
    delimiter_of,
    is_bare,
    note_titles,
    on_line,
    read_lines,
    time_in,
)
from mrclab.scenario.invalid import Invalid, quoted, within

_REQUIRED = ("from", "to", "size")
_MOST_TITLE_ROWS = 100
_MOST_COLUMNS = 1000


def has_headings(text: str) -> bool:
    return any(_has(columns, *_REQUIRED) for _, _, columns in _candidates(text.split("\n")))


def read_flow_list(path: Path, start_unit: str | None, note: Note) -> Imported:
    lines = read_lines(path, "flow list")
    first, delimiter, columns = _header(path, lines)
    note_titles(path, enumerate(lines[: first - 1], start=1), note)
    if columns[0].key in (None, "id"):
        _refuse_numbered_comments(path, lines, first, delimiter)
    traffic = Imported(path, [])
    unused: dict[int, list[str]] = {place: [] for place, each in enumerate(columns) if not each.key}
    for line, row in _rows(path, lines, first, delimiter):
        if row == [each.heading for each in columns]:  # of files that were joined
            continue
        row[-1] = re.split(r"(?:^|\s)#\s", row[-1])[0].strip()
        with on_line(path, line):
            check_flow_count(len(traffic.data) + 1)
            traffic.lines[len(traffic.data),] = line
            traffic.data.append(_entry(row, columns, start_unit, decimal_comma=delimiter == ";"))
        for place, cell in enumerate(row):
            if cell and place in unused:
                unused[place].append(cell)
    if not traffic.data:
        raise InputError(f"{path}: there are no flows under the headings on line {first}")
    with on_line(path, first):
        _account_for(path, columns, unused, note)
    if start_unit and not any(each.key == "at" and not each.unit for each in columns):
        note(f"{path}: --start-unit is ignored: no column of start times lacks a unit")
    return traffic


def _account_for(path: Path, columns: list[Column], unused: dict[int, list[str]], note: Note) -> None:
    """Leaving out a time or a size would run other traffic than the file's, so that is refused."""
    results: list[str] = []
    others: list[str] = []
    for place, cells in unused.items():
        if not cells:
            continue
        column = columns[place]
        name = quoted(column.heading) if column.heading else f"column {place + 1}"
        if not column.is_result and column.is_measure(cells):
            raise Invalid(
                f"{name} looks like a time or a size, but a flow has only a start and its bytes. "
                "If it is one of those, call it 'start_us' or 'size', with its own unit; if not, delete it"
            )
        (results if column.is_result else others).append(name)
    if results:
        note(f"{path}: these columns are taken for an earlier run's results: {', '.join(results)}")
    if others:
        note(f"{path}: these columns are ignored: {', '.join(others)}")


def _candidates(lines: list[str]) -> Iterator[tuple[int, str, list[Column]]]:
    """The first lines, each read as headings."""
    for number, line in enumerate(lines[:_MOST_TITLE_ROWS], start=1):
        delimiter = delimiter_of(text := line.lstrip("#").strip(" "))
        # A sentence of a title must not pass for headings.
        if not delimiter or (delimiter == " " and re.search(r"[:.]", text)):
            continue
        if len(cells := cells_of(text, delimiter)) <= _MOST_COLUMNS:
            yield number, delimiter, columns_under(cells)


def _has(columns: list[Column], *keys: str) -> bool:
    return {each.key for each in columns} >= set(keys)


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[Column]]:
    """The first line that has the headings of a flow. What is above it is a title."""
    candidates = sorted(_candidates(lines), key=lambda candidate: candidate[1] == " ")
    for number, delimiter, columns in candidates:
        if _has(columns, *_REQUIRED):
            for key in filter(None, (each.key for each in columns)):
                if len(same := [quoted(each.heading) for each in columns if each.key == key]) > 1:
                    raise InputError(f"{path}:{number}: {' and '.join(same[:2])} mean the same: keep one")
            return number, delimiter, columns
    for number, delimiter, columns in candidates:
        if _has(columns, "from", "to") and delimiter != " ":
            raise InputError(
                f"{path}:{number}: no column has the bytes of a flow. Call one 'size' or 'size_kB'"
            )
    raise InputError(
        f"{path}: no row has the headings 'from', 'to' and 'size'. Put one such as 'from,to,size,start_us' "
        "above the flows"
    )


def _refuse_numbered_comments(path: Path, lines: list[str], skipped: int, delimiter: str) -> None:
    for number, line in enumerate(lines[skipped:], start=skipped + 1):
        if match := re.match(rf"(#\d+)[{delimiter}]", line):
            raise InputError(
                f"{path}:{number}: {quoted(match[1])} could name a flow or start a comment. "
                "Put it in quotes, or a space after the '#'"
            )


def _rows(path: Path, lines: list[str], skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    kept = ("\n" if line.lstrip().startswith("#") else f"{line}\n" for line in [*lines[skipped:], ""])
    reader = csv.reader(kept, delimiter=delimiter, skipinitialspace=True)
    end = skipped
    try:
        for row in reader:
            start, end = end + 1, skipped + reader.line_num
            # Only a quote that is never closed takes in the empty line after the last one.
            if end > len(lines) >= start:
                raise InputError(f"{path}:{start}: a quote is not closed")
            if any(cells := [cell.strip() for cell in row]):
                yield start, cells
    except csv.Error as error:
        raise InputError(f"{path}:{end + 1}: {error}; is a quote not closed?") from None


def _entry(
    row: list[str], columns: list[Column], start_unit: str | None, *, decimal_comma: bool
) -> dict[str, object]:
    named = max(place for place, each in enumerate(columns, start=1) if each.heading)
    if any(row[len(columns) :]) or any(map(is_bare, row[named:])):
        raise Invalid(f"more cells than the {named} headings; is there a comma in a number?")
    entry: dict[str, object] = {}
    for (key, unit, heading, *_), cell in zip(columns, row, strict=False):
        if key is None or not cell:
            continue
        with within(heading):
            if key in ("from", "to"):
                entry[key] = f"h{units.parse_integer(cell)}" if is_bare(cell) else cell
            elif key == "size":
                size = plain_number(cell, decimal_comma=decimal_comma)
                entry[key] = units.parse_size(size + unit if is_bare(size) else size)
            elif key == "at":
                entry[key] = _start(plain_number(cell, decimal_comma=decimal_comma), unit or start_unit)
            else:
                entry[key] = re.split(r"[\s,;]+", cell) if key == "after" else cell
    for column in columns:
        if column.key in _REQUIRED and column.key not in entry:
            raise Invalid(f"this row has nothing under {quoted(column.heading)}")
    return entry


def _start(cell: str, unit: str | None) -> str:
    if unit is None and is_bare(cell) and float(cell):
        raise Invalid(f"{quoted(cell)} needs a unit: give --start-unit, or a heading such as 'start_us'")
    return time_in(cell, unit or "s")
