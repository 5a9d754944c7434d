"""The program that each host runs: an ordinary application of the verbs."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from mrc_host.addressing import Endpoint
from mrc_host.collectives import Communicator, Pipeline
from mrc_host.verbs import Context, ProtectionDomain, QpAttributes
from mrclab.experiment.agenda import Agenda
from mrclab.experiment.ends import Ends, most_posted, most_received
from mrclab.experiment.engine import LabDevice
from mrclab.experiment.flows import Connection, Stream
from mrclab.experiment.gpus import Gpu
from mrclab.experiment.inbox import Inbox
from mrclab.experiment.jobs import JobRun, Meeting
from mrclab.experiment.operations import Operator
from mrclab.experiment.polling import Poller
from mrclab.experiment.programs import Supervisor
from mrclab.experiment.ranks import Member, Rank
from mrclab.experiment.reconnection import Reconnection
from mrclab.experiment.workload import Workload
from mrclab.kernel import Host, NicHost
from mrclab.programs.launch import Launcher
from mrclab.programs.machine import COMPLETIONS, Machine, Services
from mrclab.scenario import Group, Scenario
from mrclab.scenario import QueuePair as Pair
from mrclab.scenario.schema.common import MAX_RTT_PS

_Worker = Rank | Reconnection | Supervisor


class Application:
    """The `Participant` of a host with our NIC. One completion queue serves all its traffic."""

    def __init__(
        self,
        number: int,
        host: Host,
        device: LabDevice,
        scenario: Scenario,
        workload: Workload,
        launcher: Launcher | None,
    ) -> None:
        self.host = host
        self.outgoing: list[Connection] = []
        self.incoming: list[Connection] = []
        self.jobs: list[tuple[JobRun, int]] = []
        """With this host's rank in each."""
        self.counters: dict[str, int] = {}
        self.remote_qps: list[tuple[Pair, int]] = []
        """Each of its connections, with the number of the QP at the other end."""
        self._number = number
        self._device = device
        self._scenario = scenario
        self._workload = workload
        self._seed = Random(f"{scenario.seed}/nic/{number}").getrandbits(16)
        self._domains: dict[str | None, ProtectionDomain] = {}
        self._streams: list[Stream] = []
        self._inboxes: list[Inbox] = []
        self._ranks: list[Rank] = []
        self._reconnections: list[Reconnection] = []
        self._programs = [each for each in workload.programs if each.program.host == number]
        self._launcher = launcher
        self._supervisors: list[Supervisor] = []

    @property
    def problems(self) -> list[str]:
        """Findings that belong to no one flow."""
        first = [f"at h{self._number}, {each}" for each in self._poller.complaints[:1]]
        return first + [each.problem for each in self._reconnections if each.problem]

    @property
    def waits_for_others(self) -> bool:
        return all(each.waits_for_others for each in self._supervisors)

    async def create(self) -> None:
        self._context = await Context.open(self._device, self._endpoint(), seed=self._seed)
        self._operator = Operator(self._number, self._scenario, self._context.controller)
        self._gpu = Gpu(self._number, self._device, self._scenario, self._workload.board)
        entries = sum(map(most_posted, self.outgoing)) + sum(map(most_received, self.incoming))
        for run, rank in self.jobs:
            peers = sum(len(meeting.peers[position]) for meeting, position in run.memberships[rank])
            entries += peers * run.job.pipeline.completions_per_peer
        self._cq = self._context.create_cq(entries + COMPLETIONS * bool(self._programs) or 1)
        self._poller = Poller(self._context, self._cq, self._device)
        self._ends = Ends(self.host, self._context, self._cq, self._domain, self._attributes)
        self._ends.create(self.outgoing, sending=True)
        self._ends.create(self.incoming, sending=False)
        for run, rank in self.jobs:
            members = []
            for meeting, position in run.memberships[rank]:
                communicator = self._communicator(
                    run.job.group, meeting.number, meeting.hosts, meeting.peers[position], run.job.pipeline
                )
                meeting.cards[position] = communicator.card
                members.append(Member(meeting, communicator))
            self._ranks.append(Rank(run, rank, members, self._device, self._gpu.launch_ns))
        if self._programs:
            self._supervisors.append(self._supervisor())

    async def connect(self) -> None:
        for connections, sending in (self.outgoing, True), (self.incoming, False):
            for parts in _by_entry_and_peer(connections):
                self._connect(parts, sending=sending)
        for member in (each for rank in self._ranks for each in rank.members):
            member.communicator.connect(member.meeting.cards, partial(self._job_attributes, member.meeting))
            self._poller.handlers |= {qp.qp_num: member.completions.append for qp in member.communicator.qps}
        await self._context.flush()

    def peer_contexts(self) -> dict[int, int]:
        """That of each QP, by its number."""
        qps = (*self._ends.qps.values(), *(qp for rank in self._ranks for qp in rank.qps))
        return {qp.qp_num: qp.peer_context for qp in qps if qp.peer_context is not None}

    def count_job_payload(self) -> None:
        """Have the kernel count what arrives for collectives as it is placed, and not once it is read."""
        for member in (each for rank in self._ranks for each in rank.members):
            self.host.count_payload(member.communicator.inbox_address)

    async def transfer(self, origin_ns: int) -> None:
        """Start each flow and job when its time comes, and wait until all have ended."""
        device, workload = self._device, self._workload
        rouse = self.host.rouse if isinstance(self.host, NicHost) else None
        agenda = Agenda(self._number, origin_ns, workload.horizon, rouse if workload.programs else None)
        self._gpu.begin(agenda, rouse)
        working: list[_Worker] = [*self._ranks, *self._reconnections, *self._supervisors]
        planned: list[Operator | Stream | _Worker] = [self._operator, *self._streams, *working]
        for each in planned:
            each.begin(agenda)
        # The last is asked first, and a reconnection may give an inbox more to wait for.
        busy: list[Inbox | Operator | Stream | _Worker] = [*self._inboxes, *planned]

        while True:
            agenda.run_due(device.now_ns)
            for worker in working:
                await worker.progress()
            while busy and not busy[-1].unfinished:
                busy.pop()
            if not busy and not self._poller.owes_times:
                return
            deadlines = [agenda.deadline_ns(device.now_ns), *(each.deadline_ns for each in self._supervisors)]
            await self._poller.wait(min((each for each in deadlines if each is not None), default=None))

    async def take_stock(self) -> None:
        """Stop whatever is still being sent, read the NIC's counters, and look for completions to spare."""
        senders = [self._ends.qps[connection] for connection in self.outgoing]
        for qp in (*senders, *(qp for rank in self._ranks for qp in rank.qps)):
            qp.abort()
        for connection, qp in zip(self.outgoing, senders, strict=True):
            connection.counts = await qp.query()
        for rank in self._ranks:
            for qp in rank.qps:
                counts = await qp.query()
                rank.run.retransmits += counts.retransmits
        for supervisor in self._supervisors:
            await supervisor.take_stock()
        self.counters = await self._context.counters()
        # A run that was cut short may have left a receive unread whose sender has seen its completion.
        for completion in await self._poller.take():
            if completion.receive:
                self._poller.handlers[completion.qp_num](completion)

    def _endpoint(self) -> Endpoint:
        """To repeat a port status update within a round trip would only fill a slow link."""
        usual, rtt_ps = (
            self._scenario.plan.endpoint(self._number),
            min(self._scenario.base_rtt_ps, MAX_RTT_PS),
        )
        return replace(usual, announce_period_ns=max(usual.announce_period_ns, rtt_ps // 1000))

    def _supervisor(self) -> Supervisor:
        assert self._launcher and isinstance(self.host, NicHost)
        poller, operator, world = self._poller, self._operator, self._workload.world
        services = Services(
            context=self._context,
            cq=self._cq,
            handlers=poller.handlers,
            poll=poller.poll,
            domain=self._domain,
            communicator=self._communicator,
            adopt=operator.adopt,
            profile=operator.profile,
            profiles=operator.profiles,
        )
        machine = world.machines[self._number] = Machine(self._number, self.host, world, services)
        return Supervisor(machine, self._programs, self._launcher)

    def _domain(self, group: Group) -> ProtectionDomain:
        if group.tenant not in self._domains:
            limit = None if group.tenant is None else self._scenario.tenants[group.tenant].rate_limit_bps
            self._domains[group.tenant] = self._context.alloc_pd(limit)
        return self._domains[group.tenant]

    def _connect(self, parts: Sequence[Connection], *, sending: bool) -> None:
        for each in parts:
            self._ends.connect(each, each.pair.initial_psn, sending=sending)
        qps, transfers = [self._ends.qps[each] for each in parts], parts[0].transfers
        user: Stream | Inbox
        if sending:
            self._streams.append(user := Stream(transfers, qps, self._device))
        else:
            self._inboxes.append(user := Inbox(self.host))
            user.open(qps, transfers)
        self._poller.handlers |= {qp.qp_num: user.complete for qp in qps}
        if handover := self._workload.handovers.get(parts[0]):
            self._reconnections.append(
                Reconnection(handover, user, self._ends, self._poller, self._context, self._device)
            )

    def _communicator(
        self, group: Group, key: Hashable, hosts: Sequence[int], peers: Sequence[int], pipeline: Pipeline
    ) -> Communicator:
        return Communicator(
            self._context,
            self._device,
            rank=hosts.index(self._number),
            ranks=len(hosts),
            peers=peers,
            pipeline=pipeline,
            pd=self._domain(group),
            cq=self._cq,
            local=self._gpu.links((group.id, key), hosts, peers, pipeline.depth),
            reducer=self._gpu.reducer,
        )

    def _job_attributes(self, meeting: Meeting, peer: int, index: int, dest_qp_num: int) -> QpAttributes:
        return self._attributes(
            meeting.pairs[frozenset((self._number, meeting.hosts[peer])), index], dest_qp_num
        )

    def _attributes(self, pair: Pair, dest_qp_num: int) -> QpAttributes:
        self.remote_qps.append((pair, dest_qp_num))
        peer = pair.destination if pair.source == self._number else pair.source
        return self._operator.adopt(peer, self._scenario.qp_attributes(pair, self._number, dest_qp_num))


def _by_entry_and_peer(connections: Sequence[Connection]) -> Iterator[Sequence[Connection]]:
    for position, connection in enumerate(connections):
        if not connection.pair.part:
            yield connections[position : position + connection.pair.group.qps]
