"""Draws the faults for a healthy scenario.

Each ends before a QP's retries do, or leaves every QP a path, or most of the time.
"""

from collections.abc import Callable
from typing import Any

from mrc_host.fabric import Routing
from mrclab.scenario import Scenario
from mrclab.scenario.units import NS, US, format_rate, format_time
from mrclab.studies.soak.dice import Dice
from mrclab.studies.soak.healthy import Data
from mrclab.studies.soak.pace import turn_ps

WRITES = (
    "write_first",
    "write_middle",
    "write_only",
    "write_last",
    "write_only_immediate",
    "write_last_immediate",
)
ANSWERS = ("sack", "ack", "nack", "probe", "endpoint_request", "endpoint_response")
STAMP_WRAP_PS = NS << 23
"""MRC's timestamps, and the NIC's ages, wrap after 8.39 ms (6.2.2.3)."""
_LONGEST_TIMEOUTS = 64
"""However long the traffic is, a fault leaves a QP its last two retries, after 70 and 134 timeouts."""
_FLAP_REACTIONS = 16
"""A host takes three reads for each change of a port. If they come faster, it does nothing else."""


def whole(time_ps: int) -> str:
    return format_time(time_ps // NS * NS)


class Trouble:
    def __init__(self, dice: Dice, scenario: Scenario, busy_ps: int) -> None:
        """Without faults, the traffic would take about `busy_ps`."""
        self.faults: list[Data] = []
        self.actions: list[Data] = []
        self.calm_ps = 0
        """No fault begins or ends after this."""
        self.delay_ps = 0
        """No packet is held up for longer by one of them."""
        self._dice, self._scenario, self._busy_ps = dice, scenario, busy_ps
        self._timeout_ps = scenario.transport.timeout_ps
        # A RoCE QP has only one.
        self._fewest_paths = min(
            pair.transport.paths if pair.transport.kind == "mrc" else 1 for pair in scenario.queue_pairs()
        )

    def draw(self) -> None:
        dice = self._dice
        kinds: dict[Callable[[], None], int] = {
            self._of_a_type: 11,
            self._of_last_packets: 4,
            self._at_random: 4,
            self._congestion: 2,
            self._flap: 3,
            self._slow: 1,
            self._maintenance: 1,
            self._weight: 2,
        }
        for _ in range(dice.weighted({0: 1, 1: 3, 2: 4, 3: 4, 5: 3, 8: 2})):
            dice.weighted(kinds)()
        for flow in self._scenario.flows():
            if flow.qps == 1 and flow.packets > self._scenario.nic_config.window:  # a hole fills the window
                self._add("drop", flow=flow.id, psn=dice.between(0, flow.packets % 64), nth="1..2")
        if any(pair.group.reconnect_by for pair in self._scenario.queue_pairs()) and dice.chance(0.7):
            # Packets of the old QPs then meet the new ones.
            self._add("delay", opcode="any", probability="30%", delay=self._delay(30 * US))
        if self._scenario.fabric.routing is Routing.ADAPTIVE and dice.chance(0.5):
            self._uplink_flap()
        if dice.chance(0.15):
            self._for_ever()
        elif dice.chance(0.15) and self.delay_ps < STAMP_WRAP_PS:  # or its periods take long to simulate
            self._repeating()

    def _of_a_type(self) -> None:
        dice = self._dice
        writes = self._writes()  # the last is the rarest
        opcode = dice.pick([*writes, *3 * writes[-1:], *ANSWERS, "sack", "ack", "data", "control"])
        # Some packets are sent only when there is other trouble.
        if opcode == "nack":
            self._add("trim", probability="30%")
        elif opcode == "probe":
            self._of_last_packets()
        elif opcode.startswith("endpoint"):
            self._flap(self._host_link())
        first = dice.pick([1, 1, 1, 2, 4])
        which = dice.pick([{"nth": f"{first}..{first + dice.between(0, 4)}"}, {"probability": self._share()}])
        self._harm(
            dice.weighted({"drop": 6, "duplicate": 1, "delay": 2, "corrupt": 1}), opcode=opcode, **which
        )

    def _writes(self) -> list[str]:
        """The opcodes that this traffic has."""
        present = set()
        for flow in self._scenario.flows():
            packets, suffix = -(-flow.packets // flow.qps), "_immediate" * flow.immediate
            present |= {"write_only" + suffix} if packets == 1 else {"write_first", "write_last" + suffix}
            present |= {"write_middle"} if packets > 2 else set()
        return [each for each in WRITES if each in present]

    def _of_last_packets(self) -> None:
        dice, times = self._dice, self._dice.between(1, 3)
        # A fault can follow only a flow that has one QP.
        if not (flows := [flow for flow in self._scenario.flows() if flow.qps == 1]):
            self._add(
                "drop",
                opcode=[each for each in WRITES if "last" in each or "only" in each],
                nth=f"1..{times}",
            )
            return
        flow = dice.pick([flows[-1], dice.pick(flows)])
        opcode = dice.pick(["data", "data", "ack", ["ack", "sack"]])
        last = dice.between(1, min(flow.packets, 4)) if opcode == "data" else 1
        self._add("drop", flow=flow.id, opcode=opcode, psn=f"-{last}..-1", nth=f"1..{times * last}")

    def _at_random(self) -> None:
        kind = self._dice.weighted({"loss": 3, "duplicate": 2, "delay": 3, "corrupt": 1})
        # Only a directed fault counts its hits, and the limits need those of these two.
        counted = {"opcode": "any"} if kind in ("duplicate", "delay") else {}
        self._harm(kind, probability=self._share(), **counted, **self._target())

    def _congestion(self) -> None:
        where = self._target() if self._dice.chance(0.5) else {}
        self._add(self._dice.pick(["trim", "trim", "mark"]), probability=self._share(), **where)

    def _flap(self, target: Data | None = None) -> None:
        dice, target = self._dice, target or self._target()
        longest, time_ps = dice.pick([US, self._busy_ps // 2, self._timeout_ps]), 0
        for _ in range(dice.between(1, 4)):
            at_ps = time_ps + dice.between(NS, longest if time_ps else self._busy_ps // 2)
            time_ps = at_ps + dice.between(NS, longest)
            self._add("down", time_ps, at_ps, **target)

    def _uplink_flap(self) -> None:
        """One switch then routes round it, and the others go on sending towards it."""
        if uplinks := [each for each in self._scenario.topology.links if not each.a.node.startswith("h")]:
            link = self._dice.pick(uplinks)
            self._add(
                "down", at_ps=self._dice.between(0, self._busy_ps // 2), link=[link.a.node, link.b.node]
            )

    def _repeating(self) -> None:
        """It holds for at most a quarter of each period.

        A timeout and all its doublings end a third of a period from where they began. The fault and a
        packet's turn together last no longer than that, so one of any two retries gets through.
        """
        dice = self._dice
        every_ps = 3 * self._timeout_ps // dice.pick([4, 8, 16, 32])
        kinds: list[Data] = [{"kind": "down"}, {"kind": "drop", "opcode": "any"}, {"kind": "trim"}]
        fault = dice.pick(kinds)
        # It may hit a packet on each link of its way, so whole round trips must fit between two.
        reactions_ps = _FLAP_REACTIONS * self._scenario.host.reaction_ps * (fault["kind"] == "down")
        while every_ps < max(4 * turn_ps(self._scenario), reactions_ps):
            every_ps *= 2
        at_ps = dice.between(0, min(every_ps, self._busy_ps // 2))
        longest_ps = min(every_ps // 4, every_ps // 3 - turn_ps(self._scenario))
        until_ps = at_ps + dice.between(every_ps // 16, longest_ps)
        times = {"at": whole(at_ps), "until": whole(until_ps), "every": whole(every_ps)}
        self.faults.append(fault | self._target() | times)

    def _weight(self) -> None:
        """One host sends less on a plane, and may forget that again."""
        dice, planes = self._dice, self._scenario.topology.planes
        if self.actions or min(planes, self._fewest_paths) < 2 or not self._scenario.nic.steering:
            return
        host, at_ps = f"h{self._busy_host()}", dice.pick([0, dice.between(0, self._busy_ps // 2)])
        place = {"host": host, "plane": dice.between(0, min(planes, self._fewest_paths) - 1)}
        self.actions.append(
            {"kind": "weight", "at": whole(at_ps), "weight": dice.pick(["6.25%", "25%"]), **place}
        )
        if dice.chance(0.5):
            at_ps += dice.between(NS, self._busy_ps // 2)
            self.actions.append({"kind": "rebalance", "at": whole(at_ps), "host": host})
        self.calm_ps = max(self.calm_ps, at_ps)

    def _slow(self) -> None:
        fabric = self._scenario.fabric
        self._add(
            "slow", rate=format_rate(fabric.link_rate_bps // self._dice.pick([2, 10])), **self._target()
        )

    def _maintenance(self) -> None:
        """One host leaves a plane for a while."""
        dice, planes = self._dice, self._scenario.topology.planes
        if self.actions or min(planes, self._fewest_paths) < 2:
            return
        place = {"host": f"h{self._busy_host()}", "plane": dice.between(0, planes - 1)}
        at_ps = dice.between(0, self._busy_ps // 2)
        until_ps = at_ps + dice.between(NS, self._timeout_ps)
        kinds = dice.pick([("drain", "restore"), ("deny", "allow")])
        for kind, time_ps in zip(kinds, (at_ps, until_ps), strict=True):
            self.actions.append({"kind": kind, "at": whole(time_ps), **place})
        self.calm_ps = max(self.calm_ps, until_ps)

    def _for_ever(self) -> None:
        """One of several planes or spines, if every QP has paths through the others."""
        dice, scenario = self._dice, self._scenario
        planes, spines = scenario.topology.planes, scenario.topology.spines
        paths = self._fewest_paths
        targets: list[Data] = []
        if 1 < planes <= paths:
            targets += [
                {"plane": dice.between(0, planes - 1)},
                self._host_link(),
                self._target(of_one_plane=True),
            ]
        if (
            spines > 1
            and paths >= planes * spines
            and scenario.fabric.routing is Routing.SRV6
            and scenario.fabric.pods == 1
        ):
            targets.append({"switch": f"p0.spine{dice.between(0, spines - 1)}"})
        if targets:
            at_ps = dice.between(0, self._busy_ps // 2)
            self.faults.append({"kind": "down", "at": whole(at_ps), **dice.pick(targets)})
            self.calm_ps = max(self.calm_ps, at_ps)

    def _harm(self, kind: str, **keys: Any) -> None:
        if kind == "delay":
            long = self._dice.chance(0.1)
            keys["delay"] = self._delay(3 * self._timeout_ps, STAMP_WRAP_PS * long)
        self._add(kind, **keys)

    def _add(self, kind: str, until_ps: int | None = None, at_ps: int = 0, **keys: Any) -> None:
        until_ps = until_ps or self._busy_ps + self._dice.between(0, 4 * self._timeout_ps)
        if "nth" not in keys:
            until_ps = min(until_ps, at_ps + _LONGEST_TIMEOUTS * self._timeout_ps)
        begins = {"at": whole(at_ps)} if at_ps else {}
        self.faults.append({"kind": kind, **begins, **keys, "until": whole(until_ps)})
        self.calm_ps = max(self.calm_ps, until_ps)

    def _delay(self, spread_ps: int, least_ps: int = 0) -> str:
        delay_ps = least_ps + self._dice.between(NS, spread_ps // self._dice.pick([1, 1, 10]))
        self.delay_ps = max(self.delay_ps, delay_ps)
        return whole(delay_ps)

    def _share(self) -> str:
        return self._dice.pick(["5%", "20%", "20%", "50%", "100%"])

    def _target(self, *, of_one_plane: bool = False) -> Data:
        dice, topology = self._dice, self._scenario.topology
        link = dice.pick(topology.links)
        targets: list[Data] = [
            {"link": [link.a.node, link.b.node]},
            {"link": [link.a.node, link.b.node][:: dice.pick([1, -1])], "one_way": True},
            {"switch": link.b.node},
            {"plane": link.plane},
        ]
        return dice.pick(targets if of_one_plane else [*targets, {"host": f"h{self._busy_host()}"}])

    def _host_link(self) -> Data:
        host, topology = self._busy_host(), self._scenario.topology
        plane = self._dice.between(0, topology.planes - 1)
        return {"link": [f"h{host}", f"p{plane}.leaf{topology.locate(host)[0]}"]}

    def _busy_host(self) -> int:
        flow = self._dice.pick(self._scenario.flows())
        return self._dice.pick([flow.source, flow.destination])
