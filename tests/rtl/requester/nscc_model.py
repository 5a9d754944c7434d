"""NSCC in floating point, with times in ns. It imports nothing of the RTL."""

from dataclasses import dataclass


@dataclass
class Signal:
    now: float
    in_flight: int = 0
    sacked: bool = False
    delivered: int = 0
    marked: bool = False
    rtt: float | None = None
    full: bool = True
    penalty: int = 0
    restore: bool = False
    lost: int = 0
    trimmed: bool = False
    last_hop: bool = False
    resent: bool = False


class NsccModel:
    def __init__(self, tunables, now):
        self.t = tunables
        self.base_rtt, self.max_cwnd = tunables.base_rtt, tunables.max_cwnd
        self.cwnd = self.max_cwnd * (0.75 if tunables.low_start else 1)
        self.avg_delay = self.inc_bytes = self.received = self.achieved = self.fi_count = self.to_ignore = 0
        self.last_adjust = self.last_decrease = now
        self.qa_began = self.saved_cwnd = None
        self.trigger_qa = self.fast = self.unmarked_queue = False
        self.backoffs = self.longest_pause = 0
        self.rules = set()
        """Those that have acted."""

    @property
    def target(self):
        return self.t.target_delay * (0.75 if self.unmarked_queue else 1)

    @property
    def window(self):
        return self.cwnd / 2 if self.backoffs else self.cwnd

    def take(self, signal, average):
        """`average` is the RTL's average delay. It must be within a tick of the model's, and is the one that
        decides on a decrease: a hair's difference there would put all later decreases out of step.
        """
        t = self.t
        delay = average if signal.rtt is None else max(signal.rtt - self.base_rtt, 0)
        late = delay >= self.target
        marked = signal.marked or signal.trimmed or (self.unmarked_queue and late)
        whole = self.cwnd >= self.max_cwnd
        self.achieved += signal.delivered
        self.received += signal.delivered
        self.to_ignore = max(self.to_ignore - signal.delivered - signal.lost, 0)
        if signal.trimmed:
            self.avg_delay += (t.adjust_period_threshold - self.avg_delay) / 80
            self.trigger_qa = True
            if signal.last_hop and t.unmarked_last_hop:
                self.unmarked_queue = True
                self.rules.add("unmarked queue")
        elif signal.rtt is not None:
            bounded = min(delay, 2 * self.target) if t.quick_average else delay
            sample = self.base_rtt / 4 if late and not marked else bounded
            self.avg_delay += (sample - self.avg_delay) / (4 if t.quick_average else 80)
            if signal.full and signal.rtt < self.base_rtt:
                self.base_rtt = signal.rtt
                self.max_cwnd = t.max_cwnd - (t.base_rtt - signal.rtt) * t.cwnd_per_ns
                self._set("nearer", self.cwnd)
        assert abs(average - self.avg_delay) < 128
        if whole and not signal.trimmed:
            self.unmarked_queue = False
        if signal.delivered:
            self.backoffs = 0 if delay < t.no_delay else max(self.backoffs - 1, 0)

        if signal.penalty:
            self.saved_cwnd = self.saved_cwnd or self.cwnd
            self._set("penalty", self.cwnd - signal.delivered * signal.penalty / 128)
        elif signal.sacked:
            if signal.restore and self.saved_cwnd:
                self._set("restore", self.saved_cwnd)
            self.saved_cwnd = None

        if (signal.sacked or signal.trimmed) and self._quick_adapt(signal, marked, delay):
            self.inc_bytes = self.received = 0
        else:
            self._react(signal, marked, delay, average)
        self._back_off(signal)

    def _react(self, signal, marked, delay, average):
        if signal.sacked:
            if marked and delay >= self.target:
                self._decrease(signal.now, average)
            elif not marked and not signal.penalty:
                self._increase(signal.delivered, delay)
            self._adjust(signal.now)
        if signal.lost:
            most = signal.in_flight if signal.trimmed and self.unmarked_queue else self.cwnd
            self._set("loss", min(self.cwnd - signal.lost, most))

    def _back_off(self, signal):
        t = self.t
        alone = signal.trimmed and (signal.resent or not signal.in_flight)
        if t.backoff and alone and self.cwnd <= t.min_cwnd:
            self.backoffs = min(self.backoffs + 1, 4)
        if self.backoffs:
            self._set("back off", t.min_cwnd)
        self.longest_pause = t.backoff * (2**self.backoffs - 1) if signal.trimmed else 0

    def _set(self, rule, cwnd):
        self.rules.add(rule)
        self.cwnd = max(min(cwnd, self.max_cwnd), self.t.min_cwnd)

    def _quick_adapt(self, signal, marked, delay):
        t = self.t
        if t.disable_qa:
            return False
        if self.to_ignore and marked:
            return True
        if self.qa_began is not None and signal.now - self.qa_began < self.base_rtt + self.target:
            return False
        alarmed = self.trigger_qa or (t.qa_threshold is not None and delay > t.qa_threshold)
        adapts = self.qa_began is not None and alarmed and self.achieved < self.max_cwnd / 2**t.qa_gate
        if adapts:
            self._set("quick adapt", self.achieved)
            self.to_ignore, self.trigger_qa = signal.in_flight, False
        self.qa_began, self.achieved = signal.now, 0
        return adapts

    def _decrease(self, now, average):
        t, self.fast, self.fi_count = self.t, False, 0
        if average > self.target and now - self.last_decrease > self.base_rtt:
            overshoot = (average - self.target) / average
            self._set("multiplicative", self.cwnd * max(1 - t.gamma * overshoot, t.max_md_jump))
            self.last_decrease = now

    def _increase(self, delivered, delay):
        t = self.t
        if delay >= self.target:
            self.rules.add("fair")
            self.inc_bytes += t.fi * delivered
            return
        self.fi_count = self.fi_count + delivered if delay < t.no_delay else 0
        self.fast = delay < t.no_delay and (self.fast or self.fi_count > self.cwnd)
        if self.fast:
            self._set("fast", self.cwnd + delivered * t.fi_scale)
        else:
            self.rules.add("proportional")
            self.inc_bytes += t.alpha * delivered * (self.target - delay)

    def _adjust(self, now):
        period_over = now - self.last_adjust >= self.t.adjust_period_threshold
        if period_over or self.received > self.t.adjust_bytes_threshold:
            self._set("adjust", self.cwnd + self.inc_bytes / self.cwnd + period_over * self.t.eta)
            self.inc_bytes = self.received = 0
            if period_over:
                self.last_adjust = now
