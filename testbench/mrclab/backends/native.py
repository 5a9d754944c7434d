"""Every NIC is a compiled model that the kernel clocks, and every switch the translated program."""

from contextlib import closing

from mrclab.experiment.engine import Engine, Stopwatch
from mrclab.experiment.experiment import run_on
from mrclab.experiment.options import RunOptions
from mrclab.experiment.tuning import tune
from mrclab.programs.launch import Launcher
from mrclab.progress import Progress
from mrclab.results import Results
from mrclab.scenario import Scenario


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    stopwatch = Stopwatch()
    # First, so that a mistake in a program's command does not wait for the NIC's build.
    with closing(Launcher(scenario, options.out, progress.building)) as launcher:
        tune(scenario, progress.building)
        engine = Engine(scenario, options.threads, progress.building, stopwatch=stopwatch)
        return run_on(engine, progress, options.captures, launcher=launcher)
