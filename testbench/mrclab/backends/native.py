"""Every NIC is a Verilated model that the kernel clocks, and every switch the translated program."""

from mrclab.experiment.engine import Engine
from mrclab.experiment.experiment import run_on
from mrclab.experiment.options import RunOptions
from mrclab.progress import Progress
from mrclab.results import Results
from mrclab.scenario import Scenario


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    return run_on(Engine(scenario, options.threads, progress.building), progress, options.captures)
