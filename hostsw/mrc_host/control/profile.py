"""What all profiles have in common, and the simpler kind: that of congestion control."""

from typing import Protocol

from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.errors import BusyError, StateError


class Member(Protocol):
    """An open QP, as its profiles see it."""

    qp_num: int
    row: int

    def refresh(self) -> None:
        """Give the NIC what has changed in the profiles."""


class Profile:
    """Settings that QPs share. The NIC has a copy for each QP, so a change is sent once for each."""

    def __init__(self) -> None:
        self._members: list[Member] = []
        self._destroyed = False

    @property
    def qp_nums(self) -> list[int]:
        """Of the QPs that use it."""
        return [member.qp_num for member in self._members]

    def destroy(self) -> None:
        self._expect_alive()
        if self._members:
            raise BusyError(f"{len(self._members)} QPs still use the profile")
        self._destroyed = True

    def _expect_alive(self) -> None:
        if self._destroyed:
            raise StateError("the profile has been destroyed")

    def _refresh(self) -> None:
        for member in self._members:
            member.refresh()

    # The rest is for the verbs.

    def _attach(self, member: Member) -> None:
        self._members.append(member)

    def _detach(self, member: Member) -> None:
        self._members.remove(member)


class CcProfile(Profile):
    """Give it to QPs as their `congestion`."""

    def __init__(self, config: FixedWindow | Nscc) -> None:
        super().__init__()
        self.modify(config)

    @property
    def config(self) -> FixedWindow | Nscc:
        return self._config

    def modify(self, config: FixedWindow | Nscc) -> None:
        """It takes effect on QPs that are sending, too."""
        self._expect_alive()
        config.fields()  # refuse it before any QP has it
        self._config = config
        self._refresh()
