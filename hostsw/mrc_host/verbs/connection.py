"""The NIC's side of a QP, from its opening to its close."""

from dataclasses import replace

from mrc_host.checks import fitting
from mrc_host.control import EvProfile
from mrc_host.control.profile import Profile
from mrc_host.driver import Driver
from mrc_host.errors import DeviceError, TransitionError
from mrc_host.events import EventQueue
from mrc_host.routes import generated_route, roce_route
from mrc_host.verbs.attributes import QpAttributes, congestion_of, settings_of
from mrc_host.verbs.peer_contexts import SHARED, PeerContexts
from mrc_rtl.layouts.registers import QP_OPENING, QP_PEER, Command

_FIXED_WHEN_OPEN = (
    "dest_qp_num",
    "evs",
    "rq_psn",
    "path_mtu",
    "trim_nack_dest",
    "timestamps",
    "urgent",
    "roce",
    "own_context",
)
_FIXED_WHEN_STARTED = (*_FIXED_WHEN_OPEN, "sq_psn", "peer_mpr")
_FLUSH_POLLS = 1_000_000
"""How often `close` asks whether the requests have been flushed before it gives the NIC up."""


class Connection:
    """Making one opens the QP to receive. A call that raises has changed nothing that the NIC acts on.

    `queues` are the fields of QP_SETTINGS that name the domain and the queues.
    """

    def __init__(
        self,
        driver: Driver,
        contexts: PeerContexts,
        qp_num: int,
        row: int,
        queues: dict[str, int],
        wanted: QpAttributes,
        receives: int,
    ) -> None:
        self.qp_num = qp_num
        self.row = row
        self.attributes = wanted
        self._driver = driver
        self._contexts = contexts
        self._queues = queues
        self._started = False
        self._loaded: dict[Command, dict[str, int]] = {}
        code_points = driver.endpoint.code_points
        dscp = code_points.urgent if wanted.urgent else 0
        if wanted.roce:
            self._route, dscp = roce_route(wanted.evs, wanted.roce.port, driver), code_points.lossless
        elif isinstance(wanted.evs, EvProfile):
            wanted.evs._expect_usable(driver)
            self._route = wanted.evs._route
        else:
            self._route = generated_route(wanted.evs, driver)
        peer = fitting("dest_qp_num", wanted.dest_qp_num, QP_PEER["qp_number"])
        fitting("rq_psn", wanted.rq_psn, QP_OPENING["psn"])

        self._load(wanted)
        context, known = contexts.find(queues["pd"], wanted)
        self.context = context
        self._route.load(
            driver, row, peer_qp_number=peer, trimmable=wanted.trim_nack_dest, dscp=dscp, context=context.row
        )
        self._open(
            Command.OPEN_QP, wanted.rq_psn, receives, keeps_paths=known, keeps_window=bool(context.members)
        )
        contexts.join(context, queues["pd"], self)
        for profile in _profiles(wanted):
            profile._attach(self)

    def start(self, receives: int) -> None:
        in_use = any(member._started for member in self.context.members)
        self._open(Command.START_QP, self.attributes.sq_psn, receives, keeps_window=in_use)
        self._started = True

    def change(self, wanted: QpAttributes) -> None:
        for name in _FIXED_WHEN_STARTED if self._started else _FIXED_WHEN_OPEN:
            if getattr(wanted, name) != getattr(self.attributes, name):
                raise TransitionError(f"QP {self.qp_num} cannot change its {name} without a RESET")
        self._adopt(wanted)
        for member in self.context.members:
            member._adopt(replace(member.attributes, **{name: getattr(wanted, name) for name in SHARED}))
        self._contexts.describe(self.context, self._queues["pd"], wanted)

    def _adopt(self, wanted: QpAttributes) -> None:
        self._load(wanted)
        before, after = _profiles(self.attributes), _profiles(wanted)
        self.attributes = wanted
        for profile in before - after:
            profile._detach(self)
        for profile in after - before:
            profile._attach(self)

    def refresh(self) -> None:
        self._load(self.attributes)

    def abort(self) -> None:
        self._driver.command(Command.ABORT_QP, self.row)

    async def close(self, events: EventQueue, sends: int, receives: int) -> None:
        """When this returns, all that was posted has completed, and the NIC has done with the QP's memory."""
        self.abort()
        for _ in range(_FLUSH_POLLS):
            status = await self._driver.qp_status(self.row)
            if (status.completed, status.received) == (sends, receives) and not status.in_line:
                break
        else:
            raise DeviceError(f"the NIC does not flush the requests of QP {self.qp_num}")
        self._driver.command(Command.CLOSE_QP, self.row, qp_number=self.qp_num)
        await events.collect()  # events name a row, so none may be left for its next QP
        for profile in _profiles(self.attributes):
            profile._detach(self)
        self._contexts.leave(self.context, self)

    def _open(self, command: Command, psn: int, receives: int, **keeps: bool) -> None:
        self._driver.command(command, self.row, qp_number=self.qp_num, psn=psn, receives=receives, **keeps)

    def _load(self, wanted: QpAttributes) -> None:
        for profile in _profiles(wanted):
            profile._expect_alive()
        fitting("sq_psn", wanted.sq_psn, QP_OPENING["psn"])
        tables = {
            Command.SET_SETTINGS: self._queues | settings_of(wanted, self._route, self._driver.attributes),
            Command.SET_CONGESTION: congestion_of(wanted),
        }
        if wanted.roce:
            tables[Command.SET_DCQCN] = wanted.roce.dcqcn_fields()
            tables[Command.SET_PFC] = wanted.roce.pfc_fields()
        for command, fields in tables.items():
            if fields != self._loaded.get(command):
                self._driver.command(command, self.row, **fields)
        self._loaded = tables


def _profiles(attributes: QpAttributes) -> set[Profile]:
    return {each for each in (attributes.evs, attributes.congestion) if isinstance(each, Profile)}
