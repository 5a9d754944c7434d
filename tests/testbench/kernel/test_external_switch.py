import pytest

from mrclab.errors import LabError
from mrclab.kernel import Down, Slow, Totals
from tests.testbench.kernel.stand_ins import CABLE, NS, US, frame, take_all, wire_time


@pytest.fixture
def line(kernel):
    a, b = (kernel.add_external_host(ports=1) for _ in range(2))
    switch = kernel.add_external_switch(latency_ps=300 * NS)
    kernel.add_link(a, 0, switch, 0, **CABLE)
    return a, switch, b, kernel.add_link(switch, 1, b, 0, **CABLE)


def marked(data):
    return data[:15] + bytes([data[15] | 0x30]) + data[16:]


def test_a_frame_is_handed_over_after_the_latency_and_sent_on_at_once(kernel, line):
    a, switch, b, _ = line
    a.inject(0, 0, frame())
    due = US + wire_time(1000) + 300 * NS
    kernel.run_until(due - 1)
    assert switch.take() is None
    kernel.run_until(due)
    assert take_all(switch) == [(due, 0, frame())]
    switch.inject(1, frame())
    kernel.drain(9 * US)
    assert take_all(b) == [(due + US + wire_time(1000), 0, frame())]


def test_a_burst_is_spread_out_a_little_faster_than_the_wire(kernel, line):
    _, switch, b, _ = line
    for psn in range(3):
        switch.inject(1, frame(psn))
    kernel.drain(9 * US)
    gap = wire_time(1000) * 7 // 8
    assert take_all(b) == [(US + wire_time(1000) + psn * gap, 0, frame(psn)) for psn in range(3)]


def test_the_ledger_sees_what_happened_outside(kernel, line):
    a, switch, _, _ = line
    for psn in range(4):
        a.inject(0, 0, frame(psn))
    kernel.drain(9 * US)
    assert len(take_all(switch)) == 4
    for sent in frame(3)[:122], marked(frame(1)), frame(0):
        switch.inject(1, sent)
    kernel.drain(9 * US)
    assert kernel.totals() == Totals(lost=0, corrupted=0, dropped=1, trimmed=1, ecn_marked=1, overrun=0)


def test_a_fault_beyond_it_is_charged_with_the_packet(kernel, line):
    a, switch, b, link = line
    fault = kernel.add_fault(Down(), link, start_ps=0)
    a.inject(0, 0, frame())
    kernel.drain(9 * US)
    switch.inject(1, switch.take().data)
    kernel.drain(9 * US)
    assert (take_all(b), kernel.fault_report(fault).lost, kernel.totals().dropped) == ([], 1, 0)


def test_a_port_tells_the_rate_that_a_fault_leaves_it(kernel, line):
    _, switch, _, link = line
    kernel.add_fault(Slow(10**9), link, start_ps=US, until_ps=3 * US)
    rates = []
    for _ in range(3):
        rates.append(switch.rate_bps(1))
        kernel.drain(2 * US)
    assert rates == [CABLE["rate_bps"], 10**9, CABLE["rate_bps"]]


def test_a_port_without_a_link_is_refused(line):
    with pytest.raises(LabError, match="no link"):
        line[1].inject(2, frame())
