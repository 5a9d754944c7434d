"""A tiny NIC and switch, so that the kernel's tests depend on neither the RTL nor the P4."""

import ctypes
import struct
from functools import cache
from pathlib import Path

from mrc_rtl.config import NicConfig
from mrclab.build.cache import cached
from mrclab.build.toolchain import toolchain
from mrclab.kernel import NicModel
from mrclab.kernel.native import SOURCES

HERE = Path(__file__).parent
NS, US = 1000, 1_000_000
CLOCK_HZ, CYCLE = 250_000_000, 4 * NS
CABLE = {"rate_bps": 100 * 10**9, "delay_ps": US}

SOURCE, DESTINATION, SEND, TIMER, PORTS, ERRORS, LAST_PORT, STOP = (
    0x00,
    0x08,
    0x10,
    0x14,
    0x18,
    0x1C,
    0x20,
    0x24,
)
FORWARD, DROP, MARK, TRIM, DECAPSULATE, DROP_AT_EGRESS, STAMP = range(7)


@cache
def nic(width=512, address_bits=64):
    text = f"`define WIDTH {width}\n`define ADDRESS_BITS {address_bits}\n"
    text += (HERE / "stand_in_nic.sv").read_text()
    return NicModel.from_verilog(
        NicConfig(width=width, ports=2, address_bits=address_bits), text, lambda: text
    )


@cache
def switch_ops():
    source, tools = HERE / "stand_in_switch.cpp", toolchain()
    key = [source.read_bytes(), (SOURCES / "switch_abi.h").read_bytes(), tools.identity]
    built = cached(
        "stand-in switch",
        key,
        lambda to: tools.compile_library([source], to / "s.so", include_dirs=[SOURCES]),
    )
    entry = ctypes.CDLL(str(built / "s.so")).stand_in_ops
    entry.restype = ctypes.c_void_p
    return entry()


def wire_time(length, rate_bps=CABLE["rate_bps"]):
    return (length + 24) * 8 * 10**12 // rate_bps


def frame(psn=0, *, length=1000, port=1, priority=0, action=FORWARD, opcode=0xCA, qp=7):
    """An MRC packet in SRv6's outer header, with orders for the stand-in switch in its MAC address."""

    def ipv6(payload, next_header):
        return struct.pack(">IHBB16s16s", 6 << 28 | 2 << 20, payload, next_header, 64, b"from", b"to")

    ethernet = bytes([port, priority, action]).ljust(12, b"\0") + b"\x86\xdd"
    udp_bth = struct.pack(">HHHHB3xII", 1, 4791, length - 94, 0, opcode, qp, psn)
    return (ethernet + ipv6(length - 54, 41) + ipv6(length - 94, 17) + udp_bth).ljust(length, b"\x5a")


def psn_of(received):
    return int.from_bytes(received.data[111:114], "big")


def take_all(host):
    return list(iter(host.take, None))


def external_pair(kernel, **options):
    a, b = (kernel.add_external_host(ports=2, **options) for _ in range(2))
    return a, b, kernel.add_link(a, 0, b, 0, **CABLE)


def point(device, register, address):
    device.write(register, address & 0xFFFFFFFF)
    device.write(register + 4, address >> 32)


def send(device, buffer, port=0, stride=4096):
    point(device, SOURCE, buffer.address)
    for offset in range(0, buffer.size, stride):
        device.write(SEND, port << 16 | min(stride, buffer.size - offset))
