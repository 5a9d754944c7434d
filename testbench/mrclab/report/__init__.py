"""report.html: one file, with nothing to fetch (docs/report.md).

A report comes after the work of a run, so no failure in it may cost the results.
"""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mrclab.errors import InputError, shortage
from mrclab.progress import Progress
from mrclab.report.analysis.run import Run
from mrclab.results.names import POINT, REPORT
from mrclab.results.output import OutputDirectory, Summary
from mrclab.terminal import plain


def write(page: Callable[[str], Summary], directory: OutputDirectory, progress: Progress) -> None:
    """Into the staging directory, to be published with the results. `page` is given its title."""
    with _dispensable(directory.staging / REPORT, progress):
        page(plain(directory.path.resolve().name)).write(directory.staging / REPORT)


def write_run(
    run: Run, directory: OutputDirectory, progress: Progress, shared_scripts: str | None = None
) -> None:
    def page(name: str) -> Summary:
        from mrclab.report.html.of_run import run_page

        return replace(run_page(run, name), shared_scripts=shared_scripts)

    write(page, directory, progress)


def publish_run(path: Path) -> Path:
    """The report of a stored run, beside its results. Here it is what was asked for, so a failure is one."""
    from mrclab.report.analysis.stored import read_run
    from mrclab.report.html.of_run import run_page

    run, home = read_run(path), path if path.is_dir() else path.parent
    page = run_page(run, plain(home.resolve().name))
    if (home / POINT).exists():  # all of a sweep's point is ours, and it keeps no list
        page.write(home / REPORT)
    else:
        with OutputDirectory.claim(home, summary=REPORT) as directory:
            directory.publish(page)
    return home / REPORT


def publish_comparison(
    runs: Mapping[str, Run], directory: OutputDirectory, progress: Progress
) -> Path | None:
    """`directory` has been claimed for `REPORT`. Returns the page's path, if there is one."""
    with _dispensable(directory.staging / REPORT, progress):
        from mrclab.report.html.of_comparison import comparison_page

        directory.publish(comparison_page(runs, plain(directory.path.resolve().name)))
        return directory.path / REPORT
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
        progress.say(f"The results are kept, but there is no new {REPORT}: {reason}")
