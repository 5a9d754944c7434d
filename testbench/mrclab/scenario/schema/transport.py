"""The keys of `transport`."""

from typing import Annotated, Generic, Never

from mrc_host.congestion import Rule
from mrc_host.verbs import Selection
from mrc_rtl.config import MAX_EVS
from mrc_rtl.layouts.registers import MAX_TIMEOUT, RETRY_FOREVER, WINDOW_BITS
from mrclab.scenario.fields import Given, Open, Section, choice, derived, integer, number, size, time
from mrclab.scenario.schema.common import MAX_RTT_PS, MAX_WAIT_PS, TICK_PS, Flag, Mtu, Rate
from mrclab.scenario.units import NS

MAX_WINDOW_BYTES = (1 << WINDOW_BITS) - 1
TIMEOUTS_PS = tuple(1024 * NS << exponent for exponent in range(MAX_TIMEOUT + 1))
"""The timeouts that a QP can have: 1.024 us times a power of two."""


Period = Annotated[int | Open, time(TICK_PS, MAX_WAIT_PS)]
Gap = Annotated[int | Open, time(0, MAX_WAIT_PS)]


class Dcqcn(Section, Generic[Open]):
    """RoCE's congestion control. A traffic entry's own `dcqcn` replaces the top level's as a whole."""

    min_rate_bps: Rate[Open] = derived("min_rate")
    """The lowest rate. Default: 0.1 % of `link_rate`, and at least 10Mbps."""
    additive_bps: Rate[Open] = derived("additive")
    """What the target rate gains in a period of additive increase. Default: 0.25 % of `link_rate`."""
    hyper_bps: Rate[Open] = derived("hyper")
    """What it gains in a period of hyper increase. Default: 1 % of `link_rate`."""
    recovery_periods: Annotated[int | Open, integer(0, 127)] = derived()
    """The periods of fast recovery. As many of additive increase follow, and then hyper increase. Default: 1.
    """
    increase_period_ps: Period[Open] = derived("increase_period")
    """Without a CNP, the rate rises once in each such period. Default: 1.5 measured RTTs."""
    alpha_period_ps: Period[Open] = derived("alpha_period")
    """Without a CNP, alpha decays once in each such period. Default: 1.5 measured RTTs."""
    g: Annotated[float | Open, number(0, 1)] = derived()
    """The weight of each step of alpha: a power of two. Default: 0.0625."""
    cut_period_ps: Gap[Open] = derived("cut_period")
    """A CNP that comes sooner than this after a rate cut is ignored. Default: 4us."""
    cnp_period_ps: Gap[Open] = derived("cnp_period")
    """The least time between a receiver's CNPs for one QP. Default: 1.2 measured RTTs."""


class Transport(Section, Generic[Open]):
    """The settings of QPs. A run notes each key that is set but that its `kind` or `congestion` does not use.
    `window` and `base_rtt` are those of the longest path, and a QP to a nearer host gets less.
    """

    kind: Annotated[str, choice(["mrc", "roce"])] = "mrc"
    """The protocol. `roce` ignores the keys of paths, SACKs and NSCC."""
    mtu: Mtu[Open] = derived()
    """Bytes of payload in a packet: 256, 512, 1024, 2048 or 4096; or 8192 for jumbo fabrics, which is not
    standard. Default: the NIC's largest, up to 4096.
    """
    paths: Annotated[int | Open, integer(1, MAX_EVS)] = derived()
    """The most EVs of one QP, equally many in each plane. With fewer than `planes`, every QP uses only the
    first planes. Default: `nic.evs`.
    """
    selection: Annotated[Selection, choice(Selection)] = Selection.REPS
    """How the next path is chosen."""
    plane_load: Annotated[str, choice(["capacity", "equal"])] = "capacity"
    """With `capacity`, a plane that lags gets fewer packets. With `equal`, as in the MRC paper, all get the
    same.
    """
    context: Annotated[str, choice(["peer", "qp"])] = "peer"
    """With `peer`, the QPs to one host share a congestion window and the states of EVs. With `qp`, each has
    its own.
    """
    ev_min_active: Annotated[int, integer(0, MAX_EVS)] = 1
    """No EV is assumed bad if that would leave fewer than this."""
    probe_period_ps: Period[Open] = derived("probe_period")
    """The time between rounds of probes on bad EVs, and between requests for a SACK. It should not be below a
    round trip. Default: 2 loaded RTTs.
    """
    scout_every: Annotated[int, integer(0, 255)] = 16
    """The responder probes its reverse path once for this many SACKs; 0 turns those probes off."""

    timeout_ps: Annotated[int | Open, time(1, TIMEOUTS_PS[-1])] = derived("timeout")
    """The ACK timeout, rounded up to a step of 1.024us x 2^n, with n from 0 to 24. Default: the step nearest
    to 8 loaded RTTs; with `roce` to 32, plus 1 ms for paused queues if the fabric has `pfc`.
    """
    adaptive_timeout: Flag = True
    """The NIC takes a higher step while `timeout` is less than twice the measured round trip."""
    flow_control: Flag = True
    """A NIC that cannot keep up with arriving packets shrinks its senders' windows."""
    linear_retries: Annotated[int, integer(0, 7)] = 7
    """Retries at the first timeout."""
    exponential_retries: Annotated[int, integer(0, RETRY_FOREVER)] = 7
    """Further retries, with growing timeouts. 25 retries for ever, and needs `stop`."""
    reorder_ps: Gap[Open] = derived("reorder")
    """The extra time that a packet may lag before it is declared lost. Default: 1 loaded RTT."""
    tail_probes: Annotated[int, integer(0, 3)] = 3
    """The probes that are sent when the last packets get no answer."""
    sack_threshold_bytes: Annotated[int | Open, size(0, (1 << 20) - 1)] = derived("sack_threshold")
    """The bytes received between two SACKs. Default: 4 x `mtu`, and at least 48 beats of the datapath."""
    timestamps: Flag = False
    """Writes carry a TSETH. This is an optional feature of MRC, set at both ends."""
    service_time: Flag = False
    """Round trips leave out the responder's service time. It is optional, and set at both ends."""
    dynamic_mpr: Flag = False
    """SACKs carry the responder's MPR, so that it can change. It is optional, and set at both ends."""

    congestion: Annotated[str | Open, choice(["nscc", "dcqcn", "none"])] = derived()
    """The congestion control. `none` is a fixed window, or with `roce` the line rate. Default: `nscc`; with
    `roce`, `dcqcn`.
    """
    dcqcn: Dcqcn[Open] = Dcqcn.model_construct()
    """The settings of DCQCN."""
    window_bytes: Annotated[int | Open, size(1, MAX_WINDOW_BYTES)] = derived("window")
    """The most bytes in flight: for a peer context with `nscc`, and for each QP with `none`. A packet takes
    `mtu` + 84 of it, and it must hold one. Default: 1.5 x `planes` x `link_rate` x loaded RTT; at least 16
    packets for each plane, which slow links need for their queues.
    """
    base_rtt_ps: Annotated[int | Open, time(TICK_PS, MAX_RTT_PS)] = derived("base_rtt")
    """The round trip that NSCC takes for no delay, until it measures less. Default: the measured RTT."""
    target_delay_ps: Annotated[int | Open, time(0, MAX_RTT_PS)] = derived("target_delay")
    """The queueing delay that NSCC aims at. Default: 0.75 x `base_rtt`, or 1 x without trimming."""
    gain: Annotated[float, number(0, 64)] = 1.0
    """Scales all four of NSCC's increases."""
    gamma: Annotated[float, number(0, 1)] = 0.8
    """The strength of NSCC's multiplicative decrease."""
    max_md_jump: Annotated[float, number(0, 1)] = 0.5
    """The least share of the window that one such decrease leaves."""
    quick_adapt: Flag = True
    """The window falls at once to what was delivered, if that is below `window` / 2^`qa_gate`."""
    qa_gate: Annotated[int, integer(0, 7)] = 3
    """The exponent in the threshold of `quick_adapt`."""
    rules: tuple[Annotated[Rule, choice(Rule)], ...] = tuple(Rule)
    """A list of mrclab's own rules that NSCC follows. `[]` gives htsim's NSCC. Default: all."""
    backoff_ps: Gap[Open] = derived("backoff")
    """The unit of the random pauses after a trim at a window of one packet; 0 for none. Default: 0.75 x
    `base_rtt`.
    """

    initial_psn: Annotated[int, integer(0, (1 << 24) - 1)] | None = None
    """The first PSN. Default: a random one for each QP."""

    def over(self, common: "Transport[Given]") -> "Transport[Given]":
        """An entry's own keys over those of the top level."""
        return common.model_copy(update=self.given()) if self.model_fields_set else common

    @property
    def timeout_exponent(self: "Transport[Never]") -> int:
        """The n of a timeout of 1.024 us x 2^n."""
        return TIMEOUTS_PS.index(self.timeout_ps)
