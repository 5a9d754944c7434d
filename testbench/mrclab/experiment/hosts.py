"""The programs of all hosts, and what they know together."""

from collections.abc import Iterator, Mapping

from mrclab.experiment.application import Application
from mrclab.experiment.fabric import Fabric
from mrclab.experiment.sampler import End
from mrclab.experiment.workload import Guest, Participant, Workload
from mrclab.kernel import Responder
from mrclab.programs.launch import Launcher
from mrclab.scenario import Flow, QueuePair, Scenario


class Hosts:
    def __init__(
        self,
        scenario: Scenario,
        fabric: Fabric,
        workload: Workload,
        guests: Mapping[int, Guest],
        launcher: Launcher | None,
    ) -> None:
        """`guests` run on hosts whose NICs are not ours, in place of our program. They can have no jobs."""
        self._scenario, self._workload = scenario, workload
        self.guests = guests
        self.ours = {
            number: Application(number, host, device, scenario, workload, launcher)
            for number, (host, device) in enumerate(fabric.hosts)
            if number not in guests
        }
        self._all: list[Participant] = [
            guests.get(number) or self.ours[number] for number in range(len(fabric.hosts))
        ]
        for connection in workload.connections.values():
            self[connection.pair.source].outgoing.append(connection)
            self[connection.pair.destination].incoming.append(connection)
        for run in workload.jobs:
            for rank, host in enumerate(run.job.hosts):
                self.ours[host].jobs.append((run, rank))

    def __getitem__(self, number: int) -> Participant:
        return self._all[number]

    def __iter__(self) -> Iterator[Participant]:
        return iter(self._all)

    def qp_numbers(self, flow: Flow) -> tuple[int, int]:
        connection = self._workload.connections[flow.qp]
        return connection.sender.qp_num, connection.receiver.qp_num

    def ends(self) -> list[End]:
        """Both ends of each QP, as it was first connected."""
        told = {(id(pair), host): qp for host, each in self.ours.items() for pair, qp in each.remote_qps}
        return [
            End(host, told[id(pair), peer], peer, told[id(pair), host], position)
            for position, pair in enumerate(self._scenario.queue_pairs())
            for host, peer in ((pair.source, pair.destination), (pair.destination, pair.source))
        ]

    def peer_contexts(self, ends: list[End]) -> list[int]:
        """Of each, numbered through all NICs."""
        rows = {host: each.peer_contexts() for host, each in self.ours.items()}
        qps = max(each.nic.qps for each in self._scenario.hardware.in_use)
        return [end.host * qps + rows[end.host][end.qp] for end in ends]

    def responders(self) -> dict[Responder, QueuePair]:
        """Every QP to which data may have gone, with the numbers that a reconnection has given up."""
        connections = self._workload.connections.values()
        ends = [(each.pair, each.pair.destination, each.receiver.qp_num) for each in connections]
        for host, application in self.ours.items():
            ends += [(pair, pair.source + pair.destination - host, qp) for pair, qp in application.remote_qps]
        ends += [(each.pair, *end) for each in self._workload.world.connections.all for end in each.ends]
        addresses = list(map(self._scenario.plan.address, range(len(self._all))))
        return {Responder.at(addresses[host], qp): pair for pair, host, qp in ends}
