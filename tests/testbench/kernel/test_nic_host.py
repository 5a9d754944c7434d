"""The buses of a Verilated NIC, and the scheduler of its host's program."""

import asyncio
import itertools

import pytest

from mrc_host.device import Device
from mrclab.errors import LabError
from mrclab.kernel import Down, Ending, SimBuffer, SimDevice, scheduler
from tests.testbench.kernel import stand_ins as s
from tests.testbench.kernel.stand_ins import CABLE, CLOCK_HZ, CYCLE, NS, US, frame, nic, point, send

TURNAROUND_NS = 16
"""The four cycles that a program's read waits for the bus."""


@pytest.fixture
def host(kernel):
    return kernel.add_host(nic(), clock_hz=CLOCK_HZ)


async def sleep_until(device, time_ns):
    while await device.wait(time_ns):
        pass


def test_the_device_has_the_whole_interface():
    assert {name for name in dir(Device) if not name.startswith("_")} <= set(dir(SimDevice))


@pytest.mark.parametrize(("width", "address_bits"), [(64, 32), (512, 64), (1024, 64)])
def test_bytes_go_from_memory_to_memory(kernel, width, address_bits):
    a, b = (kernel.add_host(nic(width, address_bits), clock_hz=CLOCK_HZ) for _ in range(2))
    kernel.add_link(a, 1, b, 1, **CABLE)
    source, sink = a.allocate_source(3 * 4096 + 77, 9), b.allocate_sink(3 * 4096 + 77, 9)
    stride = min(4096, 32 * width)
    send(a.device, source, port=1, stride=stride)

    async def receive():
        point(b.device, s.DESTINATION, sink.address)
        frames = 0
        while frames * stride < sink.size and await b.device.wait():
            frames += len(b.device.interrupts_ns)
        return await b.device.read(s.LAST_PORT), await b.device.read(s.ERRORS)

    assert kernel.run({b: receive()}).results == {b: (1, 0)}
    assert b.sink_report(sink).verified
    # One more cycle for the stand-in to register its interrupt.
    assert b.device.interrupts_ns[-1] * NS == b.sink_report(sink).last_placed_ps + 500 * NS + CYCLE


def test_a_read_has_the_latency_of_memory_and_then_a_beat_per_cycle(kernel):
    a, b = (
        kernel.add_host(nic(), clock_hz=CLOCK_HZ, memory_latency_ps=200 * NS),
        kernel.add_external_host(ports=1),
    )
    kernel.add_link(a, 0, b, 0, **CABLE)
    send(a.device, a.allocate_source(4096, 1))
    kernel.drain(9 * US)
    # Three register writes, the read's latency, then 64 beats.
    assert b.take().time_ps == 3 * CYCLE + 200 * NS + 64 * CYCLE + s.wire_time(4096) + US


def test_stray_accesses_are_answered_with_errors(kernel, host):
    kernel.add_link(host, 0, host, 1, **CABLE)
    send(host.device, SimBuffer(0x5000, 100))
    kernel.drain(9 * US)
    assert kernel.run({host: host.device.read(s.ERRORS)}).results[host] == 4
    report = host.report()
    assert (report.stray_reads, report.first_stray_read, report.stray_writes) == (2, 0x5000, 2)


def test_a_nic_that_stalls_its_stream_loses_nothing(kernel, host):
    peer = kernel.add_external_host(ports=1)
    kernel.add_link(host, 0, peer, 0, **CABLE)
    buffer = host.allocate(1000)
    point(host.device, s.DESTINATION, buffer.address)
    host.device.write(s.STOP, 1)
    peer.inject(0, 0, frame())
    kernel.drain(5 * US)
    assert host.read_memory(buffer.address, 1000) == bytes(1000)
    host.device.write(s.STOP, 0)
    kernel.drain(US)
    assert host.read_memory(buffer.address, 1000) == frame()


def test_a_store_does_not_overtake_register_writes_but_the_host_sees_it(kernel, host):
    peer = kernel.add_external_host(ports=1)
    kernel.add_link(host, 0, peer, 0, **CABLE)
    buffer = host.allocate(64)

    async def program(device):
        send(device, buffer)
        device.write(s.STOP, 0)  # accepted only when the frame has gone
        device.write_memory(buffer.address, b"later")
        return await device.read_memory(buffer.address + 1, 5)

    assert kernel.run({host: program(host.device)}).results[host] == b"ater\0"
    kernel.drain(5 * US)
    assert (peer.take().data, host.read_memory(buffer.address, 5)) == (bytes(64), b"later")


def test_the_nic_sees_its_ports(kernel, host):
    link = kernel.add_link(host, 0, host, 1, **CABLE)
    assert kernel.run({host: host.device.read(s.PORTS)}).results[host] == 0b11_11
    kernel.add_fault(Down(), [link.a_to_b], start_ps=kernel.now_ps)
    assert kernel.run({host: host.device.read(s.PORTS)}).results[host] == 0b11_10


@pytest.mark.parametrize("offset", [0, (1 << 40) - 500])
def test_an_idle_nic_sleeps_until_its_alarm(kernel, offset):
    host = kernel.add_host(nic(), clock_hz=CLOCK_HZ, now_offset_ns=offset)

    async def program(device):
        device.write(s.TIMER, 10**9)
        await device.wait()
        return device.interrupts_ns[0], device.now_ns, await device.read(s.TIMER)

    raised, woke, now = kernel.run({host: program(host.device)}).results[host]
    assert (raised, woke, now) == (10**9 + 4, raised + 1000, (offset + woke + TURNAROUND_NS) % (1 << 32))
    assert kernel.nic_cycles < 20


def test_deadlines_are_exact_and_lose_no_interrupt(kernel, host):
    async def program(device):
        device.write(s.TIMER, 100)
        seen = [(await device.wait(500), device.now_ns), (await device.wait(), device.now_ns)]
        return [*seen, (await device.wait(0), device.now_ns), device.interrupts_ns]

    results = kernel.run({host: program(host.device)}).results
    assert results[host] == [(False, 500), (True, 1104), (False, 1104), []]


def test_hosts_resume_in_order_of_time_and_host(kernel):
    hosts, turns = [kernel.add_host(nic(), clock_hz=CLOCK_HZ) for _ in range(3)], []

    async def program(host):
        for _ in range(30):
            await host.device.wait(host.device.now_ns + 100 * (3 - host.index))
            turns.append((host.device.now_ns, host.index))

    assert kernel.run({host: program(host) for host in reversed(hosts)}).ending is Ending.DONE
    assert turns == sorted(turns)
    assert len(turns) == 90


def test_runs_follow_each_other_however_they_end(kernel, host):
    device, seen = host.device, []
    assert kernel.run({host: device.wait()}).ending is Ending.QUIET
    outcome = kernel.run(
        {host: sleep_until(device, 10**6)}, stop_ps=7 * US, progress=lambda *at: seen.append(at)
    )
    assert (outcome.ending, outcome.results, seen[-1]) == (Ending.STOP_TIME, {}, (7 * US, 0))
    # The answer to an abandoned read must not reach the next program.
    assert kernel.run({host: device.read(s.TIMER)}, stop_ps=7 * US + 1).ending is Ending.STOP_TIME
    outcome = kernel.run({host: device.read(s.ERRORS)})
    assert (outcome.ending, outcome.results) == (Ending.DONE, {host: 0})


def test_the_kernel_outlives_an_interrupted_run(kernel, host):
    other = kernel.add_host(nic(), clock_hz=CLOCK_HZ)

    async def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kernel.run({host: interrupted(), other: other.device.wait()})
    assert kernel.run({other: other.device.read(s.TIMER)}).results == {other: 1000 + TURNAROUND_NS}


@pytest.mark.parametrize("pause", range(8))
def test_ctrl_c_can_come_at_any_pause(kernel, host, monkeypatch, pause):
    monkeypatch.setattr(scheduler, "_SLICE_NS", 0)
    kernel.add_link(host, 0, host, 1, **CABLE)
    sink, pauses = host.allocate_sink(40_000, 1), itertools.count()
    point(host.device, s.DESTINATION, sink.address)
    send(host.device, host.allocate_source(40_000, 1))

    def progress(*_):
        if next(pauses) == pause:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kernel.run({host: sleep_until(host.device, 10**6)}, progress=progress)
    assert kernel.run({host: sleep_until(host.device, 10**6)}).ending is Ending.DONE
    assert host.sink_report(sink).verified


@pytest.mark.parametrize(
    ("register", "value", "message"),
    [
        (s.ERRORS, 0, r"NIC model stopped at .*mrc_nic\.v"),
        (0x100, 0, "refused an access to register 0x100"),
        (s.SEND, 8192, "crosses 4 KiB"),
    ],
)
def test_a_failing_nic_is_an_error_and_not_a_crash(kernel, host, register, value, message):
    host.device.write(register, value)
    with pytest.raises(LabError, match=message):
        kernel.drain(US)
    with pytest.raises(LabError, match="cannot go on"):
        kernel.drain(US)


def test_a_program_may_await_only_its_own_device(kernel, host):
    other = kernel.add_host(nic(), clock_hz=CLOCK_HZ)
    with pytest.raises(LabError, match="only its own device"):
        kernel.run({host: other.device.wait()})
    with pytest.raises(LabError, match="not its own device"):
        kernel.run({host: asyncio.sleep(0)})
