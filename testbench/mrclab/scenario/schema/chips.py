"""The switch chips that `fabric.preset` names. That key's docstring has the source of each figure."""

from dataclasses import dataclass

from mrclab.scenario.invalid import Invalid, nearest, quoted


@dataclass(frozen=True)
class Chip:
    name: str
    ports: int
    port_rate_bps: int
    capacity_bps: int
    buffer_bytes: int


_CHIPS = {
    chip.name: chip
    for chip in [
        Chip(
            "spectrum4",
            ports=256,
            port_rate_bps=800 * 10**9,
            capacity_bps=51_200 * 10**9,
            buffer_bytes=158_229_504,
        )
    ]
}


def parse_chip(value: object) -> Chip:
    name = "".join(filter(str.isalnum, str(value).lower()))
    if name not in _CHIPS:
        raise Invalid(f"{quoted(value)} is not known; {nearest(value, _CHIPS)}")
    return _CHIPS[name]
