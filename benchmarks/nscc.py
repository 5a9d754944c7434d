"""Our NSCC block, without our own rules, against htsim's: both get the feedback that one flow got in htsim.

Our window does not act on the network and is never corrected, so a difference lasts until the rules undo it.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from amaranth import Module
from amaranth.sim import Simulator

from benchmarks import htsim_trace
from benchmarks.drawn import htsim
from benchmarks.drawn.case import MB, Case, flow
from benchmarks.figure import Figure
from benchmarks.htsim_trace import Feedback
from mrc_host.congestion import Nscc
from mrc_rtl.config import NicConfig
from mrc_rtl.requester.congestion.nscc import Nscc as NsccBlock
from mrc_rtl.tables import HostTables
from mrclab.scenario.schema.common import TICK_PS
from mrclab.scenario.units import NS

_FLOW_ID = _SEED = 1


def _case(name: str, leaves: int, each: int, spines: int, pairs: list[tuple[int, int]], size: int) -> Case:
    fabric = {"planes": 1, "leaves": leaves, "hosts_per_leaf": each, "spines": spines}
    return Case(name, {"fabric": fabric, "traffic": [flow(*pair, size) for pair in pairs]})


CASES = (
    _case("two flows on one uplink", 2, 2, 1, [(0, 2), (1, 3)], 4 * MB),
    _case("a 4:1 incast", 4, 4, 4, [(4 + each, 0) for each in range(4)], 2 * MB),
    _case("a 16:1 incast", 5, 4, 4, [(4 + each, 0) for each in range(16)], MB),
)


def tunables(theirs: Mapping[str, float]) -> Nscc:
    """The gains are our own defaults for htsim's path. It counts its header in the two sizes that are set."""
    packet = int(theirs["min_cwnd"])
    defaults = Nscc.for_path(
        rate_bps=int(theirs["network_linkspeed"]),
        base_rtt=round(theirs["base_rtt"] / NS),
        longest_rtt=round(theirs["network_rtt"] / NS),
        mtu=packet - htsim.HEADER_BYTES,
        rules=(),
    )
    return replace(defaults, min_cwnd=packet, adjust_bytes_threshold=int(theirs["adjust_bytes_threshold"]))


def signal(event: Feedback, *, as_htsim: bool) -> dict[str, int]:
    """As the scoreboard would tell it. `as_htsim` adds two things that only htsim does: it lets a
    NACK's round trip lower the base, and counts the trimmed packet as in flight during quick adapt.
    """
    is_ack, is_nack = event.kind == "ack", event.kind == "nack"
    fields = {
        "sacked": is_ack,
        "trimmed": is_nack,
        "marked": event.marked,
        "delivered" if is_ack else "lost": event.size,
        "in_flight": max(0, event.in_flight + event.size * (is_nack and as_htsim)),
    }
    if event.rtt_ps is not None and (is_ack or as_htsim):
        rtt = event.at_ps // TICK_PS - (event.at_ps - event.rtt_ps) // TICK_PS
        fields |= {"has_rtt": 1, "full": 1, "rtt": rtt}
    return fields


def replay(settings: Nscc, signals: Sequence[tuple[int, Mapping[str, int]]]) -> list[int]:
    """The RTL's window after each signal, which comes with its time in ps."""
    host, top, windows = HostTables(NicConfig(width=2048, qps=2, regions=2, explicit_evs=0)), Module(), []
    block = NsccBlock(host)
    top.submodules += block

    async def bench(ctx: Any) -> None:
        async def answer(port: Any, payload: Mapping[str, int]) -> int:
            ctx.set(port.payload, payload)
            ctx.set(port.valid, 1)
            await ctx.tick().until(port.ready)
            ctx.set(port.valid, 0)
            (window,) = await ctx.tick().sample(block.allowance.payload.window).until(block.allowance.valid)
            return window

        host.congestion.preset(ctx, 0, settings.fields())
        ctx.set(block.allowance.ready, 1)
        await answer(block.opening, {})
        for at_ps, fields in signals:
            ctx.set(block.now, at_ps // TICK_PS % (1 << len(block.now)))
            windows.append(await answer(block.signal, fields))

    simulator = Simulator(top)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    return windows


def measure() -> Iterator[Figure]:
    if not shutil.which(htsim.PROGRAM):
        yield Figure("our window against htsim's", f"not measured: {htsim.PROGRAM} is not on PATH")
        return
    for case in CASES:
        output = htsim.run(case.resolved(), _SEED, "-debug").stdout
        events, theirs = htsim_trace.feedback(output, _FLOW_ID), htsim_trace.parameters(output, _FLOW_ID)
        packet = theirs["min_cwnd"]
        expected = [each.window / packet for each in events if each.window is not None]
        yield Figure(
            f"{case.name}: htsim's first flow",
            f"{len(expected)} ACKs and {len(events) - len(expected)} losses, "
            f"with a median window of {median(expected):.1f} packets",
        )
        for as_htsim, how in (
            (False, "our window's distance from it"),
            (True, "with htsim's reading of NACKs"),
        ):
            ours = replay(
                tunables(theirs), [(each.at_ps, signal(each, as_htsim=as_htsim)) for each in events]
            )
            gaps = [
                abs(window - each.window) / packet
                for window, each in zip(ours, events, strict=True)
                if each.window is not None
            ]
            yield Figure(f"{case.name}: {how}", f"median {median(gaps):.2f} packets, worst {max(gaps):.2f}")
