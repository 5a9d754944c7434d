"""A sweep from its grid to its files, for the commands and for Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from mrclab import report
from mrclab.api.memory import check_memory, shared_bytes
from mrclab.build.toolchain import usable_cores
from mrclab.errors import InputError, LabError, MissingToolError, shortages_named
from mrclab.progress import Notes, Progress
from mrclab.results import names
from mrclab.results.output import OutputDirectory
from mrclab.scenario import Scenario
from mrclab.scenario.loader import Source
from mrclab.studies.sweep.campaign import Campaign
from mrclab.studies.sweep.grid import VARIANT, Grid
from mrclab.studies.sweep.local import run_here
from mrclab.studies.sweep.page import sweep_page
from mrclab.studies.sweep.table import SweepTable

Sources = Callable[[Sequence[str], int | None], Source]
"""The user's scenario, with further overrides and a seed."""


@dataclass(frozen=True)
class Swept:
    table: SweepTable
    files: list[str]
    ending: BaseException | None
    """What has cut it short. The caller raises it, once it has shown the table."""


class Sweep:
    def __init__(
        self,
        grid: Grid,
        sources: Sources,
        variant: str | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        wait_s: int = 600,
    ) -> None:
        """Checks every point, and writes nothing."""
        if not grid.axes and grid.seeds == [None]:
            raise InputError("there is nothing to sweep. Add --vary transport.mtu=1024,4096 or --seeds 1-5")
        if variant is not None and VARIANT in grid.axes:
            raise InputError("--variant and --vary variant exclude each other")
        if scheduler is not None and (workers or not scheduler.strip()):
            raise InputError("--scheduler takes an address such as tcp://HOST:8786, and no --workers")
        needs = {1}

        def read(varied: Sequence[str], seed: int | None, own_variant: str | None) -> Scenario:
            scenario = sources(varied, seed).scenario(own_variant or variant)
            if scheduler is None:
                needs.add(check_memory(scenario))
            return scenario

        self._axes, self._points = grid.axes, grid.points(read)
        if scheduler is not None and not find_spec("distributed"):
            raise MissingToolError(
                "Dask is missing. Install mrclab's extra 'sweep', as `scripts/run sweep --scheduler` does: "
                "in mrclab's checkout, pip install '.[sweep]'."
            )
        self._workers = workers or max(1, min(usable_cores(), shared_bytes() // max(needs)))
        self._scheduler, self._wait_s = scheduler, wait_s

    def run(self, out: Path, progress: Progress) -> Swept:
        ending: BaseException | None = None
        with OutputDirectory.claim(out, [names.REPORT], summary=names.SWEEP) as directory:
            campaign = Campaign(self._points, out, progress)
            if self._scheduler is None:
                place = partial(run_here, workers=self._workers, scratch=directory.staging)
            else:
                from mrclab.studies.sweep.dispatch import run_on_cluster

                place = partial(
                    run_on_cluster, address=self._scheduler, wait_s=self._wait_s, progress=progress
                )
            try:
                with shortages_named():
                    campaign.run(place)
            except (KeyboardInterrupt, LabError) as error:
                # An empty table is not worth the last sweep's.
                if not any(line.result for line in campaign.lines()):
                    raise
                ending = error
            table = SweepTable(self._axes, campaign.lines())
            report.write(partial(sweep_page, table), directory, notes := Notes())
            try:
                files = directory.publish(table)
            except InputError as error:  # the table is still shown
                return Swept(table, [], error)
            for line in notes.lines:
                progress.say(line)
        return Swept(table, files, ending)
