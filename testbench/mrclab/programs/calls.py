"""How a program's call is served, and how it can end without a result."""

import errno
import os
from collections.abc import Callable
from itertools import count
from typing import Any, Generic, TypeVar

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Object = TypeVar("_Object")

ABSENT = -1
"""An argument that the program has not given."""


def served(method: _Method) -> _Method:
    """The C side may call it by its name, with integers. It returns one that is not negative, or None for 0.

    It may be `async`. If it raises `Blocked` it is called again, so it must not have changed anything.
    """
    method.is_served = True  # type: ignore[attr-defined]
    return method


def served_by(*services: object) -> dict[str, Callable[..., Any]]:
    return {
        name: getattr(service, name)
        for service in services
        for name, method in vars(type(service)).items()
        if hasattr(method, "is_served")
    }


class Refusal(Exception):
    """The call fails with that errno. A `line` goes to the program's standard error."""

    def __init__(self, number: int, line: str | None = None) -> None:
        self.number, self.line = number, line


class Fruitless(Exception):
    """The call has found nothing, and returns `result`. A program that only makes such calls is idle."""

    def __init__(self, what: str, result: int) -> None:
        self.what, self.result = what, result


class Blocked(Exception):
    """The call waits, at most until that time before it is tried again. `what` follows "it waited"."""

    def __init__(
        self, what: str, until_ns: int | None = None, *, on_write: bool = False, restartable: bool = True
    ) -> None:
        """With `on_write`, it is also tried when the NIC has written to the program's memory."""
        self.what, self.until_ns, self.on_write, self.restartable = what, until_ns, on_write, restartable


def unsupported(what: str, number: int = errno.EOPNOTSUPP) -> Refusal:
    return Refusal(number, f"{what} is not supported ({errno.errorcode[number]}: {os.strerror(number)})")


def unsigned(argument: int) -> int:
    return argument % (1 << 64)


def c_int(argument: int) -> int:
    """The upper half of its register may hold anything."""
    return (argument + (1 << 31)) % (1 << 32) - (1 << 31)


class Table(dict[int, _Object], Generic[_Object]):
    """Objects by the handles that a program has for them."""

    def __init__(self) -> None:
        self._handles = count(1)

    def add(self, new: _Object) -> int:
        self[handle := next(self._handles)] = new
        return handle

    def __missing__(self, handle: int) -> _Object:
        raise Refusal(errno.EINVAL)
