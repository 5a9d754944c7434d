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
    min_rate_bps: Rate[Open] = derived("min_rate")
    additive_bps: Rate[Open] = derived("additive")
    hyper_bps: Rate[Open] = derived("hyper")
    recovery_periods: Annotated[int | Open, integer(0, 127)] = derived()
    increase_period_ps: Period[Open] = derived("increase_period")
    alpha_period_ps: Period[Open] = derived("alpha_period")
    g: Annotated[float | Open, number(0, 1)] = derived()
    cut_period_ps: Gap[Open] = derived("cut_period")
    cnp_period_ps: Gap[Open] = derived("cnp_period")


class Transport(Section, Generic[Open]):
    kind: Annotated[str, choice(["mrc", "roce"])] = "mrc"
    mtu: Mtu[Open] = derived()
    paths: Annotated[int | Open, integer(1, MAX_EVS)] = derived()
    """The most EVs of one QP."""
    selection: Annotated[Selection, choice(Selection)] = Selection.REPS
    plane_load: Annotated[str, choice(["capacity", "equal"])] = "capacity"
    context: Annotated[str, choice(["peer", "qp"])] = "peer"
    """Who shares a window and the states of EVs: the QPs to one peer, or nobody."""
    ev_min_active: Annotated[int, integer(0, MAX_EVS)] = 1
    probe_period_ps: Period[Open] = derived("probe_period")
    scout_every: Annotated[int, integer(0, 255)] = 16

    timeout_ps: Annotated[int | Open, time(1, TIMEOUTS_PS[-1])] = derived("timeout")
    adaptive_timeout: Flag = True
    flow_control: Flag = True
    linear_retries: Annotated[int, integer(0, 7)] = 7
    exponential_retries: Annotated[int, integer(0, RETRY_FOREVER)] = 7
    reorder_ps: Gap[Open] = derived("reorder")
    """The extra time that a packet may lag before it counts as lost."""
    tail_probes: Annotated[int, integer(0, 3)] = 3
    sack_threshold_bytes: Annotated[int | Open, size(0, (1 << 20) - 1)] = derived("sack_threshold")
    timestamps: Flag = False
    service_time: Flag = False
    dynamic_mpr: Flag = False

    congestion: Annotated[str | Open, choice(["nscc", "dcqcn", "none"])] = derived()
    dcqcn: Dcqcn[Open] = Dcqcn.model_construct()
    window_bytes: Annotated[int | Open, size(1, MAX_WINDOW_BYTES)] = derived("window")
    """The largest; without congestion control, the only one."""
    base_rtt_ps: Annotated[int | Open, time(TICK_PS, MAX_RTT_PS)] = derived("base_rtt")
    target_delay_ps: Annotated[int | Open, time(0, MAX_RTT_PS)] = derived("target_delay")
    gain: Annotated[float, number(0, 64)] = 1.0
    """Scales all of NSCC's increases."""
    gamma: Annotated[float, number(0, 1)] = 0.8
    max_md_jump: Annotated[float, number(0, 1)] = 0.5
    quick_adapt: Flag = True
    qa_gate: Annotated[int, integer(0, 7)] = 3
    rules: tuple[Annotated[Rule, choice(Rule)], ...] = tuple(Rule)
    """Those of our own that NSCC follows. With none it is htsim's."""
    backoff_ps: Gap[Open] = derived("backoff")

    initial_psn: Annotated[int, integer(0, (1 << 24) - 1)] | None = None
    """None is a random one for each QP; `QueuePair.initial_psn` has the outcome."""

    def over(self, common: "Transport[Given]") -> "Transport[Given]":
        """An entry's own keys over those of the top level."""
        return common.model_copy(update=self.given()) if self.model_fields_set else common

    @property
    def timeout_exponent(self: "Transport[Never]") -> int:
        """The n of a timeout of 1.024 us x 2^n."""
        return TIMEOUTS_PS.index(self.timeout_ps)
