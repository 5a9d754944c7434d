"""A worklist of QPs that is fair between tenants."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In, Out

from ...lib.bits import index_bits, next_one
from ...lib.block import Block
from ...lib.streams import moves, sink, source
from ...lib.table import Table
from ...tables import HostTables


class TenantQueues(Block):
    """Keeps the promises of a `Worklist`, but has two queues for each tenant: urgent QPs, and the others.

    Urgent ones go first. Tenants that are not `held` take turns, however many QPs each has waiting. A
    turn ends when a packet has been `sent`, for many QPs are woken only to find that they must wait.

    The queues are linked lists in one table. `o` is the best choice of the moment, and may change before it
    is taken: a choice made early would leave out the tenant that is being served. It takes a cycle to make,
    so `any_waits` and `urgent_waits` tell at once whether there will be one.
    """

    wake: list[stream.Interface]
    held: Signal
    sent: Signal
    o: stream.Interface
    any_waits: Signal
    urgent_waits: Signal

    def __init__(self, host: HostTables, inputs: int) -> None:
        self._host, config = host, host.config
        qp = index_bits(config.qps)
        ports = {"held": In(config.tenants), "sent": In(1), "any_waits": Out(1), "urgent_waits": Out(1)}
        super().__init__({"wake": sink(qp).array(inputs), "o": source(qp), **ports})

    def build(self, m: Module) -> None:
        config = self._host.config
        waiting, links = Table("waiting", 1, config.qps), Table("links", index_bits(config.qps), config.qps)
        is_waiting, link = self.read(m, waiting), self.read(m, links)
        of_qp = self.read(m, self._host.settings, "tenant", "urgent")
        tenants, settings = config.tenants, of_qp.row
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
        m.d.comb += [self.urgent_waits.eq(urgent.any()), self.any_waits.eq((ordinary | urgent).any())]
        best, chosen = Signal.like(served), Signal()
        tenant, is_urgent = best[:-1], best[-1]
        with m.If(self.any_waits):
            choice = next_one(Mux(self.urgent_waits, urgent, ordinary), turns[self.urgent_waits])
            m.d.sync += best.eq(Cat(choice, self.urgent_waits))
        m.d.sync += chosen.eq(self.any_waits & ~moves(self.o) & ~self.sent)
        m.d.comb += [self.o.valid.eq(chosen & ~advancing), self.o.payload.eq(heads[best])]
        self.busy_while(self.any_waits, chosen)

        with m.If(checking):
            pass
        for port in self.wake:
            with m.Elif(port.valid):
                m.d.comb += [reader.fetch(port.payload) for reader in (is_waiting, of_qp)]
                m.d.comb += port.ready.eq(1)
                m.d.sync += [checking.eq(1), woken.eq(port.payload)]

        with m.If(advancing):
            m.d.sync += [heads[served].eq(link.row), advancing.eq(0)]
        with m.Elif(moves(self.o)):
            emptied = self.o.payload == tails[best]
            m.d.comb += [waiting.store(self.o.payload), link.fetch(self.o.payload)]
            m.d.sync += [filled.bit_select(best, 1).eq(~emptied), advancing.eq(~emptied), served.eq(best)]
            m.d.sync += turns[is_urgent].eq(tenant)
        with m.Elif(checking):
            m.d.sync += checking.eq(0)
            queue = Cat(settings.tenant[: len(tenant)], settings.urgent)
            with m.If(~is_waiting.row):
                m.d.comb += [waiting.row.eq(1), waiting.store(woken)]
                m.d.sync += [tails[queue].eq(woken), filled.bit_select(queue, 1).eq(1)]
                with m.If(filled.bit_select(queue, 1)):
                    m.d.comb += [links.row.eq(woken), links.store(tails[queue])]
                with m.Else():
                    m.d.sync += heads[queue].eq(woken)
        with m.If(self.sent):
            m.d.sync += turns[served[-1]].eq(served[:-1] + 1)
        self.wipe(m, waiting)
