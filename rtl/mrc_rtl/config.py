"""Build parameters of the NIC, and the named profiles."""

from dataclasses import dataclass

MTUS = (256, 512, 1024, 2048, 4096, 8192)
"""8192 is for jumbo fabrics, and is not standard: InfiniBand's path MTUs end at 4096."""
MAX_MESSAGE_BYTES = 1 << 31
MAX_PORTS = 16
MAX_EVS = 256
MAX_TENANTS = 32


@dataclass(frozen=True, kw_only=True)
class NicConfig:
    """Everything that is fixed when the NIC is built. The sizes from `qps` to `rx_buffer` are of memories."""

    width: int
    """Bits in a beat of the Ethernet streams and of the memory bus."""
    ports: int = 8
    """Ethernet ports, one for each plane. A port without a cable is simply down."""
    qps: int = 64
    contexts: int = 64
    """Peer contexts: destinations with a window and paths of their own. At most `qps` are built."""
    window: int = 512
    """PSNs that a QP can track beyond its oldest hole, as requester and as responder."""
    evs: int = MAX_EVS
    """Paths of one QP over all its ports."""
    mtu: int = 4096
    """The largest payload that a QP may use."""
    requests: int = 256
    """Work requests of one QP that can be under way at once."""
    immediates: int = 32
    """Writes with Immediate of one QP that can be under way towards this NIC."""
    packet_pool: int = 4
    """The packet log that all QPs share, in `window`s. Each QP also has a page of 32 packets to itself."""
    request_pool: int = 4
    """The work requests that all QPs share, in `requests`. Each QP also has one to itself."""
    immediate_pool: int = 16
    """The immediates that all QPs share, in `immediates`."""
    explicit_evs: int = 1024
    """EVs that the host spells out, for all QPs together; 0 leaves the table out."""
    regions: int = 128
    cqs: int = 16
    tx_buffer: int = 32768
    """Bytes of payload read ahead of the wire. It hides the latency of host memory."""
    rx_buffer: int = 32768
    """Bytes of payload between the iCRC check and host memory."""
    address_bits: int = 64
    """Width of an address on the memory bus."""
    roce: bool = False
    """A QP may speak standard RoCEv2 instead, with DCQCN and PFC."""
    tenants: int = 0
    """Groups of QPs that take turns, each with a rate limit; 0 leaves that out, and urgent QPs with it."""
    telemetry: bool = True
    """Counts for each EV of each QP."""
    steering: bool = True
    """The host can give EVs weights, and restart a QP's choice among them."""

    def __post_init__(self) -> None:
        powers_of_two = {
            "width": (64, 2048),
            "qps": (2, 4096),
            "window": (128, 4096),
            "evs": (2, MAX_EVS),
            "mtu": (MTUS[0], MTUS[-1]),
            "contexts": (2, 4096),
            "requests": (2, 4096),
            **dict.fromkeys(("packet_pool", "request_pool", "immediate_pool"), (2, 256)),
            "immediates": (2, 256),
            **({"explicit_evs": (2, 65536)} if self.explicit_evs else {}),
            **({"tenants": (2, MAX_TENANTS)} if self.tenants else {}),
            "regions": (2, 65536),
            "cqs": (2, 256),
            "tx_buffer": (4 * self.mtu, 1 << 20),
            "rx_buffer": (4 * self.mtu, 1 << 20),
        }
        for name, (low, high) in powers_of_two.items():
            value = getattr(self, name)
            if not low <= value <= high or value & (value - 1):
                raise ValueError(f"{name} must be a power of two from {low} to {high}, not {value}")
        for name, (low, high) in {"ports": (1, min(MAX_PORTS, self.evs)), "address_bits": (16, 64)}.items():
            if not low <= getattr(self, name) <= high:
                raise ValueError(f"{name} must be from {low} to {high}, not {getattr(self, name)}")

    @property
    def beat_bytes(self) -> int:
        return self.width // 8

    @property
    def peer_contexts(self) -> int:
        return min(self.contexts, self.qps)

    @property
    def narrow(self) -> bool:
        """The shortest frame takes eight beats, so packets come slowly. Queues and bursts can then be short,
        which saves the area that a small FPGA lacks.
        """
        return self.width == 64


@dataclass(frozen=True)
class Profile:
    """A build, the clock at which it is simulated (a setting, not a timing result), and what that carries."""

    config: NicConfig
    clock_hz: int
    rate_bps: int
    """The sum of the port rates that the datapath keeps full."""


PROFILES = {
    "fpga": Profile(
        NicConfig(
            width=64,
            ports=2,
            qps=16,
            contexts=16,
            window=128,
            evs=16,
            mtu=1024,
            requests=8,
            immediates=8,
            immediate_pool=4,
            explicit_evs=0,
            regions=16,
            cqs=4,
            tx_buffer=4096,
            rx_buffer=4096,
            address_bits=32,
            telemetry=False,
            steering=False,
        ),
        clock_hz=40_000_000,
        rate_bps=2 * 10**9,
    ),
    "100g": Profile(NicConfig(width=512), clock_hz=250_000_000, rate_bps=100 * 10**9),
    "400g": Profile(
        NicConfig(width=1024, window=1024, tx_buffer=65536), clock_hz=500_000_000, rate_bps=400 * 10**9
    ),
    "800g": Profile(
        NicConfig(width=2048, window=4096, tx_buffer=131072, rx_buffer=65536),
        clock_hz=500_000_000,
        rate_bps=800 * 10**9,
    ),
}
