"""Has a NIC compiled for the branches that it really takes, where a run is long enough to repay that."""

import os
from functools import partial

from mrclab.build.cache import OnBuild
from mrclab.errors import InputError
from mrclab.experiment.engine import Engine
from mrclab.experiment.experiment import run_on
from mrclab.kernel import NicModel
from mrclab.nic.plugins import KINDS
from mrclab.progress import Silent
from mrclab.scenario import Scenario, parse
from mrclab.scenario.hardware import Hardware
from mrclab.scenario.units import S

_LONG_RUN_BYTES = 10**9
_BEATS = 40_000
"""Of a rehearsal's flow."""


def tune(scenario: Scenario, on_build: OnBuild | None) -> None:
    """Every later run finds those NICs in the cache, however short it is."""
    choice = os.environ.get("MRCLAB_TUNE") or str(int(_is_long(scenario)))
    if choice not in ("0", "1"):
        raise InputError(f"MRCLAB_TUNE is {choice!r}. It can be 1 for always, 0 for never, or unset.")
    for hardware in scenario.hardware.in_use if choice == "1" else ():
        if any(getattr(hardware.nic, kind) for kind in KINDS):
            continue
        try:
            rehearsal = _rehearsal(scenario, hardware)
        except InputError:  # it cannot run with default settings, which is no reason to stop
            continue
        NicModel.tune(hardware.config, partial(_rehearse, rehearsal), on_build)


def _is_long(scenario: Scenario) -> bool:
    most_bytes = scenario.moved_bytes
    if scenario.stop_ps is not None:
        rate_bps = scenario.topology.hosts * scenario.fabric.host_rate_bps
        most_bytes = min(most_bytes, rate_bps * scenario.stop_ps // (8 * S))
    return most_bytes >= _LONG_RUN_BYTES


def _rehearsal(scenario: Scenario, hardware: Hardware) -> Scenario:
    """Two such NICs write to each other. It has nothing of the run's own that could be long or costly."""
    fabric, size = scenario.fabric, _BEATS * hardware.config.beat_bytes
    return parse(
        {
            "fabric": {
                **{"planes": fabric.planes, "leaves": 2, "spines": 2, "hosts_per_leaf": 1},
                "link_rate": f"{fabric.link_rate_bps}bps",
            },
            "nic": hardware.nic.model_dump(mode="json", by_alias=True),
            "traffic": [{"pattern": "shift", "by": 1, "size": size}],
        }
    )


def _rehearse(rehearsal: Scenario, model: NicModel) -> None:
    if not run_on(Engine(rehearsal, 1, model=model), Silent()).complete:
        raise KeyboardInterrupt
