"""The most time and resends that a run may take: what its scenario needs, and what its losses explain."""

from collections import Counter
from collections.abc import Iterator

from mrc_host.fabric import Tier
from mrc_rtl.layouts.wire import SACK_BITS, Opcode
from mrclab.results import Results
from mrclab.scenario import FaultKind, Scenario
from mrclab.scenario.units import US, S
from mrclab.studies.soak.pace import LATE, messages, packet_ps, stalled_ps, turn_ps, unhindered_ps

_SLACK = 2
"""The traffic's own time is an estimate."""
_REPAIR_TURNS = 2
"""To find a loss or a mark, and then to resend or to regain the window."""
_TEARDOWN_READS = 16
"""Of registers, for a QP's counts and until it is flushed."""
_FALSE_ALARMS = 8
"""Of packets that have queued, until a QP has learnt how far its queues reorder."""
_CONTROL_BITS = 8 * 150
_PAUSE_BITS = 0xFFFF * 512
_LOSSY = FaultKind.DOWN, FaultKind.LOSS, FaultKind.CORRUPT
_STRETCH = 16
"""Of a timer, once its link is taken to be slow."""


class Limits:
    def __init__(self, scenario: Scenario, results: Results) -> None:
        self._scenario, self._results = scenario, results
        self._nics = sum(map(Counter, results.nics.values()), Counter[str]())
        self._faults = list(zip(scenario.link_faults(), results.faults, strict=True))
        self._transports = [pair.transport for pair in scenario.queue_pairs()]
        self._reconnecting = sum(bool(pair.group.reconnect_by) for pair in scenario.queue_pairs())
        self.resends = results.totals.retransmits or 0
        self.finish_ps = int(US * max(each.finish_us or 0 for each in results.traffic if each.id != LATE))

    def breaches(self) -> Iterator[str]:
        if self.finish_ps > (most_ps := self.most_time_ps):
            yield f"too slow: it took {self.finish_ps / US:,.1f} us, and its limit is {most_ps / US:,.1f} us"
        if self.resends > (most := self.most_resends):
            yield f"too many resends: {self.resends:,}, and its limit is {most:,}"

    @property
    def upsets(self) -> int:
        """Frames of any kind that were lost, trimmed, refused or delayed."""
        nics = self._nics
        sent = nics["data_sent"] + nics["control_sent"] + self._hits(FaultKind.DUPLICATE)
        # The NICs are read in turn, so one may have received what another had not yet sent.
        missing = max(
            self._results.totals.lost or 0, sent - nics["frames_received"] + nics["pauses_received"]
        )
        # What RoCE drops behind a gap is the cost of a loss, and not another.
        refused = (
            sum(n for name, n in nics.items() if name.startswith("drop_")) - nics["drop_out_of_sequence"]
        )
        return missing + refused + nics["trimmed_received"] + self._hits(FaultKind.DELAY)

    @property
    def most_resends(self) -> int:
        """A timeout counts only if it had a cause, or one that came too early would be its own excuse."""
        scenario, packets = self._scenario, self._nics["packets_placed"]
        each = 1
        if any(transport.kind == "roce" for transport in self._transports):
            each = min(packets, scenario.nic_config.window)  # go-back-N
        # What was in flight for a QP that has closed is lost too, and no counter need show it.
        explained = each * (self.upsets + self._reconnecting + self._timeouts + self._early_timeouts)
        has_no_allowance = any(not transport.reorder_ps for transport in self._transports)
        if self._is_slowed or self._is_crowded or has_no_allowance:
            explained += packets  # any may be overtaken, but SACKs declare it lost only once (7.4.5)
        queued = (self._results.totals.ecn_marked or 0) + self._nics["trimmed_received"]
        explained += min(queued, _FALSE_ALARMS * len(self._transports))
        return explained + min(packets, self._unreported)

    @property
    def most_time_ps(self) -> int:
        scenario, nics = self._scenario, self._nics
        work_ps = unhindered_ps(scenario) + stalled_ps(scenario) + self.resends * packet_ps(scenario)
        if self._lost_paths:
            work_ps *= 2  # half of the paths may be gone
        if self._reconnecting:
            work_ps *= 2  # all may be sent again
            work_ps += self._reconnecting * _TEARDOWN_READS * scenario.host.reaction_ps

        signals = self.upsets + (self._results.totals.ecn_marked or 0) + self._hits(FaultKind.MARK)
        repairs_ps = _REPAIR_TURNS * min(signals, nics["data_sent"]) * turn_ps(scenario)
        repairs_ps += min(self._silent_losses, messages(scenario)) * self._tail_ps
        repairs_ps += self._timeouts * self._timeout_ps
        return self._last_event_ps + _SLACK * work_ps + repairs_ps + self._dcqcn_ps + self._pauses_ps

    @property
    def _timeouts(self) -> int:
        """Those that had a cause. Where a QP's count is unknown, each resend may be one."""
        known = [each for each in self._results.flows if each.timeouts is not None]
        counted = self.resends - sum((each.retransmits or 0) - (each.timeouts or 0) for each in known)
        return min(counted, self._silent_losses)

    @property
    def _silent_losses(self) -> int:
        """A trim is reported at once."""
        return self.upsets - self._nics["trimmed_received"]

    @property
    def _tail_ps(self) -> int:
        """The silence after a message's last packet, before a probe asks for it."""
        return max(each.probe_period_ps + each.reorder_ps for each in self._transports)

    @property
    def _timeout_ps(self) -> int:
        """The longest that a timer runs before its retries double it (docs/scoreboard.md)."""
        # An adaptive one is the step beyond twice the round trip, which a false alarm lengthens.
        adapted_ps = 4 * turn_ps(self._scenario)
        timeout_ps = max(max(each.timeout_ps, adapted_ps + 2 * each.reorder_ps) for each in self._transports)
        # If only NACKs come back, each timeout takes the link to be four times slower.
        suspected = 4 ** min(self._timeouts, self._nics["trimmed_received"], 2)
        return timeout_ps * (_STRETCH if self._is_slowed else suspected)

    @property
    def _is_slowed(self) -> bool:
        return any(fault.kind is FaultKind.SLOW for fault, _ in self._faults)

    @property
    def _is_crowded(self) -> bool:
        """A host's control frames half fill its links. They go before data, which then waits in its port."""
        most = max(each.get("control_sent", 0) for each in self._results.nics.values())
        fabric = self._scenario.fabric
        rate_bps = fabric.link_rate_bps * (1 if self._lost_paths else fabric.planes)
        return 2 * most * _CONTROL_BITS * S > self.finish_ps * rate_bps

    @property
    def _lost_paths(self) -> bool:
        return bool(self._scenario.actions) or any(fault.kind is FaultKind.DOWN for fault, _ in self._faults)

    @property
    def _unreported(self) -> int:
        """Packets that only a run of dropped SACKs told of. Behind the bitmap, they too look lost."""
        drops = [(fault, result.hits or 0) for fault, result in self._faults if fault.kind is FaultKind.DROP]
        sacks = sum(
            hits
            for fault, hits in drops
            if fault.probability == 1 and fault.selection and Opcode.SACK in fault.selection.opcodes
        )
        return SACK_BITS * sacks * (self.upsets > sacks)

    @property
    def _last_event_ps(self) -> int:
        """Until when the scenario itself has held its traffic back."""
        scenario = self._scenario
        starts = [flow.start_ps for flow in scenario.flows() if flow.id != LATE]
        starts += [job.start_ps for job in scenario.jobs()]
        times = [sum(set(starts)), *(action.at_ps for action in scenario.actions)]
        times += [pair.group.reconnect_ps or 0 for pair in scenario.queue_pairs()]
        doubled = self._timeouts > scenario.transport.linear_retries
        for fault, result in self._faults:
            holds = fault.kind in (FaultKind.DOWN, FaultKind.SLOW) or (fault.delay_ps and result.hits)
            # A QP that gets nothing through backs off, and may have no other path.
            holds = holds or (fault.kind is FaultKind.TRIM and fault.probability == 1 and result.hits)
            if holds or doubled:
                # Timeouts double, so a QP may go on waiting for as long again as its trouble lasted.
                end_ps = (fault.until_ps or fault.at_ps) + (fault.delay_ps or 0) * bool(result.hits)
                times.append(end_ps * (1 + doubled))
        return max(times)

    @property
    def _early_timeouts(self) -> int:
        """Those that the scenario asks for, by a timeout that is shorter than a wait without any loss."""
        scenario = self._scenario
        wait_ps = 2 * turn_ps(scenario) + stalled_ps(scenario)
        early = [each.timeout_ps for each in self._transports if each.timeout_ps < wait_ps]
        return sum(self.finish_ps // each + 1 for each in early)

    @property
    def _dcqcn_ps(self) -> int:
        """A CNP halves a rate. That takes some periods to undo, and the packet behind it waits longer."""
        roce = [each.dcqcn for each in self._transports if each.congestion == "dcqcn"]
        rate_bps = self._scenario.fabric.link_rate_bps
        recovery_ps = max((each.increase_period_ps * rate_bps // each.hyper_bps for each in roce), default=0)
        return self._nics["cnps_received"] * recovery_ps // 2

    @property
    def _pauses_ps(self) -> int:
        """A pause whose end is lost lasts its whole time."""
        lossy = sum(fault.kind in _LOSSY and not fault.selection for fault, _ in self._faults)
        slowest_bps = min(map(self._scenario.fabric.rate_bps, Tier))
        return min(lossy, self._nics["pauses_received"]) * _PAUSE_BITS * S // slowest_bps

    def _hits(self, kind: FaultKind) -> int:
        return sum(result.hits or 0 for fault, result in self._faults if fault.kind is kind)
