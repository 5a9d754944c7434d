"""The transport's defaults, which follow from the round trip, and its settings as the verbs take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mrc_host.congestion import WINDOW_OVERHEAD, FixedWindow, Nscc, Rule, least_window
from mrc_host.fabric import Plan
from mrclab.scenario.buffers import RAMP_PS
from mrclab.scenario.fields import Given
from mrclab.scenario.hardware import Hardware
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.roce import check_roce, completed_dcqcn, roce_way
from mrclab.scenario.schema.common import DEFAULT_MTU, MAX_RTT_PS, MAX_WAIT_PS, TICK_PS
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.transport import MAX_WINDOW_BYTES, TIMEOUTS_PS, Transport
from mrclab.scenario.units import NS, S

NIC_CYCLES = 150
"""An allowance for the pipelines of both NICs in one round trip."""
_BEATS_PER_SACK = 48
"""At least, for a SACK costs both NICs some tens of cycles."""
_CONGESTION = {"mrc": "nscc", "roce": "dcqcn"}


@dataclass(frozen=True)
class RoundTrips:
    measured_ps: int
    """As a NIC measures it: with both NICs' pipelines."""
    loaded_ps: int
    """As a sender's window sees it: with both memories too."""


def round_trips(base_rtt_ps: int, *ends: Hardware) -> RoundTrips:
    """Between two hosts."""
    measured = base_rtt_ps + sum(NIC_CYCLES * S // each.nic.clock_hz for each in ends) // 2
    return RoundTrips(measured, measured + sum(each.host.memory_latency_ps for each in ends))


def mtu_of(given: Transport[Given], kinds: Sequence[Hardware]) -> int:
    return given.mtu or min(DEFAULT_MTU, *(each.nic.mtu for each in kinds))


def completed_transport(
    given: Transport[Given], kinds: Sequence[Hardware], fabric: Fabric[Given], rtt: RoundTrips
) -> Transport:
    """It must suit all these `kinds` of host, and is tuned for the first."""
    mtu = mtu_of(given, kinds)
    packet = mtu + WINDOW_OVERHEAD
    bdp = fabric.host_rate_bps * rtt.loaded_ps // (8 * S)
    base_rtt = given.base_rtt_ps or max(TICK_PS, min(rtt.measured_ps, MAX_RTT_PS))
    nscc = _nscc(fabric, base_rtt, mtu, tuple(Rule))
    is_roce = given.kind == "roce"
    # Under PFC a packet may wait behind what each of several ports has been allowed to queue.
    silence = 32 * rtt.loaded_ps + fabric.pfc * 8 * RAMP_PS if is_roce else 8 * rtt.loaded_ps
    settings: dict[str, Any] = {
        "congestion": _CONGESTION[given.kind],
        "mtu": mtu,
        "paths": min(each.nic.evs for each in kinds),
        "probe_period_ps": max(TICK_PS, min(2 * rtt.loaded_ps, MAX_WAIT_PS)),
        "timeout_ps": min(TIMEOUTS_PS, key=lambda timeout: abs(timeout - silence)),
        "reorder_ps": min(rtt.loaded_ps, MAX_WAIT_PS),
        "sack_threshold_bytes": max(4 * mtu, _BEATS_PER_SACK * kinds[0].config.beat_bytes),
        "window_bytes": min(max(3 * bdp // 2, least_window(mtu, fabric.planes)), MAX_WINDOW_BYTES),
        "base_rtt_ps": base_rtt,
        "target_delay_ps": nscc.target_delay * NS,
        "backoff_ps": min(nscc.backoff * NS, MAX_WAIT_PS),
    } | given.given()
    settings["timeout_ps"] = next(timeout for timeout in TIMEOUTS_PS if timeout >= settings["timeout_ps"])
    settings["dcqcn"] = completed_dcqcn(given.dcqcn, fabric, base_rtt)
    transport = Transport.completed(given, settings)

    if is_roce:
        check_roce(fabric)
    if transport.congestion not in ("none", _CONGESTION[transport.kind]):
        raise Invalid(
            f"{transport.kind} has {_CONGESTION[transport.kind]} or none, not {transport.congestion}",
            "congestion",
        )

    for each in kinds:
        if mtu > (most := each.nic.mtu):
            raise Invalid(f"the NIC takes at most {most} ({each.key('nic.mtu')}), not {mtu}", "mtu")
        if (paths := transport.paths) > (most := each.nic.evs):
            raise Invalid(f"the NIC holds {most} EVs for a QP ({each.key('nic.evs')}), not {paths}", "paths")
    if transport.window_bytes < packet:
        raise Invalid(
            f"must hold one packet of {packet} bytes, not {transport.window_bytes}; it counts bytes", "window"
        )
    try:
        _congestion(transport, fabric, 0).fields()
    except ValueError as error:
        raise Invalid(f"is too high for the NIC at this rate: NSCC's {error}", "gain") from None
    return transport


def qp_way(
    transport: Transport, fabric: Fabric, plan: Plan, ends: tuple[int, int], ordinal: int, seed: int
) -> dict[str, Any]:
    """Those of `QpAttributes` that say how the first of `ends` reaches the second.

    Both ends of a QP give the same `ordinal`, which differs among the QPs of these two hosts.
    """
    if transport.kind == "roce":
        return roce_way(transport, fabric, plan, ends, ordinal, seed)
    return {"evs": plan.ev_set(*ends, transport.paths)}


def qp_settings(transport: Transport, fabric: Fabric, evs: int, nearer_ps: int) -> dict[str, Any]:
    """Those of `QpAttributes` that the section decides.

    The QP has so many `evs`, and its round trip is `nearer_ps` less than that of the longest path.
    """
    same = ("linear_retries", "exponential_retries", "tail_probes", "sack_threshold_bytes", "selection")
    flags = ("timestamps", "service_time", "dynamic_mpr", "adaptive_timeout", "flow_control")
    return {
        **{name: getattr(transport, name) for name in (*same, *flags, "scout_every")},
        "path_mtu": transport.mtu,
        "own_context": transport.context == "qp",
        "balance_planes": transport.plane_load == "capacity",
        "ev_min_active": min(transport.ev_min_active, evs),
        "probe_period_ns": transport.probe_period_ps // NS,
        "timeout": transport.timeout_exponent,
        "reorder_ns": transport.reorder_ps // NS,
        "congestion": _congestion(transport, fabric, nearer_ps),
    }


def _nscc(
    fabric: Fabric[Given], base_rtt_ps: int, mtu: int, rules: tuple[Rule, ...], nearer_ps: int = 0
) -> Nscc:
    return Nscc.for_path(
        rate_bps=fabric.host_rate_bps,
        base_rtt=max(base_rtt_ps - nearer_ps, TICK_PS) // NS,
        longest_rtt=base_rtt_ps // NS,
        mtu=mtu,
        trimming=fabric.trimming,
        rules=rules,
    )


def _congestion(transport: Transport, fabric: Fabric[Given], nearer_ps: int) -> FixedWindow | Nscc:
    window = transport.window_bytes
    if transport.congestion != "nscc":
        return FixedWindow(window)
    nscc = _nscc(fabric, transport.base_rtt_ps, transport.mtu, transport.rules, nearer_ps)
    longest = transport.base_rtt_ps // NS
    # On a shorter path the window shrinks with the bandwidth-delay product, but a small one in proportion.
    cwnd_per_ns = min(nscc.cwnd_per_ns, window / longest)
    return replace(
        nscc,
        **{name: getattr(nscc, name) * transport.gain for name in ("alpha", "fi", "fi_scale", "eta")},
        max_cwnd=max(int(window - cwnd_per_ns * (longest - nscc.base_rtt)), nscc.min_cwnd),
        cwnd_per_ns=cwnd_per_ns,
        target_delay=transport.target_delay_ps // NS,
        gamma=transport.gamma,
        max_md_jump=transport.max_md_jump,
        disable_qa=not transport.quick_adapt,
        qa_gate=transport.qa_gate,
        backoff=transport.backoff_ps // NS if Rule.BACKOFF in transport.rules else 0,
    )
