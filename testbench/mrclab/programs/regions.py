"""A program's protection domains and memory regions, and the copies of what it does not send in place."""

import errno
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mrc_host.device import Buffer
from mrc_host.verbs import MemoryRegion, ProtectionDomain
from mrclab.kernel import SimBuffer
from mrclab.programs.caller import Caller
from mrclab.programs.calls import Refusal, Table, served, unsigned

_SMALLEST_COPY = 1024
_LARGEST_REGION = 1 << 47


@dataclass(eq=False)
class Domain:
    pd: ProtectionDomain
    address_bits: int
    users: int = 0

    @cached_property
    def whole_bus(self) -> MemoryRegion:
        """For the copies. No peer can write through it."""
        return self.pd.reg_mr(SimBuffer(0, 1 << self.address_bits - 1))


class _Region(NamedTuple):
    domain: Domain
    mr: MemoryRegion
    address: int
    """In the process."""


class Regions:
    def __init__(self, caller: Caller) -> None:
        self._caller, self._device = caller, caller.machine.host.device
        self.domains = Table[Domain]()
        self._regions = Table[_Region]()
        self._spares: defaultdict[int, list[Buffer]] = defaultdict(list)

    @served
    def alloc_pd(self) -> int:
        services = self._caller.machine.services
        pd = services.context.alloc_pd(tenant_of=services.domain(self._caller.program.group))
        return self.domains.add(Domain(pd, services.context.attributes.address_bits))

    @served
    async def dealloc_pd(self, handle: int) -> None:
        if (domain := self.domains[handle]).users:
            raise Refusal(errno.EBUSY)
        if "whole_bus" in vars(domain):
            await domain.whole_bus.dereg()
        del self.domains[handle]

    @served
    async def reg_mr(self, handle: int, address: int, size: int, iova: int, remote_write: int) -> int:
        caller, domain = self._caller, self.domains[handle]
        if not 0 < size < _LARGEST_REGION:
            raise Refusal(errno.EINVAL)
        if not caller.process.is_mapped(address, size, writable=bool(remote_write)):
            raise Refusal(errno.EFAULT)
        buffer = caller.mapping.map(address, size)
        mr = domain.pd.reg_mr(buffer, remote_write=bool(remote_write), iova=unsigned(iova))
        self._regions[mr.key] = _Region(domain, mr, address)
        domain.users += 1
        await caller.machine.services.context.flush()
        return mr.key

    @served
    async def dereg_mr(self, key: int) -> None:
        region = self._regions[key]
        del self._regions[key]
        region.domain.users -= 1
        await region.mr.dereg()

    def read(self, domain: Domain, iova: int, size: int, key: int) -> bytes | None:
        """None if that key does not open those bytes."""
        region = self._regions.get(key)
        if not size:
            return b""
        if (
            not region
            or region.domain is not domain
            or not 0 <= iova - region.mr.address <= region.mr.length - size
        ):
            return None
        return self._caller.process.read(region.address + iova - region.mr.address, size)

    def copy(self, data: bytes) -> Buffer:
        """To where the NIC reaches it through `whole_bus`."""
        size = max(_SMALLEST_COPY, 1 << (len(data) - 1).bit_length())
        buffer = self._spares[size].pop() if self._spares[size] else self._device.allocate(size)
        self._device.write_memory(buffer.address, data)
        return buffer

    def release(self, copy: Buffer) -> None:
        self._spares[copy.size].append(copy)

    async def close(self) -> None:
        for key in list(self._regions):
            await self.dereg_mr(key)
        for handle in list(self.domains):
            await self.dealloc_pd(handle)
