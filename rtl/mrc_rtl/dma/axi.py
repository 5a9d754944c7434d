"""AXI signatures, as seen from the master, with the standard signal names."""

from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

BURST_INCR = 0b01


def _channel(prefix: str, flow: Any, **fields: int) -> dict[str, Any]:
    members = {f"{prefix}{name}": flow(width) for name, width in {**fields, "valid": 1}.items()}
    return {**members, f"{prefix}ready": flow(1).flip()}


def _size_bits(width: int) -> int:
    """AXI4 ends at 1024 bits. A wider bus needs a fourth bit to state its size."""
    return 3 if width <= 1024 else 4


def axi4_read(width: int, address_bits: int) -> dict[str, Any]:
    return {
        **_channel("ar", Out, id=1, addr=address_bits, len=8, size=_size_bits(width), burst=2),
        **_channel("r", In, id=1, data=width, resp=2, last=1),
    }


def axi4_write(width: int, address_bits: int) -> dict[str, Any]:
    return {
        **_channel("aw", Out, id=1, addr=address_bits, len=8, size=_size_bits(width), burst=2),
        **_channel("w", Out, data=width, strb=width // 8, last=1),
        **_channel("b", In, id=1, resp=2),
    }


def axi4(width: int, address_bits: int) -> wiring.Signature:
    return wiring.Signature({**axi4_read(width, address_bits), **axi4_write(width, address_bits)})


def axi4_lite_write(address_bits: int) -> dict[str, Any]:
    return {
        **_channel("aw", Out, addr=address_bits),
        **_channel("w", Out, data=32, strb=4),
        **_channel("b", In, resp=2),
    }


def axi4_lite_read(address_bits: int) -> dict[str, Any]:
    return {**_channel("ar", Out, addr=address_bits), **_channel("r", In, data=32, resp=2)}


def axi4_lite(address_bits: int) -> wiring.Signature:
    return wiring.Signature({**axi4_lite_write(address_bits), **axi4_lite_read(address_bits)})


def join_half(m: Module, half: Any, bus: Any) -> None:
    """Connect a child's port, which has only the read or the write channels, to its parent's whole bus."""
    for name, member in half.signature.members.items():
        inner, outer = getattr(half, name), getattr(bus, name)
        m.d.comb += outer.eq(inner) if member.flow is Out else inner.eq(outer)


def axi4_stream(width: int, **sideband: int) -> wiring.Signature:
    return wiring.Signature(_channel("t", Out, data=width, keep=width // 8, last=1, **sideband))


def is_error(response: Any) -> Any:
    """SLVERR or DECERR."""
    return response[1]
