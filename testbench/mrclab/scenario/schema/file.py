"""The top level of a scenario file."""

from typing import Annotated, Any

from pydantic import BeforeValidator, FailFast, Field, model_validator

from mrclab.scenario.fields import Given, Section, integer, parse_name, time
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.faults import FaultEntry
from mrclab.scenario.schema.nic import Host, HostsEntry, Nic
from mrclab.scenario.schema.operations import ActionEntry, Telemetry
from mrclab.scenario.schema.servers import Interconnect
from mrclab.scenario.schema.traffic import MAX_FLOWS, Tenant, TrafficEntry
from mrclab.scenario.schema.transport import Transport

VERSION = 1


def _named_tenants(value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise Invalid(f"expected a mapping such as {{red: {{rate_limit: 10Gbps}}}}, not {quoted(value)}")
    return {parse_name(name): {} if tenant is None else tenant for name, tenant in value.items()}


def _named_hosts(value: object) -> object:
    if not isinstance(value, dict):
        raise Invalid(
            f"expected a mapping such as {{h3: {{host: {{memory_latency: 5us}}}}}}, not {quoted(value)}. "
            "The number of hosts follows from 'fabric'"
        )
    for name, entry in value.items():
        if entry is None:  # as YAML reads the first host of {h0,h2: ...}
            raise Invalid("has no settings. Between braces, a list of hosts needs quotes: 'h0,h2'", str(name))
    return value


def _not_too_many(value: object) -> object:
    """Before each is checked, which would take minutes."""
    if isinstance(value, list) and len(value) > MAX_FLOWS:
        raise Invalid(f"it has {len(value):,} entries, and the limit is {MAX_FLOWS:,}")
    return value


class ScenarioFile(Section):
    version: Annotated[int, integer(VERSION, VERSION)] = VERSION
    """The version of this format."""
    seed: Annotated[int, integer(0, (1 << 64) - 1)] = 1
    """Seeds everything random. A permutation depends only on the seed, the number of hosts and its entry's
    position.
    """
    fabric: Fabric[Given]
    """The network. It may instead name a file: a topology of htsim or ns-3, or another scenario."""
    nic: Nic[Given] = Nic.model_construct()
    """The build parameters of the NICs."""
    host: Host = Host.model_construct()
    """The timing of the hosts' memory and software."""
    hosts: Annotated[dict[str, HostsEntry], BeforeValidator(_named_hosts)] = Field(default_factory=dict)
    """Other `nic` and `host` keys for some hosts. Each name is a host, a range or a list: `h3`, `h8-h15`,
    `h0,h4-h5`.
    """
    interconnect: Interconnect[Given] | None = None
    """A model of the links between the GPUs of a server. It needs the native backend."""
    transport: Transport[Given] = Transport.model_construct()
    """The settings of the QPs."""
    traffic: Annotated[tuple[TrafficEntry[Given], ...], FailFast(), BeforeValidator(_not_too_many)] = ()
    """A list of what the hosts send; a run needs at least one entry. It may instead name a file: a connection
    matrix of htsim, or a flow list.
    """
    tenants: Annotated[dict[str, Tenant], BeforeValidator(_named_tenants)] = Field(default_factory=dict)
    """A mapping from names to tenants, 31 at most."""
    faults: Annotated[tuple[FaultEntry[Given], ...], FailFast(), BeforeValidator(_not_too_many)] = ()
    """A list of what goes wrong, and when."""
    actions: Annotated[tuple[ActionEntry, ...], FailFast(), BeforeValidator(_not_too_many)] = ()
    """A list of what an operator does, and when."""
    telemetry: Telemetry = Telemetry.model_construct()
    """How the run is sampled."""
    stop_ps: Annotated[int, time(1)] | None = Field(None, alias="stop")
    """The simulated time at which the run ends. Default: when all traffic has ended."""
    variants: Any = Field(None, exclude=True)
    """A mapping from names to changes of this scenario, for `mrclab compare` and `--variant`. A name has
    letters, digits and `_.+-`. The changes are applied before the file is checked.
    """

    def transports(self) -> list[Transport[Given]]:
        """Those in use: each entry's keys over the top level's, or without traffic the top level alone."""
        return [entry.transport.over(self.transport) for entry in self.traffic] or [self.transport]

    @model_validator(mode="before")
    @classmethod
    def _check_version(cls, data: object) -> object:
        """Before the keys are checked, since a newer format will have keys that this one lacks."""
        version = str(data.get("version")) if isinstance(data, dict) else ""
        if version.isascii() and version.isdigit() and int(version[:9]) > VERSION:
            raise Invalid(
                f"this scenario is of version {version[:9]}, but this mrclab reads version {VERSION}: "
                "upgrade mrclab",
                "version",
            )
        return data
