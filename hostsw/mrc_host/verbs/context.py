"""An open NIC, and its protection domains."""

from typing import Self

from mrc_host.addressing import Endpoint
from mrc_host.device import Buffer, Device
from mrc_host.driver import DeviceAttributes, Driver
from mrc_host.errors import ResourceError
from mrc_host.verbs.completions import CompletionQueue
from mrc_host.verbs.handles import Handles
from mrc_host.verbs.memory import MemoryRegion
from mrc_host.verbs.queue_pair import QueuePair
from mrc_rtl.layouts.registers import QP_CONTEXT, REGION


class Context:
    """Owns a NIC that has just been reset. One program at a time may use it."""

    def __init__(self, driver: Driver) -> None:
        nic = driver.attributes
        self._driver = driver
        self._keys = Handles("memory regions", nic.regions, REGION["key"].width)
        self._qp_numbers = Handles("QPs", nic.qps, QP_CONTEXT["qp_number"].width)
        self._cqs = Handles("completion queues", nic.cqs, 32)
        self._domains = iter(range(1 << REGION["pd"].width))

    @classmethod
    async def open(cls, device: Device, endpoint: Endpoint, *, seed: int = 0) -> Self:
        """`seed` should differ between NICs, or they all start on the same paths."""
        driver = await Driver.probe(device)
        driver.set_endpoint(endpoint, seed)
        return cls(driver)

    @property
    def attributes(self) -> DeviceAttributes:
        return self._driver.attributes

    def alloc_pd(self) -> "ProtectionDomain":
        number = next(self._domains, None)
        if number is None:
            raise ResourceError("all protection domains of this NIC are in use")
        return ProtectionDomain(self, number)

    def create_cq(self, entries: int) -> CompletionQueue:
        return CompletionQueue(self._driver, self._cqs, entries)

    async def get_cq_event(self, deadline_ns: int | None = None) -> bool:
        """Wait until some completion queue has had a new entry (True), or until the deadline."""
        return await self._driver.device.wait(deadline_ns)

    async def flush(self) -> None:
        """Wait until everything set up so far is in force, as it must be before a peer relies on it."""
        await self._driver.flush()

    async def query_ports(self) -> list[bool]:
        """Whether each port's link is up."""
        up = await self._driver.ports_up()
        return [bool(up >> port & 1) for port in range(self.attributes.ports)]

    async def counters(self) -> dict[str, int]:
        return await self._driver.counters()


class ProtectionDomain:
    """A QP can reach only the memory regions of its own domain."""

    def __init__(self, context: Context, number: int) -> None:
        self._context = context
        self._number = number

    def reg_mr(self, buffer: Buffer, *, remote_write: bool = False) -> MemoryRegion:
        context = self._context
        return MemoryRegion(context._driver, context._keys, self._number, buffer, remote_write=remote_write)

    def create_qp(self, send_cq: CompletionQueue, *, max_send_wr: int = 64) -> QueuePair:
        return QueuePair(self._context._driver, self._context._qp_numbers, self._number, send_cq, max_send_wr)
