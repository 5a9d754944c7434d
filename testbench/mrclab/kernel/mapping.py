"""The memory of a Linux process, as a host's NIC reaches it."""

from mrclab.kernel.nodes import Host, SimBuffer


class ProcessMapping:
    """`file` is the process's open /proc/PID/mem. The process may run only while simulated time stands."""

    def __init__(self, host: Host, file: int) -> None:
        self._call = host.native.call
        self._process = host.index, self._call("attach_process", host.index, file)

    def map(self, address: int, size: int) -> SimBuffer:
        """Give those bytes a place of their own on the NIC's bus, as an IOMMU would."""
        return SimBuffer(self._call("map_process", *self._process, address, size), size)

    def settle(self) -> int:
        """Call it before the process runs. Returns how often the NIC has written to it."""
        return self._call("settle_process", *self._process)

    def watch(self, watched: bool) -> None:
        """While it is watched, a write wakes the host's program as an interrupt would."""
        self._call("watch_process", *self._process, watched)

    def close(self) -> None:
        """Writes then vanish, and reads fail."""
        self._call("detach_process", *self._process)
