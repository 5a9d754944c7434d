"""The kinds of value that several sections have."""

from typing import Annotated

from mrc_rtl.config import MTUS
from mrc_rtl.layouts.registers import TICK_SHIFT
from mrclab.scenario import forms, units
from mrclab.scenario.fields import Open, parse_flag, parse_name, parse_names, rate, read_by, time
from mrclab.scenario.invalid import Invalid, quoted
from mrclab.scenario.units import MS, NS

DEFAULT_MTU = 4096
"""The largest that is standard."""
MAX_WAIT_PS = 2 * MS
"""Of the allowances and periods that follow from a round trip."""
MAX_RTT_PS = 8 * MS
TICK_PS = NS << TICK_SHIFT


def _parse_mtu(value: object) -> int:
    if (mtu := units.parse_size(value)) not in MTUS:
        raise Invalid(f"must be one of {', '.join(map(str, MTUS))} bytes of payload, not {quoted(value)}")
    return mtu


Flag = Annotated[bool | Open, read_by(parse_flag, form=forms.FLAG)]
Name = Annotated[str | Open, read_by(parse_name, form=forms.WORD)]
Names = Annotated[
    tuple[str, ...],
    read_by(parse_names, lambda names: list(names) if names[1:] else names[0], forms.one_or_list(forms.WORD)),
]
Time = Annotated[int, time()]
Rate = Annotated[int | Open, rate()]
Probability = Annotated[float, read_by(units.parse_probability, units.format_probability, forms.SHARE)]
Mtu = Annotated[int | Open, read_by(_parse_mtu, form=forms.within(forms.SIZE, min(MTUS), max(MTUS)))]
