"""Lets the kernel follow the clock of someone else's bench."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import RisingEdge

from mrclab.build.cache import OnBuild
from mrclab.cosim.harness import check_lifeline
from mrclab.experiment.engine import Engine, Program, Watcher
from mrclab.experiment.options import Backend
from mrclab.foreign.guest import Guest
from mrclab.foreign.turns import Turns
from mrclab.foreign.wires import Wires
from mrclab.kernel import Host


class BenchEngine(Engine):
    """For the thread of `turns`. No cycle is left out: a stranger has no `idle`."""

    backend = Backend.COCOTB

    def __init__(self, number: int, guest: Guest, wires: Wires, turns: Turns, on_build: OnBuild) -> None:
        super().__init__(guest.scenario, 1, on_build)  # steps of a cycle are too short to share out
        self._number, self._guest, self._wires, self._turns = number, guest, wires, turns
        self._began_ps: int | None = None

    def add_host(self, number: int, capture: Path | None) -> tuple[Host, Any]:
        if number == self._number:
            return self._guest.join(self.kernel, capture), None
        return super().add_host(number, capture)

    def start(self, programs: Sequence[Program]) -> None:
        super().start([each for number, each in enumerate(programs) if number != self._number])
        self._guest.start(programs[self._number])

    def advance(self, limit_ps: int, watcher: Watcher | None = None) -> bool:
        self._turns.wait_for(lambda: self._follow(limit_ps, self._done))
        return self._done()

    def cancel(self) -> None:
        super().cancel()
        self._guest.cancel()

    def drain(self, duration_ps: int) -> None:
        self._turns.wait_for(lambda: self._follow(self.kernel.now_ps + duration_ps, lambda: False))

    def record(self) -> dict[str, Any]:
        record = super().record()
        record["tools"]["cocotb"] = cocotb.__version__
        return record

    def _done(self) -> bool:
        return not self.kernel.running and not self._guest.running

    async def _follow(self, limit_ps: int, done: Callable[[], bool]) -> None:
        edge = RisingEdge(self._wires.clock)
        while self.kernel.now_ps < limit_ps and not done():
            await edge
            check_lifeline()
            now_ps = round(get_sim_time("ps"))
            self._began_ps = now_ps if self._began_ps is None else self._began_ps
            self.kernel.run_until(min(now_ps - self._began_ps, limit_ps))
            self._wires.exchange(self._guest)
            self._guest.step()
