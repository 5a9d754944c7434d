"""One stage of a pipeline whose state is in RAM."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Signal

from .block import Block
from .streams import moves


class Stage:
    """Takes an `event` from a stream into a register, and leads it through its `steps` to COMMIT.

    Its owner fetches rows as an event is `accepted`, works on them `during` each step, and stores them as
    it `commits`. A RAM's output thus passes through one addition or comparison at most before the next
    register. The owner sets `done` while the event may commit.

    The next event is accepted in the cycle of that commit, so a stage of one step takes an event every 2
    cycles. One with the same `key` waits a cycle longer, for it would fetch the row that is being stored.
    """

    def __init__(
        self, m: Module, owner: Block, port: Any, *, key: str | None = None, steps: Sequence[str] = ("LOOK",)
    ) -> None:
        self.event: Any = Signal(port.payload.shape(), name="event", reset_less=True)
        self.done = Signal(name="done")
        self.accepted = moves(port)
        with m.If(self.accepted):
            m.d.sync += self.event.eq(port.payload)
        with m.FSM(name="stage") as fsm:
            with m.State("IDLE"):
                m.d.comb += port.ready.eq(1)
                with m.If(port.valid):
                    m.next = steps[0]
            for step, following in zip(steps, [*steps[1:], "COMMIT"], strict=True):
                with m.State(step):
                    m.next = following
            with m.State("COMMIT"), m.If(self.done):
                m.d.comb += port.ready.eq(port.payload[key] != getattr(self.event, key) if key else 1)
                m.next = "IDLE"
                with m.If(self.accepted):
                    m.next = steps[0]
        self.during = fsm.ongoing
        self.commits = self.during("COMMIT") & self.done
        owner.busy_while(~self.during("IDLE"))

    def hand_to(self, m: Module, port: Any, when: Any = 1) -> None:
        """The event commits as `port` takes its result, which is offered `when` all else is ready for it."""
        m.d.comb += [port.valid.eq(self.during("COMMIT") & when), self.done.eq(port.ready & when)]
