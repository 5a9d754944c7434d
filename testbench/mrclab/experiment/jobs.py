"""Jobs: what has become of their collectives, and the part of a host's program that plays one rank."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mrc_host.collectives import Card, CollectiveError, Communicator, Work
from mrc_host.device import Device
from mrc_host.verbs import WorkCompletion
from mrclab.experiment.agenda import Agenda, Gate, whole_ns
from mrclab.experiment.reference import Reference
from mrclab.results.recording import Activity
from mrclab.scenario import Job, Phase


@dataclass(eq=False)
class Operation:
    """One collective, at all its ranks. Times are the kernel's."""

    id: str
    phase: Phase
    reference: Reference | None = None
    """Only while it is under way: the arrays are large."""
    started_ns: int | None = None
    finished_ns: int | None = None
    """At the last rank so far."""
    finished: int = 0
    """Ranks."""
    wrong: dict[int, int] = field(default_factory=dict)
    """Elements, for each host that has such."""


class JobRun:
    """What the ranks share, and what real ones would exchange out of band."""

    def __init__(self, job: Job, seed: int) -> None:
        self.job = job
        self.seed = seed
        self.gate: Gate | None = None
        self.awaited_by: list[Gate] = []
        self.cards: dict[int, Card] = {}
        self.pairs = {
            (frozenset((each.source, each.destination)), each.part): each for each in job.queue_pairs
        }
        self.steps = [list(self._operations(step)) for step in range(job.steps)]
        self.started_ns: int | None = None
        self.step_ends_ns: list[list[int]] = [[] for _ in range(job.steps)]
        """Of the ranks that have got so far."""
        self.failure: str | None = None
        self.placed_bytes = 0
        self.last_placed_ns: int | None = None
        self.retransmits = 0
        self.spans: list[tuple[int, str, Activity, int, int]] = []

    def _operations(self, step: int) -> Iterator[Operation]:
        job = self.job
        for index, phase in enumerate(phase for phase in job.phases if phase.collective):
            numbers = f".{step}.{index}" if job.training else f".{step}" * (job.steps > 1)
            yield Operation(job.group.id + numbers, phase)


class Rank:
    def __init__(self, run: JobRun, communicator: Communicator, device: Device) -> None:
        self.run = run
        self.communicator = communicator
        self.unfinished = True
        self._completions: list[WorkCompletion] = []
        """Of its QPs, for the next `progress`."""
        self._host = run.job.hosts[communicator.rank]
        self._device = device
        self._script: Iterator[None] = iter(())
        self._under_way: list[tuple[Operation, Work]] = []

    def begin(self, agenda: Agenda) -> None:
        def start() -> None:
            self._script = self._steps(agenda)

        def opened(since_ns: int) -> None:
            agenda.at(since_ns + whole_ns(self.run.job.start_ps), start)

        agenda.after(self.run.gate, opened, lambda: self._end(ok=False))

    def complete(self, completion: WorkCompletion) -> None:
        self._completions.append(completion)

    async def progress(self) -> None:
        """Do all that can be done now."""
        completions, self._completions = self._completions, []
        try:
            while self.unfinished:
                await self._communicate(completions)
                completions, before = [], self._under_way[-1:]
                next(self._script, None)
                if self._under_way[-1:] == before:
                    return
        except CollectiveError as error:
            self.run.failure = self.run.failure or f"at h{self._host}, {error}"
            self._end(ok=False)

    async def _communicate(self, completions: list[WorkCompletion]) -> None:
        run, communicator, now_ns = self.run, self.communicator, self._device.now_ns
        before = communicator.received_bytes
        await communicator.progress(completions)
        if communicator.received_bytes > before:
            run.placed_bytes += communicator.received_bytes - before
            run.last_placed_ns = now_ns
        for operation, work in self._under_way:
            if work.done:
                assert operation.reference
                name, began_ns = str(operation.phase.collective), operation.started_ns or 0
                run.spans.append((self._host, name, Activity.COLLECTIVE, began_ns, now_ns))
                if wrong := operation.reference.wrong(communicator.rank, work.result):
                    operation.wrong[self._host] = wrong
                operation.finished, operation.finished_ns = operation.finished + 1, now_ns
                if operation.finished == communicator.ranks:
                    operation.reference = None
        self._under_way = [(operation, work) for operation, work in self._under_way if not work.done]

    def _steps(self, agenda: Agenda) -> Iterator[None]:
        """It yields for as long as it must wait."""
        run, device = self.run, self._device
        if run.started_ns is None:
            run.started_ns = device.now_ns
        for step, ends_ns in zip(run.steps, run.step_ends_ns, strict=True):
            operations = iter(step)
            for phase in run.job.phases:
                if phase.compute_ps:
                    computed_ns = device.now_ns + whole_ns(phase.compute_ps)
                    agenda.at(computed_ns, lambda: None)
                    while device.now_ns < computed_ns:
                        yield
                    began_ns = computed_ns - whole_ns(phase.compute_ps)
                    run.spans.append((self._host, "compute", Activity.COMPUTE, began_ns, computed_ns))
                if phase.collective:
                    work = self._start(next(operations))
                    while phase.blocking and not work.done:
                        yield
            while self._under_way:
                yield
            ends_ns.append(device.now_ns)
        self._end(ok=True)

    def _start(self, operation: Operation) -> Work:
        if operation.reference is None:
            seed = f"{self.run.seed}/arrays/{operation.id}"
            operation.reference = Reference(operation.phase, self.communicator.ranks, seed)
            operation.started_ns = self._device.now_ns
        work = operation.reference.start(self.communicator)
        self._under_way.append((operation, work))
        return work

    def _end(self, *, ok: bool) -> None:
        self.unfinished = False
        for gate in self.run.awaited_by:
            gate.tell(self._host, self._device.now_ns, None if ok else self.run.job.group.id)
