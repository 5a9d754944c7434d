"""A path selector that sends in bursts, and so trades balance for less reordering."""

from amaranth import Module, Mux

from mrc_rtl.plugins import Fate, PathSelector


class Bursts(PathSelector):
    """A QP goes round its ports, and keeps one path number for `packets` packets. Bad news of that path ends
    the burst early.
    """

    def __init__(self, packets: int = 8) -> None:
        if packets < 1:
            raise ValueError(f"packets must be at least 1, not {packets}")
        self._packets = packets
        super().__init__(state={"port": 4, "path": 8, "left": range(packets)})

    def build(self, m: Module) -> None:
        # The state is zero at an opening, so the first pick starts a burst.
        pick, report, old, new = self.pick, self.report, self.state, self.next_state

        with m.If(pick.valid):
            # The first port with room after the last one used, or else the first of all. Of several
            # assignments the last counts, so each loop runs backwards.
            for wraps in (True, False):
                for port in reversed(range(len(pick.ports))):
                    with m.If(pick.ports[port] & (wraps | (old.port < port))):
                        m.d.comb += new.port.eq(port)

            # A resend avoids the path that may have lost it.
            goes_on = (old.left != 0) & ~pick.resend
            m.d.comb += [
                new.path.eq(Mux(goes_on, old.path, (self.random * self.paths) >> 16)),
                new.left.eq(Mux(goes_on, old.left - 1, self._packets - 1)),
            ]

        with m.If(report.valid & (report.path == old.path) & (report.fate != Fate.DELIVERED)):
            m.d.comb += new.left.eq(0)

        # If that EV is denied or assumed bad, the NIC takes another.
        m.d.comb += [self.proposal.port.eq(new.port), self.proposal.path.eq(new.path)]
