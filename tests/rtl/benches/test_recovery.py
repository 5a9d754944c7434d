"""The requester when packets or their answers are lost, late or trimmed."""

from itertools import pairwise

from mrc_host.verbs import Status
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.headers import PSNS, Reason

REORDER_NS = 100_000
LATER_NS = 3 * REORDER_NS
TIMEOUT = 8
TIMEOUT_NS = 1024 << TIMEOUT
SLACK_NS = 20_000
"""For the NIC to find the timer, read memory and send, at the slowest clock and with stalls."""
STAMP_WRAP_NS = 128 << 16


def resent(packets):
    return [packet.psn for packet in packets if packet.bth.rtx]


async def probe(peer):
    """Much later, one more packet arrives. Its SACK shows that what is still missing is overdue."""
    assert await peer.wait(LATER_NS) == []
    peer.post(1)
    return peer.take(await peer.exchange())[-1]


async def two_holes_are_resent_once(bench, **settings):
    peer = await bench.connect(reorder_ns=REORDER_NS, **settings)
    peer.post(8 * 256)
    sent = await peer.exchange()
    lost = [sent[2], sent[5]]
    arrived = [packet for packet in sent if packet not in lost]
    assert await peer.exchange(*peer.take(arrived)) == []
    resends = await peer.exchange(await probe(peer))
    assert resent(resends) == [packet.psn for packet in lost]
    assert {peer.ev(packet) for packet in resends} <= set(map(peer.ev, peer.arrived))
    assert await peer.exchange(await probe(peer)) == []
    assert await peer.finish(resends) == resends
    assert await bench.completions() == peer.successes()
    status = await peer.qp.query()
    assert (status.packets, status.retransmits, status.timeouts) == (10, 2, 0)


@case()
async def sacks_resend_only_the_holes_once_on_paths_that_worked(bench):
    await two_holes_are_resent_once(bench, sq_psn=PSNS - 4)


@case(start_ns=STAMP_WRAP_NS - LATER_NS // 2)
async def loss_is_found_across_the_wrap_of_the_stamps(bench):
    await two_holes_are_resent_once(bench)


@case(start_ns=(1 << 40) - LATER_NS // 2)
async def loss_is_found_across_the_wrap_of_time(bench):
    await two_holes_are_resent_once(bench)


@case()
async def reordering_resends_nothing(bench):
    peer = await bench.connect(reorder_ns=REORDER_NS)
    peer.post(16 * 256)
    sent = await peer.exchange()
    assert await peer.exchange(*peer.take(sent[:0:-1])) == []
    assert await peer.finish(sent[:1]) == sent[:1]
    assert await bench.completions() == peer.successes()


@case()
async def lost_and_reordered_sacks_only_add_information(bench):
    peer = await bench.connect(reorder_ns=REORDER_NS)
    peer.post(10 * 256)
    sent = await peer.exchange()
    sacks = peer.take(sent[:3] + sent[4:])
    assert await peer.exchange(sacks[6], sacks[1], sacks[4]) == []
    resends = await peer.exchange(await probe(peer), sacks[0], sacks[3])
    assert resent(resends) == [sent[3].psn]
    assert await peer.finish(resends) == resends
    assert await bench.completions() == peer.successes()


@case(profiles=FPGA)
async def absence_from_one_bitmap_is_not_loss(bench):
    peer = await bench.connect(reorder_ns=REORDER_NS)
    peer.post(72 * 256)
    sent = await peer.exchange()
    peer.take(sent[1:])  # every SACK is lost
    await peer.wait(LATER_NS)
    sack = await probe(peer)
    resends = await peer.exchange(sack, await probe(peer))
    assert resent(resends) == [sent[0].psn]
    assert await peer.finish(resends) == resends
    assert await bench.completions() == peer.successes()


@case()
async def a_late_sack_cancels_a_resend_that_waits_for_the_window(bench):
    for arrives in (False, True):
        # The third packet overshoots the window by more than the loss of the second gives back.
        peer = await bench.connect(window_bytes=200)
        for length in (1, 1, 256):
            peer.post(length)
        first, second, third = await peer.exchange()
        assert await peer.exchange(peer.nack(second, Reason.NO_RESOURCE)) == []
        late = peer.take([second] if arrives else [])
        resends = await peer.exchange(*late, *peer.take([third]))
        assert resent(resends) == ([] if arrives else [second.psn])
        await peer.finish([first, *resends])
        assert await bench.completions() == peer.successes()


@case()
async def every_retryable_nack_resends_its_packet_once(bench):
    peer = await bench.connect(reorder_ns=LATER_NS)
    reasons = [reason for reason in Reason if reason != Reason.UNEXP_EVENT]
    peer.post(256 * (1 + len(reasons)))
    first, *rest = await peer.exchange()
    await peer.exchange(*peer.take([first]))
    for packet, reason in zip(rest, reasons, strict=True):
        nack = peer.nack(packet, reason)
        (resend,) = await peer.exchange(nack)
        assert resent([resend]) == [packet.psn]
        assert peer.ev(resend) != peer.ev(packet)  # 7.4.4
        assert await peer.exchange(nack, *peer.take([resend])) == []
    await peer.finish()
    assert await bench.completions() == peer.successes()


@case()
async def trims_within_a_timeout_use_no_retry_but_other_nacks_do(bench):
    peer = await bench.connect(linear_retries=1, exponential_retries=1, trim_nack_dest=True)
    peer.post(10)
    sent = await peer.exchange()
    for reason in [Reason.TRIMMED, Reason.TRIMMED_LASTHOP] * 3 + [Reason.NO_PKT_BUFFER] * 2:
        sent = await peer.exchange(peer.nack(sent[0], reason))
        assert resent(sent) == [peer.first_psn]
    assert await peer.exchange(peer.nack(sent[0], Reason.NO_PKT_BUFFER)) == []
    assert await bench.completions() == peer.ending(Status.RETRIES_EXCEEDED)


async def life_under_trims(bench, peer, answers):
    """From the QP's first packet to its failure. `answers` gives the peer's for each packet."""
    sent = await peer.exchange()
    began = sent[0].time_ns
    while not (ended := await bench.completions()):
        assert bench.now_ns - began < 12 * TIMEOUT_NS
        sent += await peer.wait(TIMEOUT_NS // 8)
        sent = await peer.exchange(*(each for packet in sent for each in answers(packet)))
    assert ended[0] == (peer.number << 16, Status.RETRIES_EXCEEDED)
    assert (await peer.qp.query()).timeouts == 0
    return bench.now_ns - began


@case(profiles=FPGA)
async def endless_trims_end_a_qp_after_the_span_of_its_retries_though_later_packets_arrive(bench):
    for length in (10, 3 * 256):
        peer = await bench.connect(timeout=TIMEOUT, linear_retries=1, exponential_retries=2)
        peer.post(length)

        def answers(packet, peer=peer):
            oldest = packet.psn == peer.first_psn
            return [peer.nack(packet, Reason.TRIMMED_LASTHOP)] if oldest else peer.take([packet])

        assert 1 + 1 + 2 + 4 <= await life_under_trims(bench, peer, answers) / TIMEOUT_NS < 9.5


@case(profiles=FPGA)
async def losses_between_trims_do_not_shorten_the_span(bench):
    peer = await bench.connect(
        timeout=TIMEOUT, linear_retries=0, exponential_retries=3, adaptive_timeout=False
    )
    peer.post(10)
    sent = await peer.exchange()
    began = bench.now_ns
    while not (ended := await bench.completions()):
        await peer.exchange(*(peer.nack(each, Reason.TRIMMED) for each in sent))  # and the resend is lost
        sent = await peer.wait(TIMEOUT_NS // 4)
    assert ended == peer.ending(Status.RETRIES_EXCEEDED)
    assert 1 + 2 + 4 + 8 <= (bench.now_ns - began) / TIMEOUT_NS < 20


@case(profiles=FPGA)
async def a_qp_that_advances_outlives_any_number_of_trims(bench):
    peer = await bench.connect(timeout=TIMEOUT, linear_retries=0, exponential_retries=0, window_bytes=256)
    peer.post(4 * 256)
    sent = await peer.exchange()
    for _ in range(4):
        for _ in range(2):
            await peer.wait(TIMEOUT_NS // 4)
            sent = await peer.exchange(peer.nack(sent[0], Reason.TRIMMED))
        sent = await peer.exchange(*peer.take(sent), peer.ack())
    assert await bench.completions() == peer.successes()


@case()
async def needless_resends_do_not_widen_or_shrink_the_window(bench):
    peer = await bench.connect(window_bytes=4 * 340)
    peer.post(4 * 256)
    sent = await peer.exchange()
    resends = await peer.exchange(*(peer.nack(packet, Reason.NO_RESOURCE) for packet in sent))
    await peer.exchange(*peer.take(sent + resends), peer.ack())
    peer.post(8 * 256)
    assert len(await peer.exchange()) == len(resends) == 4


@case()
async def the_timer_recovers_a_lost_tail_and_a_lost_resend(bench):
    peer = await bench.connect(timeout=TIMEOUT, trim_nack_dest=False)
    peer.post(6 * 256)
    sent = await peer.exchange()
    await peer.exchange(*peer.take(sent[:2]))

    async def timeout_resends(packet):
        assert await peer.wait(TIMEOUT_NS - 2 * SLACK_NS) == []
        resends = await peer.wait(2 * SLACK_NS + SLACK_NS // 2)
        assert resent(resends) == [packet.psn]
        return resends

    await timeout_resends(sent[2])
    # This SACK might be for either resend, so it dates nothing (8.4).
    assert await peer.exchange(*peer.take(await timeout_resends(sent[2]))) == []
    # The SACK for a first resend shows the rest of the tail missing, so that needs no timeout of its own.
    resends = await timeout_resends(sent[3])
    assert resent(await peer.finish(resends)) == [packet.psn for packet in sent[3:]]
    assert await bench.completions() == peer.successes()


@case()
async def the_timer_runs_until_the_transport_ack(bench):
    peer = await bench.connect(timeout=TIMEOUT)
    peer.post(3 * 256)
    sent = await peer.exchange()
    await peer.exchange(*peer.take(sent))
    (reminder,) = await peer.wait(TIMEOUT_NS + SLACK_NS)
    assert (reminder.bth.rtx, reminder.bth.ar) == (1, 1)
    await peer.finish([reminder])
    assert await bench.completions() == peer.successes()
    assert await peer.wait(10 * TIMEOUT_NS) == []


async def backs_off_and_gives_up(bench):
    peer = await bench.connect(timeout=TIMEOUT, linear_retries=2, exponential_retries=3)
    peer.post(10)
    peer.post(10)
    first, _ = await peer.exchange()
    resends = await peer.wait(17 * TIMEOUT_NS)
    assert resent(resends) == [first.psn] * 5
    for (before, after), timeouts in zip(pairwise([first, *resends]), [1, 1, 1, 2, 4], strict=True):
        assert abs(after.time_ns - before.time_ns - timeouts * TIMEOUT_NS) < SLACK_NS
    assert await bench.completions() == []
    assert await peer.wait(TIMEOUT_NS) == []
    assert await bench.completions() == peer.ending(Status.RETRIES_EXCEEDED, Status.FLUSHED)
    assert await peer.wait(100 * TIMEOUT_NS) == []


@case()
async def timeouts_are_linear_then_exponential_then_fatal(bench):
    await backs_off_and_gives_up(bench)


@case(start_ns=(1 << 40) - 5 * TIMEOUT_NS // 2)
async def timeouts_keep_their_length_across_the_wrap_of_time(bench):
    await backs_off_and_gives_up(bench)


@case(profiles=FPGA)
async def the_longest_timeout_is_17_seconds_and_25_never_gives_up(bench):
    longest = 1024 << 24
    peer = await bench.connect(timeout=22, linear_retries=0, exponential_retries=25)
    peer.post(1)
    sent = await peer.exchange() + await peer.wait(70 * longest)
    gaps = [round(4 * (after.time_ns - before.time_ns) / longest) for before, after in pairwise(sent)]
    assert gaps == [1, 2] + [4] * 69
    await peer.finish(sent[-1:])
    assert await bench.completions() == peer.successes()


@case()
async def progress_clears_the_retry_count(bench):
    peer = await bench.connect(timeout=TIMEOUT, linear_retries=1, exponential_retries=0)
    for _ in range(3):
        peer.post(10)
        await peer.exchange()
        await peer.finish(await peer.wait(TIMEOUT_NS + SLACK_NS))
    assert await bench.completions() == peer.successes()


@case()
async def each_qp_has_its_own_timer(bench):
    slow, fast = await bench.connect(timeout=TIMEOUT + 2), await bench.connect(timeout=TIMEOUT)
    for peer in (slow, fast):
        peer.post(10)
        await peer.exchange()
    assert len(await fast.wait(4 * TIMEOUT_NS - 2 * SLACK_NS)) == 3
    assert slow.collect() == []
    assert len(await slow.wait(3 * SLACK_NS)) == 1


@case(profiles=FPGA)
async def each_nack_for_want_of_a_resource_uses_a_retry(bench):
    for reason in (Reason.NO_BITMAP, Reason.NO_PKT_BUFFER, Reason.NO_RESOURCE, Reason.PSN_OOR_WINDOW):
        peer = await bench.connect(linear_retries=1, exponential_retries=0, trim_nack_dest=False)
        peer.post(10)
        (resend,) = await peer.exchange(peer.nack(*await peer.exchange(), reason))
        assert await peer.exchange(peer.nack(resend, reason)) == []
        assert await bench.completions() == peer.ending(Status.RETRIES_EXCEEDED)


@case(profiles=FPGA)
async def the_resend_for_a_nack_gets_the_first_timeout_again(bench):
    peer = await bench.connect(
        timeout=TIMEOUT, linear_retries=0, exponential_retries=7, adaptive_timeout=False
    )
    peer.post(10)
    *_, third = await peer.wait(3 * TIMEOUT_NS + 2 * SLACK_NS)
    (fourth,) = await peer.exchange(peer.nack(third, Reason.NO_RESOURCE))
    (fifth,) = await peer.wait(TIMEOUT_NS + SLACK_NS)
    assert abs(fifth.time_ns - fourth.time_ns - TIMEOUT_NS) < SLACK_NS


test_recovery = run_each(__name__)
