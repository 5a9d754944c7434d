"""The privileged side of an open NIC (10.2.2)."""

from collections.abc import Collection, Iterable, Sequence
from ipaddress import IPv6Address

from mrc_host.addressing import Ev, EvSet, ExplicitEvs
from mrc_host.checks import within
from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.control.endpoint import EndpointRequests, EndpointResponse, Exchange
from mrc_host.control.ev_profile import EvEvent, EvMailbox, EvProfile
from mrc_host.control.profile import CcProfile
from mrc_host.control.rows import Rows
from mrc_host.driver import Driver
from mrc_host.events import EventQueue
from mrc_host.handles import Handles
from mrc_host.routes import generated_route
from mrc_rtl.layouts.registers import EvState
from mrc_rtl.layouts.wire import FIRST_PORT, EndpointOperation


class Controller:
    """Each `Context` has one, as `context.controller`. Ports count from 0."""

    def __init__(self, driver: Driver, events: EventQueue, qp_numbers: Handles) -> None:
        self._driver = driver
        self._rows = Rows(driver.attributes.explicit_evs)
        self._mailbox = EvMailbox(events)
        self._requests = EndpointRequests(driver, events, qp_numbers)

    @property
    def free_explicit_evs(self) -> int:
        """A profile takes its most paths on a port, times its ports rounded up to a power of two."""
        return self._rows.free

    def create_ev_profile(
        self, evs: EvSet | ExplicitEvs, *, min_active: int = 1, events: Collection[EvState] = ()
    ) -> EvProfile:
        return EvProfile(self._driver, self._rows, self._mailbox, evs, min_active, events)

    def create_cc_profile(self, config: FixedWindow | Nscc) -> CcProfile:
        return CcProfile(config)

    async def poll_ev_events(self) -> list[EvEvent]:
        """All that have come since the last call. It does not wait for one."""
        return await self._mailbox.poll()

    async def get_ev_event(self, deadline_ns: int | None = None) -> EvEvent | None:
        """Wait for the next, or until the deadline."""
        return await self._mailbox.get(deadline_ns)

    async def probe(
        self, profile: EvProfile, *evs: Ev, timeout_ns: int, control_class: bool = False
    ) -> dict[Ev, EndpointResponse | None]:
        """Send an EV probe on those EVs, or on all, whatever their states. None stands for no response.

        Probes queue with data, unless `control_class`. The outcome changes no EV's state.
        """
        return await self._exchange(
            profile, evs, timeout_ns, operation=EndpointOperation.EV_PROBE, control_class=control_class
        )

    async def probe_loops(
        self, loops: Sequence[tuple[int, IPv6Address]], *, timeout_ns: int, control_class: bool = False
    ) -> list[EndpointResponse | None]:
        """As `probe`, to this NIC itself: from each port, along a uSID list that leads back here."""
        within("the number of loops", len(loops), 0, self.most_probes)
        driver, ports = self._driver, self._driver.attributes.ports
        routes = {
            address: generated_route(
                EvSet(peer=driver.endpoint.address, ports=ports, paths=1, template=address), driver
            )
            for address in {address for _, address in loops}
        }
        paths = [(routes[address], Ev(within("port", port, 0, ports - 1), 0)) for port, address in loops]
        return await self._requests.exchange(
            paths, timeout_ns, operation=EndpointOperation.EV_PROBE, control_class=control_class
        )

    async def send_requests(
        self,
        ways: Sequence[tuple[EvSet, Ev]],
        *,
        ports_up: Iterable[int] | None = None,
        control_class: bool = False,
    ) -> Exchange:
        """Send a probe on an EV of each set, or with `ports_up` a port status update, and do not wait."""
        within("the number of requests", len(ways), 0, self.most_probes)
        paths = [(generated_route(evs, self._driver), ev) for evs, ev in ways]
        if ports_up is None:
            return await self._requests.send(
                paths, operation=EndpointOperation.EV_PROBE, control_class=control_class
            )
        return await self._requests.send(paths, **self._update(ports_up))

    @property
    def most_probes(self) -> int:
        """Of one `probe_loops`: the NIC must have room for an event for each."""
        return max(16, self._driver.attributes.evs)

    async def overflows(self) -> int:
        """Frames and events that the NIC had no room for. While it stands still, no probe is lost here."""
        return await self._requests.overflows()

    async def send_port_status(
        self, profile: EvProfile, *evs: Ev, ports_up: Iterable[int], timeout_ns: int
    ) -> dict[Ev, EndpointResponse | None]:
        """Tell the profile's peer, on those EVs or on all, that only these ports of this NIC are up.

        The NIC does so by itself when a port changes, unless its `announce_period_ns` is 0.
        """
        return await self._exchange(profile, evs, timeout_ns, **self._update(ports_up))

    @property
    def disabled_ports(self) -> list[int]:
        return [
            port for port in range(self._driver.attributes.ports) if self._driver.disabled_ports >> port & 1
        ]

    def disable_port(self, port: int) -> None:
        """It counts as down: nothing is sent on it, and peers are told. What still arrives is taken."""
        self._driver.switch(disabled_ports=self._driver.disabled_ports | self._bit(port))

    def enable_port(self, port: int) -> None:
        self._driver.switch(disabled_ports=self._driver.disabled_ports & ~self._bit(port))

    def _update(self, ports_up: Iterable[int]) -> dict[str, int]:
        status = sum(map(self._bit, set(ports_up))) << FIRST_PORT
        return {"operation": EndpointOperation.PORT_STATUS, "control_class": 1, "port_status": status}

    def _bit(self, port: int) -> int:
        return 1 << within("port", port, 0, self._driver.attributes.ports - 1)

    async def _exchange(
        self, profile: EvProfile, evs: tuple[Ev, ...], timeout_ns: int, **request: int
    ) -> dict[Ev, EndpointResponse | None]:
        profile._expect_usable(self._driver)
        paths = {ev: (profile._route, ev) for ev in profile._known(evs or profile.evs)}
        responses = await self._requests.exchange(list(paths.values()), timeout_ns, **request)
        return dict(zip(paths, responses, strict=True))
