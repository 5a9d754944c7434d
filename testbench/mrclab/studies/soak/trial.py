"""Runs one drawn scenario as `mrclab run` would."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mrc_rtl.config import NicConfig
from mrclab import backends
from mrclab.build.cache import OnBuild
from mrclab.experiment.options import RunOptions
from mrclab.experiment.tuning import tune
from mrclab.kernel import NicModel
from mrclab.kernel.native import build_library
from mrclab.progress import Silent
from mrclab.report import summary
from mrclab.studies.soak.draw import draw
from mrclab.studies.soak.features import firings
from mrclab.studies.soak.files import parsed
from mrclab.studies.soak.limits import Limits
from mrclab.translator import SwitchProgram


@dataclass(frozen=True)
class Trial:
    number: int
    reasons: list[str]
    """Why it failed; none if it passed."""
    fired: dict[str, int] = field(default_factory=dict)
    broke: bool = False
    """It has no verdict, because mrclab itself failed."""


def build(seed: int, numbers: Iterable[int], on_build: OnBuild) -> None:
    """Where the user can see it. Each process then finds it all in the cache."""
    build_library(on_build)
    SwitchProgram.load(on_build)
    configs: dict[NicConfig, None] = {}
    for number in numbers:
        with parsed(draw(seed, number)) as scenario:
            tune(scenario, on_build)
            configs[scenario.nic_config] = None
    for config in configs:
        NicModel.build(config, on_build)


def try_one(seed: int, number: int) -> Trial:
    with parsed(draw(seed, number)) as scenario:
        try:
            results = backends.run(scenario, RunOptions(threads=1), Silent())
        except Exception as error:  # such as a burst that breaks AXI's rules: the next scenario may be fine
            return Trial(number, [f"{type(error).__name__}: {error}"], broke=True)
        if not results.complete:
            raise KeyboardInterrupt
        reasons = summary.reasons(results) or list(Limits(scenario, results).breaches())
        return Trial(number, reasons, firings(scenario, results))
