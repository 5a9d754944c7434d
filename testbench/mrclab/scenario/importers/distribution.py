"""Flow sizes as HPCC and Homa keep them: lines of bytes and cumulative share, in Homa's after their mean."""

import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mrclab.errors import InputError
from mrclab.scenario import units
from mrclab.scenario.importers.cells import plain_number
from mrclab.scenario.importers.lines import (
    Imported,
    Note,
    cells_of,
    delimiter_of,
    is_bare,
    note_titles,
    on_line,
    read_lines,
)
from mrclab.scenario.invalid import Invalid, quoted

MAX_POINTS = 100_000
_MEAN_TOLERANCE = 0.01

_OTHER_UNITS = re.compile(r"(?<![a-z])([kmg]i?b(ytes?)?|(kilo|mega)bytes?|packets|pkts|bits)(?![a-z])", re.I)
_SIZE = re.compile(r"size|bytes", re.I)
_SHARE = re.compile(r"percent|cdf|cumul|share|prob|%", re.I)


class _Table(NamedTuple):
    """A file with headings may have its columns in any order, and others beside them."""

    delimiter: str
    size: int
    share: int
    headings: list[str]

    @classmethod
    def under(cls, line: str) -> "_Table | None":
        if not (delimiter := delimiter_of(line)) or delimiter == " ":
            return None
        cells = cells_of(line, delimiter)
        shares = [place for place, cell in enumerate(cells) if _SHARE.search(cell)]
        sizes = [place for place, cell in enumerate(cells) if _SIZE.search(cell) and place not in shares]
        return cls(delimiter, sizes[0], shares[0], cells) if len(sizes) == len(shares) == 1 else None

    def cells(self, line: str) -> list[str]:
        row = cells_of(line, self.delimiter)
        if any(row[len(self.headings) :]):
            raise Invalid(f"more cells than the {len(self.headings)} headings; is there a comma in a number?")
        return [row[place] for place in (self.size, self.share) if place < len(row) and row[place]]


def read_distribution(path: Path, note: Note) -> Imported:
    sizes = Imported(path, [])
    table: _Table | None = None
    titles = []
    mean: tuple[int, float] | None = None
    for number, line in enumerate(read_lines(path, "size distribution"), start=1):
        text = line.partition("#")[0]
        with on_line(path, number):
            if not (start := text.strip(' \t,;|"')):
                continue
            if not sizes.data and not table and not start[0].isdigit():
                if unit := _OTHER_UNITS.search(text):
                    raise Invalid(f"this speaks of {unit[0]}, but sizes are bytes unless each has a unit")
                if not (table := _Table.under(text)):
                    titles.append((number, line))
                continue
            cells = table.cells(text) if table else _cells(text)
            if len(cells) == 1 and not (sizes.data or table or mean) and is_bare(alone := _plain(cells[0])):
                mean = number, units.parse_number(alone)
                continue
            if len(cells) != 2:
                raise Invalid(f"expected bytes and cumulative percent, as in '1000 15', not {quoted(line)}")
            if len(sizes.data) == MAX_POINTS:
                raise Invalid(f"a size distribution can have at most {MAX_POINTS:,} points")
            if not re.search(r"\d", cells[1]):
                raise Invalid(f"expected a cumulative percentage, not {quoted(cells[1])}")
            size, share = map(_plain, cells)
            units.parse_number(share.removesuffix("%"))
            sizes.lines[len(sizes.data),] = number
            sizes.data.append([size, share])
    note_titles(path, titles, note)
    if table:
        unused = (each for place, each in enumerate(table.headings) if place not in (table.size, table.share))
        if names := ", ".join(map(quoted, filter(None, unused))):
            note(f"{path}: these columns are ignored: {names}")
    if not sizes.data:
        raise InputError(f"{path}: expected lines of bytes and cumulative percent, such as '10000 15'")
    # The last share is the whole, so it tells percent from fractions.
    last = sizes.data[-1][1]
    if last.endswith("%") or units.parse_number(last) != 1:
        sizes.data = [[size, f"{share.removesuffix('%')}%"] for size, share in sizes.data]
    return _with_mean(sizes, *mean, note) if mean else sizes


def _with_mean(sizes: Imported, line: int, mean: float, note: Note) -> Imported:
    """Homa draws only the sizes that are listed, and HPCC also those between. The mean tells which."""
    path, points = sizes.path, []
    for index, (size, share) in enumerate(sizes.data):
        with on_line(path, sizes.lines[index,]):
            points.append((units.parse_size(size), units.parse_probability(share)))
    if points[-1][1] != 1:  # which the schema refuses
        return sizes
    # Homa's simulator, too, knows these by their names alone. In bytes, that workload reaches 30 MB.
    if "DCTCP_MsgSizeDist" in path.name and points[-1][0] <= 20_000:
        raise InputError(
            f"{path}: Homa's DCTCP sizes count packets. Multiply them and their mean by a payload"
        )
    spans = list(pairwise([(points[0][0], 0.0), *points]))
    listed = sum(high * (to - since) for (_, since), (high, to) in spans)
    between = sum((low + high) / 2 * (to - since) for (low, since), (high, to) in spans)
    if abs(between - mean) <= min(abs(listed - mean), _MEAN_TOLERANCE * mean):
        return sizes
    if abs(listed - mean) > _MEAN_TOLERANCE * mean:
        note(
            f"{path}:{line}: the mean of {mean:g} is ignored: that of the sizes below it is {listed:g} bytes"
        )
    steps = Imported(path, [])
    for index, (size, share) in enumerate(sizes.data):
        for each in (sizes.data[index - 1][1], share) if index else (share,):
            steps.lines[len(steps.data),] = sizes.lines[index,]
            steps.data.append([size, each])
    return steps


def _plain(cell: str) -> str:
    return plain_number(cell, decimal_comma=False)


def _cells(text: str) -> list[str]:
    """A comma parts them only if nothing else does, since it may also stand in a number."""
    if ";" in text:
        return list(filter(None, cells_of(text, ";")))
    cells: list[str] = []
    for word in re.findall(r'[^\s|"]+', text):
        if cells and (word == "%" or units.is_unit(word.partition(",")[0])):
            cells[-1] += word
        elif word := word.strip(","):
            cells.append(word)
    return [cell for cell in cells[0].split(",") if cell] if len(cells) == 1 else cells
