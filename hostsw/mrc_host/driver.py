"""The NIC's registers and commands, as calls. Everything but a read is posted."""

from dataclasses import asdict, dataclass
from typing import Self

from amaranth.lib import data

from mrc_host.addressing import Endpoint
from mrc_host.device import Buffer, Device
from mrc_host.errors import DeviceError
from mrc_rtl.layouts import registers
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.registers import Command, Counter, Register

_CAPABILITIES = Codec(registers.CAPABILITIES)
_DOORBELL = Codec(registers.DOORBELL)
_COMMAND = Codec(registers.COMMAND)
_QP_STATUS = Codec(registers.QP_STATUS)
_ARGUMENTS = {
    command: (Codec(layout), registers.words(layout))
    for command, layout in {
        Command.SET_ENDPOINT: registers.ENDPOINT,
        Command.SET_REGION: registers.REGION,
        Command.OPEN_CQ: registers.CQ_CONTEXT,
        Command.OPEN_QP: registers.QP_CONTEXT,
        Command.CLOSE_QP: registers.QP_NUMBER,
    }.items()
}


@dataclass(frozen=True)
class DeviceAttributes:
    """What the NIC was built with."""

    ports: int
    qps: int
    window: int
    """The largest PSN range, in packets."""
    evs: int
    mtu: int
    regions: int
    cqs: int
    address_bits: int


@dataclass(frozen=True)
class QpStatus:
    """Counts wrap at 2^32."""

    packets: int
    """First transmissions."""
    retransmits: int
    timeouts: int
    completed: int
    """Work requests that have ended, modulo 2^16."""
    failed: bool


class Driver:
    def __init__(self, device: Device, attributes: DeviceAttributes) -> None:
        self.device = device
        self.attributes = attributes

    @classmethod
    async def probe(cls, device: Device) -> Self:
        identity = await device.read(Register.IDENTITY)
        if identity != registers.IDENTITY:
            raise DeviceError(f"the device identifies as {identity:#010x}, not as {registers.IDENTITY:#010x}")
        fields = _CAPABILITIES.unpack(await _read(device, Register.CAPABILITIES, registers.CAPABILITIES))
        sizes = {
            name.removeprefix("log_"): 1 << value if name.startswith("log_") else value
            for name, value in fields.items()
        }
        return cls(device, DeviceAttributes(**sizes))

    def command(self, command: Command, index: int = 0, **arguments: int) -> None:
        """`arguments` are the fields of the command's layout. If one does not fit, nothing is written."""
        if command in _ARGUMENTS:
            codec, words = _ARGUMENTS[command]
            packed = codec.pack(**arguments)
            for word in range(words):
                self.device.write(Register.ARGUMENTS + 4 * word, packed >> 32 * word & 0xFFFFFFFF)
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

    def set_endpoint(self, endpoint: Endpoint, seed: int) -> None:
        self.command(
            Command.SET_ENDPOINT,
            address=int(endpoint.address),
            mac=endpoint.mac,
            gateway_mac=endpoint.gateway_mac,
            udp_port=endpoint.udp_port,
            seed=seed & 0xFFFF,
            **{f"dscp_{name}": value for name, value in asdict(endpoint.code_points).items()},
        )

    def ring(self, qp: int, posted: int) -> None:
        self.device.write(Register.DOORBELL, _DOORBELL.pack(qp=qp, posted=posted))

    async def flush(self) -> None:
        """Wait until the NIC has carried out every command so far."""
        await self.device.read(Register.IDENTITY)

    async def ports_up(self) -> int:
        return await self.device.read(Register.PORT_UP)

    async def qp_status(self, qp: int) -> QpStatus:
        self.command(Command.QUERY_QP, qp)
        fields = _QP_STATUS.unpack(await _read(self.device, Register.QP_STATUS, registers.QP_STATUS))
        return QpStatus(failed=bool(fields.pop("failed")), **fields)

    async def counters(self) -> dict[str, int]:
        return {each.name.lower(): await self.device.read(Register.COUNTERS + 4 * each) for each in Counter}


async def _read(device: Device, first: int, layout: data.Layout) -> int:
    packed = 0
    for word in range(registers.words(layout)):
        packed |= await device.read(first + 4 * word) << 32 * word
    return packed
