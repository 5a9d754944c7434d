"""`python -m mrclab.build.lint`: Verilator's lint, with every warning on, over the NIC of each profile."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mrc_rtl import export
from mrc_rtl.config import PROFILES
from mrc_rtl.layouts import wire
from mrclab.build.toolchain import toolchain
from mrclab.errors import LabError

# These are about how Yosys spells a netlist, not about the design.
_WAIVED = (
    "CASEINCOMPLETE",  # a process assigns its default first, and then has no default case
    "DECLFILENAME",  # all modules are in one file
    "PROCASSINIT",  # registers have an initial value as well as a reset
    "UNUSEDSIGNAL",  # each field of a structure gets a wire of its own, for waveforms
    "WIDTHEXPAND",  # Amaranth has worked out every width, and leaves extending
    "WIDTHTRUNC",  # and the selection of a shifted value's low bits to Verilog's rules
)


def main() -> int:
    try:
        tools = toolchain()
        for name, profile in PROFILES.items():
            with TemporaryDirectory() as directory:
                source = Path(directory, f"{export.TOP}.sv")
                source.write_text(export.verilog(profile.config))
                waivers = [f"-Wno-{warning}" for warning in _WAIVED]
                if profile.config.beat_bytes > wire.LONGEST_HEADERS:
                    # Every payload then starts in beat 0, and asking whether it has started is `index >= 0`.
                    waivers.append("-Wno-UNSIGNED")
                tools.run(
                    [tools.verilator, "--lint-only", "-Wall", *waivers, "--top-module", export.TOP, source]
                )
            print(f"{name}: no warnings")
    except LabError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
