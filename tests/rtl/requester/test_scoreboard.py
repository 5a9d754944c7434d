import pytest

from mrc_rtl.layouts import wire
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.queues import Status
from mrc_rtl.layouts.wire import Opcode
from mrc_rtl.requester.scoreboard import Scoreboard
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.tables import HostTables
from tests.rtl.harness import PSN_MODULUS, consumer, number, send, simulate, small_config, until_idle

QP = 1
FIRST = PSN_MODULUS - 2
SIZE = 340
ROUND_TRIP = 60
REORDER = 100


class Peer:
    """Plays the rest of the requester, and the responder. It counts packets from 0, and time in ticks."""

    def __init__(self, ctx, dut, row, taken):
        self.ctx, self.dut, self.row, self.taken = ctx, dut, row, taken
        self.now = 0

    async def give(self, port, payload):
        await send(self.ctx, port, payload)
        await self.ctx.tick()
        await until_idle(self.ctx, self.dut)

    def wait(self, ticks):
        self.now += ticks
        self.ctx.set(self.dut.now, self.now)

    async def depart(self, *packets, rtx=0):
        for packet in packets:
            await self.give(
                self.dut.departure,
                {"qp": QP, "psn": (FIRST + packet) % PSN_MODULUS, "rtx": rtx, "size": SIZE},
            )

    async def sack(self, trigger, arrived, rtx=0, rcvd_bytes=0):
        cack = min(set(range(len(arrived) + 1)) - arrived) - 1
        seth = Codec(wire.SETH).pack(
            cack_psn=(FIRST + cack) % PSN_MODULUS,
            ack_psn_offset=(trigger - cack) % (1 << 16),
            bitmap=1 | sum(1 << each - cack for each in arrived if each > cack),
            ooo_count=sum(each > cack for each in arrived),
            rcvd_bytes=rcvd_bytes,
        )
        feedback = {"qp": QP, "opcode": Opcode.SACK, "psn": (FIRST + cack) % PSN_MODULUS, "rtx": rtx}
        await self.give(self.dut.feedback, feedback | {"extension": number(seth.to_bytes(36))})

    async def time_out(self):
        timer = self.taken["timer"][-1].timer
        assert timer.running
        self.wait(timer.deadline - self.now)
        await self.give(self.dut.expired, QP)

    async def resend(self):
        """Resend all that the scoreboard wants resent, and return it."""
        packets = []
        while self.ctx.get(self.row.losses) or self.ctx.get(self.row.remind):
            await self.give(self.dut.ask, QP)
            if (answer := self.taken["resend"].pop()).found:
                packets.append((answer.psn - FIRST) % PSN_MODULUS)
                await self.depart(packets[-1], rtx=1)
        return packets


def with_scoreboard(scenario, **changes):
    config = small_config()
    host, tables = HostTables(config), RequesterTables(config)
    dut = Scoreboard(host, tables)
    taken = {
        name: []
        for name in ("resend", "timer", "report", "probe", "signal", "wake_completer", "wake_receiver")
    }
    settings = {"peer_mpr": 1, "timeout": 8, "linear_retries": 7, "reorder": REORDER} | changes

    async def bench(ctx):
        peer = Peer(ctx, dut, tables.scoreboard.memory.data[QP], taken)
        ctx.set(host.settings.memory.data[QP], settings)
        await peer.give(dut.opening, {"qp": QP, "psn": FIRST, "fresh": 1})
        await scenario(peer)

    takers = [consumer(getattr(dut, name), taken[name], seed=name) for name in taken]
    simulate([host, tables, dut], bench, background=takers)


def test_rcvd_bytes_wraps_at_4_gib_and_a_late_sack_does_not_count():
    start = (1 << 24) - 3

    async def scenario(peer):
        peer.ctx.set(peer.row.rcvd_bytes, start)
        peer.ctx.set(peer.row.settled, start * 256)
        await peer.depart(*range(4))
        for packet, units, newest in [(0, 2, 2), (2, 4, 4), (1, 3, 4), (0, 2, 4), (3, 6, 6)]:
            await peer.sack(packet, set(range(packet + 1)), rcvd_bytes=(start + units) % (1 << 24))
            assert peer.ctx.get(peer.row.settled) == (start + newest) * 256 % (1 << 32)

    with_scoreboard(scenario)


def test_a_hole_is_resent_once_and_only_when_it_is_overdue():
    async def scenario(peer):
        await peer.depart(0)
        for packet, gap, lost in [(1, 0, []), (2, REORDER, [0]), (3, 3 * REORDER, [])]:
            peer.wait(gap)
            await peer.depart(packet)
            peer.wait(ROUND_TRIP)
            await peer.sack(packet, set(range(1, packet + 1)))
            assert await peer.resend() == lost

    with_scoreboard(scenario)


def test_the_timer_runs_until_the_transport_ack():
    async def scenario(peer):
        await peer.depart(0, 1)
        await peer.sack(1, {0, 1})
        await peer.time_out()
        assert await peer.resend() == [1]
        ack = {"qp": QP, "opcode": Opcode.ACK, "psn": (FIRST + 1) % PSN_MODULUS, "extension": 0x1F}
        await peer.give(peer.dut.feedback, ack)
        assert not peer.taken["timer"][-1].timer.running

    with_scoreboard(scenario)


@pytest.mark.parametrize("bit", [8, 16, 22])
def test_an_old_ack_is_not_taken_for_a_packet_with_the_same_low_bits(bit):
    async def scenario(peer):
        await peer.depart(0, 1)
        stale = (FIRST + 1 - (1 << bit)) % PSN_MODULUS
        await peer.give(peer.dut.feedback, {"qp": QP, "opcode": Opcode.ACK, "psn": stale, "extension": 0x1F})
        assert peer.ctx.get(peer.row.cack) == peer.ctx.get(peer.row.acked) == FIRST - 1
        await peer.time_out()
        assert await peer.resend() == [0]

    with_scoreboard(scenario)


def test_a_silent_peer_uses_up_the_retries():
    async def scenario(peer):
        await peer.depart(0)
        for _ in range(2 + 3):
            await peer.time_out()
            assert await peer.resend() == [0]
        await peer.time_out()
        assert peer.ctx.get(peer.row.failure) == Status.RETRIES_EXCEEDED
        assert not peer.taken["timer"][-1].timer.running

    with_scoreboard(scenario, linear_retries=2, exponential_retries=3)


@pytest.mark.parametrize("timeout", [8, 13])
def test_one_timeout_recovers_a_whole_lost_tail(timeout):
    """From 13 on, a timeout is a whole number of periods of a 16-bit timestamp."""

    async def scenario(peer):
        await peer.depart(*range(4))
        await peer.time_out()
        assert await peer.resend() == [0]
        peer.wait(ROUND_TRIP)
        await peer.sack(0, {0}, rtx=1)
        assert await peer.resend() == [1, 2, 3]

    with_scoreboard(scenario, timeout=timeout)


def test_the_sack_for_a_first_resend_is_not_timed_against_the_second():
    """8.4: it cannot be told which resend it answers, so it says nothing of packets sent between them."""

    async def scenario(peer):
        await peer.depart(0)
        await peer.time_out()
        assert await peer.resend() == [0]
        peer.wait(10)
        await peer.depart(1, 2)
        await peer.time_out()
        assert await peer.resend() == [0]
        peer.wait(1)
        await peer.sack(0, {0}, rtx=1)
        assert await peer.resend() == []

    with_scoreboard(scenario)


def test_the_timer_waits_for_a_resend_that_has_not_left():
    async def script(probe):
        await probe.depart(0)
        for _ in range(20):
            await probe.time_out()
            if probe.ctx.get(probe.row.losses):
                await probe.give(probe.dut.ask, 1)
        counts = [probe.ctx.get(probe.row[name]) for name in ("timeouts", "retries", "staged")]
        assert counts == [1, 1, 1]

    with_scoreboard(script, exponential_retries=7)
