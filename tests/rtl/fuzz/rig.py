"""One NIC in the kernel, with all its ports cabled to the test. It stands in for the benches' `Bench`, as far
as their `Peer` needs one to make packets and to check them.
"""

from ipaddress import ip_address
from itertools import count
from random import Random

from mrc_host.addressing import Endpoint
from mrc_host.verbs import Context
from mrc_rtl.layouts.registers import Counter, Register
from mrclab.kernel import Kernel, NicModel, PortLimits
from mrclab.kernel.nodes import Host
from mrclab.packets import Opcode, decode
from tests.rtl.benches.bench import Bench
from tests.rtl.benches.codec import Packet
from tests.rtl.benches.headers import PSNS
from tests.rtl.benches.memory import Guards
from tests.rtl.benches.peer import DSCP, Peer

_PATIENCE_CYCLES = 1_000_000
"""A NIC that works for so long on one thing hangs."""
_STEP_CYCLES = 256
# The shell drops nothing, so that every frame is the core's to deal with.
_ROOMY = PortLimits(control_bytes=1 << 30, receive_bytes=1 << 30)


class _Memory(Guards, Host):
    @property
    def strays(self):
        report = self.report()
        return [hex(each) for each in (report.first_stray_read, report.first_stray_write) if each is not None]


class Rig:
    region, expect_placed = Bench.region, Bench.expect_placed

    def __init__(self, kernel: Kernel, profile, seed: str, *, ipv4: bool) -> None:
        self.kernel, self.config, self.random = kernel, profile.config, Random(seed)
        self._cycle_ps = cycle_ps = 10**12 // profile.clock_hz
        # Stalls are long enough to fill the receive buffer.
        self._nic = kernel.add_host(
            NicModel.build(self.config),
            clock_hz=profile.clock_hz,
            memory_latency_ps=20 * cycle_ps,
            stall_share=0.15,
            stall_ps=400 * cycle_ps,
            limits=_ROOMY,
        )
        self._wire = kernel.add_external_host(ports=self.config.ports, limits=_ROOMY)
        for port in range(self.config.ports):
            kernel.add_link(self._nic, port, self._wire, port, rate_bps=profile.rate_bps, delay_ps=500_000)
        self.memory = _Memory(self._nic.native, self._nic.index)
        self.frames_sent = 0
        self._peers: dict[int, Peer] = {}
        self._numbers = count(0x10000)

        address = ip_address("198.51.100.254" if ipv4 else "fd00:1:2:3:4:5:6:7")
        self.endpoint = Endpoint(address, 0x02_11_22_33_44_55, 0x02_AA_BB_CC_DD_EE, DSCP)
        self.context = self.do(Context.open(self._nic.device, self.endpoint))
        self.pd, self.cq = self.context.alloc_pd(), self.context.create_cq(1024)
        self.source = self.region(8 * self.config.mtu, remote_write=False)

    def do(self, program):
        """Run host software to its end."""
        limit_ps = self.kernel.now_ps + _PATIENCE_CYCLES * self._cycle_ps
        results = self.kernel.run({self._nic: program}, stop_ps=limit_ps).results
        assert self._nic in results, f"{program.__qualname__} never ends"
        return results[self._nic]

    def connect(self, **settings) -> Peer:
        peer = Peer(self, next(self._numbers), **settings)
        self._peers[peer.number] = peer
        self.do(self.context.flush())
        return peer

    def disconnect(self, peer: Peer) -> None:
        self.do(peer.qp.destroy())
        del self._peers[peer.number]

    def send(self, port: int, frame: bytes) -> None:
        self._wire.inject(self.kernel.now_ps, port, frame)
        self.frames_sent += 1

    def wait(self, cycles: int) -> None:
        self._run_until(self.kernel.now_ps + cycles * self._cycle_ps)

    def catch_up(self) -> None:
        """Until the NIC has taken in every frame so far."""
        counter = Register.COUNTERS + 4 * Counter.FRAMES_RECEIVED
        for _ in range(_PATIENCE_CYCLES // _STEP_CYCLES):
            self.wait(_STEP_CYCLES)
            if (received := self.do(self._nic.device.read(counter))) == self.frames_sent:
                return
        raise AssertionError(f"the NIC has taken in {received} of {self.frames_sent} frames")

    def settle(self, *, horizon_ns: int | None = None) -> None:
        """Until the NIC's clock has stopped, and no timer is set: at all, or for that long."""
        began = self.kernel.nic_cycles
        self.wait(1)
        while (due_ps := self.kernel.next_due_ps) is not None:
            if horizon_ns and due_ps > self.kernel.now_ps + 1000 * horizon_ns:
                return
            assert self.kernel.nic_cycles - began < _PATIENCE_CYCLES, "the NIC does not go idle"
            self._run_until(max(due_ps, self.kernel.now_ps) + _STEP_CYCLES * self._cycle_ps)

    def _run_until(self, time_ps: int) -> None:
        """Whatever it has been sent, the NIC sends only sound packets, and no data but what was posted."""
        self.kernel.run_until(time_ps)
        while frame := self._wire.take():
            packet = decode(frame.data)
            assert packet and packet.icrc_ok and packet.header, f"the NIC sent {frame.data.hex()}"
            if packet.opcode != Opcode.ENDPOINT_RESPONSE and (peer := self._peers.get(packet.qp)):
                # The ports' queues reorder, so the peer is told to expect this PSN.
                peer.first_transmissions = (packet.psn - peer.first_psn) % PSNS + packet.rtx
                peer.accept(Packet.parse(frame.data, frame.port))
