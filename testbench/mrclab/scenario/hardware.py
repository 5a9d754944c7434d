"""The NIC, memory and software of each host: those of the top level, unless `hosts` has others for it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mrc_host.fabric import LeafSpine
from mrc_rtl.config import NicConfig
from mrclab.scenario.demands import Demand
from mrclab.scenario.hosts import HostSet
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.needs import table_needs
from mrclab.scenario.nic import completed_nic, nic_config
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.nic import Host, HostsEntry, Nic


@dataclass(frozen=True)
class Hardware:
    nic: Nic
    host: Host
    name: str = ""
    """Its hosts, as a key of `hosts`. Empty for the top level's."""
    origins: Mapping[str, str] = field(default_factory=dict, compare=False)

    @cached_property
    def config(self) -> NicConfig:
        return nic_config(self.nic)

    def key(self, key: str) -> str:
        """Where a key such as `nic.clock` is decided for these hosts, as `--set` takes it."""
        name = self.origins.get(key) or (key.startswith("nic.") and self.origins.get("nic.profile"))
        return f"hosts.{name}.{key}" if name else key


@dataclass(frozen=True)
class Inventory:
    """Indexed by the number of a host."""

    kinds: tuple[Hardware, ...]
    """The first is the top level's."""
    kind_of: tuple[int, ...]
    """For each host, a position in `kinds`."""

    def __getitem__(self, host: int) -> Hardware:
        return self.kinds[self.kind_of[host]]

    @cached_property
    def in_use(self) -> tuple[Hardware, ...]:
        """The top level's is not, if every host has an entry."""
        return self.kinds if 0 in self.kind_of else self.kinds[1:]

    def resized(self, sizes: Sequence[Mapping[str, Any]]) -> "Inventory":
        """With these fields of each kind's `nic` replaced."""
        kinds = zip(self.kinds, sizes, strict=True)
        return replace(
            self, kinds=tuple(replace(each, nic=each.nic.model_copy(update=own)) for each, own in kinds)
        )

    def to_data(self, given: Mapping[str, HostsEntry]) -> dict[str, Any]:
        """A complete entry for each kind. It is the narrowest for its hosts, so the `given` ones can stay."""
        entries = {
            name: each.model_dump(mode="json", by_alias=True, exclude_unset=True)
            for name, each in given.items()
        }
        for each in self.kinds[1:]:
            nic, host = (part.model_dump(mode="json", by_alias=True) for part in (each.nic, each.host))
            nic = {key: value for key, value in nic.items() if value not in (None, {})}
            entries[each.name] = {"nic": entries.get(each.name, {}).get("nic", {}) | nic, "host": host}
        return entries


def inventory_of(
    file: ScenarioFile, sets: Sequence[HostSet], demands: Sequence[Demand], topology: LeafSpine
) -> Inventory:
    """With NICs whose tables hold that traffic."""
    needs, kind_of = table_needs(file, demands, topology), [0] * topology.hosts
    # The top level's NIC also holds the traffic of the hosts that start from it, so that one build serves.
    common_needs = {}
    for key, need in needs.items():
        apart = {host for each in sets if each.nic.keys() & {key, "profile"} for host in each.hosts}
        common_needs[key] = need.most(host for host in need.by_host if host not in apart)
    common = completed_nic(file, file.nic, common_needs)

    kinds = [Hardware(common, file.host)]
    for each in sets:
        with _blamed_on(each):
            own_needs = {key: need.most(each.hosts) for key, need in needs.items()}
            like = None if "profile" in each.nic else common
            nic = completed_nic(file, file.nic.model_copy(update=each.nic), own_needs, like)
        for host in each.hosts:
            kind_of[host] = len(kinds)
        kinds.append(Hardware(nic, file.host.model_copy(update=each.host), each.name, each.origins))
    return Inventory(tuple(kinds), tuple(kind_of))


@contextmanager
def _blamed_on(hosts: HostSet) -> Iterator[None]:
    """The top level's NIC was sound, so a mistake is that of an entry."""
    try:
        yield
    except Invalid as error:
        name = hosts.origins.get(".".join(map(str, error.path)), hosts.name)
        error.path = ("hosts", name, *(error.path if error.path[0] == "nic" else ("nic",)))
        raise
