"""Endpoint requests: packets to a NIC and not to one of its QPs (7.4.7, 7.4.8)."""

from dataclasses import dataclass
from itertools import count

from mrc_host.addressing import Ev
from mrc_host.driver import Driver, Event
from mrc_host.events import EventQueue
from mrc_host.handles import Handles
from mrc_host.routes import Route
from mrc_rtl.layouts.registers import ANNOUNCEMENT, TICK_SHIFT, Command, EventKind


@dataclass(frozen=True)
class EndpointResponse:
    port: int
    """On which it arrived."""
    rtt_ns: int
    """By the NIC's clock, in steps of 128 ns. Timestamps wrap, and so does this, at 8.39 ms."""


class EndpointRequests:
    def __init__(self, driver: Driver, events: EventQueue, qp_numbers: Handles) -> None:
        self._driver = driver
        self._events = events
        self._qp_numbers = qp_numbers
        self._sent = count()

    async def exchange(
        self, route: Route, evs: list[Ev], timeout_ns: int, **request: int
    ) -> dict[Ev, EndpointResponse | None]:
        """Send one on each EV. `request` has the other fields of ENDPOINT_REQUEST."""
        if timeout_ns < 0:
            raise ValueError(f"timeout_ns must be at least 0, not {timeout_ns}")
        driver, events = self._driver, self._events
        responses: dict[Ev, EndpointResponse | None] = dict.fromkeys(evs)
        # Identifiers go round, so the late response to an earlier request finds nobody waiting.
        asked = {next(self._sent) % ANNOUNCEMENT: ev for ev in responses}

        def handle(event: Event) -> None:
            ev = asked[event.subject]
            responses[ev] = responses[ev] or EndpointResponse(event.port, event.value << TICK_SHIFT)

        await events.collect()  # to make room for the responses
        number = self._qp_numbers.take()  # the NIC keeps routes only in the rows of QPs
        row = self._qp_numbers.row(number)
        route.load(driver, row)
        for identifier, ev in asked.items():
            events.subscribe(identifier, handle, EventKind.ENDPOINT_RESPONSE)
            driver.command(
                Command.SEND_ENDPOINT_REQUEST, row, identifier=identifier, **ev._asdict(), **request
            )
        self._qp_numbers.give_back(number)  # each command ends only when its request has left
        await driver.flush()

        await events.wait_until(lambda: all(responses.values()), driver.device.now_ns + timeout_ns)
        for identifier in asked:
            events.unsubscribe(identifier, EventKind.ENDPOINT_RESPONSE)
        return responses
