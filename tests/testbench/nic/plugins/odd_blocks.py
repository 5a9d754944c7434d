"""Plug-ins that are each wrong, or awkward, in one way."""

from amaranth import Mux, Signal

from mrc_rtl.plugins import CongestionControl, PathSelector


class Reckless(PathSelector):
    """Proposes any port and path at all, and takes its time."""

    def build(self, m):
        waited = Signal(2)
        m.d.sync += waited.eq(waited + self.pick.valid)
        m.d.comb += self.pick.ready.eq(waited == 3)
        m.d.comb += [
            self.proposal.port.eq(self.random[8:]),
            self.proposal.path.eq(self.random[8:] & self.random),
        ]


class Stuck(PathSelector):
    def build(self, m):
        pass


class Deaf(PathSelector):
    def build(self, m):
        m.d.comb += self.report.ready.eq(0)


class Extreme(CongestionControl):
    def build(self, m):
        m.d.comb += [self.allowance.window.eq(Mux(self.random[0], -1, 0)), self.allowance.pause.eq(7)]


class Restless(CongestionControl):
    def build(self, m):
        cycles = Signal(16)
        m.d.sync += cycles.eq(cycles + 1)
        m.d.comb += self.allowance.window.eq(self.max_window - cycles)


class WorksOn(CongestionControl):
    """Counts for a while after each signal, and says so."""

    def build(self, m):
        left, cycles = Signal(3), Signal(16)
        m.d.comb += [self.busy.eq(left != 0), self.allowance.window.eq(self.max_window - cycles)]
        m.d.sync += [left.eq(Mux(self.signal.valid, 7, left - self.busy)), cycles.eq(cycles + self.busy)]


class Sleepless(CongestionControl):
    def build(self, m):
        m.d.comb += self.busy.eq(1)


class Resentful(CongestionControl):
    """Never forgets a mark, not even at an opening."""

    def build(self, m):
        marked = Signal()
        with m.If(self.signal.valid & self.signal.marked):
            m.d.sync += marked.eq(1)
        m.d.comb += self.allowance.window.eq(Mux(marked, self.min_window, self.max_window))
