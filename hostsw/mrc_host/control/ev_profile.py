"""EV profiles: the paths to a peer, and their states (9.3, 9.4)."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from mrc_host.addressing import Ev, EvFormat, EvSet, EvValue, ExplicitEvs
from mrc_host.checks import within
from mrc_host.control.profile import Member, Profile
from mrc_host.control.rows import Rows
from mrc_host.driver import Driver, Event
from mrc_host.errors import UnknownEvError, UnsupportedError
from mrc_host.events import EventQueue, Mailbox
from mrc_host.routes import entry_fields, explicit_route, generated_route
from mrc_rtl.layouts.registers import DISCOUNT_BITS, Command, EventKind, EvState

LEAST_WEIGHT = 2.0**-DISCOUNT_BITS
"""And the step between two."""

_REPORTED = {EventKind.EV_GOOD: EvState.GOOD, EventKind.EV_ASSUMED_BAD: EvState.ASSUMED_BAD}


@dataclass(frozen=True)
class EvEvent:
    """A QP has changed its mind about an EV."""

    profile: "EvProfile"
    qp_num: int
    ev: Ev
    state: EvState
    dropped: int
    """Events that the NIC had no room for since the previous EV event. It does not know their kinds."""


class EvMailbox(Mailbox[EvEvent]):
    def __init__(self, events: EventQueue) -> None:
        super().__init__(events)
        self._dropped = 0

    def open(self, profile: "EvProfile", member: Member) -> None:
        def handle(event: Event) -> None:
            dropped, self._dropped = self._events.dropped - self._dropped, self._events.dropped
            ev = Ev(event.port, event.value)
            self.put(EvEvent(profile, member.qp_num, ev, _REPORTED[event.kind], dropped))

        self._events.subscribe(member.row, handle, *_REPORTED)

    def close(self, member: Member) -> None:
        self._events.unsubscribe(member.row, *_REPORTED)


class EvProfile(Profile):
    """Give it to QPs as their `evs`. Each peer context judges the EVs; a denial holds for all."""

    def __init__(
        self,
        driver: Driver,
        rows: Rows,
        mailbox: EvMailbox,
        evs: EvSet | ExplicitEvs,
        min_active: int,
        events: Collection[EvState],
    ) -> None:
        super().__init__()
        self.format = EvFormat(evs.format)
        self._driver, self._rows, self._mailbox = driver, rows, mailbox
        self._explicit = isinstance(evs, ExplicitEvs)
        self._orders = 0
        """Changes of states and weights. A peer context without a QP has missed them."""
        self._denied: set[Ev] = set()
        self._weights: dict[Ev, float] = {}
        self._discounts: dict[Ev, int] = {}
        self._values: dict[Ev, EvValue]
        if isinstance(evs, EvSet):
            self._route = generated_route(evs, driver)
            self._values = {ev: _generate(evs, ev) for ev in self._route.grid}
            self.modify(min_active=min_active, events=events)
            return
        self._route = route = explicit_route(evs, driver)
        self._values = {
            Ev(port, path): value
            for port, values in enumerate(evs.values)
            for path, value in enumerate(values)
        }
        self.modify(min_active=min_active, events=events)
        entries = {ev: self._entry(value) for ev, value in self._values.items()}
        first = rows.take(route.paths << route.log_ports)
        self._route = replace(route, fields=route.fields | {"first_entry": first})
        for ev, entry in entries.items():
            driver.command(Command.SET_EV_ENTRY, self._route.entry_row(ev), **entry)

    @property
    def evs(self) -> dict[Ev, EvValue]:
        """Each EV, and what a packet on it carries."""
        return dict(self._values)

    @property
    def min_active(self) -> int:
        """A QP assumes no EV bad if that would leave it fewer."""
        return self._min_active

    @property
    def events(self) -> frozenset[EvState]:
        """A QP reports when an EV enters one of these states."""
        return self._events

    def modify(self, *, min_active: int | None = None, events: Collection[EvState] | None = None) -> None:
        self._expect_alive()
        if events is not None and not set(events) <= set(_REPORTED.values()):
            raise ValueError(f"events may have only GOOD and ASSUMED_BAD, not {events}")
        if min_active is not None:
            self._min_active = within("min_active", min_active, 0, len(self._values))
        if events is not None:
            self._events = frozenset(events)
        self._refresh()

    def deny(self, *evs: Ev) -> None:
        """No QP of the profile sends on them, now or when it opens later. Denial ignores `min_active`."""
        denied = self._known(evs)
        self._denied.update(denied)
        self._order(Command.DENY_EV, self._members, denied)
        self._weigh()

    def allow(self, *evs: Ev) -> None:
        """Make them GOOD, whether they were denied or assumed bad."""
        allowed = self._known(evs)
        self._denied.difference_update(allowed)
        self._order(Command.ALLOW_EV, self._members, allowed)
        self._weigh()
        if allowed:
            self._restart_selectors()  # or REPS would stay with the paths that it has

    @property
    def weights(self) -> dict[Ev, float]:
        """As they have been scaled and rounded."""
        return {ev: 1 - self._discounts.get(ev, 0) * LEAST_WEIGHT for ev in self._values}

    def set_weights(self, weights: Mapping[Ev, float]) -> None:
        """From 1/16 to 1, which is what all start with. The EVs share the load in these proportions."""
        if not self._driver.attributes.steering:
            raise UnsupportedError("this NIC was built without weights")
        known = dict(zip(self._known(weights), weights.values(), strict=True))
        for weight in known.values():
            if not LEAST_WEIGHT <= weight <= 1:
                raise ValueError(f"a weight must be from {LEAST_WEIGHT} to 1, not {weight}")
        self._weights |= known
        self._weigh()

    def rebalance(self) -> None:
        """Spread the load evenly again: forget weights, preferences, and which EVs were assumed bad."""
        self._expect_alive()
        self._weights.clear()
        self.allow(*(ev for ev in self._values if ev not in self._denied))

    def replace(self, ev: Ev, value: EvValue) -> None:
        """Give an explicit EV another value. It is a new path, so it is GOOD unless it is denied."""
        (ev,) = self._known([ev])
        if not self._explicit:
            raise UnsupportedError("a generated EV cannot be replaced")
        self._driver.command(Command.SET_EV_ENTRY, self._route.entry_row(ev), **self._entry(value))
        self._values[ev] = value
        if ev not in self._denied:
            self.allow(ev)

    async def query(self, *evs: Ev) -> dict[Ev, EvState]:
        """The states of those EVs, or of all. One is ASSUMED_BAD if any of the QPs assumes so."""
        return {ev: await self._state(ev) for ev in self._known(evs or self._values)}

    def destroy(self) -> None:
        super().destroy()
        if self._explicit:
            self._rows.give_back(self._route.fields["first_entry"])

    async def _state(self, ev: Ev) -> EvState:
        for member in self._members:
            if (state := await self._driver.ev_state(member.row, ev)) is not EvState.GOOD:
                return state
        return EvState.DENIED if ev in self._denied else EvState.GOOD

    def _known(self, evs: Iterable[Ev]) -> list[Ev]:
        self._expect_alive()
        known = [Ev(*ev) for ev in evs]
        for ev in known:
            if ev not in self._values:
                raise UnknownEvError(f"the profile has no path {ev.path} on port {ev.port}")
        return known

    def _entry(self, value: EvValue) -> dict[str, int]:
        return entry_fields(value, self.format, with_segment=bool(self._route.fields["segments_left"]))

    def _order(self, command: Command, members: list[Member], evs: list[Ev]) -> None:
        for ev in evs:
            for member in members:
                self._driver.command(command, member.row, port=ev.port, path=ev.path)

    def _weigh(self) -> None:
        """Each turn that is passed up costs the NIC time, so the heaviest EV in use passes up none."""
        self._orders += 1
        if not (self._weights or self._discounts):
            return
        weights = {ev: self._weights.get(ev, 1) for ev in self._values}
        most = max((weight for ev, weight in weights.items() if ev not in self._denied), default=1)
        wanted = {ev: round(max(0, 1 - weight / most) / LEAST_WEIGHT) for ev, weight in weights.items()}
        self._discount(self._members, {ev: n for ev, n in wanted.items() if n != self._discounts.get(ev, 0)})
        self._discounts = {ev: discount for ev, discount in wanted.items() if discount}

    def _discount(self, members: list[Member], discounts: dict[Ev, int]) -> None:
        for ev, discount in discounts.items():
            for member in members:
                self._driver.command(
                    Command.SET_EV_DISCOUNT, member.row, port=ev.port, path=ev.path, discount=discount
                )

    def _restart_selectors(self) -> None:
        if self._driver.attributes.steering:
            for member in self._members:
                self._driver.command(Command.RESTART_SELECTOR, member.row)

    def _expect_usable(self, driver: Driver) -> None:
        self._expect_alive()
        if driver is not self._driver:
            raise ValueError("the EV profile belongs to another NIC")

    def _attach(self, member: Member) -> None:
        super()._attach(member)
        self._mailbox.open(self, member)
        # A port with fewer paths than another leaves gaps in the grid.
        unusable = [ev for ev in self._route.grid if ev in self._denied or ev not in self._values]
        self._order(Command.DENY_EV, [member], unusable)
        self._discount([member], self._discounts)

    def _detach(self, member: Member) -> None:
        super()._detach(member)
        self._mailbox.close(member)


def _generate(evs: EvSet, ev: Ev) -> EvValue:
    if evs.format == EvFormat.SRV6:
        return evs.address(*ev)
    entropy = evs.entropy_of(ev.path) & 0xFFFF_FFFF
    return entropy >> 16 if evs.format == EvFormat.ECMP else entropy
