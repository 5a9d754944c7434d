"""Memory regions."""

from mrc_host.checks import within
from mrc_host.device import Buffer
from mrc_host.driver import Driver
from mrc_host.errors import StateError
from mrc_host.handles import Handles
from mrc_rtl.layouts.registers import Command


class MemoryRegion:
    """A buffer that work requests may name, by `address` and `key`. One key serves as lkey and as rkey."""

    def __init__(
        self, driver: Driver, keys: Handles, pd: int, buffer: Buffer, *, remote_write: bool, iova: int | None
    ) -> None:
        bits, bus_address = driver.attributes.address_bits, driver.reachable(buffer).address
        last = min(1 << bits, (1 << 64) - 1) - buffer.size
        self.address = bus_address if iova is None else within("iova", iova, 0, last)
        self.length = buffer.size
        self.key = keys.take()
        self._driver = driver
        self._keys = keys
        self._registered = True
        driver.command(
            Command.SET_REGION,
            keys.row(self.key),
            key=self.key,
            pd=pd,
            valid=1,
            remote_write=remote_write,
            start=self.address,
            end=self.address + self.length,
            offset=(bus_address - self.address) % (1 << bits),
        )

    async def dereg(self) -> None:
        """When this returns, no peer writes to the buffer any more. Requests that read it must have ended."""
        if not self._registered:
            raise StateError(f"the region with key {self.key:#x} is deregistered already")
        self._registered = False
        self._driver.command(Command.SET_REGION, self._keys.row(self.key), valid=0)
        self._driver.command(Command.FENCE)
        await self._driver.flush()
        self._keys.give_back(self.key)
