"""The one way from a scenario to a directory of results, for the commands and for Python."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mrclab import backends, report
from mrclab.api.memory import check_memory
from mrclab.errors import ResourceError, shortage
from mrclab.experiment.interruption import ctrl_c
from mrclab.experiment.options import RunOptions
from mrclab.progress import Notes, Progress
from mrclab.report.analysis.run import Run
from mrclab.results import Results, names
from mrclab.results.output import OutputDirectory
from mrclab.scenario import Scenario

_CAPTURES = names.CAPTURE(names.ANY_HOST)


@contextmanager
def claimed(options: RunOptions) -> Iterator[OutputDirectory]:
    """Hold `options.out` for one run. It is refused at once if a user's file is in that run's way."""
    patterns = [_CAPTURES] * options.pcap + [names.WAVES(names.ANY_HOST)] * options.waves
    patterns += [names.TELEMETRY, names.REPORT]
    patterns += [names.ENDPOINT_LOG(options.dut)] * bool(options.endpoint)
    with OutputDirectory.claim(options.out, patterns) as directory:
        yield directory


@ctrl_c.scope()
def run_in(
    directory: OutputDirectory, scenario: Scenario, options: RunOptions, progress: Progress
) -> tuple[Results, list[str]]:
    """Run in a directory that has been claimed, and publish. Also returns the names of the files."""
    staging = directory.staging
    try:
        results = backends.run(scenario, replace(options, out=staging), progress)
        # The kernel marks a capture that met a full disk. The others' room is better given to the results.
        if any(staging.glob(names.CUT_CAPTURES)):
            directory.leave_out(f"{_CAPTURES}*")
        lack = stage_extras(directory, scenario, results)
        files = directory.publish(results)
    except BaseException:
        if staging.is_dir() and any(staging.iterdir()):
            progress.say(f"What this run had written is in {staging}")
        raise
    if asked_for := [name for name in directory.left_out if name not in (names.TELEMETRY, names.REPORT)]:
        raise ResourceError(
            f"no room on the disk for {'the captures' if '.pcapng' in asked_for[0] else asked_for[0]}. "
            f"The results are kept in {directory.path}"
        )
    if directory.left_out:
        lack = _lack(results, files, "no room on the disk")
    if lack:
        progress.say(lack)
    return results, files


def run_and_publish(scenario: Scenario, options: RunOptions, progress: Progress) -> tuple[Results, list[str]]:
    """Both steps. `options.out` is the user's directory, and need not exist."""
    check_memory(scenario)
    with claimed(options) as directory:
        return run_in(directory, scenario, options, progress)


def stage_extras(
    directory: OutputDirectory, scenario: Scenario, results: Results, shared_scripts: str | None = None
) -> str:
    """Write the telemetry and the report, which the results can do without. Returns what to say if not."""
    path, notes = directory.staging / names.TELEMETRY, Notes()
    try:
        if results.recording:
            results.recording.write(path)
    except (OSError, MemoryError) as error:
        path.unlink(missing_ok=True)
        notes.say(f"The results are kept, but there is no {names.TELEMETRY}: {error!r}")
    report.write_run(Run(scenario, results), directory, notes, shared_scripts)
    if named := shortage(said := "\n".join(notes.lines)):
        return _lack(results, [file.name for file in directory.staging.iterdir()], str(named).split(":")[0])
    return said


def _lack(results: Results, files: list[str], why: str) -> str:
    missing = [
        name for name in [names.TELEMETRY] * bool(results.recording) + [names.REPORT] if name not in files
    ]
    return f"The results are kept, but not {' or '.join(missing)}: {why}"
