"""Plays a trace through as if communication took no time, to find where it would be stuck.

That also orders each group's collectives. All its ranks must start them alike, as with NCCL, and a file's
own order may contradict its dependencies.
"""

import heapq
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mrclab.scenario.graphs.graph import Countdown, end_of, start_of
from mrclab.scenario.graphs.script import ANY, Kind, Script
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.traces.groups import Members

_STARTED, _ENDED = 1, 2


class _Meeting:
    """Of one group."""

    def __init__(self, ranks: Sequence[int]) -> None:
        self.ranks = ranks
        self.arrived: Counter[int] = Counter()
        self.order = array("i")


def rehearse(script: Script, groups: Iterable[Members]) -> list[Mapping[str, Sequence[int]]]:
    """Returns `Script.orders`."""
    rehearsal = _Rehearsal(script, groups)
    rehearsal.play()
    rehearsal.check()
    return [{name: each.order for name, each in own.items()} for own in rehearsal.meetings]


class _Rehearsal:
    def __init__(self, script: Script, groups: Iterable[Members]) -> None:
        self._script = script
        self.meetings: list[dict[str, _Meeting]] = [{} for _ in script.roles]
        for name, ranks in groups:
            meeting = _Meeting(ranks)
            for rank in ranks:
                self.meetings[rank][name] = meeting
        self._states = [bytearray(len(role)) for role in script.roles]
        self._ends: list[tuple[int, int, int]] = []
        self._sent: dict[tuple[int, int, int], int] = {}
        self._posted: defaultdict[tuple[int, int, int], list[int]] = defaultdict(list)

    def play(self) -> None:
        roles, states, ends, now = self._script.roles, self._states, self._ends, 0
        countdowns = [Countdown(role.graph) for role in roles]
        ready = deque((rank, node) for rank, role in enumerate(roles) for node in role.graph.roots())
        while ready or ends:
            if ready:
                rank, node = ready.popleft()
                states[rank][node], event = _STARTED, start_of(node)
                if (kind := roles[rank].kinds[node]) < Kind.COLLECTIVE:
                    heapq.heappush(ends, (now + roles[rank].amounts[node], rank, node))
                elif kind == Kind.COLLECTIVE:
                    self._meet(rank, node, now)
                else:
                    self._match(rank, node, now)
            else:
                now, rank, node = heapq.heappop(ends)
                states[rank][node], event = _ENDED, end_of(node)
            for waiter in countdowns[rank].passed(event):
                ready.append((rank, waiter))

    def check(self) -> None:
        script, states = self._script, [np.frombuffer(each, np.uint8) for each in self._states]
        stuck = [rank for rank, own in enumerate(states) if (own != _ENDED).any()]
        for rank in stuck:
            if circle := script.roles[rank].graph.circle(states[rank] == 0):
                chain = [script.named(rank, node).partition(", ")[2] for node in (*circle, circle[0])[:5]]
                raise Invalid(
                    f"rank {rank} can never start: {' waits for '.join(chain)}{' ...' * (len(circle) > 4)}"
                )
        if stuck:
            waiting = [(rank, int((states[rank] == _STARTED).argmax())) for rank in stuck]
            hint = ". A group's collectives are matched by their order in each file" * any(self.meetings)
            raise Invalid(f"its ranks would wait for each other for ever: {script.waiting(waiting)}{hint}")

    def _meet(self, rank: int, node: int, now: int) -> None:
        roles = self._script.roles
        team, position = roles[rank].calls[roles[rank].targets[node]].team, roles[rank].tags[node]
        meeting = self.meetings[rank][team]
        meeting.arrived[position] += 1
        if meeting.arrived[position] == len(meeting.ranks):
            del meeting.arrived[position]
            meeting.order.append(position)
            for each in meeting.ranks:
                heapq.heappush(self._ends, (now, each, roles[each].collectives[team][position]))

    def _match(self, rank: int, node: int, now: int) -> None:
        """A receive of any source or tag ends at once. So whatever is stuck here is surely stuck."""
        role, peer = self._script.roles[rank], self._script.peer(rank, node)
        sends, tag = role.kinds[node] == Kind.SEND, role.tags[node]
        key = (rank, peer, tag) if sends else (peer, rank, tag)
        if sends and key in self._posted:
            heapq.heappush(self._ends, (now, peer, self._posted[key].pop(0)))
            if not self._posted[key]:
                del self._posted[key]
        elif sends:
            self._sent[key] = self._sent.get(key, 0) + 1
        elif ANY not in key:
            if key not in self._sent:
                self._posted[key].append(node)
                return
            if left := self._sent.pop(key) - 1:
                self._sent[key] = left
        heapq.heappush(self._ends, (now, rank, node))
