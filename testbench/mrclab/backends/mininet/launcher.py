"""Builds what a run needs, brings up its network, runs the experiment in it and takes it down again."""

import hashlib
import json
import socket
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import mrc_p4
from mrc_host.fabric import LeafSpine
from mrclab.backends.mininet import forwarder
from mrclab.backends.mininet.engine import MininetEngine, WiredSwitch
from mrclab.backends.mininet.network import Namespace, Network
from mrclab.backends.mininet.pace import Pace
from mrclab.backends.mininet.switches import Bmv2, Embedded
from mrclab.errors import InputError
from mrclab.experiment.experiment import Experiment
from mrclab.options import Backend, RunOptions, SwitchKind
from mrclab.progress import Progress
from mrclab.results import Results
from mrclab.scenario import Scenario
from mrclab.translator import SwitchProgram

_LONGEST_SOCKET_PATH = 107


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    began = time.monotonic()
    pace = Pace.of(scenario, options.slowdown)
    try:
        program = mrc_p4.load(scenario.fabric.program or mrc_p4.COMPILED)
    except ValueError as error:
        raise InputError(str(error)) from None
    if options.switch is SwitchKind.EMBEDDED:
        # Built here, where the user can see it. The switches then find both in the cache.
        SwitchProgram(*program, progress.building)
        forwarder.build_library(progress.building)

    with ExitStack() as stack:
        engine = stack.enter_context(
            closing(MininetEngine(scenario, pace, options.threads, progress.building))
        )
        built = time.monotonic()
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="mrclab-")))
        switches = _start_switches(scenario, options.switch, directory, stack)
        for switch in switches:
            switch.process.load(program)
            engine.attach(switch)
        started = time.monotonic()

        running = cast(SwitchProgram, _Running(program, switches))
        experiment = Experiment(scenario, engine, running, options.out if options.pcap else None)
        progress.say(f"One microsecond takes {pace.slowdown / 1000:,.1f} ms.")
        progress.say(f"P4Runtime is at {switches[0].process.address}, and likewise for each switch.")
        results = experiment.run(progress, backend=Backend.MININET, build_s=built - began)

    info = results.run
    info = replace(
        info,
        switch=options.switch,
        clock="wall",
        slowdown=round(pace.slowdown, 3),
        late_s=round(engine.clock.late_s, 3),
        tools=info.tools | ({"bmv2": Bmv2.version()} if options.switch is SwitchKind.BMV2 else {}),
        wall_s=round(time.monotonic() - built, 3),
        setup_s=round(info.setup_s + started - built, 3),
    )
    return replace(results, run=info)


class _Running:
    """Stands in for the `SwitchProgram` of which `Fabric` creates each switch, in the topology's order."""

    def __init__(self, program: mrc_p4.CompiledProgram, switches: Iterable[WiredSwitch]) -> None:
        self.digest = hashlib.sha256(json.dumps(program.bmv2_json, sort_keys=True).encode()).hexdigest()
        self._switches = iter(switches)

    def create(self, seed: int) -> WiredSwitch:
        return next(self._switches)


def _start_switches(
    scenario: Scenario, kind: SwitchKind, directory: Path, stack: ExitStack
) -> list[WiredSwitch]:
    topology = scenario.topology
    if len(bytes(directory / f"{topology.switches[-1].name}.sock")) > _LONGEST_SOCKET_PATH:
        raise InputError(f"The path {directory} is too long for a Unix socket. Set TMPDIR to a shorter one.")
    network = stack.enter_context(Network())
    nodes = {switch.name: network.add_switch(switch.name) for switch in topology.switches}
    sockets = _wire(network, topology, nodes)

    start = Bmv2 if kind is SwitchKind.BMV2 else Embedded
    # All start before the first is waited for.
    processes = [
        start(network, nodes[switch.name], switch.ports, directory, scenario.seed << 20 | number)
        for number, switch in enumerate(topology.switches)
    ]
    return [
        WiredSwitch(
            stack.enter_context(process), [sockets[switch.name, port] for port in range(switch.ports)]
        )
        for switch, process in zip(topology.switches, processes, strict=True)
    ]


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
