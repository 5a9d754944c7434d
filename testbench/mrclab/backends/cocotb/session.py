"""The cocotb test that runs a scenario. Its mailbox is the working directory."""

from pathlib import Path
from typing import Any

import cocotb
from cocotb.task import bridge

from mrclab.backends.cocotb.engine import CocotbEngine
from mrclab.backends.cocotb.mailbox import Job, Mailbox
from mrclab.errors import InputError, MissingToolError
from mrclab.experiment.experiment import run_on
from mrclab.progress import Silent
from mrclab.results import Results


class _Relay(Silent):
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox

    def running(self, done_bytes: int, total_bytes: int, sim_ps: int) -> None:
        self._mailbox.put("progress", (done_bytes, total_bytes, sim_ps))


@cocotb.test()
async def scenario(dut: Any) -> None:
    mailbox = Mailbox(Path.cwd())
    try:
        # An experiment blocks while time passes, so it gets a thread that takes turns with the simulator.
        mailbox.put("outcome", await bridge(_run)(dut, mailbox))
    except (InputError, MissingToolError) as error:
        # These keep their exit status, and need no log.
        mailbox.put("outcome", error)


def _run(dut: Any, mailbox: Mailbox) -> Results:
    job: Job = mailbox.get("job")
    engine = CocotbEngine(job, dut)
    if engine.design_of(job.options.dut).digest != job.digest:
        engine.close()
        raise InputError("The NIC's source changed while its simulator was being built. Run this again.")
    return run_on(engine, _Relay(mailbox), job.options.captures)
