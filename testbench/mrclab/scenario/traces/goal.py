"""GOAL, the text that LogGOPSim and ATLAHS read."""

import re
from collections.abc import Iterator
from pathlib import Path

from mrclab.errors import InputError
from mrclab.scenario.graphs.graph import end_of, start_of
from mrclab.scenario.graphs.script import ANY, Kind, Names, Role, Script
from mrclab.scenario.importers.lines import MOST_ROW_CHARACTERS
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.text import text_of
from mrclab.scenario.traces.files import MAX_NODE_BYTES, MAX_NODE_PS, blocks, check_count, opened
from mrclab.scenario.units import NS

_MAX_RANKS = 1 << 20
_NUMBER = r"[0-9]{1,18}"
_OPERATION = re.compile(
    rf"(?:(\w+)\s*:\s*)?(?:calc\s*({_NUMBER})|(?:(send)|recv)\s*({_NUMBER})\s*b\s*(?(3)to|from)\s*(-1|{_NUMBER})"
    rf"(?:\s*tag\s*(-1|{_NUMBER}))?)(?:\s*cpu\s*([0-9]{{1,9}}))?(?:\s*nic\s*{_NUMBER})?",
    re.IGNORECASE,
)
_DEPENDENCY = re.compile(r"(\w+)\s+(i?)requires\s+(\w+)", re.IGNORECASE)
_HEADING = re.compile(rf"(num_ranks|rank)\s*({_NUMBER})", re.IGNORECASE)
_COMMENT = re.compile(r"//.*|/\*.*?(\*/|$)")
_EXPECTED = "'l1: calc 100', 'l2: send 8b to 1 tag 0', 'l3: recv 8b from 1 tag 0' or 'l2 requires l1'"


def read_goal(path: Path) -> Script:
    nodes = 0
    for block in blocks(path):
        check_count(path, nodes := nodes + sum(map(block.count, (b"calc ", b"send ", b"recv "))))
    reader = _Reader(path)
    try:
        for reader.line, statement in _statements(path):
            reader.read(statement)
        return reader.script()
    except Invalid as error:
        raise InputError(f"{path}:{reader.line}: {error}") from None


def _statements(path: Path) -> Iterator[tuple[int, str]]:
    """Without comments. A brace is a statement of its own."""
    with opened(path) as file:
        text, in_comment = text_of(file), False
        for number, line in enumerate(iter(lambda: text.readline(MOST_ROW_CHARACTERS), ""), start=1):
            if in_comment or "/" in line:
                line = "/*" * in_comment + line.rstrip()
                in_comment = any(each[1] == "" for each in _COMMENT.finditer(line))
                line = _COMMENT.sub(" ", line)
            for part in re.split(r"([{}])", line) if "{" in line or "}" in line else (line,):
                if statement := part.strip():
                    yield number, statement


class _Reader:
    def __init__(self, path: Path) -> None:
        self.line = 1
        self._path, self._names, self._ranks, self._nodes = path, Names(), 0, 0
        self._roles: dict[int, Role] = {}
        self._rank = -1
        """Whose block is open."""
        self._labels: dict[str, int] = {}
        self._early: list[tuple[int, tuple[str, ...]]] = []
        """Dependencies that came before their labels, with their lines."""

    def read(self, statement: str) -> None:
        if self._rank < 0:
            self._read_heading(statement)
        elif found := _OPERATION.fullmatch(statement):
            self._add(*found.groups())
        elif found := _DEPENDENCY.fullmatch(statement):
            if found[1] in self._labels and found[3] in self._labels:
                self._depend(*found.groups())
            else:
                self._early.append((self.line, found.groups()))
        elif statement == "}":
            self._close()
        elif _HEADING.fullmatch(statement):
            raise Invalid(f"the block of rank {self._rank} has not been closed with '}}'")
        elif statement != "{":
            raise Invalid(f"rank {self._rank}: expected a line such as {_EXPECTED}, not {quoted(statement)}")

    def script(self) -> Script:
        if self._rank >= 0:
            raise Invalid(f"the file ends within the block of rank {self._rank}")
        if not self._ranks:
            raise Invalid("the file is empty")
        idle = Role()
        roles = [self._roles.get(rank, idle) for rank in range(self._ranks)]
        return Script(roles=roles, names=[*self._names], form="{name} at line {number}")

    def _read_heading(self, statement: str) -> None:
        found, expected = _HEADING.fullmatch(statement), "rank" if self._ranks else "num_ranks"
        if not found or found[1].lower() != expected:
            hint = "" if self._ranks else ". A trace is GOAL's text, or Chakra's files NAME.RANK.et"
            raise Invalid(f"expected '{expected}' and a number, not {quoted(statement)}{hint}")
        number = int(found[2])
        if not self._ranks:
            if not 0 < number <= _MAX_RANKS:
                raise Invalid(f"num_ranks must be from 1 to {_MAX_RANKS:,}, not {number:,}")
            self._ranks = number
        elif self._check_rank(number) in self._roles:
            raise Invalid(f"rank {number} has a second block")
        else:
            self._rank, self._roles[number] = number, Role()

    def _add(
        self,
        label: str | None,
        time: str | None,
        send: str | None,
        size: str,
        peer: str,
        tag: str | None,
        cpu: str | None,
    ) -> None:
        if time:
            kind, amount, target, most = Kind.GPU, int(time) * NS, int(cpu or 0), MAX_NODE_PS
        else:
            kind, amount, most = Kind.SEND if send else Kind.RECEIVE, int(size), MAX_NODE_BYTES
            if send and "-1" in (peer, tag):
                raise Invalid(f"rank {self._rank}: only a receive can have -1, which means any")
            target = ANY if peer == "-1" else self._check_rank(int(peer)) - self._rank
        if amount > most:
            raise Invalid(
                f"rank {self._rank}: a node can take an hour, or move {MAX_NODE_BYTES >> 30}GiB, at most"
            )
        name = self._names[label or ("calc" if time else "send" if send else "recv")]
        node = self._roles[self._rank].add(
            kind, name, amount, target, ANY if tag == "-1" else int(tag or 0), self.line
        )
        if label and self._labels.setdefault(label, node) != node:
            raise Invalid(f"rank {self._rank} has the label {quoted(label)} twice")
        self._nodes += 1
        check_count(self._path, self._nodes)

    def _depend(self, waiter: str, at_once: str, awaited: str) -> None:
        event = (start_of if at_once else end_of)(self._labels[awaited])
        self._roles[self._rank].wait(self._labels[waiter], event)

    def _close(self) -> None:
        for line, dependency in self._early:
            if unknown := [label for label in dependency[::2] if label not in self._labels]:
                self.line = line
                raise Invalid(f"rank {self._rank} has no label {quoted(unknown[0])}")
            self._depend(*dependency)
        self._rank, self._labels, self._early = -1, {}, []

    def _check_rank(self, rank: int) -> int:
        if rank >= self._ranks:
            raise Invalid(f"there is no rank {rank}: num_ranks is {self._ranks}")
        return rank
