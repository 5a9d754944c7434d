"""Runs a scenario on switches that are processes, with our own NICs or with a program in one's place."""

from mrclab.backends.mininet import endpoint
from mrclab.backends.mininet.engine import MininetEngine
from mrclab.experiment.experiment import run_on
from mrclab.experiment.options import RunOptions
from mrclab.progress import Progress
from mrclab.results import Results
from mrclab.scenario import Scenario


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    if options.endpoint is not None:
        return endpoint.run(scenario, options, progress)
    return run_on(MininetEngine(scenario, options, progress), progress, options.captures)
