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


class Exchange:
    """Requests that have been sent. Their responses are taken in whenever the NIC's events are collected."""

    def __init__(self, driver: Driver, events: EventQueue, identifiers: Sequence[int]) -> None:
        self.responses: dict[int, EndpointResponse] = {}
        """By the places of their requests, in the order of arrival."""
        self._device, self._events = driver.device, events
        self._places = {identifier: place for place, identifier in enumerate(identifiers)}
        self._began_ns = driver.device.now_ns
        for identifier in identifiers:
            events.subscribe(identifier, self._handle, EventKind.ENDPOINT_RESPONSE)

    def end(self) -> None:
        """Later responses are ignored."""
        for identifier in self._places:
            self._events.unsubscribe(identifier, EventKind.ENDPOINT_RESPONSE)

    def _handle(self, event: Event) -> None:
        rtt_ns = min(event.value << TICK_SHIFT, self._device.now_ns - self._began_ns)
        self.responses.setdefault(self._places[event.subject], EndpointResponse(event.port, rtt_ns))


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
        exchange = await self.send(paths, **request)
        deadline_ns = self._driver.device.now_ns + timeout_ns
        await self._events.wait_until(lambda: len(exchange.responses) == len(paths), deadline_ns)
        exchange.end()
        return [exchange.responses.get(place) for place in range(len(paths))]

    async def send(self, paths: Sequence[tuple[Route, Ev]], **request: int) -> Exchange:
        """The same, without the wait."""
        driver = self._driver
        # Identifiers go round, so the late response to an earlier request finds nobody waiting.
        identifiers = [next(self._sent) % ANNOUNCEMENT for _ in paths]
        await self._events.collect()  # to make room for the responses
        number = self._qp_numbers.take()  # the NIC keeps routes only in the rows of QPs
        row, loaded = self._qp_numbers.row(number), None
        exchange = Exchange(driver, self._events, identifiers)
        for identifier, (route, ev) in zip(identifiers, paths, strict=True):
            if route is not loaded:
                (loaded := route).load(driver, row)
            driver.command(
                Command.SEND_ENDPOINT_REQUEST, row, identifier=identifier, **ev._asdict(), **request
            )
        self._qp_numbers.give_back(number)  # each command ends only when its request has left
        await driver.flush()
        return exchange

    async def overflows(self) -> int:
        """It wraps."""
        frames = await self._driver.device.read(Register.COUNTERS + 4 * Counter.DROP_NO_BUFFER)
        return frames + self._events.dropped
