"""Links, the shell's FIFOs and faults, seen from external hosts."""

import pytest

from mrclab.errors import LabError
from mrclab.kernel import Corrupt, Delay, Down, Duplicate, Kernel, Loss, PortLimits, Slow
from tests.testbench.kernel.stand_ins import CABLE, NS, US, external_pair, frame, psn_of, take_all, wire_time

DEEP = PortLimits(receive_bytes=1 << 30)


def through(faults, count=1000, seed=1):
    with Kernel(seed=seed) as kernel:
        a, b, link = external_pair(kernel, limits=DEEP)
        for fault in faults:
            kernel.add_fault(fault, [link.a_to_b], start_ps=0)
        for psn in range(count):
            a.inject(0, 0, frame(psn))
        kernel.drain(10_000 * US)
        return take_all(b), kernel.totals()


def test_frames_take_their_wire_time_and_the_delay():
    received, _ = through([], count=3)
    assert received == [(US + n * 81_920, 0, frame(n - 1)) for n in (1, 2, 3)]


def test_control_frames_go_first_and_their_queue_is_bounded(kernel):
    a, b, _ = external_pair(kernel, limits=PortLimits(control_bytes=2000))
    for psn in range(6):
        a.inject(0, 0, frame(psn), control=psn >= 3)
    kernel.drain(5 * US)
    assert [psn_of(f) for f in take_all(b)] == [0, 3, 4, 1, 2]
    assert a.report().control_dropped == 1


def test_room_follows_the_data_that_is_not_yet_on_the_wire(kernel):
    a, _, _ = external_pair(kernel, limits=PortLimits(room_bytes=2000))
    assert (a.port_up, a.port_room) == (0b01, 0b01)
    for _ in range(3):
        a.inject(0, 0, frame())
    kernel.run_until(wire_time(1000))
    assert a.port_room == 0
    kernel.drain(1)
    assert a.port_room == 1


def test_ports_merge_in_arrival_order_and_each_fifo_drops_whole_frames(kernel):
    a, b, _ = external_pair(kernel, limits=PortLimits(receive_bytes=2500))
    kernel.add_link(a, 1, b, 1, **CABLE)
    for psn in range(4):
        a.inject(10 * NS, 0, frame(psn))
    a.inject(50 * NS, 1, frame(9))
    kernel.drain(5 * US)
    assert [(f.port, psn_of(f)) for f in take_all(b)] == [(0, 0), (1, 9), (0, 1)]
    assert b.report().receive_dropped == kernel.totals().overrun == 2


def test_a_port_without_a_cable_counts_what_it_is_given(kernel):
    a, b, _ = external_pair(kernel)
    a.inject(0, 1, frame())
    kernel.drain(5 * US)
    assert (a.report().uncabled, b.take()) == (1, None)


def test_a_cut_added_later_loses_what_is_on_the_wire_and_only_in_its_direction(kernel):
    a, b, link = external_pair(kernel)
    for psn, time in enumerate([0, 1500 * NS, 3 * US, 4 * US]):
        a.inject(time, 0, frame(psn))
        b.inject(time, 0, frame(psn))
    kernel.run_until(2 * US)
    fault = kernel.add_fault(Down(), [link.a_to_b], start_ps=2 * US, until_ps=4 * US)
    kernel.run_until(3 * US)
    assert (a.port_up, b.port_up) == (0, 1)
    kernel.run_until(9 * US)
    assert a.port_up == 1
    assert [psn_of(f) for f in take_all(b)] == [0, 3]
    assert len(take_all(a)) == 4
    assert kernel.fault_report(fault).lost == 2


def test_losses_combine_and_follow_the_seed():
    received, totals = through([Loss(0.2), Loss(0.5)])
    assert 340 < len(received) < 460
    assert totals.lost == 1000 - len(received)
    assert through([Loss(0.2), Loss(0.5)])[0] == received != through([Loss(0.2), Loss(0.5)], seed=2)[0]


def test_each_direction_has_its_own_random_stream():
    def survivors(noise):
        with Kernel() as kernel:
            a, b, link = external_pair(kernel, limits=DEEP)
            kernel.add_fault(Loss(0.5), link, start_ps=0)
            for psn in range(100):
                for host in (a, b) if noise else (a,):
                    host.inject(0, 0, frame(psn))
            kernel.drain(50 * US)
            return take_all(b), take_all(a)

    forward, backward = survivors(noise=True)
    assert survivors(noise=False)[0] == forward != backward


def test_corruption_flips_one_bit():
    received, totals = through([Corrupt(0.5)], count=200)
    flips = [(int.from_bytes(f.data) ^ int.from_bytes(frame(n))).bit_count() for n, f in enumerate(received)]
    assert set(flips) == {0, 1}
    assert totals.corrupted == sum(flips)


def test_duplicates():
    received, _ = through([Duplicate(1.0)], count=2)
    assert [f.data for f in received] == [frame(0), frame(0), frame(1), frame(1)]


def test_the_lowest_rate_holds_and_delays_add_up():
    received, _ = through([Slow(10**10), Slow(25 * 10**9), Delay(US), Delay(2 * US)], count=2)
    assert [f.time_ps for f in received] == [4 * US + n * wire_time(1000, 10**10) for n in (1, 2)]


def test_a_random_delay_reorders():
    order = [psn_of(f) for f in through([Delay(US, 0.3)], count=100)[0]]
    assert order != sorted(order) == list(range(100))


def test_misuse_is_refused(kernel):
    a, b, link = external_pair(kernel)
    with pytest.raises(LabError, match="has a link already"):
        kernel.add_link(a, 0, b, 1, **CABLE)
    with pytest.raises(LabError, match="delay_ps must be from 1"):
        kernel.add_link(a, 1, b, 1, rate_bps=10**9, delay_ps=0)
    kernel.drain(US)
    with pytest.raises(LabError, match="once the kernel has run"):
        kernel.add_link(a, 1, b, 1, **CABLE)
    with pytest.raises(LabError, match="in the past"):
        kernel.add_fault(Down(), link, start_ps=0)
    with pytest.raises(LabError, match="in the past"):
        a.inject(0, 0, frame())
    with pytest.raises(LabError, match="probability must be from 0 to 1, not 2"):
        kernel.add_fault(Loss(2), link, start_ps=US)
    kernel.close()
    with pytest.raises(LabError, match="closed"):
        a.take()
