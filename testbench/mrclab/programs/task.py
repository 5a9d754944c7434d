"""One program on one host: lets it run whenever simulated time has caught up with it."""

import errno
import signal
from collections.abc import Callable
from inspect import isawaitable
from typing import Any

from mrc_host.errors import BusyError, DeviceError, MrcError, ResourceError, UnknownEvError, UnsupportedError
from mrclab.kernel.mapping import ProcessMapping
from mrclab.programs.caller import Caller
from mrclab.programs.calls import Blocked, Fruitless, Refusal, served, served_by
from mrclab.programs.collectives import Collectives
from mrclab.programs.machine import Machine
from mrclab.programs.process import Call, Process, Silence
from mrclab.programs.profiles import Profiles
from mrclab.programs.streams import wake_dialers
from mrclab.programs.system import System
from mrclab.programs.verbs import Verbs
from mrclab.results import ProgramStatus
from mrclab.scenario import Program
from mrclab.scenario.units import S, format_time

_INTERRUPTED = -512  # as in cpp/process.h
_ERRORS: dict[type, int] = {
    ResourceError: errno.ENOMEM,
    BusyError: errno.EBUSY,
    UnknownEvError: errno.ENOENT,
    UnsupportedError: errno.EOPNOTSUPP,
}
_SERVED_AT_ONCE = ("begin", "doze")
"""Other calls wait until the simulation has got to their time."""
_NAMES = {"create_qp": "nic.qps", "reg_mr": "nic.regions", "start_collective": "nic.qps and nic.regions"}
_RANDOM_ADDRESSES = "this machine forces random addresses on programs, so captures differ between runs"


class Task:
    """It has ended once it has a `status`."""

    def __init__(self, program: Program, machine: Machine, profiles: Profiles, process: Process) -> None:
        self.caller = Caller(program, machine, process)
        self.status: ProgramStatus | None = None
        self.message: str | None = None
        self.exit_status: int | None = None
        self.finish_ns: int | None = None
        self.wake_ns: int | None = None
        self._machine, self._process, self._profiles = machine, process, profiles
        self._methods: dict[str, Callable[..., Any]] = served_by(self)
        self._collectives = Collectives(self.caller)
        self._image: tuple[System, Verbs] | None = None
        self._call: Call | None = None
        self._waiting: str | None = None
        self._writes = 0
        self._is_watched = False
        self._said: set[str] = set()

    @property
    def is_sending(self) -> bool:
        return bool(self._image and self._image[1].is_sending)

    @property
    def waiting(self) -> str:
        """What it is doing, for when the run ends without it."""
        what = self._waiting or "in a loop around the clock"
        if self._image and "completion" in what:
            what += f", with {self._image[1].outstanding}"
        return (
            f"it waited {what}"
            if self._waiting
            or (self._call and self._call.name == "catch_up" and not self.caller.program.torch)
            else "it was running"
        )

    async def progress(self) -> None:
        """Do all that can be done now."""
        program, self.wake_ns = self.caller.program, None
        await self._collectives.progress()
        while self.status is None:
            try:
                meanwhile = self._machine.world.meanwhile
                self._call = self._call or self._process.next_call(program.cpu_limit_ps / S, meanwhile)
            except Silence as silence:
                limit = format_time(program.cpu_limit_ps)
                return self._end("hung", f"it {silence} for {limit} without a call; 'cpu_limit' allows more")
            if self._call is None:
                return await self._exit()
            if self._call.name not in _SERVED_AT_ONCE and self._call.time_ns > self._machine.now_ns:
                self.wake_ns = self._call.time_ns
                return None
            if not await self._serve(self._call):
                return None
        return None

    async def close(self) -> None:
        """End the process, and give back all that it has held."""
        await self._leave_image()
        self._process.close()

    async def take_stock(self) -> None:
        """At the end of the run."""
        await self.close()
        await self._collectives.take_stock()

    @served
    async def begin(self) -> None:
        """The process has become an image with our runtime, for the first time or after `exec`."""
        caller = self.caller
        await self._leave_image()
        self._process.open_memory()
        caller.mapping, self._writes = ProcessMapping(self._machine.host, self._process.memory), 0
        system = System(caller)
        verbs = Verbs(caller, system.files, self._profiles)
        self._image = system, verbs
        self._methods = served_by(
            self, system, system.files, system.sockets, *verbs.services, self._collectives
        )
        if self._process.has_random_addresses:
            self._machine.world.notes[_RANDOM_ADDRESSES] = None

    async def _serve(self, call: Call) -> bool:
        """False if the call must wait."""
        caller, fruitless = self.caller, False
        if not self._image and call.name != "begin":
            await self.begin()
        caller.called_ns = call.time_ns
        if self._image:
            writes = caller.mapping.settle()
            caller.news, self._writes = caller.news + writes - self._writes, writes
        try:
            result = await self._result(call)
            self._waiting = self._waiting if call.name in ("doze", "catch_up") else None
        except Fruitless as nothing:
            result, fruitless, self._waiting = nothing.result, True, nothing.what
        except Refusal as refusal:
            result = -refusal.number
            self._say(refusal.line)
        except Blocked as blocked:
            if not caller.alarm_is_due:
                self._block(blocked)
                return False
            result = _INTERRUPTED if blocked.restartable else -errno.EINTR
        self._answer(result, fruitless=fruitless)
        return True

    async def _result(self, call: Call) -> int:
        try:
            result = self._methods[call.name](*call.arguments)
            return int((await result if isawaitable(result) else result) or 0)
        except DeviceError:
            raise
        except (MrcError, ValueError) as error:
            hint = (
                f"; see {_NAMES[call.name]}"
                if isinstance(error, ResourceError) and call.name in _NAMES
                else ""
            )
            raise Refusal(_ERRORS.get(type(error), errno.EINVAL), f"{call.name}: {error}{hint}") from None

    def _block(self, blocked: Blocked) -> None:
        times = (blocked.until_ns, self.caller.alarm_ns)
        self.wake_ns = min((each for each in times if each is not None), default=None)
        self._waiting = blocked.what
        self._watch(blocked.on_write)

    def _answer(self, result: int, *, fruitless: bool) -> None:
        assert self._image
        caller, now_ns = self.caller, self._machine.now_ns
        if not caller.signal and caller.alarm_is_due:
            caller.signal = signal.SIGALRM
            caller.alarm_ns = now_ns + caller.alarm_period_ns if caller.alarm_period_ns else None
        self._watch(False)
        self._image[1].completions.show()
        self._writes = caller.mapping.settle()
        self._process.answer(result, now_ns, caller.alarm_ns, caller.signal, fruitless=fruitless)
        self._call, caller.news, caller.signal = None, 0, 0

    def _watch(self, wanted: bool) -> None:
        if wanted != self._is_watched:
            self._is_watched = wanted
            self.caller.mapping.watch(wanted)

    def _say(self, line: str | None) -> None:
        if line and line not in self._said:
            self._said.add(line)
            self._process.complain(line)

    async def _exit(self) -> None:
        code, has_begun = self._process.wait(), self._image is not None
        self.exit_status = code if code >= 0 else 128 - code
        said = self._process.last_error_line()
        if code == -signal.SIGSYS and not has_begun:
            self._end(
                "failed", "it did not load mrclab's runtime: a program must be dynamically linked, for x86-64"
            )
        elif code:
            how = f"exited with status {code}" if code > 0 else f"was killed: {signal.strsignal(-code)}"
            complaint = self._process.complaint
            refused = f". The lab had said: {complaint}" * (complaint not in said)
            self._end("failed", f"it {how}" + f". Its last words: {said}".rstrip(".") * bool(said) + refused)
        else:
            self._end("ok", None)
            await self.close()
            wake_dialers(self.caller)

    def _end(self, status: ProgramStatus, message: str | None) -> None:
        self.status, self.message, self.finish_ns = status, message, self._machine.now_ns
        self._machine.running -= 1
        self._machine.achieve()

    async def _leave_image(self) -> None:
        if self._image:
            (system, verbs), self._image = self._image, None
            self.caller.mapping.close()
            system.files.close_all()
            await verbs.close()
