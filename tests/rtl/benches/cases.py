"""Makes each case of a module both a cocotb test and, on each of its profiles, a pytest test.

Starting a simulator costs more than most cases do. So the selected cases of a module share one for each
profile, with a reset between them, and each pytest test looks up its own verdict.
"""

import fcntl
import os
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cocotb
import pytest

from mrc_rtl import config
from mrclab.cosim.build import run_cocotb, simulator
from mrclab.cosim.launch import LOG
from mrclab.errors import LabError
from tests.rtl.benches.bench import Bench

_FPGA = config.PROFILES["fpga"]
_JUMBO = replace(_FPGA.config, mtu=8192, tx_buffer=32768, rx_buffer=32768)
PROFILES = config.PROFILES | {"jumbo": replace(_FPGA, config=_JUMBO)}

FPGA = ("fpga",)
LARGE = ("100g",)
"""The quickest with eight ports, explicit EVs and an MPR above 1."""
BOTH = FPGA + LARGE
EVERY = (*BOTH, "400g", "800g")
"""For what depends on the width of the datapath."""
JUMBO = ("jumbo",)

_CASES: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)


def case(*, profiles: tuple[str, ...] = BOTH, **options: float) -> Callable:
    """`options` go to `Bench`. BENCH_SEED in the environment draws other stalls, data and orders."""

    def register(body: Callable[[Bench], Awaitable[None]]) -> object:
        name = body.__name__
        _CASES[body.__module__][name] = profiles
        if name not in os.environ.get("BENCH_CASES", "").split():
            return body

        async def test(dut: object) -> None:
            bench = Bench(dut, PROFILES[os.environ["BENCH_PROFILE"]], f"{name} {_seed()}", **options)
            await bench.start()
            await body(bench)
            await bench.finish()

        test.__module__, test.__name__, test.__qualname__ = body.__module__, name, name
        return cocotb.test(test)

    return register


def run_each(module: str) -> Callable:
    """The pytest function for the cases that the module has defined so far."""
    cases = _CASES[module]

    @pytest.mark.parametrize(
        ("profile", "name"),
        [(profile, name) for profile in PROFILES for name in cases if profile in cases[name]],
    )
    def test(profile: str, name: str, request: pytest.FixtureRequest, tmp_path_factory) -> None:
        siblings = (item for item in request.session.items if item.path == request.path)
        chosen = [item.callspec.params for item in siblings if hasattr(item, "callspec")]
        names = [each["name"] for each in chosen if each["profile"] == profile]
        root = tmp_path_factory.getbasetemp()
        directory = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / f"{module}-{profile}"
        _run_once(module, profile, names, directory)

        if not _passed(directory / "results.xml", name):
            log = (directory / LOG).read_text(errors="replace")
            own = re.search(rf"running \S*\.{name} .*?(?=^[^\n]* running |\*{{20}})", log, re.S | re.M)
            pytest.fail(own[0] if own else log, pytrace=False)

    return test


def _seed() -> int:
    return int(os.environ.get("BENCH_SEED", "1"))


def _run_once(module: str, profile: str, names: list[str], directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (directory / LOG).exists():
            return
        env = {
            "BENCH_PROFILE": profile,
            "BENCH_CASES": " ".join(names),
            "COCOTB_REWRITE_ASSERTION_FILES": "benches/*.py",
        }
        executable = simulator(PROFILES[profile].config, coverage="BENCH_COVERAGE" in os.environ)
        try:
            run_cocotb(executable, module, directory=directory, env=env, seed=_seed())
        except LabError:
            return  # every case without a verdict of success fails with its part of the log


def _passed(verdicts: Path, name: str) -> bool:
    if not verdicts.is_file():
        return False
    ran = ElementTree.parse(verdicts).find(f".//testcase[@name='{name}']")
    return ran is not None and not any(child.tag in ("failure", "error", "skipped") for child in ran)
