"""The values of a varied key as numbers, in the units that the results have."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from mrclab.scenario import units
from mrclab.scenario.invalid import Invalid
from mrclab.studies.sweep.grid import VARIANT

Value = int | float | bool | str | None
SHARE, BYTES, MICROSECONDS, GBPS, MHZ = "share", "bytes", "us", "Gb/s", "MHz"

_NULL = ("null", "~")


def _number(text: str) -> int | float:
    with suppress(Invalid):
        return units.parse_integer(text)
    return units.parse_number(text)


def _share(text: str) -> float:
    return float(units.parse_exact(text.removesuffix("%")) / (100 if text.endswith("%") else 1))


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise Invalid(text)
    return text.lower() == "true"


_READERS: list[tuple[str | None, Callable[[str], Value]]] = [
    (None, _number),
    (None, _truth),
    (SHARE, _share),
    (BYTES, units.parse_size),
    (MICROSECONDS, lambda text: units.parse_time(text) / units.US),
    (GBPS, lambda text: units.parse_rate(text) / 1e9),
    (MHZ, lambda text: units.parse_frequency(text) / 1e6),
]


@dataclass(frozen=True)
class Key:
    """A varied key. Its values are numbers only if all of them are, so that a column has one type."""

    name: str
    values: dict[str, Value]
    """By how each was typed."""
    unit: str | None = None
    read: Callable[[str], Value] = str

    @classmethod
    def of(cls, name: str, typed: Iterable[str]) -> "Key":
        texts = list(dict.fromkeys(typed))
        # `100gb` would pass for a size too.
        readers = sorted(_READERS, key=lambda each: not (each[0] == GBPS and "rate" in name))
        for unit, read in readers if name != VARIANT else ():
            with suppress(Invalid):
                values = {text: None if text in _NULL else read(text.strip("'\"")) for text in texts}
                return cls(name, values, unit, read)
        return cls(name, {text: text for text in texts})

    @property
    def numeric(self) -> bool:
        """Each value has a place of its own on an axis."""
        values = self.values.values()
        return all(type(each) in (int, float) for each in values) and len({*values}) == len(values)

    def spellings(self, wanted: object) -> list[str]:
        """Those of its values that mean the same as a text, or that a table has as that number."""
        value = wanted
        # A bare number may be a share or a size.
        readers = (_number, _share, units.parse_size) if self.read is _number else (self.read,)
        for read in readers if isinstance(wanted, str) else ():
            with suppress(Invalid):
                value = read(str(wanted))
        return [text for text, own in self.values.items() if text == str(wanted) or own == value]
