import struct
from dataclasses import replace

import pytest

from mrclab.kernel import Corrupt, Down, FaultReport, Totals
from tests.p4 import frames as p4
from tests.testbench.kernel import stand_ins as s
from tests.testbench.kernel.stand_ins import CABLE, NS, US, external_pair, frame, psn_of, take_all, wire_time


def chain(kernel, switches=1, last_rate=CABLE["rate_bps"], latency_ps=0):
    """Two hosts with switches between them, whose port 1 faces the second."""
    a, b = (kernel.add_external_host(ports=1) for _ in range(2))
    end = a, 0
    for _ in range(switches):
        switch = kernel.add_switch(s.switch_ops(), None, latency_ps=latency_ps)
        kernel.add_link(*end, switch, 0, **CABLE)
        end = switch, 1
    return a, b, kernel.add_link(*end, b, 0, rate_bps=last_rate, delay_ps=US)


@pytest.mark.parametrize("latency_ps", [0, 300 * NS])
def test_a_switch_stores_and_forwards(kernel, latency_ps):
    a, b, _ = chain(kernel, latency_ps=latency_ps)
    a.inject(0, 0, frame())
    kernel.drain(9 * US)
    assert take_all(b) == [(2 * (US + wire_time(1000)) + latency_ps, 0, frame())]


def test_the_highest_priority_goes_first_and_egress_sees_its_queue(kernel):
    a, b, _ = chain(kernel, last_rate=10**9)
    for psn, priority in enumerate([0, 0, 0, 3, 7]):
        a.inject(0, 0, frame(psn, priority=priority, action=s.STAMP))
    kernel.drain(99 * US)
    depths = [(psn_of(f), f.data[4], f.data[5]) for f in take_all(b)]
    assert depths == [(0, 0, 0), (4, 0, 0), (3, 0, 0), (1, 0, 1), (2, 1, 0)]


def test_a_dead_link_still_drains(kernel):
    a, b, link = chain(kernel, last_rate=10**10)
    kernel.add_fault(Down(), link, start_ps=0, until_ps=20 * US)
    for psn in range(10):
        a.inject(0, 0, frame(psn))
    kernel.drain(99 * US)
    assert (take_all(b), kernel.totals().lost) == ([], 10)


def test_totals_count_each_data_packet_once(kernel):
    a, b, _ = chain(kernel, switches=2)
    for opcode in 0xC6, 0xCB, 0xDC:
        for action in s.FORWARD, s.DROP, s.DROP_AT_EGRESS, s.MARK, s.TRIM:
            a.inject(0, 0, frame(action=action, opcode=opcode))
        a.inject(0, 0, frame(port=9, opcode=opcode))
    kernel.drain(9 * US)
    assert kernel.totals() == Totals(lost=0, corrupted=0, dropped=6, trimmed=2, ecn_marked=2, overrun=0)
    assert [len(f.data) for f in take_all(b)] == [1000, 1000, 122] * 3


def test_decapsulation_is_no_trim(kernel):
    a, b, _ = chain(kernel)
    a.inject(0, 0, frame(action=s.DECAPSULATE))
    kernel.drain(9 * US)
    assert (len(b.take().data), kernel.totals().trimmed) == (960, 0)


def times(kernel, cut):
    return [(each.entered_ps, each.recovered_ps) for each in kernel.cut_packets()[cut]]


def test_recovery_waits_for_an_intact_copy_of_everything(kernel):
    a, _, link = chain(kernel)
    cut = kernel.add_fault(Down(), link, start_ps=0, until_ps=5 * US)
    kernel.add_fault(Corrupt(1.0), link, start_ps=20 * US, until_ps=25 * US)
    a.inject(0, 0, frame(0xFFFFFF))
    a.inject(US, 0, frame(0))
    a.inject(2 * US, 0, frame(1, opcode=0xDC))
    a.inject(10 * US, 0, frame(0))
    a.inject(11 * US, 0, frame(0xFFFFFF, qp=8))
    a.inject(12 * US, 0, frame(0xFFFFFF, action=s.TRIM))
    a.inject(20 * US, 0, frame(0xFFFFFF))
    kernel.run_until(30 * US)
    hop = US + wire_time(1000)
    assert kernel.fault_report(cut) == FaultReport(2, 0)
    assert times(kernel, cut) == [(hop, None), (US + hop, 10 * US + 2 * hop)]
    a.inject(30 * US, 0, frame(0xFFFFFF))
    a.inject(31 * US, 0, frame(0xFFFFFF))
    kernel.drain(9 * US)
    assert times(kernel, cut)[0] == (hop, 30 * US + 2 * hop)


def test_losing_a_needless_resend_leaves_nothing_to_recover(kernel):
    a, _, link = external_pair(kernel)
    cut = kernel.add_fault(Down(), link, start_ps=5 * US)
    a.inject(0, 0, frame(3))
    a.inject(4500 * NS, 0, frame(3))
    kernel.drain(9 * US)
    assert times(kernel, cut) == [(5 * US, 5 * US)]


def test_one_fault_covers_many_links_and_overlapping_cuts_share_no_loss(kernel):
    a, b, first = external_pair(kernel)
    second = kernel.add_link(a, 1, b, 1, **CABLE)
    narrow = kernel.add_fault(Down(), first, start_ps=0)
    wide = kernel.add_fault(Down(), [*first, *second], start_ps=0)
    for host in a, b:
        for port in 0, 1, 1:
            host.inject(0, port, frame())
    kernel.drain(9 * US)
    assert [kernel.fault_report(fault).lost for fault in (narrow, wide)] == [2, 4]
    assert kernel.totals().lost == 6


def test_the_ledger_agrees_with_the_p4_switch(kernel):
    program = p4.make_switch(queue_bytes=8000, ecn_min_bytes=2000, ecn_max_bytes=6000)
    switch = kernel.add_switch(program.ops, program.handle, owner=program)
    a, b = (kernel.add_external_host(ports=1) for _ in range(2))
    kernel.add_link(a, 0, switch, 0, **CABLE)
    kernel.add_link(b, 0, switch, 1, rate_bps=10**10, delay_ps=US)
    for psn in range(30):
        a.inject(0, 0, p4.frame(p4.TO_H1, size=1000)[:102] + frame(psn)[102:])
    kernel.drain(99 * US)
    received, totals = [f.data for f in take_all(b)], kernel.totals()
    assert len(received) == 30
    assert (
        totals.trimmed
        == sum(len(data) == 122 for data in received)
        == p4.counters(program).ports[1].trimmed
        > 0
    )
    assert totals.ecn_marked == sum(p4.outer(data).tc & 3 == p4.CE for data in received) > 0


@pytest.mark.parametrize("timestamped", [False, True])
@pytest.mark.parametrize("opcode", [0xCA, 0xCB], ids=["write", "with immediate"])
@pytest.mark.parametrize("framing", [*p4.FRAMINGS, "decapsulated"])
def test_the_ledger_follows_data_in_every_framing(kernel, framing, opcode, timestamped):
    policy = {"queue_bytes": 4000, "ecn_min_bytes": 0, "ecn_max_bytes": 0}
    if framing == "decapsulated":
        framing, program = "srh", p4.make_switch(plan=replace(p4.PLAN, decapsulate=True), **policy)
    else:
        program = p4.switch_for(framing, **policy)
    switch = kernel.add_switch(program.ops, program.handle, owner=program)
    a, b = (kernel.add_external_host(ports=1) for _ in range(2))
    first = kernel.add_link(a, 0, switch, 0, **CABLE)
    kernel.add_link(b, 0, switch, 1, rate_bps=10**10, delay_ps=US)
    cut = kernel.add_fault(Down(), first, start_ps=0, until_ps=US)

    data = p4.framed(framing, size=1000)
    bth_at = data.index(bytes(range(1, 12))) - 1
    for time, psn in (0, 0), *((2 * US, psn) for psn in range(10)):
        bth = struct.pack(">B3xII", opcode, 7, timestamped << 28 | psn)
        a.inject(time, 0, data[:bth_at] + bth + data[bth_at + 12 :])
    kernel.drain(99 * US)
    totals, port = kernel.totals(), p4.counters(program).ports[1]
    assert (totals.lost, totals.trimmed, totals.ecn_marked) == (1, port.trimmed, port.ecn_marked)
    assert 0 < port.trimmed < 9
    assert port.ecn_marked > 0
    assert times(kernel, cut) == [(0, b.take().time_ps)]
