"""A program's descriptors that are the lab's: sockets, completion channels, and the device's events."""

import errno
import fcntl
import os
import select
import stat
import termios
from collections import deque
from collections.abc import Iterable
from itertools import count
from typing import Generic, NoReturn, TypeVar

from mrclab.programs.caller import Caller
from mrclab.programs.calls import Blocked, Fruitless, Refusal, c_int, served, unsupported

FIRST = 768
"""After `CHANNEL` in cpp/gate.h."""
_MOST_PIECES = 1024
_Item = TypeVar("_Item")
_File = TypeVar("_File", bound="File")


class File:
    NAME = "a file"
    blocking = True
    has_events = False
    """Only the NIC's events can make it ready."""

    def readiness(self) -> int:
        """As `poll` tells it."""
        raise NotImplementedError

    def waiting_bytes(self) -> int:
        return 0

    def receive(self, size: int, flags: int) -> bytes:
        raise unsupported(f"read on {self.NAME}", errno.EINVAL)

    def send(self, data: bytes, flags: int) -> int:
        raise unsupported(f"write on {self.NAME}", errno.EINVAL)

    def close(self) -> None:
        pass

    def wait(self, what: str, until_ns: int | None = None, *, blocking: bool = True) -> NoReturn:
        raise Blocked(what, until_ns) if blocking and self.blocking else Fruitless(what, -errno.EAGAIN)


class Mailbox(File, Generic[_Item]):
    NAME = "a channel of events"

    def __init__(self) -> None:
        self.items: deque[_Item] = deque()

    def readiness(self) -> int:
        return select.POLLIN if self.items else 0


class Files:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._process = caller, caller.process
        self._open: dict[int, File] = {}

    def add(self, file: File, least: int = FIRST) -> int:
        descriptor = next(each for each in count(max(least, FIRST)) if each not in self._open)
        self._open[descriptor] = file
        return descriptor

    def get(self, descriptor: int, kind: type[_File], otherwise: int = errno.EBADF) -> _File:
        file = self._open.get(c_int(descriptor))
        if not isinstance(file, kind):
            raise Refusal(otherwise if file or 0 <= c_int(descriptor) < FIRST - 1 else errno.EBADF)
        return file

    async def take(self, descriptor: int, what: str) -> object:
        """The oldest item of a mailbox."""
        mailbox = self.get(descriptor, Mailbox)
        again_ns = await self._collect([mailbox])
        if not mailbox.items:
            mailbox.wait(what, again_ns)
        return mailbox.items.popleft()

    def close_all(self) -> None:
        for descriptor in list(self._open):
            self.close(descriptor)

    @served
    def close_file(self, descriptor: int) -> None:
        self.close(descriptor)

    def pieces(self, vector: int, length: int) -> list[tuple[int, int]]:
        if not 0 <= length <= _MOST_PIECES:
            raise Refusal(errno.EINVAL)
        return self._process.unpack_each("QQ", vector, length)

    def scatter(self, descriptor: int, pieces: list[tuple[int, int]], flags: int = 0) -> int:
        data, done = self.get(descriptor, File).receive(sum(size for _, size in pieces), flags), 0
        for address, size in pieces:
            self._process.write(address, data[done : done + size])
            done += size
        return len(data)

    def gather(self, descriptor: int, pieces: list[tuple[int, int]], flags: int = 0) -> int:
        file = self.get(descriptor, File)
        return file.send(b"".join(self._process.read(*piece) for piece in pieces), flags)

    # System calls, by their names.

    def read(self, descriptor: int, address: int, size: int, *_: int) -> int:
        return self.scatter(descriptor, [(address, size)])

    def readv(self, descriptor: int, vector: int, length: int, *_: int) -> int:
        return self.scatter(descriptor, self.pieces(vector, c_int(length)))

    def write(self, descriptor: int, address: int, size: int, *_: int) -> int:
        return self.gather(descriptor, [(address, size)])

    def writev(self, descriptor: int, vector: int, length: int, *_: int) -> int:
        return self.gather(descriptor, self.pieces(vector, c_int(length)))

    def close(self, descriptor: int, *_: int) -> None:
        file = self.get(descriptor, File)
        del self._open[c_int(descriptor)]
        if file not in self._open.values():
            file.close()

    def lseek(self, descriptor: int, *_: int) -> None:
        self.get(descriptor, File)
        raise Refusal(errno.ESPIPE)

    def dup(self, descriptor: int, *_: int) -> int:
        return self.add(self.get(descriptor, File))

    def fcntl(self, descriptor: int, command: int, value: int, *_: int) -> int:
        file = self.get(descriptor, File)
        match c_int(command):
            case fcntl.F_GETFL:
                return os.O_RDWR | os.O_NONBLOCK * (not file.blocking)
            case fcntl.F_SETFL:
                file.blocking = not value & os.O_NONBLOCK
            case fcntl.F_DUPFD | fcntl.F_DUPFD_CLOEXEC:
                return self.add(file, c_int(value))
            case other if other not in (fcntl.F_GETFD, fcntl.F_SETFD):
                raise unsupported(f"fcntl {other} on {file.NAME}", errno.EINVAL)
        return 0

    def ioctl(self, descriptor: int, request: int, address: int, *_: int) -> None:
        file = self.get(descriptor, File)
        if c_int(request) == termios.FIONBIO:
            file.blocking = not self._process.unpack("i", address)[0]
        elif c_int(request) == termios.FIONREAD:
            self._process.pack("i", address, file.waiting_bytes())
        elif c_int(request) not in (termios.FIOCLEX, termios.FIONCLEX):
            raise Refusal(errno.ENOTTY)

    async def poll(self, address: int, length: int, timeout_ms: int, *_: int) -> int:
        return await self._poll(address, length, None if c_int(timeout_ms) < 0 else c_int(timeout_ms) * 10**6)

    async def ppoll(self, address: int, length: int, timeout: int, *_: int) -> int:
        return await self._poll(address, length, self._duration_ns(timeout, 1))

    async def select(self, limit: int, reads: int, writes: int, errors: int, timeout: int, _: int) -> int:
        return await self._select(c_int(limit), (reads, writes, errors), self._duration_ns(timeout, 1000))

    async def pselect6(self, limit: int, reads: int, writes: int, errors: int, timeout: int, _: int) -> int:
        return await self._select(c_int(limit), (reads, writes, errors), self._duration_ns(timeout, 1))

    def _duration_ns(self, address: int, unit_ns: int) -> int | None:
        if not address:
            return None
        seconds, fraction = self._process.unpack("qq", address)
        return int(seconds * 10**9 + fraction * unit_ns)

    async def _poll(self, address: int, length: int, timeout_ns: int | None) -> int:
        asked = self._process.unpack_each("ihh", address, length)
        always = select.POLLERR | select.POLLHUP | select.POLLNVAL
        found = await self._ready(
            [(descriptor, events | always) for descriptor, events, _ in asked], timeout_ns
        )
        for place, events in enumerate(found):
            self._process.pack("h", address + 8 * place + 6, events)
        return self._counted(found, timeout_ns)

    async def _select(self, limit: int, sets: tuple[int, int, int], timeout_ns: int | None) -> int:
        size, asked = -(-limit // 64) * 8, []
        for address, events in zip(sets, (select.POLLIN, select.POLLOUT, select.POLLPRI), strict=True):
            members = int.from_bytes(self._process.read(address, size), "little") if address else 0
            asked += [
                (address, each, events | select.POLLNVAL) for each in range(limit) if members >> each & 1
            ]
        found = await self._ready([(descriptor, events) for _, descriptor, events in asked], timeout_ns)
        if select.POLLNVAL in found:
            raise Refusal(errno.EBADF)
        for address in filter(None, sets):
            ready = (
                each for (own, each, _), events in zip(asked, found, strict=True) if events and own == address
            )
            self._process.write(address, sum(1 << each for each in ready).to_bytes(size, "little"))
        return self._counted(found, timeout_ns)

    async def _ready(self, asked: list[tuple[int, int]], timeout_ns: int | None) -> list[int]:
        files = [self._open[descriptor] for descriptor, _ in asked if descriptor in self._open]
        again_ns = await self._collect(files)
        found = [self._readiness(descriptor) & events for descriptor, events in asked]
        end_ns = None if timeout_ns is None else self._caller.called_ns + timeout_ns
        if any(found) or (end_ns is not None and end_ns <= self._caller.machine.now_ns):
            return found
        what = (
            f"in poll or select, for {' or '.join(dict.fromkeys(each.NAME for each in files)) or 'nothing'}"
        )
        raise Blocked(what, min(filter(None, (end_ns, again_ns)), default=None), restartable=False)

    @staticmethod
    def _counted(found: list[int], timeout_ns: int | None) -> int:
        if not any(found) and timeout_ns == 0:
            raise Fruitless("in a loop around poll or select", 0)
        return sum(map(bool, found))

    def _readiness(self, descriptor: int) -> int:
        if descriptor in self._open:
            return self._open[descriptor].readiness()
        if descriptor < 0:
            return 0
        if (mode := self._process.real_file_mode(descriptor)) is None:
            return select.POLLNVAL
        if not (stat.S_ISREG(mode) or stat.S_ISCHR(mode)):
            raise unsupported("poll or select on a pipe or an eventfd", errno.EINVAL)
        return select.POLLIN | select.POLLOUT

    async def _collect(self, files: Iterable[File]) -> int | None:
        return await self._caller.machine.collect_events() if any(each.has_events for each in files) else None
