"""The base of every block: a component that can tell when it has nothing to do."""

from typing import Any, TypeVar

from amaranth import Cat, Elaboratable, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

from .table import Reader, Table

Child = TypeVar("Child", bound=Elaboratable)


class Block(wiring.Component):
    """While `busy` is low, no state changes unless an input stream becomes valid.

    A block is busy while one of its children is, while one of its output streams is valid, and while a
    condition given to `busy_while` holds. Too high is only slow; too low makes a simulation that skips
    idle cycles differ from the hardware.
    """

    busy: Signal

    def __init__(self, ports: dict[str, Any]) -> None:
        super().__init__({**ports, "busy": Out(1)})
        self._work: list[Value] = []

    def build(self, m: Module) -> None:
        raise NotImplementedError

    def add(self, m: Module, name: str, child: Child) -> Child:
        m.submodules[name] = child
        if isinstance(child, Block):
            self._work.append(child.busy)
        return child

    def read(self, m: Module, table: Table, *fields: str, name: str | None = None) -> Reader:
        """This block's own copy of those fields of a table; with none named, of whole rows."""
        return self.add(m, f"{name or table.name}_ram", Reader(table, *fields))

    def wipe(self, m: Module, table: Table, field: str | None = None, *, to_index: bool = False) -> None:
        """Reset does not reach RAM. So clear that field of each row after reset, or else the whole row, and
        be busy meanwhile. Call it after the last `store`, which it overrides.
        """
        wiped = Signal(range(table.depth + 1), name=f"{table.name}_wiped")
        wiping = wiped != table.depth
        self.busy_while(wiping)
        with m.If(wiping):
            cleared = table.row[field] if field else table.row
            m.d.comb += [cleared.eq(wiped if to_index else 0), table.store(wiped)]
            m.d.sync += wiped.eq(wiped + 1)

    def busy_while(self, *conditions: Value) -> None:
        self._work += conditions

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._work = []
        for name, member in self.signature.members.items():
            port = getattr(self, name)
            if member.flow is Out and isinstance(port, stream.Interface):
                self.busy_while(port.valid)
        self.build(m)
        m.d.comb += self.busy.eq(Cat(self._work).any())
        return m
