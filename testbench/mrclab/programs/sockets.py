"""The system calls of sockets, and the names of hosts."""

import errno
import re
import socket
import struct
from ipaddress import IPv4Address, IPv6Address

from mrclab.programs.caller import Caller
from mrclab.programs.calls import Refusal, c_int, served, unsupported
from mrclab.programs.files import Files
from mrclab.programs.streams import Address, Stream
from mrclab.scenario.programs import side_address

_FLAGS = socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC
_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_MESSAGE = "16xQq"
"""Of a `msghdr`, the vector and its length."""


class Sockets:
    """Hosts have IPv4 addresses. An IPv6 socket sees them mapped."""

    def __init__(self, caller: Caller, files: Files) -> None:
        self._caller, self._process, self._files = caller, caller.process, files

    @served
    def host_name(self, address: int, size: int) -> None:
        name = f"h{self._caller.machine.number}\0".encode()
        if len(name) > size:
            raise Refusal(errno.ENAMETOOLONG)
        self._process.write(address, name)

    @served
    def address_of(self, name: int, address: int) -> None:
        text, hosts = self._process.string(name), self._caller.machine.world.scenario.topology.hosts
        if (host := re.fullmatch(r"h([0-9]+)", text)) and int(host[1]) < hosts:
            text = str(side_address(int(host[1])))
        elif text == "localhost":
            text = "127.0.0.1"
        elif not re.fullmatch(r"[0-9.]{7,15}", text):
            line = None if ":" in text else f"the only names of hosts are h0 to h{hosts - 1}, not {text!r}"
            raise Refusal(errno.ENOENT, line)
        self._process.write(address, f"{text}\0".encode())

    # System calls, by their names.

    def socket(self, family: int, kind: int, *_: int) -> int:
        if c_int(family) not in _FAMILIES or c_int(kind) & ~_FLAGS != socket.SOCK_STREAM:
            raise unsupported("a socket other than TCP", errno.EAFNOSUPPORT)
        return self._add(Stream(self._caller, c_int(family)), kind)

    def bind(self, descriptor: int, address: int, *_: int) -> None:
        self._stream(descriptor).bind(self._read_address(address))

    def listen(self, descriptor: int, *_: int) -> None:
        self._stream(descriptor).listen()

    def connect(self, descriptor: int, address: int, *_: int) -> None:
        self._stream(descriptor).connect(self._read_address(address))

    def accept(self, descriptor: int, address: int, size: int, *_: int) -> int:
        return self.accept4(descriptor, address, size, 0)

    def accept4(self, descriptor: int, address: int, size: int, flags: int, *_: int) -> int:
        stream = self._stream(descriptor).accept()
        if address:
            self._write_address(stream, stream.peer, address, size)
        return self._add(stream, flags)

    def getsockname(self, descriptor: int, address: int, size: int, *_: int) -> None:
        stream = self._stream(descriptor)
        self._write_address(stream, stream.own or Address(IPv4Address(0), 0), address, size)

    def getpeername(self, descriptor: int, address: int, size: int, *_: int) -> None:
        stream = self._stream(descriptor)
        self._write_address(stream, stream.peer, address, size)

    def sendto(self, descriptor: int, address: int, size: int, flags: int, *_: int) -> int:
        self._stream(descriptor)
        return self._files.gather(descriptor, [(address, size)], flags)

    def recvfrom(self, descriptor: int, address: int, size: int, flags: int, source: int, room: int) -> int:
        self._stream(descriptor)
        if source:
            self._process.pack("I", room, 0)
        return self._files.scatter(descriptor, [(address, size)], flags)

    def sendmsg(self, descriptor: int, message: int, flags: int, *_: int) -> int:
        self._stream(descriptor)
        return self._files.gather(
            descriptor, self._files.pieces(*self._process.unpack(_MESSAGE, message)), flags
        )

    def recvmsg(self, descriptor: int, message: int, flags: int, *_: int) -> int:
        self._stream(descriptor)
        self._process.pack("I", message + 8, 0)  # no name
        self._process.pack("Qi", message + 40, 0, 0)  # no control data, and no flags
        return self._files.scatter(
            descriptor, self._files.pieces(*self._process.unpack(_MESSAGE, message)), flags
        )

    def shutdown(self, descriptor: int, how: int, *_: int) -> None:
        stream = self._stream(descriptor)
        if c_int(how) != socket.SHUT_RD:
            stream.shut_down()

    def setsockopt(self, descriptor: int, level: int, option: int, value: int, *_: int) -> None:
        """The others tune what is not simulated."""
        stream = self._stream(descriptor)
        if (c_int(level), c_int(option)) == (socket.SOL_SOCKET, socket.SO_RCVTIMEO):
            seconds, microseconds = self._process.unpack("qq", value)
            stream.timeout_ns = seconds * 10**9 + microseconds * 1000

    def getsockopt(self, descriptor: int, level: int, option: int, value: int, size: int, _: int) -> None:
        stream = self._stream(descriptor)
        stream.readiness()
        known = {
            socket.SO_ERROR: stream.error,
            socket.SO_TYPE: socket.SOCK_STREAM,
            socket.SO_DOMAIN: stream.family,
        }
        answer = known.get(c_int(option), 0) if c_int(level) == socket.SOL_SOCKET else 0
        self._write_sized(struct.pack("i", answer), value, size)

    def _stream(self, descriptor: int) -> Stream:
        return self._files.get(descriptor, Stream, errno.ENOTSOCK)

    def _add(self, stream: Stream, flags: int) -> int:
        stream.blocking = not flags & socket.SOCK_NONBLOCK
        return self._files.add(stream)

    def _read_address(self, address: int) -> Address:
        (family,), (port,) = self._process.unpack("H", address), self._process.unpack(">H", address + 2)
        if family not in _FAMILIES:
            raise Refusal(errno.EAFNOSUPPORT)
        if family == socket.AF_INET:
            return Address(IPv4Address(self._process.read(address + 4, 4)), port)
        ip = IPv6Address(self._process.read(address + 8, 16))
        if not (ip.ipv4_mapped or ip.is_unspecified or ip.is_loopback):
            raise Refusal(errno.ENETUNREACH, f"hosts have IPv4 addresses for TCP, and {ip} is not one")
        return Address(ip.ipv4_mapped or IPv4Address("127.0.0.1" if ip.is_loopback else 0), port)

    def _write_address(self, stream: Stream, known: Address | None, address: int, size: int) -> None:
        if known is None:
            raise Refusal(errno.ENOTCONN)
        head, ip = struct.pack("H", stream.family) + known.port.to_bytes(2), known.ip.packed
        mapped = bytes(10) + (bytes(2) if known.ip.is_unspecified else b"\xff\xff") + ip
        rest = ip + bytes(8) if stream.family == socket.AF_INET else bytes(4) + mapped + bytes(4)
        self._write_sized(head + rest, address, size)

    def _write_sized(self, data: bytes, address: int, size: int) -> None:
        self._process.write(address, data[: self._process.unpack("I", size)[0]])
        self._process.pack("I", size, len(data))
