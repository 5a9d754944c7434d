"""What Linux would do for a program: its waits, its alarm, and the way to its files and sockets."""

import errno
import signal
import time
from typing import Any

from mrclab.programs import system_calls
from mrclab.programs.caller import Caller
from mrclab.programs.calls import Blocked, Fruitless, Refusal, c_int, served, unsupported
from mrclab.programs.files import Files
from mrclab.programs.sockets import Sockets
from mrclab.scenario.units import NS, format_time

_S = 10**9
_EPOCH_NS, _UPTIME_NS = 1_767_225_600 * _S, 1000 * _S  # as in cpp/clock.cpp
_ABSOLUTE, _CLONE_THREAD = 1, 0x10000
_FUTEX_BITSET, _FUTEX_REALTIME = 8, 256


class System:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._process = caller, caller.process
        self.files = Files(caller)
        self.sockets = Sockets(caller, self.files)

    @served
    def catch_up(self) -> None:
        """A call is served only when the simulation has got to its time."""

    @served
    def doze(self, until_ns: int) -> int:
        if not self._caller.news and self._caller.machine.now_ns < until_ns:
            raise Blocked("for a completion, polling its queue", until_ns, on_write=True)
        return self._caller.news

    @served
    def spin(self) -> int:
        if not self._caller.news:
            raise Blocked("in a loop that makes no call, for a write to its memory", on_write=True)
        return 1

    @served
    def await_futex(self, operation: int, timeout: int) -> None:
        if not timeout:
            raise Blocked("for a lock or a semaphore, which it has no other thread to release")
        clock = time.CLOCK_REALTIME if operation & _FUTEX_REALTIME else time.CLOCK_MONOTONIC
        self.clock_nanosleep(clock, _ABSOLUTE * bool(operation & _FUTEX_BITSET), timeout, 0)

    @served
    def unsupported(self, what: int, number: int) -> None:
        raise unsupported(self._process.string(what), number)

    @served
    def system_call(self, number: int, *arguments: int) -> Any:
        name = system_calls.NAMES.get(number, "a 32-bit system call")
        if number in system_calls.UNKNOWN:
            raise Refusal(errno.ENOSYS)
        for service in (self, self.files, self.sockets):
            if method := getattr(service, name, None):
                return method(*arguments)
        raise unsupported(f"{name} of a socket" if name.startswith("dup") else name, errno.ENOSYS)

    # System calls, by their names.

    def clone(self, flags: int, *_: int) -> None:
        """Which of two runs first would depend on the machine."""
        raise unsupported("a thread" if flags & _CLONE_THREAD else "fork", errno.ENOSYS)

    def pause(self, *_: int) -> None:
        raise Blocked("in pause, for a signal", restartable=False)

    def nanosleep(self, duration: int, rest: int, *_: int) -> None:
        self.clock_nanosleep(time.CLOCK_MONOTONIC, 0, duration, rest)

    def clock_nanosleep(self, clock: int, flags: int, wanted: int, rest: int, *_: int) -> None:
        caller, (seconds, nanoseconds) = self._caller, self._process.unpack("qq", wanted)
        if seconds < 0 or not 0 <= nanoseconds < _S:
            raise Refusal(errno.EINVAL)
        zero_ns = _EPOCH_NS if c_int(clock) in (time.CLOCK_REALTIME, time.CLOCK_TAI) else _UPTIME_NS
        end_ns = seconds * _S + nanoseconds + (-zero_ns if flags & _ABSOLUTE else caller.called_ns)
        if (left_ns := end_ns - caller.machine.now_ns) > 0:
            # Only if the alarm is about to end it, for `rest` is often the request itself.
            if rest and not flags & _ABSOLUTE and caller.alarm_is_due:
                self._process.pack("qq", rest, *divmod(left_ns, _S))
            raise Blocked(
                f"in a sleep of {format_time((end_ns - caller.called_ns) * NS)}", end_ns, restartable=False
            )
        if end_ns <= caller.called_ns:
            raise Fruitless("in a loop of sleeps", 0)

    def alarm(self, seconds: int, *_: int) -> int:
        return -(-self._set_alarm(seconds % (1 << 32) * _S, 0) // _S)

    def setitimer(self, which: int, new: int, old: int, *_: int) -> None:
        if c_int(which) != signal.ITIMER_REAL:
            raise unsupported("a timer of processor time", errno.EINVAL)
        period_s, period_us, first_s, first_us = self._process.unpack("4q", new)
        period_ns = self._caller.alarm_period_ns
        left_ns = self._set_alarm(first_s * _S + first_us * 1000, period_s * _S + period_us * 1000)
        if old:
            self._process.pack("4q", old, *divmod(period_ns // 1000, 10**6), *divmod(left_ns // 1000, 10**6))

    def _set_alarm(self, first_ns: int, period_ns: int) -> int:
        """Returns what was left of the last."""
        caller = self._caller
        left_ns = 0 if caller.alarm_ns is None else max(0, caller.alarm_ns - caller.called_ns)
        caller.alarm_ns, caller.alarm_period_ns = caller.called_ns + first_ns if first_ns else None, period_ns
        return left_ns
