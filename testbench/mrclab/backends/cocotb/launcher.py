"""Builds what a run needs, starts its simulator and collects the outcome."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from mrclab.backends.cocotb.mailbox import Job, Mailbox
from mrclab.cosim.build import run_cocotb, simulator
from mrclab.cosim.interpreter import interpreter
from mrclab.errors import LabError
from mrclab.experiment.engine import Engine, Stopwatch
from mrclab.experiment.options import RunOptions
from mrclab.progress import Progress
from mrclab.results import Results, names
from mrclab.scenario import Scenario

_SESSION = "mrclab.backends.cocotb.session"


def run(scenario: Scenario, options: RunOptions, progress: Progress) -> Results:
    stopwatch = Stopwatch()
    interpreter(progress.building)  # if there is none, say so before minutes of building
    # Built here, where the user can see it. The simulator then finds it all in the cache.
    peers = Engine(scenario, 1, progress.building)
    peers.close()
    design = peers.design_of(options.dut)
    executable = simulator(design, waves=options.waves, on_build=progress.building)
    stopwatch.end_builds()

    out = options.out.absolute()
    directory = Path(tempfile.mkdtemp(prefix="cocotb-", dir=out))
    mailbox = Mailbox(directory)
    mailbox.put("job", Job(scenario, replace(options, out=out), stopwatch, design.digest))

    def show_progress() -> None:
        if state := mailbox.get("progress"):
            progress.running(*state)

    try:
        run_cocotb(
            executable,
            _SESSION,
            directory=directory,
            seed=scenario.seed,
            waves=out / names.WAVES(options.dut) if options.waves else None,
            meanwhile=show_progress,
        )
    except KeyboardInterrupt:
        shutil.rmtree(directory)
        raise
    # After a failure, the directory stays for the sake of cocotb's log.
    outcome: Results | LabError = mailbox.get("outcome")
    shutil.rmtree(directory)
    if isinstance(outcome, LabError):
        raise outcome
    return outcome
