"""The device that a program opens: what it can do, its ports and its events."""

import errno

from mrc_host.control import EvEvent
from mrc_host.verbs import AsyncEvent, PortsChanged, QpRefused, Status
from mrc_host.verbs.queue_pair import MAX_SEND_WR
from mrclab.programs import build
from mrclab.programs.caller import Caller
from mrclab.programs.calls import Refusal, served
from mrclab.programs.completions import Completions
from mrclab.programs.control import Control
from mrclab.programs.files import Files, Mailbox
from mrclab.programs.machine import COMPLETIONS
from mrclab.programs.profiles import Profiles
from mrclab.programs.queue_pairs import MOST_INLINE_BYTES, MOST_PIECES, QueuePairs
from mrclab.programs.regions import Regions

_QP_FATAL, _PORT_ACTIVE, _PORT_ERROR = 1, 9, 10  # of `ibv_event_type`
_REFUSALS = {Status.REMOTE_INVALID_REQUEST: 2, Status.REMOTE_ACCESS_ERROR: 3}


class Verbs:
    def __init__(self, caller: Caller, files: Files, profiles: Profiles) -> None:
        self._caller, self._machine, self._files = caller, caller.machine, files
        self._regions, self.completions = Regions(caller), Completions(caller, files)
        self._qps = QueuePairs(caller, self._regions, self.completions, profiles)
        self._control = Control(caller, self.completions, profiles)
        self.services = (self, self._regions, self.completions, self._qps, self._control)
        self._devices: list[Mailbox[tuple[int, int]]] = []
        self._ports_up = [True] * self._machine.world.scenario.topology.planes
        self._machine.listeners.append(self._notice)

    @property
    def is_sending(self) -> bool:
        return any(each.sends for each in self._qps.qps.values())

    @property
    def outstanding(self) -> str:
        """For one who wonders what it waits for."""
        qps = self._qps.qps.values()
        sends, receives = (sum(len(getattr(each, name)) for each in qps) for name in ("sends", "receives"))
        return f"{sends:,} writes and {receives:,} receives outstanding"

    async def close(self) -> None:
        self._machine.listeners.remove(self._notice)
        await self._qps.close()
        await self._regions.close()

    @served
    def check_library(self, digest: int) -> None:
        if digest != build.mrc_digest():
            raise Refusal(errno.ENODEV, "lib_mrc.so is of another release: run 'mrclab libmrc' again")

    @served
    def open_device(self) -> int:
        self._devices.append(events := Mailbox[tuple[int, int]]())
        events.has_events = True
        return self._files.add(events)

    @served
    def describe_device(self, address: int) -> None:
        machine, transport = self._machine, self._caller.program.transport
        nic, scenario = machine.services.context.attributes, machine.world.scenario
        endpoint = scenario.plan.endpoint(machine.number)
        facts = (
            *(len(self._ports_up), nic.qps, nic.regions, nic.mtu, transport.mtu, nic.max_mpr, nic.immediates),
            *(
                nic.evs,
                nic.explicit_evs,
                scenario.fabric.link_rate_bps // 10**9,
                endpoint.mac,
                transport.kind == "roce",
            ),
            *(MAX_SEND_WR, COMPLETIONS, MOST_PIECES, MOST_INLINE_BYTES, endpoint.p_key),
        )
        self._caller.process.pack(
            f"{len(facts)}q16s", address, *facts, machine.world.gids[machine.number].packed
        )

    @served
    async def query_port(self, port: int) -> int:
        if not 1 <= port <= len(self._ports_up):
            raise Refusal(errno.EINVAL)
        return (await self._machine.services.context.query_ports())[port - 1]

    @served
    async def get_async_event(self, descriptor: int, address: int) -> None:
        event = await self._files.take(descriptor, "for an asynchronous event")
        assert isinstance(event, tuple)
        self._caller.process.pack("qq", address, *event)

    def _notice(self, event: AsyncEvent | EvEvent) -> None:
        told = []
        if isinstance(event, EvEvent):
            self._control.notice(event)
        elif isinstance(event, QpRefused) and (own := self._qps.qps.get(event.qp_num)):
            told = [(_REFUSALS.get(event.status, _QP_FATAL), own.address)]
        elif isinstance(event, PortsChanged):
            ports = enumerate(zip(self._ports_up, event.up, strict=False), start=1)
            told = [
                (_PORT_ACTIVE if up else _PORT_ERROR, port) for port, (was_up, up) in ports if up != was_up
            ]
            self._ports_up = event.up[: len(self._ports_up)]
        for device in self._devices:
            device.items.extend(told)
