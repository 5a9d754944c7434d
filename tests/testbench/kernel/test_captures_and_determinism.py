import random
import resource
from dataclasses import replace

import pytest
from scapy.utils import RawPcapNgReader

from mrclab.errors import LabError
from mrclab.kernel import Corrupt, Delay, Down, Duplicate, Kernel, Loss, scheduler
from tests.testbench.kernel import stand_ins as s
from tests.testbench.kernel.stand_ins import CABLE, CLOCK_HZ, NS, US, frame, nic, point, send, wire_time


def test_a_capture_has_ports_directions_and_nanoseconds(kernel, tmp_path):
    host = kernel.add_external_host(ports=2, capture=tmp_path / "h0.pcapng")
    kernel.add_link(host, 0, host, 1, **CABLE)
    start = 5 * 10**12 + 7 * NS
    host.inject(start, 1, frame(length=201))
    kernel.drain(start + 5 * US)
    with RawPcapNgReader(str(tmp_path / "h0.pcapng")) as reader:
        seen = [(data, m.ifname, m.direction, m.tsresol, m.tshigh << 32 | m.tslow) for data, m in reader]
    assert seen == [
        (frame(length=201), b"port1", 2, 10**9, start // NS),
        (frame(length=201), b"port0", 1, 10**9, (start + wire_time(201) + US) // NS),
    ]


def test_captures_are_streamed_and_need_no_open_file(kernel, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        for n in range(200):
            host = kernel.add_external_host(ports=2, capture=tmp_path / f"h{n}.pcapng")
            kernel.add_link(host, 0, host, 1, **CABLE)
            for _ in range(10):
                host.inject(0, 0, frame(length=4000))
        kernel.run_until(9 * US)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert sum(path.stat().st_size > 50_000 for path in tmp_path.iterdir()) == 200


def test_a_capture_that_cannot_be_written_is_named(kernel, tmp_path):
    with pytest.raises(LabError, match=r"cannot write .*h0\.pcapng: No such file"):
        kernel.add_external_host(ports=1, capture=tmp_path / "missing/h0.pcapng")


def busy_fabric(directory, step_ps=None, **options):
    """Eight NICs that send at random through one faulty switch. Returns all that can be observed."""
    directory.mkdir()
    with Kernel(seed=3, **options) as kernel:
        switch = kernel.add_switch(s.switch_ops(), None, latency_ps=70 * NS)
        hosts = [kernel.add_host(nic(), clock_hz=CLOCK_HZ, capture=directory / f"h{n}") for n in range(8)]
        links = [
            kernel.add_link(h, 0, switch, n, rate_bps=10**10, delay_ps=333 * NS) for n, h in enumerate(hosts)
        ]
        everywhere = [direction for link in links for direction in link]
        faults = [kernel.add_fault(Down(), links[2], start_ps=9 * US, until_ps=30 * US)]
        for fault in Loss(0.05), Duplicate(0.05), Delay(2 * US, 0.1):
            faults.append(kernel.add_fault(fault, everywhere, start_ps=0))
        faults.append(kernel.add_fault(Corrupt(0.2), [link.b_to_a for link in links], start_ps=0))
        turns = []

        async def program(host):
            rng, device = random.Random(host.index), host.device
            point(device, s.DESTINATION, device.allocate(1 << 20).address)
            for _ in range(40):
                data = frame(rng.randrange(9), length=rng.randrange(130, 4096), port=rng.randrange(8))
                buffer = device.allocate(len(data))
                device.write_memory(buffer.address, data)
                send(device, buffer)
                device.write(s.TIMER, rng.randrange(5000))
                await device.wait(device.now_ns + rng.randrange(3000))
                ports = await device.read(s.PORTS) if rng.random() < 0.3 else None
                turns.append((host.index, device.now_ns, device.interrupts_ns, ports))

        programs = {host: program(host) for host in hosts}
        if step_ps:
            kernel.start(programs)
            while kernel.running:
                kernel.run_until(kernel.now_ps + step_ps)
        else:
            kernel.run(programs)
            kernel.run({hosts[0]: wait_forever(hosts[0].device)})
        seen = {"end": kernel.now_ps, "turns": turns}
        kernel.drain(500 * US - kernel.now_ps)
        seen["reports"] = kernel.totals(), [kernel.fault_report(fault) for fault in faults]
        seen["cuts"] = kernel.cut_packets()
        seen["hosts"] = [replace(host.report(), cycles=0) for host in hosts]
        seen["captures"] = [path.read_bytes() for path in sorted(directory.iterdir())]
        return seen, kernel.nic_cycles


async def wait_forever(device):
    while True:
        await device.wait()


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    seen, cycles = busy_fabric(tmp_path_factory.mktemp("reference") / "run")
    assert seen["reports"][0].lost > 20
    return seen, cycles


@pytest.mark.parametrize("threads", [2, 16])
def test_threads_change_nothing(reference, tmp_path, threads):
    assert busy_fabric(tmp_path / "run", threads=threads) == reference


def test_idle_skipping_changes_only_the_cycle_count(reference, tmp_path):
    seen, cycles = busy_fabric(tmp_path / "run", skip_idle=False)
    assert seen == reference[0]
    assert cycles == 8 * 500 * US // s.CYCLE > 10 * reference[1]


def test_wall_clock_slices_change_nothing(reference, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "_SLICE_NS", 0)
    assert busy_fabric(tmp_path / "run") == reference


def test_small_steps_change_nothing(reference, tmp_path):
    seen, _ = busy_fabric(tmp_path / "run", step_ps=7 * NS + 1)
    assert seen | {"end": None} == reference[0] | {"end": None}
