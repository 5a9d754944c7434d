"""Gives a design under cocotb a host's place in a scenario."""

import logging
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

from mrclab import scenario as scenarios
from mrclab.errors import InputError
from mrclab.experiment.experiment import run_on
from mrclab.foreign.engine import BenchEngine
from mrclab.foreign.guest import Guest
from mrclab.foreign.parameters import Connection, Flow
from mrclab.foreign.turns import Turns
from mrclab.foreign.wires import Buses, Wires
from mrclab.progress import Silent
from mrclab.results import Results, names
from mrclab.results.output import OutputDirectory

_log = logging.getLogger("cocotb.mrclab")


async def attach(
    scenario: str | os.PathLike[str],
    host: str,
    *,
    clock: Any,
    rx: Buses,
    tx: Buses,
    port_up: Any = None,
    port_room: Any = None,
    overrides: Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    pcap: bool = False,
) -> "Attachment":
    """Give a host's place to a design. Call it once `clock` runs and the design is out of reset.

    `rx` goes into the design and `tx` out of it, with Ethernet frames without FCS, of any width. Each is a
    list with a stream for each plane, or one stream with the port in `tid` (`rx`) or `tdest` (`tx`).

    `port_up` and `port_room` are optional inputs of the design, with a bit for each port: its link is up;
    less than an MTU waits in it. Without `port_room`, a full port lowers `tready`. Frames with the control
    DSCP overtake data.

    `overrides` is a list of `key=value`, as for `--set`. `out` is a directory for results.json, and with
    `pcap` also for each host's capture.
    """
    if pcap and out is None:
        raise InputError("pcap needs a directory in out")
    loaded = scenarios.load(scenario, overrides=overrides)
    number = loaded.host_number(host, option="host")
    wires = Wires(clock, rx, tx, loaded.fabric.planes, port_up, port_room)
    attachment = Attachment(loaded, number, wires, None if out is None else Path(out), pcap)
    await attachment._until(lambda: attachment._guest.connections is not None)
    return attachment


class Attachment:
    """Program the design for `endpoint` and `connections`, `start`, post what it sends, and `finish`."""

    def __init__(
        self, scenario: scenarios.Scenario, number: int, wires: Wires, out: Path | None, pcap: bool
    ) -> None:
        self._guest = Guest(scenario, number)
        self.endpoint = self._guest.endpoint
        self._edge = RisingEdge(wires.clock)
        self._started = False
        self._turns = Turns()
        self._experiment = cocotb.start_soon(self._turns.run(lambda: self._run(number, wires, out, pcap)))

    @property
    def connections(self) -> list[Connection]:
        return self._guest.connections or []

    async def start(self) -> None:
        """Connect the peers, with the numbers as they are now. Returns at the scenario's time 0."""
        self._guest.accept()
        self._started = True
        await self._until(lambda: self._guest.origin_ns is not None)

    def payload(self, flow: Flow, offset: int = 0, size: int | None = None) -> bytes:
        """The bytes of a flow that the design sends."""
        return self._guest.payload(flow.id, offset, size)

    async def due(self, flow: Flow) -> None:
        """Returns when that flow is to be posted. Its time counts from then."""
        self._require_start()
        await self._until(lambda: self._guest.time_ns >= flow.start_ns)
        self._guest.posted(flow.id)

    def completed(self, flow: Flow, *, ok: bool = True) -> None:
        """The design has reported the end of a flow that it sends."""
        if not self._experiment.done():
            self._guest.completed(flow.id, ok=ok)

    def placed(self, flow: Flow, offset: int, data: bytes) -> None:
        """The design has just written these bytes of a flow that it receives."""
        if not self._experiment.done():
            self._guest.placed(flow.id, offset, bytes(data))

    async def finish(self, read_back: Callable[[Flow], Awaitable[bytes]] | None = None) -> Results:
        """Wait for the end of the run. In place of `placed`, the coroutine `read_back(flow)` gives each
        received flow whole. The result has `ok`, and `to_data()` for the contents of results.json.
        """
        self._require_start()
        await self._until(lambda: self._guest.ended)
        if read_back:
            for flow in (flow for each in self.connections if not each.sends for flow in each.flows):
                data = bytes(await read_back(flow))
                if not self._experiment.done():
                    self._guest.read_back(flow.id, data)
        self._guest.released = True
        results: Results = await self._experiment
        for each in results.flows:
            if not each.ok:
                _log.warning("%s: %s", each.id, each.message)
        return results

    def _require_start(self) -> None:
        if not self._started:
            raise InputError("await start() first")

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds() and not self._experiment.done():
            await self._edge

    def _run(self, number: int, wires: Wires, out: Path | None, pcap: bool) -> Results:
        def building(name: str) -> None:
            _log.info("Building %s", name)

        with ExitStack() as stack:
            directory = out and stack.enter_context(
                OutputDirectory.claim(out, [names.CAPTURE(names.ANY_HOST)] * pcap)
            )
            engine = BenchEngine(number, self._guest, wires, self._turns, building)
            captures = directory.staging if directory and pcap else None
            results = run_on(engine, Silent(), captures, {number: self._guest})
            if directory:
                directory.publish(results)
        return results
