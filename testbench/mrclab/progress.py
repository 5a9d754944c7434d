"""Tells the user what a long command is busy with."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal

from mrclab.terminal import plain

_RATE_WINDOW_S = 5


class Progress(Protocol):
    """Each call says what is going on now, and so ends the step before it."""

    def building(self, name: str) -> None: ...

    def running(self, done_bytes: int, total_bytes: int, sim_ps: int) -> None: ...

    def say(self, line: str) -> None:
        """Something that the user needs while the command runs. It stays on the screen."""


class Counting(Progress, Protocol):
    def counting(self, done: int, total: int, what: str) -> None:
        """For a command that goes through many things. `what` follows the two numbers."""


class Silent:
    def building(self, name: str) -> None:
        pass

    def running(self, done_bytes: int, total_bytes: int, sim_ps: int) -> None:
        pass

    def say(self, line: str) -> None:
        pass


class Notes(Silent):
    """Keeps what is said, for later or for another process."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def say(self, line: str) -> None:
        self.lines.append(line)


@contextmanager
def shown_on(console: Console) -> Iterator[Counting]:
    """A bar on a terminal, which is gone afterwards; plain lines anywhere else."""
    if not console.is_interactive:
        yield _Lines(console)
        return
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=16),
        bars.TextColumn("{task.fields[detail]}", markup=False),
        bars.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=5,
    ) as display:
        yield _Bar(display)


class _Bar:
    def __init__(self, display: bars.Progress) -> None:
        self._display, self._pace = display, _Pace()
        self._step = "Preparing"
        self._task = display.add_task(self._step, total=None, detail="")

    def building(self, name: str) -> None:
        self._enter(f"Building {plain(name)}")
        self._display.update(self._task, detail="kept for later runs")

    def running(self, done_bytes: int, total_bytes: int, sim_ps: int) -> None:
        self._enter("Running")
        detail = self._pace.state(done_bytes, total_bytes, sim_ps)
        self._display.update(self._task, completed=done_bytes, total=total_bytes or None, detail=detail)

    def counting(self, done: int, total: int, what: str) -> None:
        self._enter("Running")
        self._display.update(self._task, completed=done, total=total, detail=f"{done:,} of {total:,} {what}")

    def say(self, line: str) -> None:
        self._display.console.out(plain(line), highlight=False)

    def _enter(self, step: str) -> None:
        if step != self._step:
            self._display.remove_task(self._task)
            self._step, self._task = step, self._display.add_task(step, total=None, detail="")


class _Lines:
    PERIOD_S = 5.0

    def __init__(self, console: Console) -> None:
        self._console, self._pace = console, _Pace()
        self._next_line = time.monotonic()

    def building(self, name: str) -> None:
        self.say(f"Building {name}")

    def running(self, done_bytes: int, total_bytes: int, sim_ps: int) -> None:
        self._now_and_then(self._pace.state(done_bytes, total_bytes, sim_ps))

    def counting(self, done: int, total: int, what: str) -> None:
        self._now_and_then(f"{done:,} of {total:,} {what}")

    def _now_and_then(self, state: str) -> None:
        if (now := time.monotonic()) >= self._next_line:
            self._next_line = now + self.PERIOD_S
            self.say(f"Running: {state}")

    def say(self, line: str) -> None:
        self._console.out(plain(line), highlight=False)


class _Pace:
    """Puts a run's state into words. A run of programs has no known size, so its rate is all there is."""

    def __init__(self) -> None:
        self._marks: deque[tuple[float, int, int]] = deque(maxlen=_RATE_WINDOW_S)

    def state(self, done_bytes: int, total_bytes: int, sim_ps: int) -> str:
        now = time.monotonic()
        if self._marks and sim_ps < self._marks[-1][2]:  # the next variant has begun
            self._marks.clear()
        if not self._marks or now >= self._marks[-1][0] + 1:
            self._marks.append((now, done_bytes, sim_ps))
        total = f" of {decimal(total_bytes)}" if total_bytes else ""
        text = f"{decimal(done_bytes)}{total} at {sim_ps / 1e6:,.1f} us"
        then, bytes_then, ps_then = self._marks[0]
        if now < then + 1:
            return text
        text += f", {decimal(int((done_bytes - bytes_then) / (now - then)))}/s"
        if not total_bytes and sim_ps > ps_then:
            second = timedelta(seconds=round((now - then) * 1e12 / (sim_ps - ps_then)))
            text += f"; a simulated second takes {second}"
        return text
