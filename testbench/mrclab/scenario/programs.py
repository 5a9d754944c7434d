"""Entries that run processes: `programs`, and `torch`."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from itertools import takewhile
from pathlib import Path

from mrc_host.collectives import Pipeline
from mrc_host.fabric.topology import LeafSpine
from mrclab.scenario.entries import Group
from mrclab.scenario.fields import Given
from mrclab.scenario.invalid import Invalid, KeyPath, quoted, within
from mrclab.scenario.names import find_host
from mrclab.scenario.patterns import find_hosts
from mrclab.scenario.schema.traffic import TrafficEntry
from mrclab.scenario.schema.transport import Transport
from mrclab.scenario.traffic import QueuePair

MAX_PROGRAMS = 256

_FIRST_ADDRESS = IPv4Address("198.18.0.1")
"""Of the range for benchmarks (RFC 2544), which no real network routes."""
_OF_A_SHELL = re.compile(r"[0-9&]?(>>?|<)&?.*|[|;&]+")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_RUNNERS = re.compile(r"torchrun|python[0-9.]*")


@dataclass(frozen=True, kw_only=True)
class Torch:
    tflops: float
    pipeline: Pipeline


@dataclass(frozen=True, kw_only=True)
class Program:
    """One process."""

    group: Group
    host: int
    hosts: tuple[int, ...]
    """Those of its entry; for `torch`, by rank."""
    command: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]
    directory: Path
    start_ps: int
    cpu_limit_ps: int
    transport: Transport
    torch: Torch | None

    def __hash__(self) -> int:
        return hash((self.group.id, self.host))


def side_address(host: int) -> IPv4Address:
    """At which a host's programs listen. The NIC's own address is another."""
    return _FIRST_ADDRESS + host


def host_at(address: IPv4Address, hosts: int) -> int | None:
    host = int(address) - int(_FIRST_ADDRESS)
    return host if 0 <= host < hosts else None


def hosts_of(entry: TrafficEntry[Given], topology: LeafSpine) -> Sequence[int]:
    if entry.programs is None:
        return find_hosts(topology, entry.ranks, "ranks")
    return find_hosts(topology, [host for host, _ in entry.programs], "programs")


def programs_of(
    entries: Sequence[TrafficEntry], groups: Sequence[Group], topology: LeafSpine
) -> Iterator[Program]:
    count = 0
    for index, (entry, group) in enumerate(zip(entries, groups, strict=True)):
        if not entry.has_processes:
            continue
        with within(index):
            hosts = tuple(hosts_of(entry, topology))
            if (count := count + len(hosts)) > MAX_PROGRAMS:
                raise Invalid(
                    f"this brings the scenario to {count:,} processes, and the limit is {MAX_PROGRAMS}"
                )
            if "/" in entry.id or entry.id.startswith("."):
                raise Invalid(
                    "it names the files of the output, so it can have no '/', nor start with '.'", "id"
                )
            lines: list[tuple[KeyPath, str]] = [
                (("programs", name), line) for name, line in entry.programs or ()
            ]
            for host, (keys, line) in zip(
                hosts, lines or [(("torch",), entry.torch or "")] * len(hosts), strict=True
            ):
                with within(*keys):
                    yield _program(entry, group, host, hosts, _words(line, topology))


def pair_of(program: Program, source: int, destination: int, ordinal: int) -> QueuePair:
    """A connection that a program has made."""
    return QueuePair(
        group=program.group,
        source=source,
        destination=destination,
        transport=program.transport,
        initial_psn=program.transport.initial_psn or 0,
        part=0,
        ordinal=ordinal,
        flows=(),
    )


def _program(
    entry: TrafficEntry, group: Group, host: int, hosts: tuple[int, ...], words: list[str]
) -> Program:
    settings = [word.partition("=")[::2] for word in takewhile(_ASSIGNMENT.match, words)]
    if not (command := tuple(words[len(settings) :])):
        raise Invalid("it names no program")
    torch = None
    if entry.torch:
        if _RUNNERS.fullmatch(command[0]):
            raise Invalid(f"give only the script and its arguments, without {command[0]} and its options")
        assert entry.chunk_bytes and entry.depth
        pipeline = Pipeline(qps=entry.qps, chunk_bytes=entry.chunk_bytes, depth=entry.depth)
        torch = Torch(tflops=entry.tflops, pipeline=pipeline)
    return Program(
        group=group,
        host=host,
        hosts=hosts,
        command=command,
        environment=tuple(settings),
        directory=Path(entry.directory or "").absolute(),
        start_ps=entry.at_ps,
        cpu_limit_ps=entry.cpu_limit_ps,
        transport=entry.transport,
        torch=torch,
    )


def _words(line: str, topology: LeafSpine) -> list[str]:
    """As a shell would split it, with the addresses of hosts filled in."""
    line = re.sub(r"\{([hH][0-9]+)\}", lambda name: str(side_address(find_host(topology, name[1]))), line)
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise Invalid(f"cannot split the command into words: {str(error).lower()}") from None
    for word in re.sub(r"""'[^']*'|"[^"]*"|\\.""", "x", line).split():
        if _OF_A_SHELL.fullmatch(word):
            raise Invalid(
                f"no shell runs the command, so {quoted(word)} has no meaning; output goes to programs/"
            )
    return words
