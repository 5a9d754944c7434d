"""The NIC's registers and commands, as calls. Everything but a read is posted."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from amaranth.lib import data

from mrc_host.addressing import Endpoint, Ev
from mrc_host.checks import partition_key, ticks, within
from mrc_host.device import Buffer, Device
from mrc_host.errors import DeviceError
from mrc_rtl.layouts import registers
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.registers import Command, Counter, EventKind, EvState, Register
from mrc_rtl.layouts.wire import MPR_UNIT

_CAPABILITIES = Codec(registers.CAPABILITIES)
_DOORBELL = Codec(registers.DOORBELL)
_COMMAND = Codec(registers.COMMAND)
_QP_STATUS = Codec(registers.QP_STATUS)
_SWITCHES = Codec(registers.SWITCHES)
_EVENT = Codec(registers.EVENT)
_ARGUMENTS = {
    command: (Codec(layout), registers.words(layout)) for command, layout in registers.ARGUMENTS.items()
}


@dataclass(frozen=True)
class DeviceAttributes:
    """What the NIC was built with."""

    ports: int
    qps: int
    window: int
    """The largest PSN range, in packets."""
    evs: int
    """Of one QP, over all its ports."""
    mtu: int
    regions: int
    cqs: int
    address_bits: int
    immediates: int
    """Writes with Immediate that one QP can have under way towards this NIC."""
    explicit_evs: int
    """Rows in the table that all explicit EV profiles share; 0 if there is none."""
    roce: bool
    tenants: int
    """Protection domains that can each have a turn and a rate limit of their own; 0 if none can."""
    telemetry: bool
    """It counts for each EV."""
    steering: bool
    """EVs can have weights."""
    contexts: int
    """Peer contexts: destinations that can each have a window and paths of their own at once."""

    @property
    def max_mpr(self) -> int:
        return self.window // MPR_UNIT


@dataclass(frozen=True)
class QpStatus:
    """Counts wrap at 2^32."""

    packets: int = 0
    """First transmissions."""
    retransmits: int = 0
    timeouts: int = 0
    window: int = 0
    """What congestion control allows in flight, in bytes."""
    completed: int = 0
    """Work requests that have ended, modulo 2^16."""
    received: int = 0
    """And receives."""
    active_evs: int = 0
    """Neither assumed bad nor denied."""
    peer_ports: int = 0
    """A bit for each port that the peer is taken to have up."""
    peer_mpr: int = 0
    """As dynamic MPR has left it."""
    failed: bool = False
    in_line: bool = False
    """It has something to send, and has its peer context's turn or waits for it."""


class Event(NamedTuple):
    """As the NIC gives it: see `EventKind`."""

    kind: EventKind
    port: int
    subject: int
    value: int
    dropped: int


class Driver:
    """It is the only writer of its NIC's registers, so it knows what they hold."""

    def __init__(self, device: Device, attributes: DeviceAttributes, endpoint: Endpoint) -> None:
        self.device = device
        self.attributes = attributes
        self.endpoint = endpoint
        self._arguments: list[int | None] = [None] * registers.ARGUMENT_WORDS
        self._switches = _SWITCHES.unpack(0)

    @classmethod
    async def open(cls, device: Device, endpoint: Endpoint, seed: int) -> Self:
        identity = await device.read(Register.IDENTITY)
        if identity != registers.IDENTITY:
            raise DeviceError(f"the device identifies as {identity:#010x}, not as {registers.IDENTITY:#010x}")
        fields = _CAPABILITIES.unpack(await _read(device, Register.CAPABILITIES, registers.CAPABILITIES))
        sizes: dict[str, Any] = {
            name.removeprefix("log_"): 1 << value if name.startswith("log_") else value
            for name, value in fields.items()
        }
        sizes |= {name: bool(sizes[name]) for name in ("roce", "telemetry", "steering")}
        driver = cls(device, DeviceAttributes(**sizes), endpoint)
        if len(endpoint.ports) > (ports := driver.attributes.ports):
            raise ValueError(f"the endpoint has {len(endpoint.ports)} ports, and the NIC only {ports}")
        driver.command(Command.SET_ENDPOINT, seed=seed & 0xFFFF, **_identity(endpoint))
        for port, macs in enumerate(endpoint.ports):
            if macs != (endpoint.mac, endpoint.gateway_mac):
                driver.command(Command.SET_PORT, port, **macs._asdict())
        driver.command(Command.SET_PARTITION, p_key=partition_key(endpoint.p_key))
        driver.switch(respond_on_evs=endpoint.respond_on_evs)
        return driver

    def command(self, command: Command, index: int = 0, **arguments: int) -> None:
        """`arguments` are the fields of the command's layout. If one does not fit, nothing is written."""
        if command in _ARGUMENTS:
            codec, words = _ARGUMENTS[command]
            packed = codec.pack(**arguments)
            for word in range(words):
                value = packed >> 32 * word & 0xFFFFFFFF
                if value != self._arguments[word]:  # a command leaves its arguments in place
                    self.device.write(Register.ARGUMENTS + 4 * word, value)
                    self._arguments[word] = value
        self.device.write(Register.COMMAND, _COMMAND.pack(command=command, index=index))

    def allocate(self, size: int) -> Buffer:
        return self.reachable(self.device.allocate(size))

    def reachable(self, buffer: Buffer) -> Buffer:
        """The NIC would drop the address bits that its bus lacks, and reach some other memory."""
        bits = self.attributes.address_bits
        if not 0 <= buffer.address <= min(1 << bits, (1 << 64) - 1) - buffer.size:
            raise ValueError(
                f"{buffer.size} bytes at {buffer.address:#x} are beyond the NIC's {bits}-bit bus"
            )
        return buffer

    def ring(self, qp: int, posted: int) -> None:
        self.device.write(Register.DOORBELL, _DOORBELL.pack(qp=qp, posted=posted))

    def ring_receives(self, qp: int, posted: int) -> None:
        self.device.write(Register.RECEIVE_DOORBELL, _DOORBELL.pack(qp=qp, posted=posted))

    @property
    def disabled_ports(self) -> int:
        return self._switches["disabled_ports"]

    def switch(self, **fields: int) -> None:
        """Change those fields of SWITCHES."""
        switches = self._switches | fields
        if switches != self._switches:
            self.device.write(Register.SWITCHES, _SWITCHES.pack(**switches))
            self._switches = switches

    async def flush(self) -> None:
        """Wait until the NIC has carried out every command so far."""
        await self.device.read(Register.IDENTITY)

    async def ports_up(self) -> int:
        return await self.device.read(Register.PORT_UP)

    async def qp_status(self, qp: int) -> QpStatus:
        self.command(Command.QUERY_QP, qp)
        fields = _QP_STATUS.unpack(await _read(self.device, Register.QP_STATUS, registers.QP_STATUS))
        return QpStatus(failed=bool(fields.pop("failed")), in_line=bool(fields.pop("in_line")), **fields)

    async def ev_state(self, qp: int, ev: Ev) -> EvState:
        self.command(Command.QUERY_EV, qp, port=ev.port, path=ev.path)
        return EvState(await self.device.read(Register.EV_STATE))

    async def has_event(self) -> bool:
        return _EVENT.unpack(await self.device.read(Register.EVENT))["kind"] != EventKind.NONE

    async def take_event(self) -> Event | None:
        packed = await self.device.read(Register.EVENT)
        if _EVENT.unpack(packed)["kind"] == EventKind.NONE:
            return None  # to read on would remove an event that has come since
        for word in range(1, registers.words(registers.EVENT)):
            packed |= await self.device.read(Register.EVENT + 4 * word) << 32 * word
        fields = _EVENT.unpack(packed)
        return Event(kind=EventKind(fields.pop("kind")), subject=fields.pop("index"), **fields)

    async def counters(self) -> dict[str, int]:
        return {each.name.lower(): await self.device.read(Register.COUNTERS + 4 * each) for each in Counter}


def _identity(endpoint: Endpoint) -> dict[str, int]:
    period = registers.ENDPOINT["announce_period"]
    return {
        "address": int(endpoint.address),
        "ipv4": endpoint.address.version == 4,
        "mac": endpoint.mac,
        "gateway_mac": endpoint.gateway_mac,
        "udp_port": within("udp_port", endpoint.udp_port, 1, 0xFFFF),
        "announce_period": ticks("announce_period_ns", endpoint.announce_period_ns, period),
        **{f"dscp_{name}": getattr(endpoint.code_points, name) for name in registers.CODE_POINTS.members},
    }


async def _read(device: Device, first: int, layout: data.Layout) -> int:
    packed = 0
    for word in range(registers.words(layout)):
        packed |= await device.read(first + 4 * word) << 32 * word
    return packed
