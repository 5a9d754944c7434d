"""The embedded switch's ports and queues, on socket pairs in place of veths."""

import socket
from dataclasses import replace

import pytest

import mrc_p4
from mrc_host.fabric import read_counters, switch_entries
from mrclab.backends.mininet.embedded import LivePipeline
from mrclab.backends.mininet.forwarder import Forwarder
from tests.p4.frames import DSCP, LEAF, PLAN, ROOMY, TO_H1, frame, make_switch, outer

ENTRIES = switch_entries(PLAN, LEAF, ROOMY)


@pytest.fixture
def switch():
    near, wires = zip(*(socket.socketpair(type=socket.SOCK_DGRAM) for _ in range(4)), strict=True)
    forwarder = Forwarder(near)
    pipeline = LivePipeline(forwarder, mrc_p4.load(), seed=1)
    for entry in ENTRIES:
        pipeline.update(None, entry)
    for wire in wires:
        wire.settimeout(60)
    yield forwarder, pipeline, wires
    for wire in wires:
        wire.close()


def test_a_frame_leaves_as_it_would_in_the_kernel(switch):
    _, pipeline, wires = switch
    wires[0].send(frame(TO_H1))
    assert (1, wires[1].recv(9000)) == make_switch().forward(frame(TO_H1), 0)
    assert read_counters(pipeline.read_counter, 4).ports[1].tx_packets == 1


def test_control_overtakes_data_that_waits_for_a_slow_port(switch):
    forwarder, _, wires = switch
    forwarder.set_rate(1, 10 * 8 * 200)
    with forwarder.paused():
        for dscp in DSCP.trimmable, DSCP.trimmable, DSCP.control:
            wires[0].send(frame(TO_H1, dscp=dscp))
    order = [outer(wires[1].recv(9000)).tc >> 2 for _ in range(3)]
    assert order == [DSCP.trimmable, DSCP.control, DSCP.trimmable]


def test_an_update_that_is_refused_leaves_the_old_entry(switch):
    _, pipeline, wires = switch
    old = next(e for e in ENTRIES if e.table == "ingress.next_hop.neighbours" and e.match["port"] == 1)
    with pytest.raises(ValueError, match="fits 48 bits"):
        pipeline.update(old, replace(old, params={"source": 1 << 48, "destination": 0}))
    wires[0].send(frame(TO_H1))
    assert wires[1].recv(9000)[:6] == old.params["destination"].to_bytes(6)

    pipeline.update(old, replace(old, params={"source": 0, "destination": 7}))
    wires[0].send(frame(TO_H1))
    assert wires[1].recv(9000)[:6] == (7).to_bytes(6)
