"""The part of a host's program that plays one rank of a job: it starts each node once that is ready."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

from mrc_host.collectives import AbstractWork, CollectiveError, Communicator, Work
from mrc_host.collectives.algorithms import Action, Move
from mrc_host.device import Device
from mrc_host.verbs import QueuePair, WorkCompletion
from mrclab.experiment.agenda import Agenda, whole_ns
from mrclab.experiment.jobs import Envelope, JobRun, Meeting, Operation
from mrclab.experiment.matching import Matcher
from mrclab.experiment.payloads import Patterned
from mrclab.experiment.reference import Reference
from mrclab.scenario.graphs.calls import ELEMENT_BYTES
from mrclab.scenario.graphs.graph import Countdown, end_of, start_of
from mrclab.scenario.graphs.script import Kind


@dataclass(eq=False)
class Member:
    """A rank's end of one team."""

    meeting: Meeting
    communicator: Communicator
    completions: list[WorkCompletion] = field(default_factory=list)
    """Of its QPs, for the next `progress`."""
    order: Iterator[int] = field(default_factory=count)
    next: int | None = None
    """The collective that must start before any other."""
    ready: set[int] = field(default_factory=set)


class Rank:
    def __init__(
        self, run: JobRun, rank: int, members: Sequence[Member], device: Device, launch_ns: int
    ) -> None:
        self.run, self.members = run, members
        self.unfinished = True
        self._rank, self._host, self._device, self._launch_ns = rank, run.job.hosts[rank], device, launch_ns
        self._role = run.script.roles[rank]
        self._teams = {each.meeting.team.name: each for each in members}
        for name, member in self._teams.items():
            if run.script.orders and name is not None:
                member.order = iter(run.script.orders[rank][name])
            member.next = next(member.order)
        self._countdown = Countdown(self._role.graph)
        self._left: int | None = None
        """Nodes, once it has started."""
        self._ready: deque[int] = deque()
        self._launched: deque[tuple[Member, int]] = deque()
        self._queued: defaultdict[int, list[int]] = defaultdict(list)
        """By stream: the computations that are ready. The one that is listed first goes first."""
        self._busy_streams: set[int] = set()
        self._matcher = Matcher[Patterned]()

    @property
    def qps(self) -> list[QueuePair]:
        return [qp for member in self.members for qp in member.communicator.qps]

    def begin(self, agenda: Agenda) -> None:
        def start() -> None:
            if self.run.started_ns is None:
                self.run.started_ns = self._device.now_ns
            self._left = len(self._role)
            self._ready.extend(self._role.graph.roots())

        def opened(since_ns: int) -> None:
            agenda.at(since_ns + whole_ns(self.run.job.start_ps), start)

        self._agenda = agenda
        agenda.after(self.run.gate, opened, lambda: self._leave(ok=False))

    async def progress(self) -> None:
        """Do all that can be done now."""
        try:
            while self.unfinished:
                self._dispatch()
                self._open_envelopes()
                for member in self.members:
                    await self._communicate(member)
                if self._left == 0:
                    self._leave(ok=True)
                elif not self._ready:
                    return
        except CollectiveError as error:
            self.run.failure = self.run.failure or f"at h{self._host}, {error}"
            self._leave(ok=False)

    def _dispatch(self) -> None:
        while self._ready or self._launched:
            if self._ready:
                self._admit(self._ready.popleft())
            else:
                self._start_collective(*self._launched.popleft())
        for stream in [each for each in self._queued if each not in self._busy_streams]:
            self._compute(stream, heapq.heappop(self._queued[stream]))

    def _admit(self, node: int) -> None:
        role = self._role
        match role.kinds[node]:
            case Kind.COLLECTIVE:
                self._line_up(self._teams[role.calls[role.targets[node]].team], role.tags[node])
            case Kind.SEND:
                self._send(node)
            case Kind.RECEIVE:
                self._start(node)
                if message := self._matcher.post(
                    self.run.script.peer(self._rank, node), role.tags[node], node
                ):
                    self._end(node, message.wrong)
            case _ if role.amounts[node]:
                heapq.heappush(self._queued[role.targets[node]], node)
            case _:
                self._start(node)
                self._end(node)

    def _compute(self, stream: int, node: int) -> None:
        def computed() -> None:
            self._busy_streams.remove(stream)
            self._end(node)

        if not self._queued[stream]:
            del self._queued[stream]
        self._busy_streams.add(stream)
        self._start(node)
        time_ps = round(self._role.amounts[node] * self.run.time_scale)
        self._agenda.at(self._device.now_ns + whole_ns(time_ps), computed)

    def _line_up(self, member: Member, position: int) -> None:
        member.ready.add(position)
        while member.next in member.ready:
            member.ready.remove(member.next)
            node = self._role.collectives[str(member.meeting.team.name)][member.next]
            member.next = next(member.order, None)
            self._start(node)
            if self._launch_ns:
                self._agenda.at(
                    self._device.now_ns + self._launch_ns, partial(self._launched.append, (member, node))
                )
            else:
                self._start_collective(member, node)

    def _start_collective(self, member: Member, node: int) -> None:
        run, role, team, communicator = self.run, self._role, member.meeting.team, member.communicator
        call, position = role.calls[role.targets[node]], role.tags[node]

        def size_at(other: int) -> int:
            rank = team.ranks[other]
            return run.size_of(rank, run.script.roles[rank].collectives[call.team][position])

        work: AbstractWork
        if run.job.has_arrays and (operation := self._operation(node)):
            if operation.reference is None:
                seed = f"{run.seed}/arrays/{operation.id}"
                operation.reference = Reference(call, role.amounts[node], communicator.ranks, seed)
            work = operation.reference.start(communicator, team.servers)
        else:
            work = Patterned(
                f"{run.job.group.id}/{member.meeting.number}/{position}", communicator.rank, ELEMENT_BYTES
            )
            communicator.start(work, call.moves(communicator.rank, communicator.ranks, size_at, team.servers))
        work.on_done = lambda: self._end(node, self._wrong(node, work))
        if work.done:
            work.on_done()

    def _wrong(self, node: int, work: AbstractWork) -> int:
        if isinstance(work, Patterned):
            return work.wrong
        operation = self._operation(node)
        assert operation and operation.reference and isinstance(work, Work)
        return operation.reference.wrong(self._rank, work.result)

    def _send(self, node: int) -> None:
        """It does not wait for the receive, so the receiver may have to keep the message."""
        peer = self.run.script.peer(self._rank, node)
        self._start(node)
        if peer == self._rank:
            self._arrive(Envelope(peer, node), Patterned("", peer, 1))
            self._end(node)
        else:
            self.run.envelopes[peer].append(envelope := Envelope(self._rank, node))
            self._move(envelope, Action.SEND, peer).on_done = partial(self._end, node)

    def _open_envelopes(self) -> None:
        envelopes = self.run.envelopes[self._rank]
        while envelopes:
            message = self._move(envelope := envelopes.popleft(), Action.STORE, envelope.source)
            message.on_done = partial(self._arrive, envelope, message)

    def _move(self, envelope: Envelope, action: Action, peer: int) -> Patterned:
        work = Patterned(f"{self.run.job.group.id}/{envelope.node}", self._rank, 1)
        self._teams[None].communicator.start(work, [Move(action, peer, range(self.run.size_of(*envelope)))])
        return work

    def _arrive(self, envelope: Envelope, message: Patterned) -> None:
        tag = self.run.script.roles[envelope.source].tags[envelope.node]
        if (node := self._matcher.arrive(envelope.source, tag, message)) is not None:
            self._end(node, message.wrong)

    async def _communicate(self, member: Member) -> None:
        completions, before = member.completions[:], member.communicator.received_bytes
        member.completions.clear()
        await member.communicator.progress(completions)
        if received := member.communicator.received_bytes - before:
            self.run.placed_bytes += received
            self.run.last_placed_ns = self._device.now_ns

    def _start(self, node: int) -> None:
        now_ns = self.run.under_way[self._rank][node] = self._device.now_ns
        operation = self._operation(node)
        if operation and operation.started_ns is None and self._role.kinds[node] != Kind.RECEIVE:
            operation.started_ns = now_ns
        self._count(node, 1)
        self._ready.extend(self._countdown.passed(start_of(node)))

    def _end(self, node: int, wrong: int = 0) -> None:
        assert self._left
        run, role, now_ns = self.run, self._role, self._device.now_ns
        kind, start_ns = role.kinds[node], run.under_way[self._rank].pop(node)
        if kind == Kind.MARK and role.tags[node]:
            run.step_ends_ns[role.tags[node]].append(now_ns)
        elif now_ns > start_ns:
            run.spans.extend((self._host, role.names[node], kind, start_ns, now_ns))
        if wrong:
            run.corruption = (
                run.corruption or f"{run.script.named(self._rank, node)} has received wrong bytes"
            )
        if operation := self._operation(node):
            operation.finished += 1
            if kind != Kind.RECEIVE:  # which may be posted long after its message has come
                operation.finished_ns = now_ns
            operation.wrong |= {self._host: wrong} if wrong else {}
            if operation.finished == operation.ranks:
                operation.reference = None
        self._left -= 1
        self._count(node, -1)
        self._ready.extend(self._countdown.passed(end_of(node)))

    def _count(self, node: int, change: int) -> None:
        if (kind := self._role.kinds[node]) == Kind.GPU:
            self.run.computing[self._rank].change(change, self._device.now_ns)
        elif kind in (Kind.COLLECTIVE, Kind.SEND):
            self.run.sending.change(change, self._device.now_ns)

    def _operation(self, node: int) -> Operation | None:
        return self.run.operations[self._role.rows[node]] if node in self._role.rows else None

    def _leave(self, *, ok: bool) -> None:
        self.unfinished = False
        self.run.ends_ns += [self._device.now_ns] * ok
        for gate in self.run.awaited_by:
            gate.tell(self._host, self._device.now_ns, None if ok else self.run.job.group.id)
