"""Which hosts are the GPUs of one server."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mrclab.scenario.invalid import Invalid
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.servers import Interconnect


@dataclass(frozen=True)
class Servers:
    gpus: int
    interconnect: Interconnect | None

    def joins(self, host: int, other: int) -> bool:
        """Their collectives then pass no NIC."""
        return self.interconnect is not None and host // self.gpus == other // self.gpus

    def divide(self, hosts: Sequence[int]) -> tuple[tuple[int, ...], ...]:
        """Their positions, by server."""
        servers = defaultdict(list)
        for position, host in enumerate(hosts):
            servers[host // self.gpus].append(position)
        return tuple(map(tuple, servers.values()))


def servers_of(file: ScenarioFile) -> Servers:
    given, rails = file.interconnect, file.fabric.rails
    if given is None:
        return Servers(rails, None)
    if given.gpus is None and rails == 1:
        raise Invalid(
            "it needs 'gpus', the hosts in a server, since the fabric has no 'rails'", "interconnect"
        )
    gpus = given.gpus or rails
    return Servers(gpus, Interconnect.completed(given, {"gpus": gpus}))
