"""Makes variables of signals: one for each field of a structure, so that the text and a waveform name it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from amaranth import Signal

from ...amaranth_private import Field, fields_of
from ..words import Node
from .expressions import Expressions
from .model import Path, Unit, Variable

Driver = tuple[Path, str | None]
"""A module, and a variable's `domain`."""


class Signals:
    """All drivers must be known before the first call of `pieces`."""

    def __init__(self, words: Expressions, units: dict[Path, Unit]) -> None:
        self._words, self._units = words, units
        # By `id`, since signals cannot be hashed. The design keeps them alive.
        self._homes: dict[int, tuple[Path, str, int]] = {}
        self._drivers: dict[int, dict[Driver, int]] = defaultdict(dict)
        self._pieces: dict[int, list[tuple[int, Node]]] = {}
        self._ports: set[int] = set()
        self.aliases: dict[int, Any] = {}
        """The value to be written in the place of a signal."""

    def claim(self, signal: Any, home: Path, name: str) -> None:
        """The first claim stands. A signal without one has its own name, in the module that drives it."""
        if isinstance(signal, Signal):
            self._homes.setdefault(id(signal), (home, name, len(self._homes)))

    def drive(self, signal: Signal, low: int, width: int, driver: Driver) -> None:
        drivers, bits = self._drivers[id(signal)], (1 << width) - 1 << low
        for other, theirs in drivers.items():
            if other != driver and theirs & bits:
                places = " and ".join(".".join(path) or "the top" for path, _ in (other, driver))
                raise ValueError(f"{signal!r} has two drivers, in {places}")
        drivers[driver] = drivers.get(driver, 0) | bits

    def port(self, signal: Signal, name: str) -> tuple[Variable, bool]:
        """One of the top's, and whether it is an input, which is so if nothing drives it."""
        self._ports.add(id(signal))
        if is_input := id(signal) not in self._drivers:
            self.drive(signal, 0, len(signal), ((), None))
        value = self.value(signal)
        if value.op == "name" and (value.detail.home, value.detail.name) == ((), name):
            return value.detail, is_input
        variable = Variable(name, len(signal), (), (), (self._homes[id(signal)][2], -1))
        self._units[()].variables.append(variable)
        self._units[()].assigns[variable] = value
        return variable, False

    def value(self, signal: Any) -> Node:
        return self._words.cat(node for _, node in self.pieces(signal))

    def pieces(self, signal: Signal) -> list[tuple[int, Node]]:
        """Each with its lowest bit. What nothing drives is a constant."""
        if id(signal) not in self._pieces:
            whole = Field((), 0, len(signal), {})
            fields = [whole] if id(signal) in self._ports else fields_of(signal)
            # A stream's payload needs no mention, unless its fields could be taken for the handshake.
            brief = all(each.path not in ((), ("valid",), ("ready",)) for each in fields)
            self._pieces[id(signal)] = [
                (part.low, self._piece(signal, part, driver, brief))
                for field in fields
                if field.width
                for part, driver in self._parts(signal, field)
            ]
        return self._pieces[id(signal)]

    def _parts(self, signal: Signal, field: Field) -> Iterator[tuple[Field, Driver | None]]:
        inside = (1 << field.width) - 1 << field.low
        drivers = {
            driver: bits for driver, bits in self._drivers.get(id(signal), {}).items() if bits & inside
        }
        if len(drivers) < 2:
            yield field, next(iter(drivers), None)
            return
        for driver, run in groupby(
            range(field.low, field.low + field.width),
            lambda bit: next((driver for driver, bits in drivers.items() if bits >> bit & 1), None),
        ):
            low, *rest = run
            yield Field((*field.path, f"bit{low - field.low}"), low, 1 + len(rest), {}), driver

    def _piece(self, signal: Any, part: Field, driver: Driver | None, brief: bool) -> Node:
        init = self._words.const(signal.init >> part.low, part.width)
        if driver is None:
            return init
        path, domain = driver
        self.claim(signal, path, signal.name)
        home, name, order = self._homes[id(signal)]
        states = _states(signal) if part.width == len(signal) else {}
        variable = Variable(
            "_".join([name.removesuffix("_payload") if brief else name, *part.path]),
            part.width,
            home,
            path,
            (order, part.low),
            init.detail,
            domain,
            resettable=not signal.reset_less,
            labels=states or part.labels,
            is_state=bool(states),
            attributes=dict(signal.attrs),
        )
        self._units[path].variables.append(variable)
        return self._words.name(variable)


def is_state(value: Any) -> bool:
    """Only `m.FSM()` gives a signal such a name and a function for its decoder."""
    if not isinstance(value, Signal):
        return False
    decoder: Any = value.decoder
    return value.name.endswith("_state") and callable(decoder) and not isinstance(decoder, type)


def _states(signal: Any) -> dict[int, str]:
    states = {}
    with suppress(KeyError):
        for code in range(1 << len(signal) if is_state(signal) else 0):
            states[code] = signal.decoder(code).removesuffix(f"/{code}")
    return states
