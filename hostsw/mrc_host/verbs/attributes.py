"""The attributes of a QP, and their form in the NIC."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from mrc_host.addressing import EvSet
from mrc_host.checks import fitting, ticks, within
from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.control import CcProfile, EvProfile, EvState
from mrc_host.driver import DeviceAttributes
from mrc_host.roce import Roce
from mrc_host.routes import Route
from mrc_rtl.config import MTUS
from mrc_rtl.layouts import registers
from mrc_rtl.layouts.registers import QP_SETTINGS

_RECYCLED_EVS = 64
"""About how many EVs each port goes round with REPS."""


class Selection(StrEnum):
    """How a QP chooses among its active EVs."""

    OBLIVIOUS = "oblivious"
    """In shuffled turns, whatever congestion they meet."""
    SKIP = "skip"
    """The same, but an EV that met congestion misses a turn (11.2.2)."""
    REPS = "reps"
    """The same few over and over; one that met congestion is replaced."""


@dataclass(frozen=True, kw_only=True)
class QpHint:
    """With how many others a QP will share a NIC. Its window is held to its share of the busier one."""

    qps_per_peer: int = 1
    send_peers: int = 1
    """The peers to which this NIC sends at once."""
    remote_recv_peers: int = 1
    """The QPs that send to the peer at once, this one included."""

    def __post_init__(self) -> None:
        for name, count in vars(self).items():
            if count < 1:
                raise ValueError(f"{name} must be at least 1, not {count}")

    @property
    def sharers(self) -> int:
        return max(self.qps_per_peer * self.send_peers, self.remote_recv_peers)


@dataclass(frozen=True, kw_only=True)
class QpAttributes:
    """What the two ends agree on out of band (10.1.2), and how this end sends. The defaults suit 100 Gb/s and
    a round trip of 10 us.
    """

    dest_qp_num: int
    evs: EvSet | EvProfile
    """The peer and the paths to it. In C: `ev_profile_id` and `IBV_QP_AV`."""
    sq_psn: int
    rq_psn: int
    path_mtu: int
    mpr: int = 1
    """How far beyond its oldest hole this end accepts packets, in units of 128. In C: `mpr_dest`, where
    `_dest` is this end as responder.
    """
    peer_mpr: int = 1
    """The peer's `mpr`. In C: `mpr`."""
    dynamic_mpr: bool = False
    """Each end follows changes of the other's `mpr` (7.5.4). Both must have it. In C this, `trim_nack_dest`
    and `service_time` are `mrc_qp_cap`.
    """
    immediates: int | None = None
    """Writes with Immediate that the peer may have under way (6.3.3). None is as many as the NIC can take. In
    C: `max_wimm_dest`.
    """
    peer_immediates: int = 2
    """The peer's `immediates`; the NIC holds back any more. Every build of this NIC can take 2. In C:
    `max_wimm`.
    """
    trim_nack_dest: bool = True
    """The peer reports trimmed packets. If it does not, packets are marked as not to be trimmed."""
    timestamps: bool = False
    """Writes carry the time of their sending, for the peer to echo (6.2.2.3)."""
    service_time: bool = False
    """Round trips leave out the time for which the responder held a packet (7.5.5.8). Both must have it."""

    timeout: int = 8
    """The local ACK timeout is 1.024 us << timeout."""
    adaptive_timeout: bool = True
    """A longer one is taken while that is less than twice the round trip, or trims suggest a slow link."""
    linear_retries: int = 7
    """In C this and `exponential_retries` are `retry`."""
    exponential_retries: int = 7
    """25 never gives up."""
    reorder_ns: int = 12_000
    """By how much a packet may trail the slowest recent one before it counts as lost."""
    tail_probes: int = 3
    """How many follow when the last packets meet with silence."""
    sack_threshold_bytes: int = 16384
    """The bytes received between two SACKs."""
    flow_control: bool = True
    """While packets come faster than this NIC takes them, its SACKs shrink the peer's window (7.5.1)."""

    congestion: FixedWindow | Nscc | CcProfile = field(default_factory=FixedWindow)
    """In C: `cc_profile_id`."""
    hint: QpHint | None = None
    """Divides the largest window by the windows that share the busier of the two NICs. In C: `qp_hint`."""
    own_context: bool = False
    """It shares its window and its EVs' states with no other QP."""
    selection: Selection = Selection.SKIP
    balance_planes: bool = True
    """A plane that lags behind the others gets fewer packets. Otherwise all get equally many."""
    ev_min_active: int = 1
    """No EV is assumed bad if that would leave fewer. An EV profile may ask for more."""
    probe_period_ns: int = 20_000
    """Between rounds of probes on the EVs that are assumed bad. It must not be below a round trip."""
    scout_every: int = 16
    """SACKs that this end sends for each probe of their way back; 0 for no such probes."""

    urgent: bool = False
    """Its data has a class of its own in the switches, and goes first in a NIC that has tenants."""
    roce: Roce | None = None
    """Speak standard RoCEv2, as both ends must. All about SACKs, paths and `congestion` is then unused."""


def settings_of(wanted: QpAttributes, route: Route, nic: DeviceAttributes) -> dict[str, int]:
    """The fields of QP_SETTINGS, but for the domain and the queues."""
    mtus = [mtu for mtu in MTUS if mtu <= nic.mtu]
    if wanted.path_mtu not in mtus:
        raise ValueError(f"path_mtu must be one of {mtus}, not {wanted.path_mtu}")
    immediates = nic.immediates if wanted.immediates is None else wanted.immediates
    plain = ("linear_retries", "tail_probes", "scout_every", "peer_immediates")
    flags = ("dynamic_mpr", "timestamps", "service_time", "urgent", "adaptive_timeout", "flow_control")
    return {
        **{name: fitting(name, getattr(wanted, name), QP_SETTINGS[name]) for name in plain},
        **{name: bool(getattr(wanted, name)) for name in flags},
        "balanced": bool(wanted.balance_planes),
        "own_window": isinstance(_congestion(wanted), FixedWindow),
        "mtu": MTUS.index(wanted.path_mtu),
        "mpr": within("mpr", wanted.mpr, 1, nic.max_mpr),
        "peer_mpr": min(within("peer_mpr", wanted.peer_mpr, 1, 255), nic.max_mpr),
        "immediates": within("immediates", immediates, 0, nic.immediates),
        "timeout": within("timeout", wanted.timeout, 0, registers.MAX_TIMEOUT),
        "exponential_retries": within(
            "exponential_retries", wanted.exponential_retries, 0, registers.RETRY_FOREVER
        ),
        "reorder": ticks("reorder_ns", wanted.reorder_ns, QP_SETTINGS["reorder"]),
        "sack_threshold": fitting(
            "sack_threshold_bytes", wanted.sack_threshold_bytes, QP_SETTINGS["sack_threshold"]
        ),
        "probe_period": ticks(
            "probe_period_ns", wanted.probe_period_ns, QP_SETTINGS["probe_period"], least=1
        ),
        "selection": registers.Selection[Selection(wanted.selection).name],
        # A whole number of laps, so that each path starts with an equal share.
        "recycled": min(route.paths * max(1, _RECYCLED_EVS // route.paths), nic.evs >> route.log_ports),
        **_health(wanted, route),
        **(wanted.roce.settings() if wanted.roce else {}),
    }


def congestion_of(wanted: QpAttributes) -> dict[str, int]:
    """The fields of QP_CONGESTION."""
    config = _congestion(wanted)
    fields = config.fields()
    if isinstance(config, FixedWindow):
        # The balancer measures lag in base RTTs, and this is the only bound on a round trip that is known.
        fields["base_rtt"] = ticks("probe_period_ns", wanted.probe_period_ns, QP_SETTINGS["probe_period"])
    if wanted.hint is None or wanted.roce:
        return fields
    sharers = wanted.hint.sharers
    if isinstance(config, FixedWindow):
        least = min(config.window_bytes, wanted.path_mtu)
        return fields | FixedWindow(max(config.window_bytes // sharers, least)).fields()
    together = 1 if wanted.own_context else wanted.hint.qps_per_peer
    share = max(config.max_cwnd * together // sharers, config.min_cwnd)
    return replace(config, max_cwnd=share, cwnd_per_ns=config.cwnd_per_ns * share / config.max_cwnd).fields()


def _congestion(wanted: QpAttributes) -> FixedWindow | Nscc:
    if wanted.roce:
        return FixedWindow((1 << registers.WINDOW_BITS) - 1)
    return wanted.congestion.config if isinstance(wanted.congestion, CcProfile) else wanted.congestion


def _health(wanted: QpAttributes, route: Route) -> dict[str, int]:
    profile = wanted.evs
    if not isinstance(profile, EvProfile):
        return {"min_active": within("ev_min_active", wanted.ev_min_active, 0, route.ports * route.paths)}
    own = within("ev_min_active", wanted.ev_min_active, 0, len(profile.evs))
    return {
        "min_active": max(own, profile.min_active),
        "report_good": EvState.GOOD in profile.events,
        "report_bad": EvState.ASSUMED_BAD in profile.events,
    }
