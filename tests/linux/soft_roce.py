"""Our RoCE QP on h0, connected through the fabric to a Soft-RoCE QP in the guest, which is h1."""

import random
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from scapy.contrib.roce import AETH, BTH
from scapy.layers.l2 import Ether

from mrc_host.verbs import Status, WriteRequest
from mrc_rtl.layouts.registers import MAX_TIMEOUT, RETRY_FOREVER
from mrclab import scenario
from mrclab.cluster import BareCluster
from mrclab.experiment.engine import Engine
from mrclab.kernel import PortLimits
from tests.hostsw.pair import FABRIC, SIZE, Side
from tests.hostsw.test_roce import NIC, ROCE
from tests.linux.guest import PATIENCE_S

PSNS = 1 << 24
_STEP_NS = 10_000
_ECT = 0b10


class Completion(NamedTuple):
    wr_id: int
    status: Status
    immediate: int | None = None
    byte_len: int | None = None
    """These two are for a receive."""


class Packet(NamedTuple):
    opcode: int
    psn: int
    syndrome: int | None


class End:
    """What both ends have. Each region starts with random bytes of its own."""

    def __init__(self, name, first_psn):
        self.first_psn, self.initial = first_psn, random.Random(name).randbytes(SIZE)
        self.completions = []
        self.sent, self.lost = [], []
        """Packets, as the guest's cable saw them."""
        self.to_lose = []
        """Predicates. Each takes the first packet from this end that it matches off the cable."""
        self.corrupts = False
        """Such a packet arrives after all, with a bit of its payload flipped."""

    def psn(self, nth):
        return (self.first_psn + nth) % PSNS

    def carry(self, frame):
        """What the cable delivers of a frame from this end, if anything."""
        bth = Ether(frame)[BTH]
        packet = Packet(bth.opcode, bth.psn, bth[AETH].syndrome if AETH in bth else None)
        self.sent.append(packet)
        for matches in self.to_lose:
            if matches(packet):
                self.to_lose.remove(matches)
                self.lost.append(packet)
                return frame[:-9] + bytes([frame[-9] ^ 1]) + frame[-8:] if self.corrupts else None
        return frame


class Ours(End):
    def __init__(self, cluster):
        super().__init__("ours", PSNS - 5)
        self.side = side = Side(cluster, 0)
        self._cq = side.context.create_cq(32)
        self.qp = side.pd.create_qp(self._cq, max_send_wr=16)
        self.qp_num, self.address, self.key = self.qp.qp_num, side.region.address, side.region.key
        self._solicited = False
        side.device.write_memory(self.address, self.initial)

    def connect(self, peer, mtu, timeouts):
        attributes = self.side.attributes(
            peer,
            evs=self.side.cluster.plan.single_path(1, 50_000),
            roce=ROCE,
            sq_psn=self.first_psn,
            rq_psn=peer.first_psn,
            path_mtu=mtu,
            timeout=8 if timeouts else MAX_TIMEOUT,
            exponential_retries=RETRY_FOREVER,
        )
        self.qp.connect(attributes)
        self.side.do(self.side.context.flush())

    def post_write(self, wr_id, offset, length, remote_address, rkey, immediate=None, solicited=False):
        source = {"address": self.address + offset, "length": length, "lkey": self.key}
        target = {"remote_address": remote_address, "rkey": rkey}
        self.qp.post_send(
            WriteRequest(wr_id=wr_id, immediate=immediate, solicited=solicited, **source, **target)
        )

    def post_receive(self, wr_id):
        self.qp.post_recv(wr_id)
        self.side.do(self.side.context.flush())

    def poll(self):
        for each in self.side.do(self._cq.poll()):
            received = (each.immediate, each.byte_len) if each.receive else ()
            self.completions.append(Completion(each.wr_id, each.status, *received))
            self._solicited |= each.solicited

    def was_solicited(self):
        return self._solicited

    def memory(self):
        return self.side.do(self.side.device.read_memory(self.address, SIZE))


class Linux(End):
    """Speaks to verbs.c."""

    def __init__(self, guest, plan):
        super().__init__("linux", PSNS - 7)
        self._guest, self._plan = guest, plan
        (own,) = self._ask(f"verbs {_gid(plan.address(1))} {SIZE}; echo status $?")
        self.qp_num, self.address, self.key = map(int, own.split())
        self._ask("load", self.initial)

    def close(self):
        self._ask("quit || echo status 0")  # if the program has failed, the shell reads this

    def connect(self, peer, mtu, timeouts):
        traffic_class = self._plan.code_points.lossless << 2 | _ECT
        timeout = 16 if timeouts else 0  # 268 ms, or never
        far = f"{_gid(self._plan.address(0))} {peer.qp_num}"
        self._ask(f"connect {far} {self.first_psn} {peer.first_psn} {mtu} {traffic_class} {timeout}")

    def post_write(self, wr_id, offset, length, remote_address, rkey, immediate=None, solicited=False):
        places = f"{self.address + offset} {length} {remote_address} {rkey}"
        self._ask(f"write {wr_id} {places} {-1 if immediate is None else immediate} {solicited:d}")

    def post_receive(self, wr_id):
        self._ask(f"receive {wr_id}")

    def poll(self):
        for line in self._ask("poll"):
            *numbers, status = line.split(maxsplit=3)
            wr_id, byte_len, immediate = map(int, numbers)
            received = (immediate, byte_len) if immediate >= 0 else ()
            self.completions.append(Completion(wr_id, Status[status.upper().replace(" ", "_")], *received))

    def was_solicited(self):
        return self._ask("solicited") == ["1"]

    def memory(self):
        self._guest.tell("dump")
        data = self._guest.read(SIZE)
        self._guest.answer()
        return data

    def _ask(self, line, data=b""):
        self._guest.tell(line, data)
        return self._guest.answer()


class Connection:
    def __init__(self, guest, engine, cluster, ours, linux):
        self._guest, self._engine, self._cluster = guest, engine, cluster
        self.ours, self.linux = ours, linux

    def until(self, done):
        """Each step of simulated time waits for the guest to answer a poll, so a slow guest slows both."""
        deadline, port = time.monotonic() + PATIENCE_S, self._engine.guest_port
        while not done():
            assert time.monotonic() < deadline, (self.ours.sent[-5:], self.linux.sent[-5:])
            self._cluster.sleep(_STEP_NS)
            while arrived := port.take():
                if frame := self.ours.carry(arrived.data):
                    self._guest.send(frame)
            self.ours.poll()
            self.linux.poll()
            while sent := self._guest.receive(0.002):
                if frame := self.linux.carry(sent):
                    port.inject(self._cluster.now_ps, ROCE.port, frame)

    def completions(self, end, count):
        self.until(lambda: len(end.completions) >= count)
        return end.completions


class _GuestAsHost(Engine):
    def add_host(self, number, capture):
        if number == 0:
            return super().add_host(number, capture)
        limits = PortLimits(receive_bytes=SIZE)  # more than arrives in a step
        self.guest_port = self.kernel.add_external_host(ports=FABRIC["planes"], limits=limits)
        return self.guest_port, None


@contextmanager
def connected(guest, ip, mtu, timeouts):
    """Both ends' PSNs wrap within their first few packets. Without `timeouts`, only a NAK brings a resend."""
    engine = _GuestAsHost(scenario.parse({"fabric": FABRIC | {"routing": "ecmp", "ip": ip}, "nic": NIC}))
    with ExitStack() as stack:
        cluster = stack.enter_context(BareCluster(engine))
        plan = cluster.plan
        mac, gateway = plan.endpoint(1).macs(ROCE.port)
        stack.enter_context(guest.interface(mac, {plan.address(0): gateway}))
        flags = "nodad" if ip == 6 else ""
        guest.ip(f"address add {plan.address(1)}/{plan.hosts.prefixlen} dev eth0 {flags}")
        guest.run("rdma link add rxe0 type rxe netdev eth0")
        stack.callback(guest.run, "rdma link delete rxe0")
        ours, linux = Ours(cluster), Linux(guest, plan)
        stack.callback(linux.close)
        ours.connect(linux, mtu, timeouts)
        linux.connect(ours, mtu, timeouts)
        yield Connection(guest, engine, cluster, ours, linux)


def _gid(address):
    return address if address.version == 6 else f"::ffff:{address}"
