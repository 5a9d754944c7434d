"""All of a scenario's traffic, as the hosts' programs share it."""

from collections import defaultdict
from random import Random
from typing import Protocol

from mrclab.experiment.agenda import Gate, Horizon, whole_ns
from mrclab.experiment.flows import Connection, Transfer
from mrclab.experiment.gpus import Board
from mrclab.experiment.jobs import JobRun
from mrclab.experiment.programs import ProgramRun
from mrclab.experiment.reconnection import Handover
from mrclab.kernel import Host
from mrclab.programs.machine import World
from mrclab.results import FlowResult
from mrclab.scenario import Group, Scenario

_LEAST_NOTICE_NS = 1000
"""A host that waits for another wakes this often, which costs wall time."""


class Participant(Protocol):
    """What runs on a host. The steps come in this order, each on all hosts before the next.

    What real hosts would exchange out of band passes through the `Connection`s and their `Transfer`s: in
    `create` each host fills in its own `End`s and `Place`s, and a receiver the sinks.
    """

    host: Host
    outgoing: list[Connection]
    incoming: list[Connection]
    counters: dict[str, int]

    async def create(self) -> None: ...

    async def connect(self) -> None: ...

    async def transfer(self, origin_ns: int) -> None: ...

    async def take_stock(self) -> None: ...


class Guest(Participant, Protocol):
    """On a host whose NIC is not ours."""

    def judged(self, flow: FlowResult) -> FlowResult:
        """The verdict was made as for our own NIC, whose every write to memory is seen."""


def _share_of_a_qp(transfers: list[Transfer]) -> tuple[int, int]:
    """The most parts, and parts with an immediate, that one of their QPs gets when they take turns."""
    flows = [each.flow for each in transfers]
    parts = -(-sum(flow.parts for flow in flows) // flows[0].qps)
    return parts, min(parts, sum(flow.immediate for flow in flows))


class Workload:
    def __init__(self, scenario: Scenario) -> None:
        keys = Random(f"{scenario.seed}/patterns")
        self.transfers = [Transfer(flow, keys.getrandbits(64)) for flow in scenario.flows()]
        carried: defaultdict[int, list[Transfer]] = defaultdict(list)
        for transfer in self.transfers:
            carried[transfer.flow.qp].append(transfer)
        shares = {first: _share_of_a_qp(own) for first, own in carried.items()}
        self.connections = {
            position: Connection(pair, carried[position - pair.part], *shares[position - pair.part])
            for position, pair in enumerate(scenario.queue_pairs())
            if pair.flows
        }
        """By their positions in the scenario. Jobs keep their own."""
        self.jobs = [JobRun(job, scenario.seed) for job in scenario.jobs()]
        self.programs = [ProgramRun(each) for each in scenario.programs()]
        self.world = World(scenario)
        self.board = Board()
        self.horizon = Horizon()
        notice_ns = max(whole_ns(scenario.host.reaction_ps), _LEAST_NOTICE_NS)
        self._add_gates(notice_ns)
        self.handovers = {
            each: Handover(self.connections_of(each.transfers[0]), scenario, notice_ns)
            for each in self.connections.values()
            if each.pair.group.reconnect_by and not each.pair.part
        }
        """By the first of their connections."""

    def connections_of(self, transfer: Transfer) -> list[Connection]:
        return [self.connections[transfer.flow.qp + part] for part in range(transfer.flow.qps)]

    def last_end_ns(self, origin_ns: int) -> int:
        ends = [each.completed_ns or 0 for each in self.transfers]
        ends += [origin_ns + (each.task.finish_ns or 0) for each in self.programs if each.task]
        ends += [end for run in self.jobs for end in (*run.ends_ns, *run.sending.edges_ns[-1:])]
        return max(ends, default=0)

    def _add_gates(self, notice_ns: int) -> None:
        members: list[tuple[Transfer | JobRun | ProgramRun, Group, tuple[int, ...]]] = [
            *((each, each.flow.group, (each.flow.source,)) for each in self.transfers),
            *((each, each.job.group, each.job.hosts) for each in self.jobs),
            *((each, each.program.group, (each.program.host,)) for each in self.programs),
        ]
        named = defaultdict(list)
        for member, group, hosts in members:
            named[group.id].append((member, hosts))
        for transfer in self.transfers:
            named.setdefault(transfer.flow.id, [(transfer, (transfer.flow.source,))])

        gates: dict[str, Gate] = {}
        for member, group, _ in members:
            if group.after and group.id not in gates:
                gate = gates[group.id] = Gate(group.not_before_ps // 1000, notice_ns, group.after_count)
                for awaited, hosts in dict(each for name in group.after for each in named[name]).items():
                    awaited.awaited_by.append(gate)
                    for host in hosts:
                        gate.expect(host)
            member.gate = gates.get(group.id)
