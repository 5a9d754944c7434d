"""`python -m mrclab.nic.lint`: Verilator's lint, with every warning on, over the NIC of each profile."""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mrc_rtl import export
from mrc_rtl.config import PROFILES
from mrclab.build.design import NicDesign
from mrclab.build.toolchain import toolchain
from mrclab.errors import LabError
from mrclab.nic.export.verilog import whole_core


def main() -> int:
    configs = {name: profile.config for name, profile in PROFILES.items()}
    configs["100g with RoCE and tenants"] = replace(configs["100g"], roce=True, tenants=16)
    try:
        tools = toolchain()
        for name, config in configs.items():
            with TemporaryDirectory() as directory:
                source = Path(directory, f"{export.TOP}.sv")
                source.write_text(whole_core(NicDesign(config)))
                tools.run([tools.verilator, "--lint-only", "-Wall", "--top-module", export.TOP, source])
            print(f"{name}: no warnings")
    except LabError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
