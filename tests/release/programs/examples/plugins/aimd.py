"""A congestion controller: additive increase, multiplicative decrease."""

from amaranth import Module, Mux

from mrc_rtl.plugins import CongestionControl


class Aimd(CongestionControl):
    """The window grows by `increase` packets for each window that is delivered. On a sign of congestion it
    loses `decrease` of itself, but only once in a round trip: the signs that follow are of the same queue.
    """

    def __init__(self, increase: int = 2, decrease: float = 0.25) -> None:
        if not 0 < decrease < 1:
            raise ValueError(f"decrease must be between 0 and 1, not {decrease}")
        self._increase = increase
        self._kept = round(256 * (1 - decrease))
        super().__init__(state={"window": 32, "delivered": 32, "decreased_at": 32})

    def build(self, m: Module) -> None:
        signal, old, new = self.signal, self.state, self.next_state
        round_trip = self.base_rtt + self.target_delay
        # The last hop does not mark, so in an incast only the delay tells.
        congested = signal.marked | (signal.lost != 0) | (signal.has_rtt & (signal.rtt > round_trip))

        with m.If(self.opening.valid):
            m.d.comb += [new.window.eq(self.max_window), new.decreased_at.eq(self.now - round_trip)]

        with m.Elif(congested):
            with m.If((self.now - old.decreased_at)[:32] >= round_trip):
                smaller = (old.window * self._kept) >> 8
                m.d.comb += [
                    new.window.eq(Mux(smaller < self.min_window, self.min_window, smaller)),
                    new.delivered.eq(0),
                    new.decreased_at.eq(self.now),
                ]

        with m.Elif(old.delivered + signal.delivered >= old.window):
            larger = old.window + self._increase * self.mtu
            m.d.comb += [
                new.window.eq(Mux(larger > self.max_window, self.max_window, larger)),
                new.delivered.eq(0),
            ]

        with m.Else():
            m.d.comb += new.delivered.eq(old.delivered + signal.delivered)

        m.d.comb += self.allowance.window.eq(new.window)
