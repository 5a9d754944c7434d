"""The NIC has one queue of events and one interrupt. This shares them out."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from mrc_host.driver import Driver, Event
from mrc_rtl.layouts.registers import EVENT, EventKind

T = TypeVar("T")


class EventQueue:
    """An event goes to whoever has subscribed to its kind and subject, at the time that it is collected."""

    def __init__(self, driver: Driver) -> None:
        self.dropped = 0
        """Events of any kind that found the NIC's queue full, as far as later ones have told."""
        self.on_drop: Callable[[int], None] = lambda count: None
        self._driver = driver
        self._handlers: dict[tuple[EventKind, int], Callable[[Event], None]] = {}
        self._wake_owed = False

    def subscribe(self, subject: int, handler: Callable[[Event], None], *kinds: EventKind) -> None:
        self._handlers |= {(kind, subject): handler for kind in kinds}

    def unsubscribe(self, subject: int, *kinds: EventKind) -> None:
        for kind in kinds:
            del self._handlers[kind, subject]

    async def collect(self) -> bool:
        """Hand out all the events that the NIC holds now. False if it may have had more come meanwhile."""
        for _ in range(max(16, self._driver.attributes.evs)):  # its depth: a storm must not hold us here
            event = await self._driver.take_event()
            if event is None:
                return True
            if count := (event.dropped - self.dropped) % (1 << EVENT["dropped"].width):
                self.dropped += count
                self.on_drop(count)
            if handler := self._handlers.get((event.kind, event.subject)):
                handler(event)
        return False

    async def wait_until(self, ready: Callable[[], object], deadline_ns: int | None) -> None:
        """Collect events until that holds, or until the deadline."""
        device = self._driver.device
        self._driver.switch(event_interrupts=1)
        while not ready():
            expired = deadline_ns is not None and device.now_ns >= deadline_ns
            emptied = await self.collect()
            if expired:
                return
            if emptied and not ready() and await device.wait(deadline_ns):
                self.owe_wake()  # it may have been a completion's

    def owe_wake(self) -> None:
        """End the next `wait` at once: there may be something that no interrupt will tell of."""
        self._wake_owed = True

    async def wait(self, deadline_ns: int | None, *, or_event: bool) -> bool:
        """For a completion."""
        self._driver.switch(event_interrupts=or_event)
        if or_event and await self._driver.has_event():  # it came while it could not interrupt
            return True
        owed, self._wake_owed = self._wake_owed, False
        return owed or await self._driver.device.wait(deadline_ns)


class Mailbox(Generic[T]):
    """Where the events for one reader wait, oldest first."""

    def __init__(self, events: EventQueue) -> None:
        self._events = events
        self._items: deque[T] = deque()

    def put(self, item: T) -> None:
        self._items.append(item)
        self._events.owe_wake()  # its reader may not be the one who collected it

    async def poll(self) -> list[T]:
        await self._events.collect()
        items, self._items = list(self._items), deque()
        return items

    async def get(self, deadline_ns: int | None) -> T | None:
        await self._events.wait_until(lambda: self._items, deadline_ns)
        return self._items.popleft() if self._items else None
