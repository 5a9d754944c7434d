"""One NIC under cocotb, opened through the verbs, with random stalls on all its buses."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import asdict
from ipaddress import ip_address
from random import Random
from typing import Any

import cocotb
from cocotb.triggers import ClockCycles, Event
from cocotbext.axi import AxiStreamFrame

from mrc_host.addressing import Endpoint, PortMacs
from mrc_host.verbs import CompletionQueue, Context, ProtectionDomain, Status
from mrc_rtl.config import MTUS, Profile
from mrclab.check import Finding, Rule, Settings
from mrclab.check.monitor import MrcMonitor
from mrclab.check.settings import DSCP_NAMES
from mrclab.cosim.device import CocotbDevice
from mrclab.cosim.harness import NicHarness
from mrclab.packets import Nack, NackReason
from tests.rtl.benches.codec import Packet
from tests.rtl.benches.headers import STAMPS, TICK_NS, Request, Response, Write
from tests.rtl.benches.memory import GUARD_BYTES, GuardedMemory, Region
from tests.rtl.benches.monitor import Monitor
from tests.rtl.benches.peer import DSCP, Peer

_WATCHED_IDLE_CYCLES = 4
"""Before time jumps, the monitor sees this many cycles in which nothing may happen."""


class Bench:
    """`start_ns` is the NIC's time at the start. The deadline is in cycles, because idle time costs none."""

    def __init__(
        self,
        dut: Any,
        profile: Profile,
        seed: str,
        *,
        stalls: float = 0.2,
        start_ns: int = 0,
        deadline_cycles: int = 50_000,
        ipv4: bool = False,
        announce_period_ns: int = 0,
        p_key: int = 0x9ABC,
        respond_on_evs: bool = False,
    ) -> None:
        address = ip_address("198.51.100.254" if ipv4 else "fd00:1:2:3:4:5:6:7")
        self.config = config = profile.config
        mac, gateway = 0x02_11_22_33_44_55, 0x02_AA_BB_CC_DD_EE
        # The last port is left out, and so has the NIC's own addresses.
        ports = tuple(PortMacs(mac + (n << 32), gateway + (n << 8)) for n in range(1, config.ports))
        self.endpoint = Endpoint(
            address, mac, gateway, DSCP, 4971, announce_period_ns, ports, p_key, respond_on_evs
        )
        self.random = Random(seed)
        self.memory = GuardedMemory(base=(1 << config.address_bits) - (1 << 24))
        self.harness = NicHarness(
            dut,
            config,
            profile.clock_hz,
            self.memory,
            memory_latency_ps=6 * 10**12 // profile.clock_hz,
            stalls=stalls,
            seed=self.random.getrandbits(32),
            deadline_ns=None,
            now_offset_ns=start_ns,
        )
        self.device = CocotbDevice(self.harness)
        self.sent: list[Packet] = []
        """Every packet that has left the NIC."""
        self._peers: dict[int, Peer] = {}
        self._deadline_cycles = deadline_cycles
        self._quiet = Event()
        self._monitor = Monitor(dut)
        settings = Settings(
            ports=[self.endpoint.udp_port],
            dscp={name: [asdict(DSCP)[name]] for name in DSCP_NAMES},
            mtus=[each for each in MTUS if each <= config.mtu],
        )
        self._checker = MrcMonitor(settings, strict=False)

    async def start(self) -> None:
        await self.harness.reset()
        cocotb.start_soon(self._run_clock())
        self.context = await Context.open(self.device, self.endpoint, seed=self.random.getrandbits(16))
        self.pd = self.context.alloc_pd()
        self.cq = self.context.create_cq(128)
        self.source = self.region(72 * 1024, remote_write=False)

    async def finish(self) -> None:
        await self.settle()
        self.memory.check()
        self._checker.finish()
        findings = [str(each) for each in self._checker.findings if not self._is_known(each)]
        assert not findings, "\n".join(findings[:3])

    async def connect(self, **settings: Any) -> Peer:
        """A QP and its scripted peer. `settings` are those of `Peer`."""
        peer = Peer(self, 0x8A1234 + 0x10101 * len(self._peers), **settings)
        self._peers[peer.number] = peer
        await self.context.flush()
        return peer

    def leave_one_row(self) -> None:
        """So that a new QP takes the place of the one before it."""
        for _ in range(self.config.qps - 1):
            self.pd.create_qp(self.cq, max_send_wr=1)

    def region(
        self, size: int, *, offset: int = 0, remote_write: bool = True, pd: ProtectionDomain | None = None
    ) -> Region:
        """Random bytes at `offset` in a page, between guard bytes. It is in force after `settle`."""
        buffer = self.memory.guarded(self.random.randbytes(size + 2 * GUARD_BYTES), offset)
        mr = (pd or self.pd).reg_mr(buffer, remote_write=remote_write)
        return Region(buffer.address, size, mr.key, mr)

    def expect_placed(self, packets: Iterable[Packet]) -> None:
        for packet in packets:
            if packet.payload:
                self.memory.expect(packet.body.address, packet.payload)

    def send(self, *frames: Packet | bytes) -> None:
        """Bytes go to the last port. A packet for the NIC's MAC gets the MAC of the port that it names."""
        for frame in frames:
            port = self.config.ports - 1
            if isinstance(frame, Packet):
                port = frame.port
                if frame.ethernet.destination == self.endpoint.mac:
                    frame = frame.but(ethernet={"destination": self.endpoint.macs(port).mac})
            self._checker.received(bytes(frame))
            self.harness.rx.send_nowait(AxiStreamFrame(bytes(frame), tid=port))

    def set_ports(self, *, full: Iterable[int] = (), down: Iterable[int] = ()) -> None:
        everyone = (1 << self.config.ports) - 1
        self.harness.port_room = everyone - sum(1 << port for port in full)
        up = everyone - sum(1 << port for port in down)
        if up != self.harness.port_up:
            self.harness.port_up = up
            self._monitor.link_changed()

    @asynccontextmanager
    async def holding(self, channel: Any) -> AsyncIterator[None]:
        """One of the harness's channels stands still, and the others run without stalls."""
        stalls, self.harness.stalls = self.harness.stalls, 0
        await self.cycles(2)
        channel.pause = True
        await self.cycles(2)
        yield
        channel.pause, self.harness.stalls = False, stalls

    @property
    def now_ns(self) -> int:
        return self.harness.now_ns

    def ticks_since(self, timestamp: int, time_ns: int) -> int:
        """From a timestamp of the NIC to a time of the bench."""
        return ((time_ns + self.harness.now_offset_ns) // TICK_NS - timestamp) % STAMPS

    async def cycles(self, count: int) -> None:
        await ClockCycles(self.harness.clock.signal, count)

    async def settle(self) -> None:
        """Until the NIC has done all that it can without another input or a timeout."""
        self._quiet.clear()
        await self._quiet.wait()

    async def sleep(self, nanoseconds: int) -> None:
        await self.harness.clock.until(self.harness.clock.time_ps + 1000 * nanoseconds)
        await self.settle()

    async def completions(self, cq: CompletionQueue | None = None) -> list[tuple[int, Status]]:
        return [(each.wr_id, each.status) for each in await (cq or self.cq).poll()]

    async def drops(self) -> dict[str, int]:
        """The drop counters that are not zero."""
        counters = (await self.context.counters()).items()
        return {name.removeprefix("drop_"): n for name, n in counters if n and name.startswith("drop_")}

    async def _run_clock(self) -> None:
        harness, monitor, idle_cycles = self.harness, self._monitor, 0
        while harness.cycles < self._deadline_cycles:
            await harness.cycle()
            monitor.check()
            if not harness.tx.empty():
                self._take(harness.tx.recv_nowait(compact=False))
            idle_cycles = idle_cycles + 1 if not self.device.busy and harness.quiet else 0
            if idle_cycles:
                self._quiet.set()
            if idle_cycles > _WATCHED_IDLE_CYCLES and harness.clock.appointment_ps is not None:
                await harness.clock.skip(harness.wake_ps)
                idle_cycles = 0
        raise TimeoutError(f"The case was still running after {self._deadline_cycles} cycles")

    def _take(self, frame: AxiStreamFrame) -> None:
        size = sum(frame.tkeep)
        assert all(frame.tkeep[:size]), "tkeep has a gap"
        assert len(frame.tkeep) - size < self.config.beat_bytes, "the last beat is empty"
        (port,), (is_control,) = set(frame.tdest), set(frame.tuser)
        raw = bytes(frame.tdata[:size])
        self._checker.sent(raw)
        packet = Packet.parse(raw, port, self.now_ns)
        assert raw == bytes(packet), f"the padding or the iCRC is wrong in {packet}"
        assert is_control == (not isinstance(packet.body, Write))
        self._addressee(packet).accept(packet)
        self.sent.append(packet)

    def _is_known(self, finding: Finding) -> bool:
        """The breach after a bus error, which docs/conformance.md lists."""
        header = finding.packet.header
        unexpected = isinstance(header, Nack) and header.reason == NackReason.UNEXPECTED_EVENT
        return unexpected and finding.rule is Rule.ECHO

    def _addressee(self, packet: Packet) -> Peer:
        if not isinstance(packet.body, Request | Response):
            return self._peers[packet.bth.qp]
        return next(peer for peer in self._peers.values() if int(peer.address) == packet.inner.destination)
