import os
import shutil
import subprocess
from pathlib import Path

import pytest

from mrclab.programs.build import mrc_library
from tests.testbench.programs.lab import Lab

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    if not shutil.which("cc") or not Path("/usr/include/infiniband/verbs.h").exists():
        pytest.skip("needs a C compiler and libibverbs-dev")
    directory = tmp_path_factory.mktemp("programs")

    def compile_(name, *sources_and_flags):
        if not (directory / name).exists():
            subprocess.run(["cc", "-O2", "-w", "-o", directory / name, *sources_and_flags], check=True)
        return directory

    compile_("system", HERE / "system.c", "-pthread")
    compile_("verbs", HERE / "verbs.c", "-libverbs")
    return compile_


@pytest.fixture
def lab(compiled, tmp_path):
    return Lab(compiled("verbs"), tmp_path / "out")


@pytest.fixture(scope="session")
def ocp():
    """Their repository. Its headers' licence lets us ship no copy."""
    if not (folder := os.environ.get("MRCLAB_OCP")):
        pytest.skip("needs MRCLAB_OCP, a folder with OCP's mrc.h")
    return Path(folder)


@pytest.fixture(scope="session")
def with_mrc(ocp, compiled):
    library = mrc_library(ocp)
    return lambda name, *sources: compiled(
        name, *sources, f"-I{ocp}", library, f"-Wl,-rpath,{library.parent}", "-libverbs"
    )
