"""A scenario's switches, started in their namespaces and running its program."""

import hashlib
import json
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Self

from mrc_host.fabric import LeafSpine
from mrc_p4 import CompiledProgram
from mrclab.backends.mininet.network import Namespace, Network
from mrclab.backends.mininet.switches import Bmv2, Embedded, SwitchProcess
from mrclab.experiment.options import SwitchKind
from mrclab.scenario import Scenario


class SwitchSet:
    """A `SwitchSource` whose switches are processes. While it is `started` they run, with empty tables."""

    def __init__(self, scenario: Scenario, kind: SwitchKind, program: CompiledProgram) -> None:
        self.digest = hashlib.sha256(json.dumps(program.bmv2_json, sort_keys=True).encode()).hexdigest()
        self.processes: list[SwitchProcess] = []
        self._scenario, self._kind, self._program = scenario, kind, program
        self._unclaimed = iter(self.processes)

    def create(self, seed: int) -> SwitchProcess:
        return next(self._unclaimed)

    @contextmanager
    def started(self) -> Iterator[Self]:
        """However the context ends, no process, namespace, interface or file of it is left."""
        topology, seed = self._scenario.topology, self._scenario.seed
        with ExitStack() as stack:
            network = stack.enter_context(Network())
            nodes = {switch.name: network.add_switch(switch.name) for switch in topology.switches}
            sockets = _wire(network, topology, nodes)

            start = Bmv2 if self._kind is SwitchKind.BMV2 else Embedded
            # All start before the first is waited for.
            for number, switch in enumerate(topology.switches):
                wires = [sockets[switch.name, port] for port in range(switch.ports)]
                self.processes.append(start(network, nodes[switch.name], wires, seed << 20 | number))
            for process in self.processes:
                stack.enter_context(process).load(self._program)
            yield self


def _wire(
    network: Network, topology: LeafSpine, switches: dict[str, Namespace]
) -> dict[tuple[str, int], socket.socket]:
    """A socket for each port of each switch.

    A host's link is one veth pair. A link between switches is two, which meet in the node `cables`: there
    the kernel gives it its delay and its faults, and sees what becomes of each packet.
    """
    hosts = {f"h{number}": network.add_host(f"h{number}") for number in range(topology.hosts)}
    cables, free_port = network.add_host("cables"), count()
    sockets = {}
    for link in topology.links:
        for end, other in (link.a, link.b), (link.b, link.a):
            if end.node in switches:
                far = (hosts[other.node], other.port) if other.node in hosts else (cables, next(free_port))
                sockets[end.node, end.port] = network.plug(switches[end.node], end.port, *far)
    return sockets
