"""Which requests a turn reads, from tables that are set as the host and the completer would leave them."""

from mrc_rtl.layouts.queues import WQE_BYTES
from mrc_rtl.requester.fetcher import WqeFetcher
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.tables import HostTables
from tests.rtl.harness import consumer, send, simulate, small_config

QP, RING = 1, 0x1000


def turns(states, requests):
    """For each count of posted and completed requests: the entries read, and if it wants another turn."""
    config = small_config(requests=requests, mtu=1024)
    host, tables = HostTables(config), RequesterTables(config)
    dut, spans, again, found = WqeFetcher(host, tables), [], [], []

    async def bench(ctx):
        host.numbers.preset(ctx, QP, {"open": 1})
        host.settings.preset(ctx, QP, {"sq_address": RING, "log_sq_entries": 2})
        ctx.set(dut.fetch.ready, 1)
        for posted, completed in states:
            host.posted.preset(ctx, QP, posted)
            tables.completer.preset(ctx, QP, {"completed": completed})
            await send(ctx, dut.turn, QP)
            await ctx.tick().repeat(8)
            read = [at for each in spans for at in range(each.address, each.address + each.length, WQE_BYTES)]
            found.append(([(at - RING) // WQE_BYTES for at in read], bool(again)))
            spans.clear()
            again.clear()

    takers = [consumer(dut.span, spans, stall=0), consumer(dut.again, again, stall=0)]
    simulate([dut], bench, background=takers)
    return found


def test_a_burst_stops_at_the_end_of_the_ring():
    found = turns([(3, 0), (6, 3), (6, 3)], requests=16)
    assert found == [([0, 1, 2], False), ([3], True), ([0, 1], False)]


def test_a_qp_without_room_looks_once_more_before_it_waits_for_a_completion():
    found = turns([(3, 0)] * 4, requests=2)
    assert found == [([0], True), ([1], True), ([], True), ([], False)]
