"""Ctrl-C, put off so that what has been measured can be kept. A second Ctrl-C does not wait.

The command line takes SIGTERM and SIGHUP for Ctrl-C too.
"""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ECHO_S = 2
"""`timeout`, a shell that hangs up and systemd each send two signals at once, which mean one."""


class Interrupted(Exception):
    pass


class _CtrlC(threading.local):
    """Only the main thread gets signals, so in any other all of this does nothing."""

    def __init__(self) -> None:
        self._scopes = 0
        self._replaced: dict[int, Any] = {}
        self._pressed = self._patient = False
        self._echoes_until = 0.0

    def include_termination(self) -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:  # not under nohup
                signal.signal(number, self._handle)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """When the outermost ends, so does `defer`, and a Ctrl-C that `check` has not seen takes effect."""
        self._scopes += 1
        missed = False
        try:
            yield
        finally:
            self._scopes -= 1
            if not self._scopes:
                self._patient = False
                missed, self._pressed = self._pressed, False
                while self._replaced:
                    signal.signal(*self._replaced.popitem())
        if missed:
            raise KeyboardInterrupt

    def defer(self) -> None:
        """Within a scope. A program that has a handler of its own keeps it."""
        if threading.current_thread() is threading.main_thread():
            self._patient = True
            for number in ENDING_SIGNALS:
                if signal.getsignal(number) is signal.default_int_handler:
                    self._replaced[number] = signal.signal(number, self._handle)

    def check(self) -> None:
        if self._pressed:
            self._pressed = False
            raise Interrupted

    def _handle(self, number: int, _: object) -> None:
        if number != signal.SIGINT and time.monotonic() < self._echoes_until:
            return
        self._echoes_until = time.monotonic() + _ECHO_S
        if not self._patient:
            raise KeyboardInterrupt
        self._pressed, self._patient = True, False


ctrl_c = _CtrlC()
