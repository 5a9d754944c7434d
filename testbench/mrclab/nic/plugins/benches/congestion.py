"""The bench for a block with the ports of `Nscc`."""

from typing import Any, NamedTuple

from mrc_host.congestion import FixedWindow
from mrclab.nic.plugins.benches.rig import (
    BASE_RTT,
    CONFIG,
    MTU,
    TUNABLES,
    Rig,
    Subject,
    about,
    check,
    require,
    same_without_idle_cycles,
)

_SACKS_PER_RTT = 4


class Allowance(NamedTuple):
    window: int
    pause: int


class Bench(Rig):
    def __init__(self, subject: Subject, seed: int) -> None:
        super().__init__(seed)
        self.add_subject(subject)
        self.latest: dict[int, Allowance] = {}

    async def open(self, qp: int, congestion: dict[str, int] | None = None) -> Allowance:
        self.configure(qp, congestion)
        await self.send(self.block.opening, about(qp) | {"fresh": 1, "new_window": 1}, "an opening")
        return await self._allowance(qp)

    async def tell(self, qp: int, **signal: Any) -> Allowance:
        began = self.cycles
        await self.send(self.block.signal, about(qp) | signal, "a signal")
        self.longest = max(self.longest, self.cycles - began)
        return await self._allowance(qp)

    async def round_trips(self, qp: int, count: int, *, congested: bool) -> Allowance:
        """The QP fills its window. Congestion shows in every way: delay, marks and trims."""
        rtt = 3 * BASE_RTT if congested else BASE_RTT
        for _ in range(count):
            for _ in range(_SACKS_PER_RTT):
                self.pass_time(rtt // _SACKS_PER_RTT)
                window = self.latest[qp].window
                sizes = {
                    "delivered": window // _SACKS_PER_RTT,
                    "in_flight": window - window // _SACKS_PER_RTT,
                }
                await self.tell(qp, sacked=1, has_rtt=1, rtt=rtt, full=1, marked=congested, **sizes)
            if congested:
                await self.tell(qp, lost=MTU, trimmed=1, in_flight=max(0, self.latest[qp].window - MTU))
        return self.latest[qp]

    async def anything(self, count: int, congestion: dict[str, int] | None = None) -> list[Allowance]:
        """An opening for each QP, and then signals of every kind and size in any order."""
        draw, answers = self.random, [await self.open(qp, congestion) for qp in range(CONFIG.qps)]
        for _ in range(count):
            self.pass_time(draw.choice((0, 1, 20, 300)))
            signal = {"in_flight": draw.randrange(TUNABLES.max_cwnd)}
            match draw.choice(("sack", "sack", "sack", "trim", "loss", "nothing")):
                case "sack":
                    signal |= {name: draw.getrandbits(1) for name in ("marked", "has_rtt", "full", "restore")}
                    signal |= {"sacked": 1, "delivered": draw.choice((0, MTU, 4 * MTU, TUNABLES.max_cwnd))}
                    signal |= {"rtt": draw.choice((BASE_RTT - 5, BASE_RTT, 2 * BASE_RTT, 0xFFFF))}
                    signal |= {"penalty": draw.choice((0, 0, 0, 64, 127))}
                case "trim":
                    signal |= {name: draw.getrandbits(1) for name in ("last_hop", "resent")}
                    signal |= {"lost": MTU, "trimmed": 1}
                case "loss":
                    signal |= {"lost": draw.choice((MTU, TUNABLES.max_cwnd))}
            answers.append(await self.tell(draw.randrange(CONFIG.qps), **signal))
        return answers

    async def _allowance(self, qp: int) -> Allowance:
        answer = await self.receive(self.block.allowance, "allowance")
        require(answer.qp == qp, f"the allowance for QP {qp} names QP {answer.qp}")
        context = about(qp)["context"]
        require(answer.context == context, f"the allowance for context {context} names {answer.context}")
        self.latest[qp] = Allowance(answer.window, answer.pause)
        return self.latest[qp]


@check
async def answers_every_signal_with_room_for_a_packet(bench: Bench) -> str:
    windows = [each.window for each in await bench.anything(150)]
    # A packet may leave while anything at all is left of the window.
    require(min(windows) > 0, "a window was 0, which stops its QP for good")
    require(max(windows) <= TUNABLES.max_cwnd, f"a window of {max(windows)} exceeds {TUNABLES.max_cwnd}")
    return f"at most {bench.longest} cycles for a signal"


@check
async def leaves_a_fixed_window_alone(bench: Bench) -> str:
    fixed = Allowance(10 * MTU, 0)
    for answer in await bench.anything(20, FixedWindow(fixed.window).fields()):
        require(answer == fixed, f"a QP without congestion control got {answer}, not {fixed}")
    return f"{fixed.window:,} bytes"


@check
async def yields_to_congestion_and_recovers(bench: Bench) -> str:
    await bench.open(1)
    calm = await bench.round_trips(1, 10, congested=False)
    low = await bench.round_trips(1, 10, congested=True)
    require(
        low.window < calm.window or low.pause > calm.pause,
        f"10 round trips of delay, marks and trims took the window from {calm.window:,} to {low.window:,}",
    )
    after = await bench.round_trips(1, 20, congested=False)
    require(
        after.window > low.window or after.pause < low.pause,
        f"20 round trips after congestion has ended, the window is still {after.window:,}",
    )
    return f"the window went from {calm.window:,} to {low.window:,} and {after.window:,} bytes"


@check
async def starts_a_reopened_qp_afresh(bench: Bench) -> str:
    first = await bench.open(2)
    await bench.round_trips(2, 5, congested=True)
    again = await bench.open(2)
    require(
        again.window == first.window,
        f"it opened with {first.window:,} bytes, and then with {again.window:,}",
    )
    return f"with {first.window:,} bytes"


def stands_still_while_idle(bench: Bench) -> str:
    return same_without_idle_cycles(bench, lambda same: same.anything(40))


CHECKS = (
    answers_every_signal_with_room_for_a_packet,
    leaves_a_fixed_window_alone,
    yields_to_congestion_and_recovers,
    starts_a_reopened_qp_afresh,
    stands_still_while_idle,
)
