"""Chooses the NIC that a scenario needs."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from mrc_rtl.config import MAX_TENANTS, PROFILES, NicConfig
from mrclab.errors import InputError
from mrclab.scenario.fields import Given, validated
from mrclab.scenario.invalid import Invalid
from mrclab.scenario.overrides import apply_override
from mrclab.scenario.schema.common import DEFAULT_MTU
from mrclab.scenario.schema.fabric import Fabric
from mrclab.scenario.schema.file import ScenarioFile
from mrclab.scenario.schema.nic import Nic
from mrclab.scenario.schema.traffic import Priority
from mrclab.scenario.units import format_rate

_SIZES = tuple(each.name for each in fields(NicConfig))
_TENANTS = 16
_PROCESS_ADDRESS_BITS = 48


def completed_nic(
    file: ScenarioFile, own: Nic[Given], needs: Mapping[str, tuple[int, str]], like: Nic | None = None
) -> Nic:
    """A `nic` section, with a profile and sizes that meet the `needs`. It starts from `like`."""
    transports = (file.transport, *(entry.transport for entry in file.traffic))
    given, mtu = own.given(), max(own.mtu or 0, *(each.mtu or 0 for each in transports))
    name = like.profile if like else own.profile or _smallest_profile(file.fabric, min(mtu, DEFAULT_MTU))
    start = {key: getattr(like, key) for key in _SIZES} if like else {}
    jumbo = {"mtu": mtu} if mtu > DEFAULT_MTU else {}
    # Without traffic the peers are unknown, and each QP may have another.
    peers = {"contexts": max(own.qps or 0, PROFILES[name].config.contexts)} if not file.traffic else {}
    addresses = {"address_bits": 64} if any(entry.programs for entry in file.traffic) else {}
    nic = _from_profile(own, name, start | jumbo | peers | addresses | _options(file, own))
    if addresses and nic.address_bits < _PROCESS_ADDRESS_BITS:
        raise Invalid(f"a program's addresses need {_PROCESS_ADDRESS_BITS} bits", "nic", "address_bits")
    config, grown = nic_config(nic), dict[str, Any]()

    for key, (need, reason) in needs.items():
        if getattr(nic, key) >= need:
            continue
        if key in given:
            raise Invalid(f"{given[key]} is too few: {reason}", "nic", key)
        grown[key] = 1 << (need - 1).bit_length()
        try:
            replace(config, **{key: grown[key]})
        except ValueError as error:
            section = "fabric" if key == "ports" else "traffic"
            raise Invalid(f"{reason}, which this NIC cannot hold ({error})", section) from None
    return nic.model_copy(update=grown)


def lone_nic(profile: str, settings: Sequence[str]) -> Nic:
    """A `nic` section without a scenario, from the options `--profile` and `--set`."""
    data: dict[str, Any] = {"profile": profile}
    for setting in settings:
        apply_override(data, setting.removeprefix("nic."))
    try:
        given = validated(Nic[Given], data | {"profile": data["profile"] or profile})
        nic = _from_profile(given, given.profile or profile, {})
        nic_config(nic)
    except Invalid as error:
        raise InputError(f"{'.'.join(map(str, error.path))}: {error}") from None
    return nic


def nic_config(nic: Nic) -> NicConfig:
    try:
        return NicConfig(**{key: getattr(nic, key) for key in _SIZES})
    except ValueError as error:
        key, message = str(error).split(" ", 1)  # NicConfig starts with the name of the parameter
        raise Invalid(message, "nic", key) from None


def _from_profile(given: Nic[Given], name: str, wanted: dict[str, int]) -> Nic:
    """A key that is given comes before a size that the traffic wants, and that before the profile's."""
    for key in ("selector", "congestion"):
        if getattr(given, f"{key}_parameters") and getattr(given, key) is None:
            raise Invalid(f"these are for a plug-in, but nic.{key} names none", "nic", f"{key}_parameters")
    profile = PROFILES[name]
    sizes = {key: getattr(profile.config, key) for key in _SIZES} | wanted
    sizes |= {key: max(sizes[key], 4 * (given.mtu or sizes["mtu"])) for key in ("tx_buffer", "rx_buffer")}
    return Nic.completed(given, {"profile": name, "clock_hz": profile.clock_hz} | sizes | given.given())


def _options(file: ScenarioFile, own: Nic[Given]) -> dict[str, int]:
    """RoCE and tenants are built in together when either is used, so that one build serves both."""
    roce = any(transport.kind == "roce" for transport in file.transports())
    tenants = (
        len(file.tenants) + 1
        if file.tenants or any(each.priority is Priority.URGENT for each in file.traffic)
        else 0
    )
    wanted = roce or bool(tenants)
    options = {"roce": wanted, "tenants": wanted * (_TENANTS if tenants <= _TENANTS else MAX_TENANTS)}
    options |= {key: value for key, value in own.given().items() if key in options}
    if roce and not options["roce"]:
        raise Invalid("the transport 'roce' needs a NIC that has it", "nic", "roce")
    if options["tenants"] < tenants:
        reason = f"the scenario needs {tenants}: one for each of its own, and one for all other traffic"
        raise Invalid(f"{options['tenants']} is too few: {reason}", "nic", "tenants")
    return options


def _smallest_profile(fabric: Fabric[Given], mtu: int) -> str:
    rate = fabric.host_rate_bps
    by_rate = sorted(PROFILES, key=lambda name: PROFILES[name].rate_bps)
    able = [name for name in by_rate if PROFILES[name].rate_bps >= rate and PROFILES[name].config.mtu >= mtu]
    if not able:
        fastest = by_rate[-1]
        raise Invalid(
            f"no NIC profile carries {fabric.planes} x {format_rate(fabric.link_rate_bps)}; the fastest, "
            f"{fastest}, carries {format_rate(PROFILES[fastest].rate_bps)}. Lower planes or link_rate, or "
            f"accept a NIC that is slower than its links with 'nic: {{profile: {fastest}}}'",
            "fabric",
            "link_rate",
        )
    # If none has a port for each plane, the ports will grow.
    return next((name for name in able if PROFILES[name].config.ports >= fabric.planes), able[0])
