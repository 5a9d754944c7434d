"""The bench for a block with the ports of `Spray`. The NIC's own `Health` fills the tables that it reads."""

from dataclasses import dataclass, field
from itertools import product

from mrc_host.addressing import Ev
from mrc_rtl.layouts.registers import Selection
from mrc_rtl.lib.streams import chain
from mrc_rtl.paths.evs import EvTables
from mrc_rtl.paths.health import Health
from mrc_rtl.paths.messages import Fate
from mrclab.nic.plugins.benches.rig import (
    CONFIG,
    Rig,
    Subject,
    about,
    check,
    require,
    same_without_idle_cycles,
)

_ALL_PORTS = (1 << CONFIG.ports) - 1
_ROUTES = ((4, 16), (3, 5), (2, 24), (1, 1))
"""Ports and paths: all the NIC's EVs; no power of two; several words on a port; a single EV."""


@dataclass
class _Qp:
    """What the bench knows of a QP's EVs (9.3.1)."""

    evs: list[Ev]
    peer_up: int = _ALL_PORTS
    denied: set[Ev] = field(default_factory=set)
    bad: set[Ev] = field(default_factory=set)

    def usable(self, up: int) -> set[Ev]:
        near = {ev for ev in self.evs if up >> ev.port & 1} - self.denied
        far = {ev for ev in near if self.peer_up >> ev.port & 1}
        return far - self.bad or far or near


class Bench(Rig):
    def __init__(self, subject: Subject, seed: int) -> None:
        super().__init__(seed)
        self._evs = evs = EvTables(CONFIG)
        self._health = self.add("health", Health(self.host, evs))
        self.add_subject(subject, evs)
        chain(self.top, (self._health.verdict, self.block.report))
        self.qps: dict[int, _Qp] = {}

    async def open(self, qp: int) -> _Qp:
        ports, paths = _ROUTES[qp]
        route = {"ports": ports, "log_ports": (ports - 1).bit_length(), "paths": paths}
        context = about(qp)["context"]
        self.host.routes.preset(self.ctx, qp, route | {"context": context})
        # There is no `Balancer` here, so every plane is always due.
        self._evs.planes.preset(self.ctx, context, {"limited": 0, "resting": 0})
        self.configure(qp, selection=list(Selection)[qp % len(Selection)], recycled=paths)
        for block in self._health, self.block:
            await self.send(block.opening, about(qp) | {"fresh": 1, "new_paths": 1}, "an opening")
        await self.settle()
        self.set_ports(up=_ALL_PORTS, room=_ALL_PORTS)
        self.qps[qp] = _Qp([Ev(*each) for each in product(range(ports), range(paths))])
        return self.qps[qp]

    def set_ports(self, *, up: int, room: int) -> None:
        self._up, self._room = up, room
        self.ctx.set(self.block.port_up, up)
        self.ctx.set(self.block.port_room, room)

    async def order(self, qp: int, ev: Ev, *, deny: bool) -> None:
        await self.send(self._health.order, about(qp) | {"ev": ev._asdict(), "deny": deny}, "an order")
        await self.settle()
        known = self.qps[qp]
        known.denied = known.denied | {ev} if deny else known.denied - {ev}
        known.bad.discard(ev)

    async def tell_peer_status(self, qp: int, ports: int) -> None:
        await self.send(self._health.peer_status, about(qp) | {"ports": ports}, "a port status")
        await self.settle()
        self.qps[qp].peer_up = ports

    async def report(self, qp: int, ev: Ev, fate: Fate, *, settle: bool = True) -> None:
        """It is of the newest packet on that EV, so it decides the EV's state."""
        await self.send(self._health.report, about(qp) | {"ev": ev._asdict(), "fate": fate}, "a report")
        await self.until(lambda: not self.ctx.get(self._health.busy), "a report was not taken")
        if settle:
            await self.settle()
        known = self.qps[qp]
        known.bad = (
            (known.bad | {ev}) - known.denied if fate in (Fate.LOST, Fate.CONDEMNED) else known.bad - {ev}
        )

    async def pick(self, qp: int, *, resend: bool = False) -> Ev | None:
        """None is `pathless`."""
        self.offer(self.block.pick, about(qp) | {"rtx": resend})
        return await self.choice(qp)

    async def choice(self, qp: int) -> Ev | None:
        began, known = self.cycles, self.qps[qp]
        await self.taken(self.block.pick, "a pick")
        self.longest = max(self.longest, self.cycles - began)
        choice, usable = await self.receive(self.block.choice, "choice"), known.usable(self._up)
        if choice.pathless:
            require(not usable, f"QP {qp} was pathless, with {len(usable)} EVs to use")
            return None
        ev = Ev(choice.ev.port, choice.ev.path)
        chosen = f"QP {qp} got path {ev.path} of port {ev.port}"
        require(ev in known.evs, f"{chosen}, which its route does not have")
        require(ev not in known.denied, f"{chosen}, which is denied")
        require(self._up >> ev.port & 1, f"{chosen}, which is down")
        require(self._room >> ev.port & 1, f"{chosen}, which has no room")
        require(ev in usable, f"{chosen}, which is assumed bad or down at the peer, though there are others")
        return ev

    async def anything(self, picks: int) -> list[Ev | None]:
        """Picks for all QPs in any order, among reports, orders and changes of the ports."""
        draw, choices = self.random, []
        for qp in range(len(_ROUTES)):
            await self.open(qp)
        for _ in range(picks):
            self.pass_time(draw.choice((0, 1, 20, 300)))
            known = self.qps[qp := draw.randrange(len(_ROUTES))]
            if draw.random() < 0.3:
                await self.order(qp, draw.choice(known.evs), deny=draw.random() < 0.7)
            if draw.random() < 0.05:
                await self.tell_peer_status(qp, draw.choice((_ALL_PORTS, draw.getrandbits(CONFIG.ports))))
            up = draw.choice((_ALL_PORTS, draw.getrandbits(CONFIG.ports)))
            one_with_room = draw.choice(sorted({ev.port for ev in known.usable(up)}) or [0])
            self.set_ports(up=up, room=draw.getrandbits(CONFIG.ports) | 1 << one_with_room)
            choices.append(await self.pick(qp, resend=draw.random() < 0.05))
            await self.report(qp, choices[-1] or known.evs[0], draw.choice(list(Fate)))
        return choices


@check
async def answers_every_pick_with_a_usable_ev(bench: Bench) -> str:
    return f"{len(await bench.anything(120))} picks"


@check
async def finds_the_last_good_ev_and_then_any(bench: Bench) -> str:
    qp = 2
    *others, last = (await bench.open(qp)).evs
    for ev in others:
        await bench.report(qp, ev, Fate.LOST)
    good = [await bench.pick(qp) for _ in range(8)]
    await bench.order(qp, last, deny=True)
    desperate = [await bench.pick(qp) for _ in range(8)]
    bench.set_ports(up=0, room=0)
    await bench.pick(qp)
    return f"{len(set(good))} good EV, then {len(set(desperate))} bad ones, then none"


@check
async def takes_reports_while_a_pick_waits_for_room(bench: Bench) -> str:
    """Otherwise a full port would hold up the feedback of every QP."""
    evs = (await bench.open(0)).evs[:8]
    bench.set_ports(up=_ALL_PORTS, room=0)
    bench.offer(bench.block.pick, about(0))
    for ev in evs:
        await bench.report(0, ev, Fate.DELIVERED, settle=False)
        require(not bench.ctx.get(bench.block.choice.valid), "an EV was chosen while no port had room")
    bench.set_ports(up=_ALL_PORTS, room=0b0100)
    await bench.choice(0)
    return f"{len(evs)} reports"


@check
async def uses_every_port(bench: Bench) -> str:
    """Each port is a plane, so a QP that leaves one out loses that share of its bandwidth."""
    evs, used = (await bench.open(0)).evs, set()
    for _ in range(2 * len(evs)):
        bench.pass_time(3)
        used.add(ev := await bench.pick(0) or evs[0])
        await bench.report(0, ev, Fate.DELIVERED)
    unused = sorted({ev.port for ev in evs} - {ev.port for ev in used})
    require(not unused, f"none of {2 * len(evs)} packets left by the ports {unused}, which had room")
    return f"{len(used)} of {len(evs)} EVs in {2 * len(evs)} picks, at most {bench.longest} cycles for one"


def stands_still_while_idle(bench: Bench) -> str:
    return same_without_idle_cycles(bench, lambda same: same.anything(40))


CHECKS = (
    answers_every_pick_with_a_usable_ev,
    finds_the_last_good_ev_and_then_any,
    takes_reports_while_a_pick_waits_for_room,
    uses_every_port,
    stands_still_while_idle,
)
