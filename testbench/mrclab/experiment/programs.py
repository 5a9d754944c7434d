"""The part of a host's software that runs its programs, and what has become of each."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mrclab.experiment.agenda import Agenda, Gate, whole_ns
from mrclab.programs.caller import Account
from mrclab.programs.launch import Launcher
from mrclab.programs.machine import Machine
from mrclab.programs.profiles import Profiles
from mrclab.programs.task import Task
from mrclab.results import ProgramResult
from mrclab.scenario import Program
from mrclab.scenario.units import S

PATIENCE_PS = 100 * S
"""Programs may wait for their own reasons. Idle time costs little, so they get far more than a NIC would."""


class ProgramFailed(Exception):
    """It ends the run."""


@dataclass(eq=False)
class ProgramRun:
    """Times are the scenario's."""

    program: Program
    gate: Gate | None = None
    awaited_by: list[Gate] = field(default_factory=list)
    task: Task | None = None
    start_ns: int | None = None

    @property
    def account(self) -> Account:
        return self.task.caller.account if self.task else Account()

    def result(self, why_ended: str, waiting: str) -> ProgramResult:
        """`waiting` is what its task was doing then."""
        task, account = self.task, self.account
        if task:
            message = task.message if task.status else f"{waiting}, when {why_ended}"
        elif self.gate and self.gate.failed:
            message = f"it did not start, because {self.gate.failed} failed"
        else:
            message = f"it had not started when {why_ended}"
        return ProgramResult(
            id=self.program.group.id,
            host=f"h{self.program.host}",
            status=(task and task.status) or "unfinished",
            message=message,
            exit_status=task.exit_status if task else None,
            tenant=self.program.group.tenant,
            start_us=_us(self.start_ns),
            finish_us=_us(task.finish_ns if task else None),
            bytes=account.bytes,
            first_post_us=_us(account.first_post_ns),
            last_completion_us=_us(account.last_completion_ns),
            compute_us=_us(account.compute_ns),
            packets=account.packets,
            retransmits=account.retransmits,
            timeouts=account.timeouts,
        )


class Supervisor:
    def __init__(self, machine: Machine, runs: list[ProgramRun], launcher: Launcher) -> None:
        self._machine, self._runs, self._launcher = machine, runs, launcher
        self._profiles = Profiles(machine)
        self._running: list[tuple[ProgramRun, Task]] = []
        self._served_ns = 0
        machine.running = len(runs)
        for run in runs:
            if run.program.torch:
                launcher.process_of(run.program)

    @property
    def unfinished(self) -> bool:
        return self._machine.running > 0

    @property
    def deadline_ns(self) -> int | None:
        """In the kernel's time."""
        times = [self._machine.next_wake_ns(self._served_ns), *(task.wake_ns for _, task in self._running)]
        return min((self._machine.origin_ns + each for each in times if each is not None), default=None)

    @property
    def waits_for_others(self) -> bool:
        """No timer will wake one of its programs, nor the end of a request of their own."""
        return self.deadline_ns is None and not any(task.is_sending for _, task in self._running)

    def begin(self, agenda: Agenda) -> None:
        self._machine.origin_ns = agenda.origin_ns
        for run in self._runs:
            agenda.after(run.gate, self._starter(agenda, run), self._canceller(run))

    async def progress(self) -> None:
        self._served_ns = self._machine.now_ns
        for run, task in self._running:
            await task.progress()
            if task.status == "ok":
                self._tell(run, None)
            elif task.status:
                raise ProgramFailed(f"{run.program.group.id}.h{run.program.host} failed")
        self._running = [(run, task) for run, task in self._running if not task.status]

    async def take_stock(self) -> None:
        for run in self._runs:
            if run.task:
                await run.task.take_stock()

    def _starter(self, agenda: Agenda, run: ProgramRun) -> Callable[[int], None]:
        def start() -> None:
            run.start_ns = self._machine.now_ns
            run.task = Task(
                run.program, self._machine, self._profiles, self._launcher.process_of(run.program)
            )
            self._running.append((run, run.task))

        return lambda since_ns: agenda.at(since_ns + whole_ns(run.program.start_ps), start)

    def _canceller(self, run: ProgramRun) -> Callable[[], None]:
        def cancel() -> None:
            self._machine.running -= 1
            self._tell(run, run.program.group.id)

        return cancel

    def _tell(self, run: ProgramRun, failed: str | None) -> None:
        for gate in run.awaited_by:
            gate.tell(self._machine.number, self._machine.host.device.now_ns, failed)


def _us(time_ns: int | None) -> float | None:
    return None if time_ns is None else time_ns / 1000
