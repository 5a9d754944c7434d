"""A foreign host's part in an experiment, whatever carries its frames."""

from collections.abc import Callable, Generator
from dataclasses import replace
from itertools import count
from pathlib import Path
from types import coroutine

from mrc_host.verbs import Status
from mrc_rtl.layouts import wire
from mrclab.errors import InputError
from mrclab.experiment import flows
from mrclab.experiment.agenda import whole_ns
from mrclab.experiment.engine import Program, port_limits
from mrclab.foreign.parameters import Connection, Flow, connection_of
from mrclab.kernel import ExternalHost, Host, Kernel, SimBuffer
from mrclab.results import FlowResult
from mrclab.scenario import Scenario

_FIRST_QP_NUMBER, _FIRST_KEY = 0x100, 0x1000
_PAGE = 4096


@coroutine
def _until(holds: Callable[[], object]) -> Generator[None, None, None]:
    while not holds():
        yield


class Guest:
    """A `Participant` that only keeps the books. Its engine calls `step` whenever time has passed.

    Its owner waits for `connections`, calls `accept`, waits for `origin_ns`, and tells what becomes of each
    flow. Once the traffic has `ended`, the run waits until the owner sets `released`.
    """

    host: Host
    ports: ExternalHost

    def __init__(self, scenario: Scenario, number: int) -> None:
        self.name = f"h{number}"
        self.scenario = replace(scenario, plan=replace(scenario.plan, single_mac_hosts=frozenset([number])))
        """The one to run. It asks no more of the guest than one MAC address for all its ports."""
        self.endpoint = self.scenario.plan.endpoint(number)
        self.outgoing: list[flows.Connection] = []
        self.incoming: list[flows.Connection] = []
        self.counters: dict[str, int] = {}
        self.connections: list[Connection] | None = None
        self.origin_ns: int | None = None
        self.ended = self.released = False
        self._scenario = scenario
        self.number = number
        self._accepted = False
        self._program: Program | None = None
        self._transfers: dict[str, flows.Transfer] = {}
        self._sources: dict[str, SimBuffer] = {}
        self._handed_over: set[str] = set()
        self._read_back: set[str] = set()
        self._now_ns = 0
        self._refuse_what_it_cannot_be_told()

    # For its engine.

    def join(self, kernel: Kernel, capture: Path | None) -> Host:
        self._kernel = kernel
        self.host = self.ports = kernel.add_external_host(
            ports=self._scenario.fabric.planes,
            limits=port_limits(self._scenario, self.number),
            capture=capture,
        )
        return self.host

    @property
    def running(self) -> bool:
        return self._program is not None

    def start(self, program: Program) -> None:
        self._program = program
        self.step()

    def step(self) -> None:
        self._now_ns = whole_ns(self._kernel.now_ps)
        try:
            if self._program:
                self._program.send(None)
        except StopIteration:
            self._program = None

    def cancel(self) -> None:
        if self._program:
            self._program.close()
        self._program = None

    def send(self, port: int, frame: bytes) -> None:
        """Control frames overtake data in the port, as they do in our own shell."""
        ipv4 = int.from_bytes(frame[wire.OUTER_AT - 2 : wire.OUTER_AT]) == wire.ETHERTYPE_IPV4
        dscp = int.from_bytes(frame[wire.OUTER_AT : wire.OUTER_AT + 2]) >> (2 if ipv4 else 6) & 0x3F
        self.ports.inject(self._kernel.now_ps, port, frame, control=dscp == self.endpoint.code_points.control)

    # For the experiment.

    async def create(self) -> None:
        await _until(lambda: not self._kernel.running)  # the peers have chosen their numbers
        numbers, keys = count(_FIRST_QP_NUMBER), count(_FIRST_KEY)
        own = [*self.outgoing, *self.incoming]
        offered = []
        for connection in own:
            sends = connection.pair.source == self.number
            peer = connection.receiver if sends else connection.sender
            described = [self._flow(each, None if sends else next(keys)) for each in connection.transfers]
            ours = self._scenario.qp_attributes(connection.pair, self.number, peer.qp_num)
            offered.append(
                connection_of(ours, sends=sends, qp_number=next(numbers), peer_mpr=peer.mpr, flows=described)
            )
        self.connections = list(offered)

        await _until(lambda: self._accepted)
        for connection, agreed in zip(own, offered, strict=True):
            if agreed.sends:
                connection.sender = flows.End(agreed.qp_number, agreed.mpr)
                continue
            connection.receiver = flows.End(agreed.qp_number, agreed.mpr)
            for transfer, flow in zip(connection.transfers, agreed.flows, strict=True):
                transfer.destination = flows.Place(flow.address, flow.key)

    async def connect(self) -> None:
        pass

    async def transfer(self, origin_ns: int) -> None:
        sent = [self._transfers[name] for name in self._sources]
        for each in sent:
            each.due_ns = origin_ns + whole_ns(each.flow.start_ps)
        await _until(lambda: self._now_ns >= origin_ns)
        self.origin_ns = origin_ns
        await _until(lambda: not self._kernel.running and all(each.status is not None for each in sent))
        self.ended = True
        await _until(lambda: self.released)

    async def take_stock(self) -> None:
        pass

    def judged(self, flow: FlowResult) -> FlowResult:
        transfer = self._transfers.get(flow.id)
        if flow.id in self._sources:
            return (
                replace(flow, message=f"{self.name} says that it failed")
                if flow.status == "qp_error"
                else flow
            )
        if flow.id in self._read_back:
            return replace(flow, delivered_us=None, goodput_gbps=None)
        if transfer is None or flow.id in self._handed_over or not flow.bytes:
            return flow
        unchecked = f"{self.name} handed over none of its bytes, so they were not checked"
        if transfer.status is Status.SUCCESS:
            return replace(flow, status="ok", verified=False, message=unchecked)
        return replace(flow, message=f"{flow.message}: {unchecked}")

    # For its owner.

    @property
    def time_ns(self) -> int:
        """The scenario's, once that has begun."""
        return self._now_ns - (self.origin_ns or 0)

    def accept(self) -> None:
        for connection in self.connections or ():
            _check("a qp_number", connection.qp_number, wire.ENDPOINT_QP + 1, 1 << 24)
            _check("an mpr", connection.mpr, 1, 1 << 8)
            for flow in connection.flows:
                _check(f"the key of {flow.id}", flow.key, 0, 1 << 32)
                _check(f"the address of {flow.id}", flow.address, 0, (1 << 64) - flow.size)
        self._accepted = True

    def payload(self, name: str, offset: int = 0, size: int | None = None) -> bytes:
        self._own(name, sends=True)
        source = self._sources[name]
        _check(f"an offset in {name}", offset, 0, source.size + 1)
        left = source.size - offset
        return self.host.read_memory(source.address + offset, left if size is None else min(size, left))

    def posted(self, name: str) -> None:
        self._own(name, sends=True).posted_ns = self._now_ns

    def completed(self, name: str, *, ok: bool = True) -> None:
        transfer = self._own(name, sends=True)
        if transfer.posted_ns is None or transfer.status is not None:
            raise InputError(f"{self.name} must post {name} before it completes it, and complete it once")
        transfer.completed_ns = self._now_ns
        transfer.status = Status.SUCCESS if ok else Status.LOCAL_OPERATION_ERROR
        for gate in transfer.awaited_by:
            gate.tell(self.number, self._now_ns, None if ok else name)

    def placed(self, name: str, offset: int, data: bytes) -> None:
        self._place(name, offset, data, self._kernel.now_ps)

    def read_back(self, name: str, data: bytes) -> None:
        """All of a flow, after it has ended. When its bytes were placed is then not known."""
        self._place(name, 0, data, 1000 * (self._own(name, sends=False).completed_ns or self._now_ns))
        self._read_back.add(name)

    def _flow(self, transfer: flows.Transfer, key: int | None) -> Flow:
        """`key` is for one that it receives."""
        flow = transfer.flow
        self._transfers[flow.id] = transfer
        if key is None:
            self._sources[flow.id] = self.host.allocate_source(flow.size_bytes, transfer.key)
            address, key = transfer.destination
        else:
            transfer.sink = self.host.allocate_sink(
                flow.size_bytes, transfer.key, offset=flow.destination_offset
            )
            address = transfer.sink.address
        return Flow(
            id=flow.id, size=flow.size_bytes, start_ns=whole_ns(flow.start_ps), address=address, key=key
        )

    def _own(self, name: str, *, sends: bool) -> flows.Transfer:
        if name not in self._transfers or (name in self._sources) != sends:
            raise InputError(f"{self.name} {'sends' if sends else 'receives'} no flow {name!r}")
        return self._transfers[name]

    def _place(self, name: str, offset: int, data: bytes, time_ps: int) -> None:
        sink = self._own(name, sends=False).sink
        _check(f"the offset of {len(data):,} bytes in {name}", offset, 0, sink.size - len(data) + 1)
        self._handed_over.add(name)
        for start in range(0, len(data), _PAGE):
            self.ports.bus_write(time_ps, sink.address + offset + start, data[start : start + _PAGE])

    def _refuse_what_it_cannot_be_told(self) -> None:
        for job in self._scenario.jobs():
            if self.number in job.hosts:
                raise InputError(
                    f"{job.group.id}: {self.name} is foreign, and cannot be a rank of a collective"
                )
        for flow in self._scenario.flows():
            if self.number not in (flow.source, flow.destination):
                continue
            unmet = {
                "its flows must have one QP each": flow.qps > 1,
                "its transport must be mrc": flow.transport.kind != "mrc",
                "its flows can have no 'immediates'": flow.immediate,
                "its flows can have no 'reconnect_at'": flow.group.reconnect_by,
            }
            for key in ("after", "depth", "tenant", "urgent") if self.number == flow.source else ():
                unmet[f"what it sends can have no '{key}'"] = getattr(flow.group, key)
            if demand := next(filter(unmet.get, unmet), None):
                raise InputError(f"{flow.id}: {self.name} is foreign, so {demand}")


def _check(what: str, value: object, least: int, limit: int) -> None:
    if not isinstance(value, int) or not least <= value < limit:
        raise InputError(f"{what} must be an integer from {least} to {limit - 1}, not {value!r}")
