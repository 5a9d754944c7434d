"""report.html: one file, with no scripts and nothing to fetch (docs/report.md).

A report comes after the work of a run, so no failure in it may cost the results.
"""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mrclab.analysis.run import Run
from mrclab.errors import InputError, shortage
from mrclab.output import OutputDirectory
from mrclab.progress import Progress
from mrclab.terminal import plain

if TYPE_CHECKING:
    from mrclab.sweep.table import SweepTable

FILE = "report.html"


def write_run(run: Run, directory: OutputDirectory, progress: Progress) -> None:
    """Into the staging directory, to be published with the results."""
    with _dispensable(directory.staging / FILE, progress):
        from mrclab.report.of_run import run_page

        run_page(run, plain(directory.path.resolve().name)).write(directory.staging / FILE)


def write_sweep(table: "SweepTable", directory: OutputDirectory, progress: Progress) -> None:
    """Into the staging directory, to be published with the table."""
    with _dispensable(directory.staging / FILE, progress):
        from mrclab.report.of_sweep import sweep_page

        sweep_page(table, plain(directory.path.resolve().name)).write(directory.staging / FILE)


def publish_comparison(
    runs: Mapping[str, Run], directory: OutputDirectory, progress: Progress
) -> Path | None:
    """`directory` has been claimed for `FILE`. Returns the page's path, if there is one."""
    with _dispensable(directory.staging / FILE, progress):
        from mrclab.report.of_comparison import comparison_page

        directory.publish(comparison_page(runs, plain(directory.path.resolve().name)))
        return directory.path / FILE
    return None


@contextmanager
def _dispensable(partial: Path, progress: Progress) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        partial.unlink(missing_ok=True)
        if isinstance(error, KeyboardInterrupt):
            reason = "writing it was interrupted"
        elif named := shortage(error):
            reason = str(named)
        elif isinstance(error, OSError | InputError):
            reason = str(error)
        else:
            reason = f"this is a fault in mrclab itself\n{traceback.format_exc()}"
        progress.say(f"The results are kept, but there is no new {FILE}: {reason}")
