"""What both benches need: a block on Amaranth's simulator, with the host's tables around it."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property, wraps
from random import Random
from typing import Any, Self, TypeVar

from amaranth import ClockDomain, Module, Signal
from amaranth.sim import Simulator

from mrc_host.congestion import Nscc
from mrc_rtl.config import MTUS, NicConfig
from mrc_rtl.layouts.registers import TICK_SHIFT
from mrc_rtl.tables import HostTables
from mrclab.nic.plugins.plugin import ADAPTERS, Plugin

MTU = 4096
CONFIG = NicConfig(width=512, ports=4, qps=4, evs=64, mtu=MTU, regions=2, explicit_evs=0)
BASE_RTT = 80
"""In ticks."""
TUNABLES = Nscc.for_path(rate_bps=100 * 10**9, base_rtt=BASE_RTT << TICK_SHIFT, mtu=MTU)
PATIENCE = 2000
"""Cycles that a block may take for anything."""

Subject = Plugin | Callable[..., Any]
Result = TypeVar("Result")


class Breach(Exception):
    """The block has broken its contract."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Breach(otherwise)


def about(qp: int) -> dict[str, int]:
    """Whom a message is about. Each QP has a peer context of its own, under another QP's number."""
    return {"qp": qp, "context": (qp + 1) % CONFIG.qps}


class _Simulated:
    """A plug-in as an adapter's `Design`."""

    def __init__(self, plugin: Plugin, clock: Signal, processes: list[Any]) -> None:
        self.ports = plugin.ports
        self._plugin, self._clock, self._processes = plugin, clock, processes

    def place(self, m: Module, wires: Mapping[str, Signal]) -> None:
        self._processes += self._plugin.simulate(m, {**wires, "clk": self._clock})


class Rig:
    """It is compiled once, and reset for each `run`."""

    block: Any
    ctx: Any

    def __init__(self, seed: int) -> None:
        self.host = HostTables(CONFIG)
        self.top = Module()
        self._domain: Any = ClockDomain("sync")
        self.top.domains.sync = self._domain
        self._seed = seed
        self._has_run = False
        self._blocks: list[Any] = []
        self._processes: list[Any] = []

    def add(self, name: str, block: Any) -> Any:
        self.top.submodules[name] = block
        self._blocks.append(block)
        return block

    def add_subject(self, subject: Subject, *tables: Any) -> None:
        if isinstance(subject, Plugin):
            design = _Simulated(subject, self._domain.clk, self._processes)
            self.block = ADAPTERS[subject.kind](self.host, *tables, design)
        else:
            self.block = subject(self.host, *tables)
        self.add("block", self.block)

    def run(self, script: Callable[[Self], Awaitable[Result]], *, dawdles: bool = False) -> Result:
        """With `dawdles`, the clock runs on for a while whenever the block is idle. Without, it stops at
        once, as in a fabric. Time moves only when the script moves it, so nothing else differs.
        """
        self.random = Random(self._seed)
        self.cycles = 0
        self.longest = 0
        """The most cycles that a pick or a signal has taken."""
        self._script: Callable[[Any], Awaitable[Any]] = script
        self._dawdling = Random(self._seed) if dawdles else None
        self._now = (1 << 32) - 20 * BASE_RTT  # so that it wraps
        if self._has_run:
            self._simulator.reset()
        self._has_run = True
        self._simulator.run()
        return self._result

    @cached_property
    def _simulator(self) -> Simulator:
        async def bench(ctx: Any) -> None:
            self.ctx = ctx
            ctx.set(self.host.endpoint.seed, self.random.getrandbits(16))
            self.pass_time(0)
            await self.settle()
            self._result: Any = await self._script(self)

        simulator = Simulator(self.top)
        simulator.add_clock(1e-8)
        for process in self._processes:
            simulator.add_process(process)
        simulator.add_testbench(bench)
        return simulator

    def configure(self, qp: int, congestion: Mapping[str, int] | None = None, **settings: int) -> None:
        self.host.congestion.preset(self.ctx, qp, congestion or TUNABLES.fields())
        self.host.settings.preset(self.ctx, qp, {"mtu": MTUS.index(MTU)} | settings)

    def pass_time(self, ticks: int) -> None:
        self._now += ticks
        if "now" in self.block.signature.members:
            self.ctx.set(self.block.now, self._now % (1 << len(self.block.now)))

    async def tick(self, count: int = 1) -> None:
        for _ in range(count):
            await self.ctx.tick()
        self.cycles += count

    async def until(self, holds: Callable[[], object], otherwise: str) -> None:
        for _ in range(PATIENCE):
            if holds():
                return
            await self.tick()
        raise Breach(f"{otherwise} within {PATIENCE} cycles")

    async def settle(self) -> None:
        await self.until(
            lambda: not any(self.ctx.get(each.busy) for each in self._blocks), "busy did not fall"
        )
        if self._dawdling:
            await self.tick(self._dawdling.randrange(8))

    def offer(self, port: Any, payload: Mapping[str, Any]) -> None:
        self.ctx.set(port.payload, payload)
        self.ctx.set(port.valid, 1)

    async def taken(self, port: Any, what: str) -> None:
        await self.until(lambda: self.ctx.get(port.ready), f"{what} was not taken")
        await self.tick()
        self.ctx.set(port.valid, 0)

    async def send(self, port: Any, payload: Mapping[str, Any], what: str) -> None:
        self.offer(port, payload)
        await self.taken(port, what)

    async def receive(self, port: Any, what: str) -> Any:
        """The only answer to a request that has been taken. Now and then it has to wait."""
        get = self.ctx.get
        await self.until(lambda: get(port.valid), f"no {what} came")
        answer = get(port.payload)
        for _ in range(self.random.choice((0, 0, 1, 3))):
            await self.tick()
            require(
                get(port.valid) and get(port.payload) == answer, f"the {what} changed before it was taken"
            )
        self.ctx.set(port.ready, 1)
        await self.tick()
        self.ctx.set(port.ready, 0)
        require(not get(port.valid), f"a second {what} followed")
        await self.settle()
        return answer


def check(script: Callable[[Any], Awaitable[str]]) -> Callable[[Any], str]:
    """A script raises `Breach`, or returns what it has measured."""
    return wraps(script)(lambda bench: bench.run(script))


def same_without_idle_cycles(bench: Rig, answers: Callable[[Any], Awaitable[list[Any]]]) -> str:
    stopped, running = bench.run(answers), bench.run(answers, dawdles=True)
    for number, pair in enumerate(zip(stopped, running, strict=True)):
        require(
            pair[0] == pair[1],
            f"answer {number} is {pair[0]} if the clock stops while busy is low, and {pair[1]} if it "
            "runs on: a register changes between requests. Raise busy meanwhile, or use now and random",
        )
    return f"{len(stopped)} answers"
