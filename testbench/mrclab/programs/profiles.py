"""A host's profiles, by the numbers of OCP's mrc_ctl.h. They outlast the controller that has made them.

A profile of the API is for any peer, and one of the driver for one, so each of the former has several of the
latter. EV profile 0 is the scenario's paths, and CC profile 0 its congestion control.
"""

import errno
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from mrc_host.addressing import Ev, EvFormat, EvSet, EvValue, ExplicitEvs
from mrc_host.congestion import FixedWindow, Nscc
from mrc_host.control import CcProfile, EvProfile, EvState
from mrclab.programs.calls import Refusal
from mrclab.programs.machine import Machine


class State(IntEnum):
    INIT = 0
    OFFLINE = 1
    ONLINE = 2


class Path(NamedTuple):
    """An EV as the API names it: by its value. Ports count from 0."""

    port: int
    value: EvValue


@dataclass
class Entry:
    state: State = State.INIT
    fields: bytes = b""

    def start(self) -> None:
        """As it goes ONLINE."""

    def stop(self) -> None:
        """As it leaves ONLINE."""


@dataclass
class FormatEntry(Entry):
    format: EvFormat = EvFormat.SRV6


@dataclass
class EvEntry(Entry):
    is_explicit: bool = False
    format_id: int = 0
    paths: list[Path | None] = field(default_factory=list)
    """If it is explicit. None has yet to be given."""
    min_active: int = 0
    events: frozenset[EvState] = frozenset()
    denied: set[Path] = field(default_factory=set)
    made: dict[int, EvProfile] = field(default_factory=dict)
    """By peer."""

    def start(self) -> None:
        if self.is_explicit and (not self.paths or None in self.paths):
            raise Refusal(errno.EINVAL, "an explicit EV profile needs all its EVs before it goes ONLINE")

    def stop(self) -> None:
        if any(each.qp_nums for each in self.made.values()):
            raise Refusal(errno.EBUSY)
        while self.made:
            self.made.popitem()[1].destroy()

    def adopt(self, profile: EvProfile) -> None:
        """Give one of the driver's what has been said of this."""
        profile.modify(min_active=min(self.min_active, len(profile.evs)), events=self.events)
        profile.deny(*(ev for ev, value in profile.evs.items() if Path(ev.port, value) in self.denied))


@dataclass
class CcEntry(Entry):
    config: FixedWindow | Nscc | None = None
    made: CcProfile | None = None

    def start(self) -> None:
        if self.config is None:
            raise Refusal(errno.EINVAL, "a CC profile needs an algorithm before it goes ONLINE")
        self.made = CcProfile(self.config)

    def stop(self) -> None:
        assert self.made
        self.made.destroy()
        self.made = None


class Profiles:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.formats = defaultdict[int, FormatEntry](FormatEntry)
        self.evs = defaultdict[int, EvEntry](EvEntry, {0: EvEntry(State.ONLINE)})
        self.ccs = defaultdict[int, CcEntry](CcEntry, {0: CcEntry(State.ONLINE)})

    def paths(self, number: int, peer: int, usual: EvSet | EvProfile) -> EvProfile:
        """For a QP to that peer, which would have the `usual` ones."""
        assert isinstance(usual, EvSet)
        entry, services = self.evs[number], self._machine.services
        self._expect_online("EV", number, entry)
        if number and peer in entry.made:
            return entry.made[peer]
        if not number:
            profile = services.profile(peer, usual)
        else:
            evs = self._explicit(entry, usual) if entry.is_explicit else usual
            profile = entry.made[peer] = services.context.controller.create_ev_profile(evs)
        if not profile.qp_nums:
            entry.adopt(profile)
        return profile

    def congestion(self, number: int) -> CcProfile:
        self._expect_online("CC", number, entry := self.ccs[number])
        assert entry.made
        return entry.made

    def made_for(self, number: int) -> list[EvProfile]:
        return list(self.evs[number].made.values()) if number else self._machine.services.profiles()

    def places(self, number: int, path: Path) -> Iterator[tuple[EvProfile, Ev]]:
        """Where the driver has that EV."""
        for profile in self.made_for(number):
            yield from ((profile, ev) for ev, value in profile.evs.items() if Path(ev.port, value) == path)

    def listed(self, number: int) -> list[Path | None]:
        """Unless it is explicit: those to the peers that it has served so far."""
        if (entry := self.evs[number]).is_explicit:
            return entry.paths
        paths = (Path(ev.port, value) for each in self.made_for(number) for ev, value in each.evs.items())
        return list(dict.fromkeys(paths))

    def _explicit(self, entry: EvEntry, usual: EvSet) -> ExplicitEvs:
        paths = list(filter(None, entry.paths))
        ports = range(1 + max(each.port for each in paths))
        values = [[each.value for each in paths if each.port == port] for port in ports]
        format = self.formats[entry.format_id].format
        srh = format is EvFormat.SRV6 and (usual.srh or isinstance(paths[0].value, tuple))
        return ExplicitEvs(peer=usual.peer, values=values, format=format, srh=srh)

    @staticmethod
    def _expect_online(kind: str, number: int, entry: Entry) -> None:
        if entry.state is not State.ONLINE:
            raise Refusal(
                errno.EINVAL, f"{kind} profile {number} is {entry.state.name}, and a QP needs it ONLINE"
            )
