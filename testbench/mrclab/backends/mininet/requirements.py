"""What this backend needs of the machine."""

import os
import shutil
import subprocess
from importlib.util import find_spec

from mrclab.experiment.options import SwitchKind

BMV2 = "simple_switch_grpc"

_PACKAGE_OF_TOOL = {
    "mnexec": "mininet",
    "ifconfig": "net-tools",
    "ip": "iproute2",
    "ethtool": "ethtool",
    "setpriv": "util-linux",
}
_MODULES = ("grpc", "mininet", "p4", "thrift")


def obstacle(switch: SwitchKind) -> str | None:
    """Why it cannot run here, and what to do about that, as words that follow "--backend mininet"."""
    if switch is SwitchKind.BMV2 and not shutil.which(BMV2):
        return (
            f"needs BMv2, but {BMV2} is not on PATH. Install p4lang's package p4lang-bmv2, "
            "or pass --switch embedded to run the translated program in its place."
        )
    if os.geteuid() != 0:
        return "needs root, to make network namespaces and veth pairs. Run it with sudo."
    if packages := [package for tool, package in _PACKAGE_OF_TOOL.items() if not shutil.which(tool)]:
        return f"needs more tools. On Debian or Ubuntu: apt install {' '.join(packages)}"
    if not all(map(find_spec, _MODULES)):
        return "needs more Python packages. In mrclab's checkout: pip install '.[mininet]'"
    # Mininet would wait for ever for a shell that could not get its namespace.
    veth = ["mnexec", "-n", "ip", "link", "add", "type", "veth"]
    if (probe := subprocess.run(veth, capture_output=True, text=True)).returncode:
        return (
            "needs to make network namespaces and veth pairs, which even root cannot do here "
            f"({probe.stderr.strip()}). A container must be privileged."
        )
    return None
