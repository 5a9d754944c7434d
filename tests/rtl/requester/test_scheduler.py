"""What the packet scheduler does between events that the whole NIC cannot be made to show apart."""

from amaranth import Const

from mrc_rtl.lib.table import Reader
from mrc_rtl.requester.scheduler import PacketScheduler
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.tables import HostTables
from tests.rtl.harness import send, simulate, small_config, until_idle

QP = 1


class Rig:
    """One QP with a long message, which no feedback reaches."""

    def __init__(self):
        config = small_config()
        self.host, self.tables = HostTables(config), RequesterTables(config)
        self.dut, self.pages = PacketScheduler(self.host, self.tables), Reader(self.tables.page_table)

    def run(self, bench):
        async def after_reset(ctx):
            await until_idle(ctx, self.dut)
            await bench(ctx)

        simulate([self.dut, self.pages], after_reset)

    async def open(self, ctx):
        await send(ctx, self.dut.opening, {"qp": QP, "new_window": 1})
        self.host.numbers.preset(ctx, QP, {"open": 1})
        self.host.settings.preset(ctx, QP, {"probe_period": 1000})
        self.tables.validator.preset(ctx, QP, {"fetched": 1})
        self.tables.requests.preset(ctx, 0, {"last_psn": 99})
        self.tables.scoreboard.preset(ctx, QP, {"limit": 99})
        self.tables.windows.preset(ctx, 0, 100_000)

    async def grants(self, ctx, most):
        """Whether each asks for a SACK. It is throttled after the last."""
        dut, asked = self.dut, []
        for signal, value in ((dut.throttled, 0), (dut.o.ready, 1), (dut.others_wait, 1)):
            ctx.set(signal, value)
        await send(ctx, dut.turn, QP)
        ctx.set(dut.others_wait, 0)
        ctx.set(dut.again.ready, 1)
        for _ in range(40 * most):
            await ctx.tick()
            if ctx.get(dut.o.valid):
                asked.append(ctx.get(dut.o.payload.ack_request))
            ctx.set(dut.throttled, len(asked) >= most)
        return asked


def test_a_window_that_shrinks_behind_a_packet_without_ar_lets_one_more_go_and_ask():
    rig = Rig()

    async def bench(ctx):
        await rig.open(ctx)
        assert await rig.grants(ctx, 3) == [1, 0, 0]
        rig.tables.windows.preset(ctx, 0, 300)
        assert await rig.grants(ctx, 3) == [1]

    rig.run(bench)


def test_a_qp_that_is_opened_again_keeps_no_page_of_its_last_connection():
    rig, pages = Rig(), []

    async def bench(ctx):
        for _ in range(2):
            await rig.open(ctx)
            await rig.grants(ctx, 1)
            pages.append(ctx.get(rig.pages.memory.data[ctx.get(rig.tables.page_row(Const(QP), Const(0, 8)))]))

    rig.run(bench)
    assert pages == [0, 1]
