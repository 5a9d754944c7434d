"""Which of a switch's controllers may write to it (P4Runtime, 5.3). There is only the default role."""

from collections.abc import Callable

from google.rpc import code_pb2
from p4.v1 import p4runtime_pb2 as pb

from mrc_host.fabric.p4runtime.client import DEVICE_ID
from mrc_host.fabric.p4runtime.codec import Message

Controller = Callable[[Message], None]
"""Sends a message down that controller's stream."""


class Election:
    """The primary has the highest id that was ever seen. When it leaves, nobody moves up."""

    def __init__(self) -> None:
        self._ids: dict[Controller, int | None] = {}
        self._highest: int | None = None

    def stand(self, controller: Controller, arbitration: Message) -> None:
        """Raises ValueError if another controller has that id."""
        number = _election_id(arbitration)
        if number is not None and number != self._ids.get(controller) and number in self._ids.values():
            raise ValueError(f"another controller has the election id {number}")
        before = self._primary(), self._highest
        self._ids[controller] = number
        if number is not None:
            self._highest = max(number, self._highest or 0)
        for each in self._ids if (self._primary(), self._highest) != before else [controller]:
            self._tell(each)

    def leave(self, controller: Controller) -> None:
        was_primary = controller == self._primary()
        self._ids.pop(controller, None)
        if was_primary:
            for each in self._ids:
                self._tell(each)

    def permits(self, request: Message) -> bool:
        return self._primary() is not None and _election_id(request) == self._highest

    def _primary(self) -> Controller | None:
        if self._highest is None:
            return None
        return next((each for each, number in self._ids.items() if number == self._highest), None)

    def _tell(self, controller: Controller) -> None:
        primary = self._primary()
        backup = code_pb2.ALREADY_EXISTS if primary else code_pb2.NOT_FOUND
        update = pb.MasterArbitrationUpdate(
            device_id=DEVICE_ID, status={"code": code_pb2.OK if controller == primary else backup}
        )
        if self._highest is not None:
            update.election_id.high, update.election_id.low = divmod(self._highest, 1 << 64)
        controller(pb.StreamMessageResponse(arbitration=update))


def _election_id(message: Message) -> int | None:
    return (
        message.election_id.high << 64 | message.election_id.low if message.HasField("election_id") else None
    )
