"""Queue pairs."""

from dataclasses import dataclass
from enum import Enum, auto

from mrc_host.addressing import EvSet
from mrc_host.driver import DeviceAttributes, Driver, QpStatus
from mrc_host.errors import DeviceError, ResourceError, StateError
from mrc_host.verbs.completions import CompletionQueue
from mrc_host.verbs.handles import Handles
from mrc_rtl.config import MAX_MESSAGE_BYTES, MTUS
from mrc_rtl.layouts import registers
from mrc_rtl.layouts.codec import Codec
from mrc_rtl.layouts.queues import INDEX_BITS, WQE, WQE_BYTES, Operation
from mrc_rtl.layouts.registers import Command
from mrc_rtl.layouts.wire import MPR_UNIT

MAX_SEND_WR = 1 << INDEX_BITS - 1

_WQE = Codec(WQE)
_FLUSH_POLLS = 1_000_000
"""How often `destroy` asks whether the requests have been flushed before it gives the NIC up."""


@dataclass(frozen=True, kw_only=True)
class WriteRequest:
    """An RDMA Write of 0 bytes to 2 GiB, from and to any byte address."""

    wr_id: int = 0
    address: int
    length: int
    lkey: int
    remote_address: int
    rkey: int
    signaled: bool = True
    """Without it, only a failure makes a completion."""


@dataclass(frozen=True, kw_only=True)
class QpAttributes:
    """What the two ends agree on out of band (10.1.2), and how this end sends."""

    dest_qp_num: int
    evs: EvSet
    sq_psn: int
    rq_psn: int
    path_mtu: int
    mpr: int = 1
    """How far beyond its oldest hole this end accepts packets, in units of 128."""
    mpr_dest: int = 1
    """The peer's `mpr`."""
    timeout: int = 8
    """The local ACK timeout is 1.024 us << timeout."""
    linear_retries: int = 7
    exponential_retries: int = 7
    """25 never gives up."""
    trim_nack_dest: bool = True
    """The peer reports trimmed packets. If it does not, packets are marked as not to be trimmed."""
    window_bytes: int = 256 * 1024
    """In flight, counting each packet as its UDP length and 40 bytes."""
    reorder_ns: int = 12_000
    """By how much a packet may trail the slowest recent one before it counts as lost."""
    path_hold_ns: int = 50_000
    """For how long a path that has lost a packet is first left out."""
    sack_threshold_bytes: int = 16384


class _State(Enum):
    CREATED = auto()
    CONNECTED = auto()
    DESTROYED = auto()


class QueuePair:
    def __init__(
        self, driver: Driver, numbers: Handles, pd: int, cq: CompletionQueue, max_send_wr: int
    ) -> None:
        if not 1 <= max_send_wr <= MAX_SEND_WR:
            raise ValueError(f"max_send_wr must be from 1 to {MAX_SEND_WR}, not {max_send_wr}")
        self._log_entries = (max_send_wr - 1).bit_length()
        self.max_send_wr = 1 << self._log_entries
        self._cq_row = cq.row
        self._ring = driver.allocate(self.max_send_wr * WQE_BYTES)
        self.qp_num = numbers.take()
        self._row = numbers.row(self.qp_num)
        self._driver = driver
        self._numbers = numbers
        self._pd = pd
        self._cq = cq
        self._outstanding = cq._attach(self.qp_num)
        self._state = _State.CREATED

    def connect(self, attributes: QpAttributes) -> None:
        """Make the QP ready to receive and to send: mrc.h's steps from RESET to RTS, in one."""
        self._expect(_State.CREATED)
        self._driver.command(
            Command.OPEN_QP,
            self._row,
            qp_number=self.qp_num,
            settings_pd=self._pd,
            settings_cq=self._cq_row,
            settings_sq_address=self._ring.address,
            settings_log_sq_entries=self._log_entries,
            **_context(attributes, self._driver.attributes),
        )
        self._state = _State.CONNECTED

    def post_send(self, *requests: WriteRequest) -> None:
        """Post all of the requests or, on an error, none. They complete in this order."""
        self._expect(_State.CONNECTED)
        if len(requests) > (free := self.max_send_wr - len(self._outstanding.wr_ids)):
            raise ResourceError(f"the send queue has room for {free} requests, not {len(requests)}")
        if len(requests) > self._cq.free_entries:
            raise ResourceError(
                f"the completion queue has room for {self._cq.free_entries} requests, not {len(requests)}"
            )
        for request, entry in zip(requests, [_entry(request) for request in requests], strict=True):
            address = self._ring.address + self._posted % self.max_send_wr * WQE_BYTES
            self._driver.device.write_memory(address, entry)
            self._outstanding.wr_ids.append(request.wr_id)
        self._cq._reserve(len(requests))
        self._driver.ring(self._row, self._posted)

    def abort(self) -> None:
        """Stop sending. Requests that have not ended, and those posted later, complete as FLUSHED."""
        self._expect(_State.CONNECTED)
        self._driver.command(Command.ABORT_QP, self._row)

    async def query(self) -> QpStatus:
        self._expect(_State.CONNECTED)
        return await self._driver.qp_status(self._row)

    async def destroy(self) -> None:
        """Abort and close. When this returns the NIC touches no memory for the QP any more."""
        if self._state is not _State.CREATED:
            self.abort()
            for _ in range(_FLUSH_POLLS):
                if (await self.query()).completed == self._posted:
                    break
            else:
                raise DeviceError(f"the NIC does not flush the requests of QP {self.qp_num}")
            self._driver.command(Command.CLOSE_QP, self._row, qp_number=self.qp_num)
            await self._driver.flush()
        self._state = _State.DESTROYED
        await self._cq._detach(self.qp_num)
        self._numbers.give_back(self.qp_num)

    @property
    def _posted(self) -> int:
        return (self._outstanding.retired + len(self._outstanding.wr_ids)) % (1 << INDEX_BITS)

    def _expect(self, state: _State) -> None:
        if self._state is not state:
            raise StateError(f"QP {self.qp_num} is {self._state.name.lower()}, not {state.name.lower()}")


def _entry(request: WriteRequest) -> bytes:
    _check("length", request.length, 0, MAX_MESSAGE_BYTES)
    return _WQE.pack(
        operation=Operation.WRITE,
        signaled=request.signaled,
        length=request.length,
        local_address=request.address,
        remote_address=request.remote_address,
        lkey=request.lkey,
        rkey=request.rkey,
    ).to_bytes(WQE_BYTES, "little")


def _context(wanted: QpAttributes, nic: DeviceAttributes) -> dict[str, int]:
    """The fields of the NIC's QP context. Their widths are checked when they are packed."""
    evs, mtus = wanted.evs, [mtu for mtu in MTUS if mtu <= nic.mtu]
    if wanted.path_mtu not in mtus:
        raise ValueError(f"path_mtu must be one of {mtus}, not {wanted.path_mtu}")
    _check("evs.ports", evs.ports, 1, nic.ports)
    log_ports = (evs.ports - 1).bit_length()
    _check("evs.paths", evs.paths, 1, nic.evs >> log_ports)
    _check("mpr", wanted.mpr, 1, nic.window // MPR_UNIT)
    _check("mpr_dest", wanted.mpr_dest, 1, 255)
    _check("timeout", wanted.timeout, 0, registers.MAX_TIMEOUT)
    _check("exponential_retries", wanted.exponential_retries, 0, registers.RETRY_FOREVER)
    _check("window_bytes", wanted.window_bytes, 1, _largest("window"))
    _check("reorder_ns", wanted.reorder_ns, 0, _largest("reorder") << registers.TICK_SHIFT)
    _check("path_hold_ns", wanted.path_hold_ns, 0, _largest("path_hold") << registers.TICK_SHIFT)
    return {
        "sq_psn": wanted.sq_psn,
        "rq_psn": wanted.rq_psn,
        "peer_address": int(evs.peer),
        "peer_qp_number": wanted.dest_qp_num,
        "route_template": int(evs.template),
        "route_port_slots": sum(1 << slot for slot in evs.port_slots),
        "route_path_slots": sum(1 << slot for slot in evs.path_slots),
        "route_port_shift": evs.port_shift,
        "route_ports": evs.ports,
        "route_log_ports": log_ports,
        "route_paths": evs.paths,
        "route_trimmable": wanted.trim_nack_dest,
        "settings_mtu": MTUS.index(wanted.path_mtu),
        "settings_mpr": wanted.mpr,
        "settings_peer_mpr": min(wanted.mpr_dest, nic.window // MPR_UNIT),
        "settings_window": wanted.window_bytes,
        "settings_timeout": wanted.timeout,
        "settings_linear_retries": wanted.linear_retries,
        "settings_exponential_retries": wanted.exponential_retries,
        "settings_reorder": _ticks(wanted.reorder_ns),
        "settings_path_hold": _ticks(wanted.path_hold_ns),
        "settings_sack_threshold": wanted.sack_threshold_bytes,
    }


def _largest(setting: str) -> int:
    return (1 << registers.QP_SETTINGS[setting].width) - 1


def _ticks(nanoseconds: int) -> int:
    return -(-nanoseconds >> registers.TICK_SHIFT)


def _check(name: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
