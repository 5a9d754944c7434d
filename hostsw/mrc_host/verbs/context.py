"""An open NIC, and its protection domains."""

from typing import Self

from mrc_host.addressing import Endpoint
from mrc_host.control import Controller
from mrc_host.device import Buffer, Device
from mrc_host.driver import DeviceAttributes, Driver
from mrc_host.errors import ResourceError
from mrc_host.events import EventQueue, Mailbox
from mrc_host.handles import Handles
from mrc_host.telemetry import Records, read_records
from mrc_host.verbs.async_events import AsyncEvent, EventsDropped, PortsChanged
from mrc_host.verbs.completions import CompletionQueue
from mrc_host.verbs.memory import MemoryRegion
from mrc_host.verbs.peer_contexts import PeerContexts
from mrc_host.verbs.queue_pair import QpServices, QueuePair
from mrc_host.verbs.tenants import Tenants
from mrc_rtl.layouts.registers import QP_OPENING, REGION, EventKind


class Context:
    """Owns a NIC that has just been reset. One program at a time may use it."""

    def __init__(self, driver: Driver) -> None:
        nic = driver.attributes
        self._driver = driver
        self._keys = Handles("memory regions", nic.regions, REGION["key"].width)
        self._cqs = Handles("completion queues", nic.cqs, 32)
        self._domains = iter(range(1 << REGION["pd"].width))
        self._tenants = Tenants(driver)
        self._events = events = EventQueue(driver)
        self._mailbox = mailbox = Mailbox[AsyncEvent](events)
        qp_numbers = Handles("QPs", nic.qps, QP_OPENING["qp_number"].width)
        self._services = QpServices(driver, qp_numbers, PeerContexts(nic.contexts), events, mailbox)
        self.controller = Controller(driver, events, qp_numbers)

        events.on_drop = lambda count: mailbox.put(EventsDropped(count))
        events.subscribe(
            0, lambda event: mailbox.put(PortsChanged(self._ports(event.value))), EventKind.PORTS_CHANGED
        )

    @classmethod
    async def open(cls, device: Device, endpoint: Endpoint, *, seed: int = 0) -> Self:
        """`seed` should differ between NICs, or they all start on the same paths."""
        return cls(await Driver.open(device, endpoint, seed))

    @property
    def attributes(self) -> DeviceAttributes:
        return self._driver.attributes

    def alloc_pd(
        self, rate_limit_bps: int | None = None, *, tenant_of: "ProtectionDomain | None" = None
    ) -> "ProtectionDomain":
        """The limit is on the payload that all the domain's QPs send together, resends included.

        With `tenant_of`, it shares that domain's turn and limit instead.
        """
        if tenant_of and rate_limit_bps is not None:
            raise ValueError("a domain has a rate_limit_bps of its own or a tenant_of, and not both")
        number = next(self._domains, None)
        if number is None:
            raise ResourceError("all protection domains of this NIC are in use")
        return ProtectionDomain(
            self, number, tenant_of._tenant if tenant_of else self._tenants.add(rate_limit_bps)
        )

    def create_cq(self, entries: int) -> CompletionQueue:
        return CompletionQueue(self._driver, self._cqs, entries)

    async def get_cq_event(self, deadline_ns: int | None = None, *, or_event: bool = False) -> bool:
        """Wait until some completion queue may have a new entry (True), or until the deadline.

        With `or_event`, an asynchronous event or an EV event ends the wait too.
        """
        return await self._events.wait(deadline_ns, or_event=or_event)

    async def poll_async_events(self) -> list[AsyncEvent]:
        """All that have come since the last call. It does not wait for one."""
        return await self._mailbox.poll()

    async def get_async_event(self, deadline_ns: int | None = None) -> AsyncEvent | None:
        """Wait for the next, or until the deadline."""
        return await self._mailbox.get(deadline_ns)

    async def flush(self) -> None:
        """Wait until everything set up so far is in force, as it must be before a peer relies on it."""
        await self._driver.flush()

    async def query_ports(self) -> list[bool]:
        """Whether each port has its link up, and is enabled."""
        return self._ports(await self._driver.ports_up() & ~self._driver.disabled_ports)

    async def counters(self) -> dict[str, int]:
        return await self._driver.counters()

    async def telemetry(self) -> Records:
        """What has happened on the paths of all QPs since the last call."""
        return await read_records(self._driver)

    def _ports(self, mask: int) -> list[bool]:
        return [bool(mask >> port & 1) for port in range(self.attributes.ports)]


class ProtectionDomain:
    """A QP can reach only the memory regions of its own domain."""

    def __init__(self, context: Context, number: int, tenant: int) -> None:
        self._context = context
        self._number = number
        self._tenant = tenant

    def reg_mr(self, buffer: Buffer, *, remote_write: bool = False, iova: int | None = None) -> MemoryRegion:
        """Requests name the buffer's first byte by `iova`, or without one by its address on the bus."""
        context = self._context
        return MemoryRegion(
            context._driver, context._keys, self._number, buffer, remote_write=remote_write, iova=iova
        )

    def create_qp(
        self, send_cq: CompletionQueue, recv_cq: CompletionQueue | None = None, *, max_send_wr: int = 64
    ) -> QueuePair:
        """In RESET. Without `recv_cq`, receives complete in `send_cq`."""
        recv_cq = recv_cq or send_cq
        if not send_cq._driver is recv_cq._driver is self._context._driver:
            raise ValueError("the completion queue belongs to another NIC")
        domain = {"pd": self._number, "tenant": self._tenant}
        return QueuePair(self._context._services, domain, send_cq, recv_cq, max_send_wr)
