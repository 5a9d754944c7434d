import random

import pytest
from amaranth import Module
from amaranth.lib import stream

from mrc_rtl.lib.streams import broadcast, chain, fork
from tests.rtl.harness import consumer, producer, simulate


def streams(count, width=8):
    return [stream.Signature(width).create() for _ in range(count)]


def test_a_fork_gives_each_transfer_once_to_each_sink_that_is_wanted():
    m, (upstream, *sinks) = Module(), streams(4)
    m.d.comb += [each.payload.eq(upstream.payload) for each in sinks]
    forked = fork(m, upstream.valid, sinks, list(upstream.payload[:3]))
    m.d.comb += upstream.ready.eq(forked)

    values, taken = list(random.Random(1).randbytes(300)), [[], [], []]
    takers = [consumer(sinks[at], taken[at], seed=at, stall=0.3 * at) for at in range(3)]

    async def bench(ctx):
        await producer(upstream, values, 4)(ctx)
        await ctx.tick()

    simulate([m], bench, background=takers)
    assert taken == [[value for value in values if value >> at & 1] for at in range(3)]


def test_a_broadcast_serves_one_sink_while_another_stalls():
    m, (upstream, quick, slow) = Module(), streams(3)
    broadcast(m, upstream, [quick, slow])
    early, late = [], []

    async def bench(ctx):
        await ctx.tick().repeat(10)
        assert early == [7]
        await consumer(slow, late, 2)(ctx)

    simulate([m], producer(upstream, [7, 9], 0, stall=0), consumer(quick, early, 2, stall=0), bench)
    assert early == late == [7, 9]


def test_streams_of_different_shapes_are_not_joined():
    m = Module()
    with pytest.raises(TypeError, match="shapes differ"):
        chain(m, (*streams(1, 8), *streams(1, 9)))
    simulate([m])
