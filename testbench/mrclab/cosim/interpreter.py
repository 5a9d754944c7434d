"""The Python that a simulator loads to run cocotb."""

import os
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from find_libpython import find_libpython

from mrclab.build import conda
from mrclab.build.cache import OnBuild


@dataclass(frozen=True)
class Interpreter:
    executable: str
    library: str
    path: list[str]
    """Where it finds this process's modules."""


def interpreter(on_build: OnBuild | None = None) -> Interpreter:
    """This Python, if it is installed as a shared library; Debian's often is not. Or else conda-forge's
    build of the same version, which can load the same extension modules.
    """
    path = [str(Path(entry).absolute()) for entry in sys.path]
    if library := os.environ.get("LIBPYTHON_LOC") or find_libpython():
        return Interpreter(sys.executable, library, path)

    version = sysconfig.get_python_version()
    packages = [f"{name} {version}.*" for name in ("python", "libpython")]
    otherwise = f"install Python as a shared library (on Debian, libpython{version})."
    prefix = conda.installed("Python for cocotb", packages, otherwise, on_build)
    # Which modules are built in differs between the two, so it must use its own standard library.
    standard = Path(sysconfig.get_path("stdlib"))
    own = [entry for entry in path if Path(entry) not in (standard, standard / "lib-dynload")]
    return Interpreter(str(prefix / "bin/python"), str(prefix / f"lib/libpython{version}.so.1.0"), own)
