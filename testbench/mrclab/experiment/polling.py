"""A host's one completion queue: whom each entry is for, and when it came."""

from collections import deque
from collections.abc import Callable

from mrc_host.errors import DeviceError
from mrc_host.verbs import CompletionQueue, Context, WorkCompletion
from mrclab.experiment.engine import LabDevice

Stamp = Callable[[int], None]
"""To be told the time of a completion, in the kernel's nanoseconds."""
Handler = Callable[[WorkCompletion], Stamp | None]


class Poller:
    def __init__(self, context: Context, cq: CompletionQueue, device: LabDevice) -> None:
        self.handlers: dict[int, Handler] = {}
        """By QP number."""
        self.complaints: list[str] = []
        """The driver's, of entries that answer no request."""
        self._context, self._cq, self._device = context, cq, device
        self._interrupts: deque[int] = deque()
        self._stamps: deque[Stamp | None] = deque()

    @property
    def owes_times(self) -> bool:
        return any(self._stamps)

    async def wait(self, deadline_ns: int | None) -> None:
        """Hand out the next completions, unless the deadline comes first."""
        self._device.interrupts_ns = []  # the driver may end the wait without asking the device
        if await self._context.get_cq_event(deadline_ns):
            self._interrupts.extend(self._device.interrupts_ns)
            await self.poll()

    async def poll(self, unopened_qp: int | None = None) -> None:
        """The driver itself completes the requests of a QP that the NIC does not know, with no interrupt."""
        for completion in await self.take():
            stamp = self.handlers[completion.qp_num](completion)
            if completion.qp_num != unopened_qp:
                self._stamps.append(stamp)
        # Each completion has an interrupt, in order. Its time does not depend on when the host looks.
        while self._interrupts and self._stamps:
            stamp, time_ns = self._stamps.popleft(), self._interrupts.popleft()
            if stamp:
                stamp(time_ns)

    async def take(self) -> list[WorkCompletion]:
        """What has come, without handing it out."""
        while True:
            try:
                return await self._cq.poll()
            except DeviceError as error:  # the driver has passed over that entry
                self.complaints.append(str(error))
                self._stamps.append(None)
