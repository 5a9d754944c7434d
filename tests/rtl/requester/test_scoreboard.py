import pytest

from mrc_rtl.layouts import wire
from mrc_rtl.layouts.queues import Status
from mrc_rtl.lib.table import Reader
from mrc_rtl.paths.evs import EvTables
from mrc_rtl.requester.scoreboard import Scoreboard
from mrc_rtl.requester.scoreboard.events import Kind
from mrc_rtl.requester.state import RTT_FRACTION_BITS, RequesterTables
from mrc_rtl.serial import WORD, short_bits
from mrc_rtl.tables import HostTables
from tests.rtl.harness import PSN_MODULUS, consumer, peek, send, simulate, small_config, until_idle

CONFIG = small_config(qps=4)
SHORT = 1 << short_bits(CONFIG)
QP, SIBLING, CONTEXT = 1, 3, 2
FIRST = PSN_MODULUS - 2
SIZE = 340
ROUND_TRIP = 60
REORDER = 100


class Peer:
    """Plays the rest of the requester, and the responder. It counts packets from 0, and time in ticks."""

    def __init__(self, ctx, dut, tables, evs, taken, qp):
        self.ctx, self.dut, self.tables, self.evs, self.taken, self.qp = ctx, dut, tables, evs, taken, qp

    @property
    def row(self):
        return peek(self.ctx, self.tables.scoreboard, self.qp)

    def charge(self, table, index, size):
        """As the scheduler does."""
        was = peek(self.ctx, table, index)
        table.preset(self.ctx, index, was + size if isinstance(was, int) else {"charged": was.charged + size})

    @property
    def now(self):
        return self.ctx.get(self.dut.now)

    @property
    def in_flight(self):
        """Of the context, as congestion control was last told, and as the sender sees it."""
        told = self.taken["signal"][-1]
        charged, released = (
            peek(self.ctx, each, CONTEXT) for each in (self.tables.charged, self.tables.released)
        )
        assert told.context == CONTEXT
        assert told.in_flight == charged - released
        return told.in_flight

    async def open(self, *, new_window):
        self.tables.scheduler.preset(self.ctx, self.qp, {"next_psn": FIRST, "charged": 0})
        if new_window:
            self.tables.charged.preset(self.ctx, CONTEXT, 0)
        opening = {"qp": self.qp, "context": CONTEXT, "psn": FIRST, "fresh": 1, "new_window": new_window}
        await self.give(self.dut.opening, opening)

    async def sibling(self):
        """Another QP of the same context."""
        other = Peer(self.ctx, self.dut, self.tables, self.evs, self.taken, SIBLING)
        await other.open(new_window=False)
        return other

    async def give(self, port, payload):
        await send(self.ctx, port, payload)
        await self.ctx.tick()
        await until_idle(self.ctx, self.dut)

    def wait(self, ticks):
        self.ctx.set(self.dut.now, self.now + ticks)

    def grant(self, packet):
        tables, ctx, page = self.tables, self.ctx, (FIRST + packet) % SHORT // WORD
        tables.scheduler.preset(ctx, self.qp, {"next_psn": (FIRST + packet + 1) % PSN_MODULUS})
        self.charge(tables.scheduler, self.qp, SIZE)
        self.charge(tables.charged, CONTEXT, SIZE)
        rows, row = 2 * CONFIG.window // WORD, 2 * self.qp + page % 2
        tables.page_table.preset(ctx, rows * self.qp + page % rows, row)
        tables.page_owners.preset(ctx, row, {"qp": self.qp, "page": page})

    async def depart(self, *packets, rtx=0, port=0):
        for packet in packets:
            if not rtx:
                self.grant(packet)
            departure = {"qp": self.qp, "psn": (FIRST + packet) % PSN_MODULUS, "rtx": rtx, "size": SIZE}
            await self.give(self.dut.departure, departure | {"ev": {"port": port}})

    async def sack(self, trigger, arrived, rtx=0, **fields):
        cack = min(set(range(len(arrived) + 1)) - arrived) - 1
        sack = {
            "offset": (trigger - cack) % (1 << 16),
            "bitmap": 1 | sum(1 << each - cack for each in arrived if each > cack),
            "ooo_count": sum(each > cack for each in arrived),
        }
        await self.feed(Kind.SACK, cack, rtx=rtx, **sack, **fields)

    async def trim(self, packet):
        await self.feed(Kind.NACK, packet, trimmed=1)

    async def feed(self, kind, packet, **fields):
        named = {"kind": kind, "qp": self.qp, "psn": (FIRST + packet) % PSN_MODULUS}
        await self.give(self.dut.feedback, named | fields)

    async def time_out(self):
        timer = [each.timer for each in self.taken["timer"] if each.index == self.qp][-1]
        assert timer.running
        self.wait(timer.deadline - self.now)
        await self.give(self.dut.expired, self.qp)

    async def resend(self):
        """Resend all that the scoreboard wants resent, and return it."""
        packets = []
        while self.row.has_resends:
            await self.give(self.dut.resend_request, {"qp": self.qp})
            if (answer := self.taken["resend"].pop()).found:
                packets.append((answer.psn - FIRST) % SHORT)
                await self.depart(packets[-1], rtx=1)
        return packets


def with_scoreboard(scenario, **changes):
    host, tables, evs = HostTables(CONFIG), RequesterTables(CONFIG), EvTables(CONFIG)
    dut = Scoreboard(host, tables, evs)
    taken = {
        name: []
        for name in (
            "resend",
            "timer",
            "report",
            "probe",
            "signal",
            "wake_completer",
            "wake_responder",
            "wake_scheduler",
        )
    }
    settings = {"peer_mpr": 1, "timeout": 8, "linear_retries": 7, "reorder": REORDER} | changes

    async def bench(ctx):
        peer = Peer(ctx, dut, tables, evs, taken, QP)
        for qp in (QP, SIBLING):
            host.settings.preset(ctx, qp, settings)
            host.routes.preset(ctx, qp, {"context": CONTEXT})
        await peer.open(new_window=True)
        await scenario(peer)

    takers = [consumer(getattr(dut, name), taken[name], seed=name) for name in taken]
    simulate([dut, Reader(tables.scoreboard), Reader(tables.scheduler)], bench, background=takers)


def test_rcvd_bytes_wraps_at_4_gib_and_a_late_sack_does_not_count():
    start = (1 << 24) - 3

    async def scenario(peer):
        peer.dut.acknowledgements.states.preset(peer.ctx, QP, {"rcvd_bytes": start})
        await peer.depart(*range(5))
        for packet, units, newest in [(0, 2, 2), (2, 4, 4), (1, 3, 4), (0, 2, 4), (3, 6, 6)]:
            await peer.sack(packet, set(range(packet + 1)), rcvd_bytes=(start + units) % (1 << 24))
            assert peer.row.settled == newest * 256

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
        await peer.feed(Kind.ACK, 1)
        assert not peer.taken["timer"][-1].timer.running

    with_scoreboard(scenario)


@pytest.mark.parametrize("bit", [8, 16, 22])
def test_an_old_ack_is_not_taken_for_a_packet_with_the_same_low_bits(bit):
    async def scenario(peer):
        await peer.depart(0, 1)
        await peer.feed(Kind.ACK, 1 - (1 << bit))
        state = peek(peer.ctx, peer.dut.acknowledgements.states, QP)
        assert state.cack == state.acked == FIRST - 1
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
        assert peer.row.failure == Status.RETRIES_EXCEEDED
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


def test_the_sack_for_a_second_resend_shows_the_next_hole_if_later_packets_have_arrived():
    async def scenario(peer):
        await peer.depart(0, 1, 2)
        await peer.sack(2, {2})
        for _ in range(2):
            await peer.time_out()
            assert await peer.resend() == [0]
        peer.wait(1)
        await peer.sack(0, {0, 2}, rtx=1)
        assert await peer.resend() == [1]

    with_scoreboard(scenario)


def test_the_timer_waits_for_a_resend_that_has_not_left():
    async def script(probe):
        await probe.depart(0)
        for _ in range(20):
            await probe.time_out()
            if probe.row.has_losses:
                await probe.give(probe.dut.resend_request, {"qp": QP})
        retries, staged = (
            peek(probe.ctx, probe.dut.timeouts.states, QP).retries,
            peek(probe.ctx, probe.dut.losses.states, QP).staged,
        )
        assert [probe.row.timeouts, retries, staged] == [1, 1, 1]

    with_scoreboard(script, exponential_retries=7)


def test_a_context_has_in_flight_what_its_qps_have():
    async def scenario(peer):
        other = await peer.sibling()
        await peer.depart(0, 1, 2)
        await other.depart(0, 1)
        await peer.sack(0, {0}, rcvd_bytes=2)
        assert peer.in_flight == 5 * SIZE - 512
        await other.trim(1)
        assert peer.in_flight == 4 * SIZE - 512
        assert await other.resend() == [1]
        # The count is rounded up, but a QP with nothing outstanding leaves none of that behind.
        await peer.sack(2, {0, 1, 2}, rcvd_bytes=4)
        assert peer.in_flight == 2 * SIZE
        await peer.open(new_window=False)
        await other.sack(0, {0}, rcvd_bytes=2)
        assert peer.in_flight == 2 * SIZE - 512
        await other.give(other.dut.host_abort, SIBLING)
        assert peer.in_flight == 0

    with_scoreboard(scenario)


def test_a_qp_that_gets_no_answer_leaves_the_window_to_the_others_until_it_does():
    async def scenario(peer):
        other = await peer.sibling()
        await peer.depart(0, 1, 2)
        await other.depart(0)
        await peer.time_out()
        assert peer.in_flight == SIZE
        assert await peer.resend() == [0]
        peer.wait(ROUND_TRIP)
        await peer.sack(0, {0}, rtx=1, rcvd_bytes=2)
        assert await peer.resend() == [1, 2]
        await other.trim(0)
        assert peer.in_flight == 3 * SIZE - 512

    with_scoreboard(scenario)


@pytest.mark.parametrize(("adaptive", "ticks"), [(0, 32), (1, 128)])
def test_one_qp_s_round_trip_lengthens_the_adaptive_timeout_of_another(adaptive, ticks):
    async def scenario(peer):
        await peer.depart(0)
        peer.wait(ROUND_TRIP)
        await peer.sack(0, {0})
        other = await peer.sibling()
        assert peek(peer.ctx, peer.tables.slowest, CONTEXT) == ROUND_TRIP << RTT_FRACTION_BITS
        await other.depart(0)
        assert peer.taken["timer"][-1].timer.deadline == peer.now + 1 + ticks
        await peer.open(new_window=True)
        assert [peek(peer.ctx, each, CONTEXT) for each in (peer.tables.slowest, peer.tables.released)] == [
            0,
            0,
        ]

    with_scoreboard(scenario, timeout=2, adaptive_timeout=adaptive)


@pytest.mark.parametrize(("bad", "gap", "lost"), [(0, 1, []), (1, 0, []), (1, 1, [0])])
def test_a_hole_on_a_bad_ev_is_given_up_as_soon_as_it_is_late(bad, gap, lost):
    async def scenario(peer):
        peer.evs.words.preset(peer.ctx, CONTEXT * peer.evs.rows + 1, {"bad": bad})
        await peer.depart(0, port=1)
        peer.wait(gap)
        await peer.depart(1)
        peer.wait(ROUND_TRIP)
        await peer.sack(1, {1})
        assert await peer.resend() == lost

    with_scoreboard(scenario)


@pytest.mark.parametrize(("port", "heard"), [(0, 1), (1, 0)])
def test_congestion_on_a_limited_plane_is_kept_from_the_window(port, heard):
    async def scenario(peer):
        peer.evs.planes.preset(peer.ctx, CONTEXT, {"limited": 0b10})
        await peer.depart(0, 1, port=port)
        await peer.sack(0, {0}, mark=wire.Mark.SKIP_ONCE, rcvd_bytes=2)
        await peer.trim(1)
        sack, nack = peer.taken["signal"]
        assert (sack.delivered, sack.has_rtt, sack.marked) == (512, heard, heard)
        assert (nack.lost, nack.trimmed) == (heard * SIZE, heard)
        assert await peer.resend() == [1]

    with_scoreboard(scenario)


def test_a_trimmed_qp_is_woken_only_when_congestion_control_has_decided():
    async def scenario(peer):
        await peer.depart(0)
        peer.ctx.set(peer.dut.is_deciding, 1)
        await send(peer.ctx, peer.dut.feedback, {"kind": Kind.NACK, "qp": QP, "psn": FIRST, "trimmed": 1})
        await peer.ctx.tick().repeat(60)
        assert (len(peer.taken["signal"]), peer.taken["wake_scheduler"]) == (1, [])
        peer.ctx.set(peer.dut.is_deciding, 0)
        await until_idle(peer.ctx, peer.dut)
        assert [each.index for each in peer.taken["wake_scheduler"]] == [QP]

    with_scoreboard(scenario)


def test_a_trimmed_oldest_packet_waits_for_the_window_only_until_the_timer_expires():
    async def scenario(peer):
        await peer.depart(0, 1)
        await peer.trim(0)
        assert not peer.row.must_resend
        await peer.time_out()
        assert peer.row.must_resend
        assert peer.row.timeouts == 0
        assert await peer.resend() == [0]

    with_scoreboard(scenario)
