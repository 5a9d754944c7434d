"""Registers. Each has a shadow, which takes the writes of a cycle and is then copied to it.

Verilator would make shadows by itself, but would copy each both ways in every cycle. Here a write raises a
flag for each module that the register is in, and the modules whose flags are low are passed over.
"""

from collections import defaultdict
from collections.abc import Iterator

from .circuit import Circuit
from .odds import WORD, Odds

_LEVELS = 2
"""Of the hierarchy. Below them a module has too few registers to be worth a flag."""

Group = tuple[str, ...]


class Shadows:
    def __init__(self, circuit: Circuit, odds: Odds) -> None:
        self._registers = circuit.registers
        restless = {write.target for write in circuit.writes if odds.chance(write.condition) > 0.5}
        self._groups: dict[str, Group] = {}
        self._flags: dict[Group, str] = {}
        self._members: dict[Group, list[str]] = defaultdict(list)
        for name, register in self._registers.items():
            group = () if name in restless else circuit.paths[name][:_LEVELS]
            self._groups[name] = group = (*group, name) if register.width > WORD else group
            self._members[group].append(name)
            for outer in _enclosing(group):
                self._flags.setdefault(outer, f"written{len(self._flags)}")

    def declarations(self) -> Iterator[str]:
        yield from (f"logic {flag} = 0;" for flag in self._flags.values())
        for name, register in self._registers.items():
            init = f"{register.width}'h{register.init:x}"
            yield f"logic [{register.width - 1}:0] {name} = {init}, {name}_next = {init};"

    def write(self, name: str, bits: str) -> str:
        """With `{}` for the value."""
        flags = "".join(f" {self._flags[group]} = 1;" for group in _enclosing(self._groups[name]))
        return f"{name}_next{bits} = {{}};{flags}"

    def copies(self, group: Group = ()) -> Iterator[str]:
        yield from (f"{name} <= {name}_next;" for name in self._members[group])
        for inner, flag in self._flags.items():
            if inner[:-1] == group:
                yield f"if ({flag}) begin {flag} = 0;"
                yield from (f" {line}" for line in self.copies(inner))
                yield "end"


def _enclosing(group: Group) -> list[Group]:
    return [group[: size + 1] for size in range(len(group))]
