"""EV probes and port status updates, in both roles (7.3, 7.4.7, 7.4.8); and ports that are disabled."""

from itertools import pairwise

import cocotb

from mrc_host.verbs import PortsChanged
from tests.rtl.benches.cases import FPGA, case, run_each
from tests.rtl.benches.codec import Framing
from tests.rtl.benches.headers import CE, ECT, Mark, Operation, Request, Response, Tseth
from tests.rtl.benches.peer import DSCP, bodies, port_mask
from tests.rtl.benches.survey import PERIOD_NS, connect, survey

REPEAT_NS = 100_000


async def answers(peer, request):
    (response,) = await peer.exchange(request)
    assert isinstance(response.body, Response)
    assert (response.psn, response.body.op) == (request.psn & 0xFFFF, request.body.op)
    assert (response.port, response.entropy) == (request.port, request.entropy)


async def ports_in_use(peer):
    return {port for port, _ in await survey(peer, packets=4)}


@case()
async def a_request_needs_no_qp_and_is_answered_by_plain_ip_on_its_port(bench):
    peer = await bench.connect(connect=False)
    for peer.framing in (Framing.IPV6, Framing.SRV6, Framing.SRH, Framing.LONG_SRH):
        for op, dscp in [(Operation.EV_PROBE, DSCP.trimmable), (Operation.PORT_STATUS, DSCP.control)]:
            await answers(peer, peer.request(op, bench.random.getrandbits(24)).but(first={"dscp": dscp}))


@case(respond_on_evs=True)
async def a_response_can_take_the_ev_that_mirrors_its_request(bench):
    _, peer, unconnected = await connect(bench), await connect(bench), await bench.connect(connect=False)
    for ev in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        for op in (Operation.EV_PROBE, Operation.PORT_STATUS):
            stamp = Tseth(bench.random.getrandbits(16), tsr=1)
            request = peer.mirroring(ev, peer.request(op, 0x1234, up={0, 1}, tseth=stamp))
            (response,) = await peer.exchange(request)
            assert response.outer and (peer.ev(response), response.psn) == (ev, request.psn)
            assert response.body == Response(op=op, tx_timestamp=stamp.tx_timestamp)
    await answers(unconnected, unconnected.request(Operation.EV_PROBE, 1))


@case(profiles=FPGA, start_ns=3_000_000)
async def an_ev_probe_is_timed_by_the_host_if_no_timestamp_is_echoed(bench):
    peer, began = await connect(bench, profile={}), bench.now_ns
    probing = cocotb.start_soon(bench.context.controller.probe(peer.profile, (0, 0), timeout_ns=10**6))
    (request,) = await requests_of(bench, peer, 1)
    await peer.wait(100_000)
    bench.send(peer.respond(request).but(body={"tx_timestamp": 0}))
    assert 100_000 < (await probing)[0, 0].rtt_ns <= bench.now_ns - began


@case(profiles=FPGA, ipv4=True)
async def endpoint_operations_work_over_ipv4(bench):
    peer = await connect(bench)
    await answers(peer, peer.request(Operation.EV_PROBE, 0xFFFF))
    await answers(peer, peer.request(Operation.PORT_STATUS, 0, up={1}))
    assert await ports_in_use(peer) == {1}


@case(profiles=FPGA)
async def a_request_to_a_connected_qp_or_of_an_unknown_kind_is_dropped(bench):
    peer = await connect(bench)
    misaddressed = peer.request(Operation.PORT_STATUS, 1, up={1}).but(bth={"qp": peer.qp.qp_num})
    assert await peer.exchange(misaddressed, peer.request(2, 1, up={1}), peer.request(3, 1, up={1})) == []
    assert await bench.drops() == {"unknown_qp": 1, "unsupported": 2}
    assert await ports_in_use(peer) == {0, 1}


async def requests_of(bench, peer, count):
    requests = []
    while len(requests) < count:
        await bench.cycles(1)
        requests += peer.collect()
    return requests


@case()
async def the_controller_probes_each_ev_and_matches_the_responses(bench):
    peer, controller = await connect(bench, profile={}), bench.context.controller
    peer.profile.deny((0, 0))
    for control_class, dscp in [(False, DSCP.no_trim), (True, DSCP.control)]:
        probing = cocotb.start_soon(
            controller.probe(peer.profile, timeout_ns=10**6, control_class=control_class)
        )
        requests = await requests_of(bench, peer, 4)
        assert {(each.body.op, each.inner.dscp) for each in requests} == {(Operation.EV_PROBE, dscp)}
        assert len({each.psn for each in requests}) == 4
        expected = {}
        for request in requests[:0:-1]:
            await peer.wait(100_000)
            expected[peer.ev(request)] = bench.now_ns - request.time_ns
            bench.send(peer.respond(request))
        responses = await probing
        assert responses.pop(peer.ev(requests[0])) is None  # and it is not sent again
        assert peer.collect() == []
        assert set(responses) == set(expected)
        for ev, response in responses.items():
            assert response.port == ev.port
            assert 0 <= response.rtt_ns - expected[ev] + 128 < 4000


@case()
async def an_update_moves_every_qp_of_that_peer_off_the_port_and_back(bench):
    first, stranger = await connect(bench), await connect(bench)
    second = await connect(bench, address=first.address)
    await answers(first, first.request(Operation.PORT_STATUS, 1, up={1}))
    assert [await ports_in_use(peer) for peer in (first, second, stranger)] == [{1}, {1}, {0, 1}]
    replies = await first.exchange(first.write(bench.source, 0, 0)[0].but(port=0, bth={"ar": 1}))
    assert [reply.port for reply in replies] == [1, 1]
    await answers(first, first.request(Operation.PORT_STATUS, 2, up={0, 1}))
    assert [await ports_in_use(peer) for peer in (first, second)] == [{0, 1}] * 2


@case(profiles=FPGA)
async def a_probe_finds_a_port_whose_return_was_not_heard_of(bench):
    peer = await connect(bench)
    await answers(peer, peer.request(Operation.PORT_STATUS, 1, up={0}))
    for mark in (Mark.ALWAYS_SKIP, Mark.NONE):
        await peer.wait(PERIOD_NS + 1000)
        assert await ports_in_use(peer) == {0}
        (probe,) = peer.probes()
        assert probe.port == 1
        await peer.exchange(peer.answer([probe])[0].but(body={"m": mark}))
    assert await ports_in_use(peer) == {0, 1}


@case(profiles=FPGA)
async def a_probe_is_answered_on_its_port_even_if_the_peer_has_reported_that_down(bench):
    peer = await connect(bench)
    await answers(peer, peer.request(Operation.PORT_STATUS, 1, up={0}))
    replies = [each for port in (1, 0) for each in await peer.exchange(peer.probe(port).but(port=port))]
    assert [each.port for each in replies] == [1, 0]


@case(profiles=FPGA)
async def a_qp_still_sends_to_a_peer_that_reports_no_port(bench):
    peer = await connect(bench)
    await answers(peer, peer.request(Operation.PORT_STATUS, 1, up=()))
    assert await ports_in_use(peer) == {0, 1}


def told(bench, updates, *, down):
    """Each of the packets says so, by a port that is up."""
    up = set(range(bench.config.ports)) - down
    assert bodies(updates, Request) == [Request(port_status_mask=port_mask(up))] * len(updates)
    assert all(each.port in up and each.inner.dscp == DSCP.control for each in updates)
    return updates


@case(announce_period_ns=REPEAT_NS)
async def a_change_of_a_port_is_told_to_each_peer_until_it_answers(bench):
    prompt, slow = await connect(bench), await connect(bench)
    assert await prompt.wait(2 * REPEAT_NS) == []
    for down in ({0}, set()):
        bench.set_ports(down=down)
        (update,) = told(bench, await prompt.exchange(), down=down)
        await prompt.exchange(prompt.respond(update))
        updates = told(bench, await slow.wait(5 * REPEAT_NS // 2), down=down)
        assert [round((b.time_ns - a.time_ns) / REPEAT_NS) for a, b in pairwise(updates)] == [1, 1]
        await slow.exchange(slow.respond(updates[0]))
        assert await slow.wait(3 * REPEAT_NS) == prompt.collect() == []


@case(announce_period_ns=REPEAT_NS)
async def the_qps_of_a_context_tell_their_peer_once_and_a_slow_peer_is_not_told_again(bench):
    peers = [await connect(bench) for _ in range(4)]
    for peer in peers:
        await connect(bench, address=peer.address)
    for down in ({0}, set()):
        bench.set_ports(down=down)
        await bench.settle()
        for peer in peers:
            (update,) = told(bench, await peer.wait(REPEAT_NS // 2), down=down)
            await peer.exchange(peer.respond(update))
        await bench.sleep(2 * REPEAT_NS)
        assert not any(peer.collect() for peer in peers)


@case(profiles=FPGA, announce_period_ns=REPEAT_NS)
async def an_update_that_was_overtaken_is_put_right(bench):
    peer = await connect(bench)
    bench.set_ports(down={1})
    (old,) = await peer.exchange()
    bench.set_ports()
    (new,) = await peer.exchange()
    await peer.exchange(peer.respond(new), peer.respond(old))
    assert told(bench, await peer.wait(3 * REPEAT_NS // 2), down=set())


@case(profiles=FPGA, announce_period_ns=REPEAT_NS)
async def a_qp_that_opens_with_a_port_down_says_so_but_not_for_ever(bench):
    bench.set_ports(down={1})
    peer = await connect(bench)
    assert len(told(bench, await peer.wait(100 * REPEAT_NS), down={1})) > 1
    assert await peer.wait(100 * REPEAT_NS) == []


@case(profiles=FPGA)
async def the_controller_can_send_an_update_itself(bench):
    peer, controller = await connect(bench, profile={}), bench.context.controller
    sending = cocotb.start_soon(
        controller.send_port_status(peer.profile, (1, 1), ports_up=[1], timeout_ns=10**6)
    )
    (update,) = told(bench, await requests_of(bench, peer, 1), down={0})
    bench.send(peer.respond(update))
    assert (await sending)[peer.ev(update)].port == 1


@case(profiles=FPGA, announce_period_ns=REPEAT_NS)
async def a_disabled_port_sends_nothing_but_still_receives(bench):
    peer, controller = await connect(bench), bench.context.controller
    controller.disable_port(0)
    (update,) = told(bench, await peer.exchange(), down={0})
    assert await peer.exchange(peer.respond(update), peer.request(Operation.EV_PROBE, 1).but(port=0)) == []
    await peer.place([each.but(port=0) for each in peer.write(bench.region(10), 0, 10)])
    await survey(peer)
    assert {packet.port for packet in bench.sent} == {1}
    controller.enable_port(0)
    (update,) = told(bench, await peer.exchange(), down=set())
    await peer.exchange(peer.respond(update))
    assert await ports_in_use(peer) == {0, 1}
    assert await bench.context.poll_async_events() == [
        PortsChanged([False, True]),
        PortsChanged([True, True]),
    ]


@case(profiles=FPGA)
async def the_answer_to_a_probe_of_a_disabled_port_keeps_the_peer_off_it(bench):
    peer = await connect(bench)
    bench.context.controller.disable_port(0)
    probes = [peer.probe(1).but(port=port, outer={"ecn": ecn}) for port in (0, 1) for ecn in (ECT, CE)]
    marks = [sack.body.m for sack in await peer.exchange(*probes)]
    assert marks == [Mark.ALWAYS_SKIP, Mark.ALWAYS_SKIP, Mark.NONE, Mark.SKIP_ONCE]


test_endpoint = run_each(__name__)
