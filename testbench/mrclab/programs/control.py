"""The calls of OCP's mrc_ctl.h."""

import errno
import struct
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from ipaddress import IPv6Address
from typing import TypeVar

from mrc_host.addressing import Ev, EvFormat, EvSet
from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.control import EvEvent, EvState
from mrc_host.control.endpoint import Exchange
from mrclab.programs.caller import Caller
from mrclab.programs.calls import ABSENT, Blocked, Fruitless, Refusal, served, unsupported
from mrclab.programs.completions import Completions
from mrclab.programs.profiles import Entry, Path, Profiles, State
from mrclab.scenario.transport import qp_settings

_Item = TypeVar("_Item")

# As in cpp/mrc_ctl.cpp.
_EV = "32sqq"
_REQUEST = f"16sqq{_EV}"
_FORMATS = (EvFormat.SRV6, EvFormat.STRUCTURED, EvFormat.ECMP)
_REPORTED = (EvState.GOOD, EvState.ASSUMED_BAD)
_NSCC_FIELDS = {
    **{"disable_qa": bool, "adjust_bytes_threshold": int, "adjust_period_threshold": int, "base_rtt": int},
    **dict.fromkeys(("eta", "fi", "fi_scale", "gamma", "max_md_jump"), float),
    **dict.fromkeys(("max_cwnd", "qa_gate", "qa_threshold", "target_delay"), int),
}
_GENERATED = 2
_MOST_FIELD_BYTES = 4096


class Control:
    def __init__(self, caller: Caller, completions: Completions, profiles: Profiles) -> None:
        self._caller, self._process, self._machine = caller, caller.process, caller.machine
        self._completions, self._profiles = completions, profiles
        self._context, self._scenario = caller.machine.services.context, caller.machine.world.scenario
        self._exchange: Exchange | None = None

    # Ports.

    @served
    async def administer_port(self, port: int, enabled: int) -> int:
        controller = self._context.controller
        if not 1 <= port <= self._scenario.topology.planes:
            raise Refusal(errno.EINVAL)
        if enabled != ABSENT:
            (controller.enable_port if enabled else controller.disable_port)(port - 1)
            await self._context.flush()
        return port - 1 not in controller.disabled_ports

    # What all profiles have.

    @served
    def check_profile(self, kind: int, number: int, expected: int) -> None:
        if expected not in (ABSENT, self._entry(kind, number).state):
            raise Refusal(errno.EINVAL)

    @served
    def move_profile(self, kind: int, number: int, state: int) -> None:
        entries, wanted = self._entries(kind), _one_of(list(State), state)
        entry = entries[number]
        if wanted is entry.state:
            return
        if abs(wanted - entry.state) > 1:
            raise Refusal(errno.EINVAL, f"a profile cannot go from {entry.state.name} to {wanted.name}")
        if entry.state is State.ONLINE:
            is_format, online = entries is self._profiles.formats, self._profiles.evs.values()
            if not number and not is_format:
                raise Refusal(errno.EBUSY, "profile 0 is the scenario's, and stays ONLINE")
            if is_format and any(
                each.is_explicit and (each.format_id, each.state) == (number, State.ONLINE) for each in online
            ):
                raise Refusal(errno.EBUSY)
            entry.stop()
        if wanted is State.ONLINE:
            entry.start()
        entry.state = wanted
        if wanted is State.INIT:
            vars(entry).update(vars(type(entry)()))

    @served
    def store_fields(self, kind: int, number: int, address: int, size: int) -> None:
        if size > _MOST_FIELD_BYTES:
            raise Refusal(errno.E2BIG)
        _offline(self._entry(kind, number)).fields = self._process.read(address, size)

    @served
    def load_fields(self, kind: int, number: int, address: int, room: int) -> int:
        fields = self._entry(kind, number).fields
        self._process.write(address, fields[:room])
        return len(fields)

    # Formats and EVs.

    @served
    def set_format(self, number: int, format: int) -> None:
        if format != ABSENT:
            _offline(self._profiles.formats[number]).format = _one_of(_FORMATS, format)

    @served
    def describe_format(self, number: int, address: int) -> None:
        entry = self._profiles.formats[number]
        self._process.pack("2q", address, entry.state, _FORMATS.index(entry.format))

    @served
    def free_explicit_evs(self) -> int:
        return self._context.controller.free_explicit_evs

    @served
    def set_ev_profile(
        self, number: int, mode: int, format_id: int, count: int, min_active: int, events: int
    ) -> None:
        entry = self._profiles.evs[number]
        if mode == _GENERATED:
            raise unsupported("MRC_CTL_EV_MODE_GEN", errno.EINVAL)
        if count > self._context.attributes.evs:
            raise Refusal(errno.E2BIG)
        if mode != ABSENT:
            _offline(entry).is_explicit = _one_of((False, True), mode)
        if format_id != ABSENT:
            _offline(entry).format_id = format_id
        if count != ABSENT:
            _offline(entry).paths = [*entry.paths, *[None] * count][:count]
        if min_active != ABSENT:
            entry.min_active = min_active
        if events != ABSENT:
            entry.events = frozenset(state for bit, state in enumerate(_REPORTED) if events >> bit & 1)
        for profile in self._profiles.made_for(number) if (min_active, events) != (ABSENT, ABSENT) else ():
            entry.adopt(profile)

    @served
    def describe_ev_profile(self, number: int, address: int) -> None:
        entry = self._profiles.evs[number]
        events = sum((state in entry.events) << bit for bit, state in enumerate(_REPORTED))
        count = len(self._profiles.listed(number))
        self._process.pack(
            "6q", address, entry.state, entry.is_explicit, entry.format_id, count, entry.min_active, events
        )

    @served
    async def list_evs(self, number: int, address: int, room: int) -> int:
        paths = self._profiles.listed(number)
        if len(paths) <= room:
            await self._describe_evs(number, paths, address)
        return len(paths)

    @served
    async def query_evs(self, number: int, address: int, count: int) -> None:
        asked = self._process.unpack_each(_EV, address, count)
        await self._describe_evs(
            number, [self._known(number, value, port) for value, port, _ in asked], address
        )

    @served
    async def set_ev_state(self, number: int, address: int) -> None:
        value, port, state = self._process.unpack(_EV, address)
        await self._set_state(number, self._known(number, value, port), state)

    @served
    async def replace_ev(self, number: int, old_address: int, new_address: int, all_copies: int) -> None:
        entry = self._profiles.evs[number]
        if not entry.is_explicit:
            raise Refusal(errno.EINVAL, "only an explicit EV profile's EVs can be replaced")
        value, port, _ = self._process.unpack(_EV, old_address)
        old = self._known(number, value, port) if port else None
        value, port, state = self._process.unpack(_EV, new_address)
        new = self._path(self._format(number), value, port)
        if old not in entry.paths:
            raise Refusal(errno.ENOENT)
        if entry.made and old and old.port != new.port:
            raise unsupported("moving an EV to another port while its profile is in use", errno.EINVAL)
        for profile in entry.made.values():
            places = [ev for own, ev in self._profiles.places(number, old or new) if own is profile]
            for ev in places if all_copies else places[:1]:
                profile.replace(ev, new.value)
        for _ in range(entry.paths.count(old) if all_copies else 1):
            entry.paths[entry.paths.index(old)] = new
        await self._set_state(number, new, state)

    # Congestion control.

    @served
    def set_cc_profile(self, number: int, is_nscc: int, tunables: int) -> None:
        entry = self._profiles.ccs[number]
        if not number and (is_nscc != ABSENT or tunables):
            raise Refusal(errno.EINVAL, "CC profile 0 is the scenario's, and cannot be changed")
        if is_nscc != ABSENT:
            _offline(entry).config = self._usual("nscc" if is_nscc else "none")
        if tunables and isinstance(entry.config, Nscc):
            given = zip(
                _NSCC_FIELDS.items(), self._process.unpack(f"{len(_NSCC_FIELDS)}d", tunables), strict=True
            )
            values = {name: kind(value) for (name, kind), value in given}
            config = replace(entry.config, **values)
            config = replace(config, qa_threshold=config.qa_threshold or None)
            (entry.made or self._context.controller.create_cc_profile(config)).modify(config)
            entry.config = config

    @served
    def describe_cc_profile(self, number: int, address: int) -> None:
        entry = self._profiles.ccs[number]
        config = entry.config if number else self._usual(self._caller.program.transport.congestion)
        values = [getattr(config, name, None) or 0 for name in _NSCC_FIELDS]
        self._process.pack(f"{2 + len(values)}d", address, entry.state, isinstance(config, Nscc), *values)

    # Events.

    def notice(self, event: EvEvent) -> None:
        for queue in self._completions.queues.values():
            if queue.ev_events is not None:
                queue.ev_events.append(event)
                queue.notify(solicited=True)

    @served
    def listen_to_evs(self, handle: int) -> None:
        queue = self._completions.queues[handle]
        queue.ev_events = deque()
        if queue.channel:
            queue.channel.has_events = True

    @served
    async def take_ev_event(self, handle: int, address: int) -> int:
        if (events := self._completions.queues[handle].ev_events) is None:
            raise Refusal(errno.EINVAL)
        await self._machine.collect_events()
        if not events:
            raise Fruitless("for an EV event, polling its queue", 0)
        event, profiles = events.popleft(), self._profiles
        number = next((each for each in profiles.evs if event.profile in profiles.made_for(each)), 0)
        path = Path(event.ev.port, event.profile.evs[event.ev])
        self._process.write(address, struct.pack("qq", number, event.dropped) + _packed(path, event.state))
        return 1

    # Endpoint requests.

    @served
    async def exchange(self, requests: int, count: int, dscp: int, timeout_ns: int, responses: int) -> int:
        machine, controller = self._machine, self._context.controller
        if self._exchange is None:
            if count > controller.most_probes:
                raise Refusal(
                    errno.ENOMEM, f"a batch has at most {controller.most_probes} requests, not {count:,}"
                )
            asked = self._process.unpack_each(_REQUEST, requests, count)
            ways = [self._way(gid, format, value, port) for gid, format, _, value, port, _ in asked]
            statuses = {status for _, _, status, *_ in asked}
            if len(statuses) > 1:
                raise unsupported("a batch of updates with different port_status")
            status = statuses.pop()
            ports_up = (
                None
                if status == ABSENT
                else [n for n in range(self._context.attributes.ports) if status >> n + 1 & 1]
            )
            is_control = dscp == self._scenario.plan.endpoint(machine.number).code_points.control
            self._exchange = await controller.send_requests(ways, ports_up=ports_up, control_class=is_control)
        again_ns, end_ns = await machine.collect_events(), self._caller.called_ns + timeout_ns
        if len(self._exchange.responses) < count and machine.now_ns < end_ns:
            raise Blocked("for the responses to its endpoint requests", min(again_ns, end_ns))
        exchange, self._exchange = self._exchange, None
        await machine.collect_events(at_once=len(exchange.responses) < count)
        exchange.end()
        values = [
            each for place, own in exchange.responses.items() for each in (place, own.port + 1, own.rtt_ns)
        ]
        self._process.pack(f"{len(values)}q", responses, *values)
        return len(exchange.responses)

    def _way(self, gid: bytes, format: int, value: bytes, port: int) -> tuple[EvSet, Ev]:
        path = self._path(kind := _one_of(_FORMATS, format), value, port)
        peer = self._scenario.plan.address(self._machine.world.host_of(gid))
        evs = EvSet(peer=peer, ports=port, paths=1, format=kind)
        if isinstance(path.value, tuple):
            raise unsupported("an endpoint request with an SRH's segment")
        if isinstance(path.value, IPv6Address):
            return replace(evs, template=path.value), Ev(path.port, 0)
        return replace(evs, entropy=path.value << 16 * (kind is EvFormat.ECMP)), Ev(path.port, 0)

    def _usual(self, congestion: str) -> FixedWindow | Nscc:
        transport = self._caller.program.transport.model_copy(update={"congestion": congestion})
        config: FixedWindow | Nscc = qp_settings(transport, self._scenario.fabric, 1, 0)["congestion"]
        return config

    def _entries(self, kind: int) -> Mapping[int, Entry]:
        profiles = self._profiles
        kinds: dict[str, Mapping[int, Entry]] = {
            "format": profiles.formats,
            "ev": profiles.evs,
            "cc": profiles.ccs,
        }
        return kinds[self._process.string(kind)]

    def _entry(self, kind: int, number: int) -> Entry:
        return self._entries(kind)[number]

    def _format(self, number: int) -> EvFormat:
        entry = self._profiles.evs[number]
        return (
            self._profiles.formats[entry.format_id].format
            if entry.is_explicit
            else self._scenario.plan.routing.ev_format
        )

    def _path(self, format: EvFormat, value: bytes, port: int) -> Path:
        if not 1 <= port <= self._scenario.topology.planes:
            raise Refusal(
                errno.EINVAL, f"ports count from 1 to {self._scenario.topology.planes}, and {port} is none"
            )
        if format is not EvFormat.SRV6:
            return Path(port - 1, int.from_bytes(value[:4], "little"))
        address, segment = IPv6Address(value[:16]), IPv6Address(value[16:])
        return Path(port - 1, (address, segment) if int(segment) else address)

    def _known(self, number: int, value: bytes, port: int) -> Path:
        path = self._path(self._format(number), value, port)
        if path not in self._profiles.listed(number):
            raise Refusal(errno.ENOENT)
        return path

    async def _set_state(self, number: int, path: Path, state: int) -> None:
        if state not in (EvState.GOOD, EvState.DENIED):
            raise Refusal(errno.EINVAL, "a controller can make an EV only GOOD or DENIED")
        denied = self._profiles.evs[number].denied
        (denied.add if state == EvState.DENIED else denied.discard)(path)
        for profile, ev in self._profiles.places(number, path):
            (profile.deny if state == EvState.DENIED else profile.allow)(ev)
        await self._context.flush()

    async def _describe_evs(self, number: int, paths: Sequence[Path | None], address: int) -> None:
        described = []
        for path in paths:
            states = [EvState.DENIED if path in self._profiles.evs[number].denied else EvState.GOOD]
            for profile, ev in list(self._profiles.places(number, path)) if path else ():
                states += (await profile.query(ev)).values()
            described.append(_packed(path, max(states)))
        self._process.write(address, b"".join(described))


def _packed(path: Path | None, state: EvState) -> bytes:
    if path is None:
        return struct.pack(_EV, b"", 0, state)
    parts = path.value if isinstance(path.value, tuple) else [path.value]
    value = b"".join(each.to_bytes(4, "little") if isinstance(each, int) else each.packed for each in parts)
    return struct.pack(_EV, value, path.port + 1, state)


def _one_of(choices: Sequence[_Item], index: int) -> _Item:
    if not 0 <= index < len(choices):
        raise Refusal(errno.EINVAL)
    return choices[index]


_Entry = TypeVar("_Entry", bound=Entry)


def _offline(entry: _Entry) -> _Entry:
    if entry.state is not State.OFFLINE:
        raise Refusal(
            errno.EINVAL, f"that attribute changes only while a profile is OFFLINE, not {entry.state.name}"
        )
    return entry
