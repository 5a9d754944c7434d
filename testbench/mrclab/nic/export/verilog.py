"""The NIC's Verilog as a file that stands alone."""

import textwrap
from dataclasses import asdict

from mrc_rtl.config import NicConfig
from mrc_rtl.layouts import wire

# These are about how Yosys spells a netlist, not about the design.
_WAIVERS = {
    "CASEINCOMPLETE": "a process assigns its default first, and then has no default case",
    "DECLFILENAME": "all modules are in one file",
    "PROCASSINIT": "registers have an initial value as well as a reset",
    "UNUSEDSIGNAL": "each field of a structure has a wire of its own, for waveforms",
    "WIDTHEXPAND": "Amaranth has worked out every width, and leaves extending to Verilog's rules",
    "WIDTHTRUNC": "and so too the selection of a shifted value's low bits",
}
_WIDE_WAIVERS = {"UNSIGNED": "every payload starts in beat 0, so asking whether it has is `index >= 0`"}


def standalone(verilog: str, config: NicConfig, banner: str) -> str:
    """With its parameters, and with the waivers under which `verilator --lint-only -Wall` finds nothing."""
    parameters = ", ".join(f"{name}={value}" for name, value in asdict(config).items())
    waivers = _WAIVERS | (_WIDE_WAIVERS if config.beat_bytes > wire.LONGEST_HEADERS else {})
    lines = [
        *(f"// {line}" for paragraph in (banner, parameters) for line in textwrap.wrap(paragraph, 107)),
        "/* verilator lint_save */",
        *(f"/* verilator lint_off {name} */  // {reason}" for name, reason in waivers.items()),
        verilog,
        "/* verilator lint_restore */",
    ]
    return "\n".join(lines) + "\n"
