"""Stands for `Nscc`, and asks a plug-in."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import In

from ..lib.bits import smaller
from ..lib.block import Block
from ..lib.streams import Outbox, sink, source
from ..requester.congestion.messages import allowance_layout, signal_layout
from ..serial import TICK_BITS
from ..tables import HostTables, mtu_bytes, opening_layout
from .interfaces import CONGESTION
from .socket import Design, Socket


class CongestionAdapter(Block):
    """Every opening and signal gets one allowance, with a window between the QP's bounds. A window of
    nothing would stop the QP for good, for only its own packets draw signals.

    A QP without congestion control keeps its fixed window, whatever the plug-in says.

    Cycles: 2, and as many as the plug-in holds `ready` low.
    """

    now: Signal
    opening: stream.Interface
    signal: stream.Interface
    allowance: stream.Interface

    def __init__(self, host: HostTables, design: Design) -> None:
        config = host.config
        self._host = host
        self._socket = Socket(host, CONGESTION, design)
        super().__init__(
            {
                "now": In(TICK_BITS),
                "opening": sink(opening_layout(config)),
                "signal": sink(signal_layout(config)),
                "allowance": source(allowance_layout(config)),
            }
        )

    def build(self, m: Module) -> None:
        socket = self.add(m, "socket", self._socket)
        self._tunables = self.read(
            m, self._host.congestion, "enabled", "base_rtt", "target_delay", "min_cwnd", "max_cwnd"
        )
        self._settings = self.read(m, self._host.settings, "mtu")
        tunables, allowance = self._tunables.row, Outbox(m, self.allowance)
        m.d.comb += socket.tell(
            now=self.now,
            base_rtt=tunables.base_rtt,
            target_delay=tunables.target_delay,
            min_window=tunables.min_cwnd,
            max_window=tunables.max_cwnd,
            mtu=mtu_bytes(self._settings.row),
            **{f"signal_{field}": self.signal.payload[field] for field in CONGESTION.requests["signal"]},
        )
        capped = smaller(socket["allowance_window"], tunables.max_cwnd)
        window = Mux(capped < tunables.min_cwnd, tunables.min_cwnd, capped)

        with m.FSM() as fsm:
            with m.State("IDLE"), m.If(allowance.free & (self.opening.valid | self.signal.valid)):
                qp, context = (
                    Mux(self.opening.valid, self.opening.payload[name], self.signal.payload[name])
                    for name in ("qp", "context")
                )
                m.d.comb += [self._tunables.fetch(qp), self._settings.fetch(qp)]
                socket.fetch(m, context)
                with m.If(self.opening.valid):
                    m.next = "OPENING"
                with m.Else():
                    m.next = "SIGNAL"

            for name, request in (("opening", self.opening), ("signal", self.signal)):
                with m.State(name.upper()), socket.offer(m, name):
                    allowance.post(
                        qp=request.payload.qp,
                        context=request.payload.context,
                        window=Mux(tunables.enabled, window, tunables.max_cwnd),
                        pause=Mux(tunables.enabled, socket["allowance_pause"], 0),
                    )
                    m.d.comb += request.ready.eq(1)
                    m.next = "IDLE"

        self.busy_while(~fsm.ongoing("IDLE"))
