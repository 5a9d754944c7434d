"""A worklist of QPs that is fair between tenants."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits, next_one
from ...lib.block import Block
from ...lib.streams import moves, sink, source
from ...lib.table import Table
from ...tables import HostTables


class Scheduler(Block):
    """Keeps the promises of a `Worklist`, but has two queues for each tenant: urgent QPs, and the others.

    Urgent ones go first. Tenants that are not `held` take turns, however many QPs each has waiting. A
    turn ends when a packet has been `sent`, for many QPs are woken only to find that they must wait.

    The queues are linked lists in one table. `o` is the best choice of the moment, and may change before it
    is taken: a choice made early would leave out the tenant that is being served.
    """

    wake: list[stream.Interface]
    held: Signal
    sent: Signal
    o: stream.Interface
    urgent: Signal

    def __init__(self, host: HostTables, inputs: int) -> None:
        self._config = config = host.config
        qp = index_bits(config.qps)
        self._waiting, self._links = Table(1, config.qps, wipe=True), Table(qp, config.qps)
        self._is_waiting, self._link = self._waiting.reader(), self._links.reader()
        self._settings = host.settings.reader()
        ports: dict[str, wiring.Member] = {"held": In(config.tenants), "sent": In(1), "urgent": Out(1)}
        super().__init__({"wake": sink(qp).array(inputs), "o": source(qp), **ports})

    def build(self, m: Module) -> None:
        waiting, links = self.add(m, "waiting", self._waiting), self.add(m, "links", self._links)
        tenants, settings = self._config.tenants, self._settings.row
        heads, tails = (
            Array(Signal.like(self.o.payload, name=f"{end}{queue}") for queue in range(2 * tenants))
            for end in ("head", "tail")
        )
        filled = Signal(2 * tenants)
        turns = Array(Signal(index_bits(tenants), name=f"turn{kind}") for kind in range(2))
        woken, checking = Signal.like(self.o.payload), Signal()
        served, advancing = Signal(range(2 * tenants)), Signal()
        self.busy_while(checking, advancing)

        ordinary, urgent = filled[:tenants] & ~self.held, filled[tenants:] & ~self.held
        tenant = Signal(index_bits(tenants))
        best = Cat(tenant, self.urgent)
        m.d.comb += [
            self.urgent.eq(urgent.any()),
            tenant.eq(next_one(Mux(self.urgent, urgent, ordinary), turns[self.urgent])),
            self.o.valid.eq((ordinary | urgent).any() & ~advancing),
            self.o.payload.eq(heads[best]),
        ]

        with m.If(checking):
            pass
        for port in self.wake:
            with m.Elif(port.valid):
                m.d.comb += [reader.fetch(port.payload) for reader in (self._is_waiting, self._settings)]
                m.d.comb += port.ready.eq(1)
                m.d.sync += [checking.eq(1), woken.eq(port.payload)]

        with m.If(advancing):
            m.d.sync += [heads[served].eq(self._link.row), advancing.eq(0)]
        with m.Elif(moves(self.o)):
            emptied = self.o.payload == tails[best]
            m.d.comb += [waiting.store(self.o.payload), self._link.fetch(self.o.payload)]
            m.d.sync += [filled.bit_select(best, 1).eq(~emptied), advancing.eq(~emptied), served.eq(best)]
            m.d.sync += turns[self.urgent].eq(tenant)
        with m.Elif(checking):
            m.d.sync += checking.eq(0)
            queue = Cat(settings.tenant[: len(tenant)], settings.urgent)
            with m.If(~self._is_waiting.row):
                m.d.comb += [waiting.row.eq(1), waiting.store(woken)]
                m.d.sync += [tails[queue].eq(woken), filled.bit_select(queue, 1).eq(1)]
                with m.If(filled.bit_select(queue, 1)):
                    m.d.comb += [links.row.eq(woken), links.store(tails[queue])]
                with m.Else():
                    m.d.sync += heads[queue].eq(woken)
        with m.If(self.sent):
            m.d.sync += turns[served[-1]].eq(served[:-1] + 1)
