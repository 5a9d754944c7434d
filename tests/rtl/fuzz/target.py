"""A live QP, with requests outstanding in both directions, and the valid packets that it could get next."""

from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.verbs.attributes import Selection
from mrc_rtl.config import MTUS
from tests.rtl.benches.codec import Framing, Packet
from tests.rtl.benches.headers import (
    CE,
    Ack,
    Nack,
    Operation,
    Probe,
    Reason,
    Request,
    Response,
    Sack,
    Tseth,
    Write,
)
from tests.rtl.benches.memory import Region
from tests.rtl.fuzz.rig import Rig

_REQUESTS = 8
_RETRYABLE = [each for each in Reason if each != Reason.UNEXP_EVENT]
_KINDS = (Write, Ack, Sack, Nack, Probe, Request, Response)


def path_settings(rig: Rig, *, shared_window: bool = False) -> dict:
    """Random ones, of those that the QPs of a peer context have in common."""
    random = rig.random
    mtu = random.choice([256, *(each for each in MTUS if each <= rig.config.mtu)])
    nscc = Nscc.for_path(rate_bps=10**10, base_rtt=8000, mtu=mtu)
    return {
        "path_mtu": mtu,
        "congestion": nscc if shared_window else random.choice((nscc, FixedWindow(3 * mtu), FixedWindow())),
        "selection": random.choice(list(Selection)),
        "balance_planes": random.random() < 0.7,
        "scout_every": random.choice((0, 4)),
        "probe_period_ns": 20_000,
        "trim_nack_dest": random.random() < 0.5,
    }


class Target:
    """Each has settings of its own, and only some kinds of its packets are spoiled. Most wrong writes end a
    QP at once, so otherwise none would live to see much wrong feedback.

    With `shared`, it joins the peer context that has those settings.
    """

    def __init__(self, rig: Rig, region: Region, shared: dict | None = None) -> None:
        self._rig, self._region, self.shared = rig, region, shared
        self._random = random = rig.random
        self.spoiled_kinds = tuple(kind for kind in _KINDS if random.random() < 0.6)
        flags = ("dynamic_mpr", "timestamps", "service_time", "adaptive_timeout", "flow_control")
        self.peer = rig.connect(
            max_send_wr=_REQUESTS,
            mpr=random.randint(1, rig.context.attributes.max_mpr),
            timeout=random.randint(5, 10),
            exponential_retries=2,
            tail_probes=random.choice((0, 3)),
            **shared or path_settings(rig),
            **{name: random.random() < 0.5 for name in flags},
            **{
                name: -random.randint(1, 20) % (1 << 24)
                for name in ("sq_psn", "rq_psn")
                if random.random() < 0.3
            },
        )
        self.sends = 0
        """Those whose completion has not been seen."""
        self._send_queue = self._read_send_queue()

    def next_packets(self) -> list[Packet]:
        peer, random = self.peer, self._random
        if peer.address.version == 6:
            peer.framing = random.choice([each for each in Framing if each is not Framing.IPV4])
        packets = [*self._feedback(), *self._writes()]
        operation = peer.request(
            random.choice(list(Operation)),
            random.getrandbits(16),
            up=range(peer.route.ports),
            tseth=self._stamp(),
        )
        packets.append(random.choice((operation, peer.respond(operation), peer.probe(7, self._stamp()))))
        self._post()
        return packets

    def has_failed(self) -> bool:
        return self._rig.do(self.peer.qp.query()).failed

    def close(self) -> None:
        self._rig.disconnect(self.peer)
        assert self._read_send_queue() == self._send_queue

    def _feedback(self) -> list[Packet]:
        """For what the NIC has sent, of which some is lost, refused or marked."""
        peer, random = self.peer, self._random
        packets = peer.answer(peer.probes()[-2:])
        for sent in peer.collect():
            if isinstance(sent.body, Write) and (fate := random.random()) > 0.1:
                if fate < 0.25:
                    packets.append(peer.nack(sent, random.choice(_RETRYABLE)))
                else:
                    packets += peer.take([sent.but(first={"ecn": CE}) if fate > 0.8 else sent])
        return [*packets, peer.ack()]

    def _writes(self) -> list[Packet]:
        peer, random, region = self.peer, self._random, self._region
        packets = []
        # A refusal shuts out only the PSNs after it, so in a run that comes backwards each one is judged.
        backwards = random.random() < 0.2
        for _ in range(16 if backwards else random.randint(1, 3)):
            length, immediate = (random.randint(1, 200), None) if backwards else self._message()
            if immediate is not None:
                peer.qp.post_recv(0)
            offset = random.choice((0, region.size - length, random.randint(0, region.size - length)))
            packets += peer.write(region, offset, length, immediate=immediate, tseth=self._stamp())
        packets = packets[::-1] if backwards else random.sample(packets, len(packets))
        return [each.but(bth={"ar": 1}) if random.random() < 0.2 else each for each in packets]

    def _post(self) -> None:
        assert self._read_send_queue() == self._send_queue
        for _ in range(min(self._random.randint(1, 3), _REQUESTS - self.sends)):
            length, immediate = self._message()
            self.peer.post(length, offset=self._random.randrange(64), immediate=immediate)
            self.sends += 1
        self._send_queue = self._read_send_queue()

    def _message(self) -> tuple[int, int | None]:
        random, mtu = self._random, self.peer.settings.path_mtu
        length = random.choice((random.randrange(9), random.randrange(mtu), mtu, random.randrange(4 * mtu)))
        return length, random.getrandbits(32) if random.random() < 0.3 else None

    def _stamp(self) -> Tseth | None:
        return self._random.choice((None, Tseth(self._random.getrandbits(16))))

    def _read_send_queue(self) -> bytes:
        """The NIC only reads it, and it has no guard bytes to tell otherwise."""
        ring = self.peer.qp._ring
        return self._rig.memory.read_memory(ring.address, ring.size)
