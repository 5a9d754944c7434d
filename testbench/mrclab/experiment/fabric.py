"""Builds a scenario's hosts, switches, links and faults in the kernel."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mrc_host.fabric import Attachment, Entry, Priority, Routing, Switch, Tier, read_counters, switch_entries
from mrc_host.fabric.liveness import liveness_entries
from mrclab import kernel
from mrclab.errors import InputError
from mrclab.experiment.effects import QpNumbers, effect_of
from mrclab.experiment.engine import Engine
from mrclab.kernel.scheduler import Follower
from mrclab.results.names import CAPTURE
from mrclab.scenario import FaultKind, LinkFault, Scenario
from mrclab.scenario.buffers import pause_thresholds, queue_policy
from mrclab.translator import EmbeddedSwitch


class Fabric:
    def __init__(self, engine: Engine, captures: Path | None = None) -> None:
        try:
            self._build(engine, captures)
            if engine.scenario.fabric.program:
                self.switch_counters()  # a counter that is missing must not cost a whole run
        except ValueError as error:
            if not engine.scenario.fabric.program:
                raise
            raise _unfit(engine.scenario.fabric.program, error) from None

    def _build(self, engine: Engine, captures: Path | None) -> None:
        scenario, program = engine.scenario, engine.switches
        topology, settings = scenario.topology, scenario.fabric
        self._kernel = engine.kernel
        self._topology = topology
        self._plan, self._program = scenario.plan, settings.program

        names = [f"h{number}" for number in range(topology.hosts)]
        self.hosts = [
            engine.add_host(number, captures / CAPTURE(number) if captures else None)
            for number, name in enumerate(names)
        ]
        nodes: dict[str, kernel.Node] = {
            name: host for name, (host, _) in zip(names, self.hosts, strict=True)
        }

        policies = {tier: queue_policy(settings, tier) for tier in topology.tiers}
        self._switches = {}
        for number, name in enumerate(switch.name for switch in topology.switches):
            switch = self._switches[name] = program.create(seed=(scenario.seed << 20 | number) % (1 << 64))
            switch.install(switch_entries(scenario.plan, name, policies[Tier.LEAF], policies))
            nodes[name] = engine.add_switch(switch, settings.switch_latency_ps)

        self.nodes = [node.index for node in nodes.values()]
        """The kernel's numbers for the hosts, and then for the switches."""
        self.embedded = [each for each in self._switches.values() if isinstance(each, EmbeddedSwitch)]

        rates = {switch.name: settings.rate_bps(switch.tier) for switch in topology.switches}
        self._directions: dict[tuple[str, str], list[int]] = defaultdict(list)
        """From one node to another, cable by cable."""
        self._senders: dict[int, Attachment] = {}
        """By direction."""
        self._cuts: defaultdict[str, Counter[int]] = defaultdict(Counter)
        """How many faults hold each port of a switch down."""
        for link in topology.links:
            a, b = link.a, link.b
            up, down = self._kernel.add_link(
                nodes[a.node],
                a.port,
                nodes[b.node],
                b.port,
                rate_bps=rates[b.node],
                delay_ps=settings.link_delay_ps,
            )
            self._directions[a.node, b.node].append(up)
            self._directions[b.node, a.node].append(down)
            self._senders |= {up: a, down: b}

        # A switch that runs outside the kernel has queues of its own.
        self._queues = {name: node for name, node in nodes.items() if isinstance(node, kernel.Switch)}
        for name, queues in self._queues.items():
            queues.share_links(Priority.URGENT)
            if settings.pfc:
                _enable_pfc(queues, topology.switch(name), scenario)

    def add_fault(self, fault: LinkFault, origin_ps: int, qp_numbers: QpNumbers | None = None) -> int:
        """`origin_ps` is the kernel's time at the scenario's time 0. Returns the kernel's id for it."""
        cables = slice(None) if fault.cable is None else slice(fault.cable, fault.cable + 1)
        directions = [each for link in fault.links for each in self._directions[link][cables]]
        start_ps = origin_ps + fault.at_ps
        until_ps = None if fault.until_ps is None else origin_ps + fault.until_ps
        if fault.kind is FaultKind.DOWN and self._plan.routing is Routing.ADAPTIVE:
            self._kernel.follow(start_ps, self._follower(fault, directions, origin_ps))
        effect = effect_of(fault, self._plan, qp_numbers)
        return self._kernel.add_fault(
            effect, directions, start_ps=start_ps, until_ps=until_ps, every_ps=fault.every_ps
        )

    def _follower(self, cut: LinkFault, directions: Sequence[int], origin_ps: int) -> Follower:
        was_down = False

        def follow(kernel_ps: int) -> int | None:
            nonlocal was_down
            time_ps = kernel_ps - origin_ps
            if (is_down := bool(cut.held_ps(time_ps, time_ps + 1))) != was_down:
                self._tell_switches(directions, +1 if is_down else -1)
                was_down = is_down
            change_ps = cut.next_change_ps(time_ps)
            return None if change_ps is None else origin_ps + change_ps

        return follow

    def _tell_switches(self, directions: Iterable[int], change: int) -> None:
        """What each switch's own agent does when it sees a port's link go down or come up."""
        before = {}
        for direction in directions:
            end = self._senders[direction]
            if end.node in self._switches:
                if end.node not in before:
                    before[end.node] = self._liveness(end.node)
                self._cuts[end.node][end.port] += change
        for name, old in before.items():
            new = self._liveness(name)
            try:
                self._switches[name].remove([each for each in old if each not in new])
                self._switches[name].install([each for each in new if each not in old])
            except ValueError as error:
                raise _unfit(self._program, error) from None

    def _liveness(self, switch: str) -> list[Entry]:
        return liveness_entries(self._topology, self._topology.switch(switch), +self._cuts[switch])

    def switch_counters(self) -> dict[str, dict[str, int]]:
        """Those that are not zero, as `drop_REASON` and `portN_NAME`."""
        named = {}
        for name, switch in self._switches.items():
            counters = read_counters(switch.read_counter, self._topology.switch(name).ports)
            values = {f"drop_{reason}": count for reason, count in counters.drops.items()}
            for number, port in enumerate(counters.ports):
                counts = vars(port) | self._pauses(name, number)
                values |= {f"port{number}_{what}": count for what, count in counts.items()}
            named[name] = {what: count for what, count in values.items() if count}
        return named

    def _pauses(self, switch: str, port: int) -> dict[str, int]:
        if switch not in self._queues:
            return {}
        report = self._queues[switch].pause_report(port)
        return {
            "pauses_sent": report.sent,
            "pauses_received": report.received,
            "paused_ns": report.paused_ps // 1000,
        }


def _unfit(program: Path | None, error: ValueError) -> InputError:
    return InputError(
        f"fabric.program: {program} must keep the tables and counters that the fabric manager uses: {error}"
    )


def _enable_pfc(queues: kernel.Switch, switch: Switch, scenario: Scenario) -> None:
    mac = scenario.plan.mac(switch)
    for tier, ports in scenario.topology.ports_by_tier(switch.tier).items():
        xoff, xon = pause_thresholds(scenario.fabric, tier)
        for port in ports:
            queues.enable_pfc(port, priority=Priority.LOSSLESS, xoff_bytes=xoff, xon_bytes=xon, mac=mac)
