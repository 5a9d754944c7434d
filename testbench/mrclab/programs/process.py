"""A Linux process that runs only between the lab's answer to one call and its next."""

import errno
import os
import select
import signal
import socket
import struct
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mrclab.programs import cores
from mrclab.programs.calls import Refusal

_REQUEST, _REPLY = struct.Struct("24s30q"), struct.Struct("5q")  # as in cpp/clock.cpp
_NO_ALARM = (1 << 63) - 1
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2e-4, 0.1
_NO_RANDOM_ADDRESSES = 0x40000
_LONGEST_STRING = 255


class Call(NamedTuple):
    name: str
    time_ns: int
    """On the program's clock."""
    arguments: tuple[int, ...]


class Silence(Exception):
    """The process has made no call for too long. It says what it did instead."""


class Process:
    def __init__(
        self,
        launcher: Path,
        libraries: Sequence[Path],
        command: Sequence[str],
        environment: Mapping[str, str],
        directory: Path,
        output: Path,
    ) -> None:
        """`command` is a file, and then the arguments from the 0th. `output` gains `.out` and `.err`."""
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._errors = output.with_name(f"{output.name}.err")
        self._reply: bytes | None = None
        self.complaint = ""
        """The lab's last."""
        self.memory = -1
        """Its open /proc/PID/mem."""
        with (
            theirs,
            output.with_name(f"{output.name}.out").open("wb") as out,
            self._errors.open("ab") as errors,
        ):
            self._child = subprocess.Popen(
                [launcher, str(theirs.fileno()), ":".join(map(str, libraries)), *command],
                cwd=directory,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=errors,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is the lab's affair
            )
        self._files = Path("/proc", str(self._child.pid))

    def answer(self, result: int, now_ns: int, alarm_ns: int | None, raised: int, *, fruitless: bool) -> None:
        """It gets that with `next_call`."""
        alarm = _NO_ALARM if alarm_ns is None else min(alarm_ns, _NO_ALARM)
        self._reply = _REPLY.pack(result, now_ns, alarm, raised, fruitless)

    def next_call(self, limit_s: float, meanwhile: Callable[[], None]) -> Call | None:
        """Let it run. None: it has ended."""
        if self._reply is None:  # it is starting, beside others
            self._await_call(limit_s, meanwhile)
        else:
            with cores.shared_with(self._child.pid):
                with suppress(BrokenPipeError):  # someone has killed it
                    self._channel.send(self._reply)
                self._await_call(limit_s, meanwhile)
        with suppress(ConnectionResetError):
            if request := self._channel.recv(_REQUEST.size):
                name, time_ns, count, *arguments = _REQUEST.unpack(request)
                return Call(name.rstrip(b"\0").decode(), time_ns, tuple(arguments[:count]))
        return None

    def _await_call(self, limit_s: float, meanwhile: Callable[[], None]) -> None:
        pause, asleep_s, began_s = _FIRST_PAUSE_S, 0.0, None
        while not select.select([self._channel], [], [], pause)[0]:
            self._child.send_signal(signal.SIGURG)  # to look for a spin
            if (
                pause := min(2 * pause, _LONGEST_PAUSE_S)
            ) < _LONGEST_PAUSE_S or self._child.returncode is not None:
                continue
            meanwhile()
            # Not the wall clock's time, or a busy machine would fail a healthy program.
            state, used_s = self._usage()
            began_s = used_s if began_s is None else began_s
            asleep_s += pause * (state in "ST")
            if max(asleep_s, used_s - began_s) > limit_s:
                raise Silence(
                    "waited in a system call of the real machine"
                    if asleep_s > limit_s
                    else "computed or spun"
                )

    def open_memory(self) -> None:
        """For each image that it becomes."""
        self._close_memory()
        self.memory = os.open(self._files / "mem", os.O_RDWR)

    @property
    def has_random_addresses(self) -> bool:
        return not int((self._files / "personality").read_text(), 16) & _NO_RANDOM_ADDRESSES

    def real_file_mode(self, descriptor: int) -> int | None:
        try:
            return (self._files / "fd" / str(descriptor)).stat().st_mode
        except FileNotFoundError:
            return None

    def is_mapped(self, address: int, size: int, *, writable: bool) -> bool:
        """The lab's own access ignores a page's protection."""
        end = address + size
        for line in (self._files / "maps").read_bytes().splitlines():
            span, rights, _ = line.split(maxsplit=2)
            first, last = (int(each, 16) for each in span.split(b"-"))
            if first <= address < last and rights.startswith(b"rw" if writable else b"r"):
                address = last
        return address >= end

    def read(self, address: int, size: int) -> bytes:
        with suppress(OSError, OverflowError):
            if len(data := os.pread(self.memory, size, address) if size else b"") == size:
                return data
        raise Refusal(errno.EFAULT)

    def write(self, address: int, data: bytes | memoryview) -> None:
        with suppress(OSError, OverflowError):
            if not data or os.pwrite(self.memory, data, address) == len(data):
                return
        raise Refusal(errno.EFAULT)

    def unpack(self, form: str, address: int) -> tuple[Any, ...]:
        return struct.unpack(form, self.read(address, struct.calcsize(form)))

    def unpack_each(self, form: str, address: int, count: int) -> list[tuple[Any, ...]]:
        return list(struct.iter_unpack(form, self.read(address, count * struct.calcsize(form))))

    def pack(self, form: str, address: int, *values: object) -> None:
        self.write(address, struct.pack(form, *values))

    def string(self, address: int) -> str:
        self.read(address, 1)
        return os.pread(self.memory, _LONGEST_STRING, address).partition(b"\0")[0].decode(errors="replace")

    def complain(self, line: str) -> None:
        self.complaint = line
        with self._errors.open("a") as errors:
            errors.write(f"mrclab: {line}\n")

    def last_error_line(self) -> str:
        with self._errors.open("rb") as errors:
            errors.seek(max(0, self._errors.stat().st_size - 4096))
            return errors.read().decode(errors="replace").strip().rpartition("\n")[2].strip()

    def wait(self) -> int:
        """Its exit status, or the negative of the signal that killed it."""
        return self._child.wait()

    def close(self) -> None:
        self._child.kill()
        self._child.wait()
        self._channel.close()
        self._close_memory()

    def _close_memory(self) -> None:
        if self.memory >= 0:
            os.close(self.memory)
        self.memory = -1

    def _usage(self) -> tuple[str, float]:
        fields = (self._files / "stat").read_bytes().rpartition(b")")[2].split()
        return fields[0].decode(), (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
