"""Endpoint requests: packets to a NIC and not to one of its QPs (7.4.7, 7.4.8)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from mrc_host.addressing import Ev
from mrc_host.driver import Driver, Event
from mrc_host.events import EventQueue
from mrc_host.handles import Handles
from mrc_host.routes import Route
from mrc_rtl.layouts.registers import ANNOUNCEMENT, TICK_SHIFT, Command, Counter, EventKind, Register


@dataclass(frozen=True)
class EndpointResponse:
    port: int
    """On which it arrived."""
    rtt_ns: int
    """By the NIC's clock, in steps of 128 ns. Timestamps wrap, and so does this, at 8.39 ms.

    If the peer echoes no timestamp, it is the time for which the host has waited, which is longer.
    """


class EndpointRequests:
    def __init__(self, driver: Driver, events: EventQueue, qp_numbers: Handles) -> None:
        self._driver = driver
        self._events = events
        self._qp_numbers = qp_numbers
        self._sent = count()

    async def exchange(
        self, paths: Sequence[tuple[Route, Ev]], timeout_ns: int, **request: int
    ) -> list[EndpointResponse | None]:
        """Send one on each of those EVs. `request` has the other fields of ENDPOINT_REQUEST."""
        if timeout_ns < 0:
            raise ValueError(f"timeout_ns must be at least 0, not {timeout_ns}")
        driver, events = self._driver, self._events
        # Identifiers go round, so the late response to an earlier request finds nobody waiting.
        asked = {next(self._sent) % ANNOUNCEMENT: path for path in paths}
        responses: dict[int, EndpointResponse] = {}

        began_ns = driver.device.now_ns

        def handle(event: Event) -> None:
            rtt_ns = min(event.value << TICK_SHIFT, driver.device.now_ns - began_ns)
            responses.setdefault(event.subject, EndpointResponse(event.port, rtt_ns))

        await events.collect()  # to make room for the responses
        number = self._qp_numbers.take()  # the NIC keeps routes only in the rows of QPs
        row = self._qp_numbers.row(number)
        loaded = None
        for identifier, (route, ev) in asked.items():
            if route is not loaded:
                (loaded := route).load(driver, row)
            events.subscribe(identifier, handle, EventKind.ENDPOINT_RESPONSE)
            driver.command(
                Command.SEND_ENDPOINT_REQUEST, row, identifier=identifier, **ev._asdict(), **request
            )
        self._qp_numbers.give_back(number)  # each command ends only when its request has left
        await driver.flush()

        await events.wait_until(lambda: len(responses) == len(asked), driver.device.now_ns + timeout_ns)
        for identifier in asked:
            events.unsubscribe(identifier, EventKind.ENDPOINT_RESPONSE)
        return [responses.get(identifier) for identifier in asked]

    async def overflows(self) -> int:
        """It wraps."""
        frames = await self._driver.device.read(Register.COUNTERS + 4 * Counter.DROP_NO_BUFFER)
        return frames + self._events.dropped
