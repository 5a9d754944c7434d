"""Which request takes the blame, from tables that are set as a failure would have left them."""

import dataclasses

import pytest

from mrc_rtl.layouts.queues import Status
from mrc_rtl.requester.completer import Completer
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.tables import HostTables
from tests.rtl.harness import send, simulate, small_config

OK, FLUSHED, UNREADABLE = Status.SUCCESS, Status.FLUSHED, Status.LOCAL_PROTECTION_ERROR
QP = 1


def completions(last_psns, acked, **scoreboard):
    config = dataclasses.replace(small_config(), width=256, requests=4)
    host, tables = HostTables(config), RequesterTables(config)
    dut, statuses = Completer(host, tables), []

    async def bench(ctx):
        host.numbers.preset(ctx, QP, {"open": 1})
        tables.validator.preset(ctx, QP, {"fetched": len(last_psns)})
        tables.scheduler.preset(ctx, QP, {"stopped": 1, "next_psn": 1})
        tables.acked.preset(ctx, QP, {"acked": acked})
        tables.scoreboard.preset(ctx, QP, scoreboard)
        for slot, last_psn in enumerate(last_psns):
            tables.requests.preset(ctx, slot, {"signaled": 1, "last_psn": last_psn, "next": slot + 1})
        for port in (dut.freed, dut.completion, dut.wake_fetcher):
            ctx.set(port.ready, 1)
        await send(ctx, dut.turn, QP)
        for _ in range(40):
            await ctx.tick()
            if ctx.get(dut.completion.valid):
                statuses.append(ctx.get(dut.completion.payload.status))

    simulate([dut], bench)
    return statuses


def test_the_oldest_request_that_is_not_acknowledged_takes_the_blame():
    found = completions([1, 2, 3], acked=1, failure=Status.RETRIES_EXCEEDED)
    assert found == [OK, Status.RETRIES_EXCEEDED, FLUSHED]


@pytest.mark.parametrize("packets", [4, 1 << 23])
def test_an_unreadable_request_takes_it_itself_however_far_its_last_psn_lies(packets):
    found = completions([1, 1 + packets, 2 + packets], acked=0, failure=UNREADABLE, unreadable=1)
    assert found == [FLUSHED, UNREADABLE, FLUSHED]
