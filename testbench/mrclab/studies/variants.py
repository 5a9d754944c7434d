"""A comparison: each of a scenario's variants once, or as a sweep with several seeds."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from mrclab import report
from mrclab.api import runs as api
from mrclab.api.memory import check_memory
from mrclab.errors import InputError
from mrclab.experiment.options import RunOptions
from mrclab.progress import Progress
from mrclab.report.analysis.run import Run
from mrclab.results import Results, names
from mrclab.results.output import OutputDirectory
from mrclab.scenario import Scenario
from mrclab.scenario.loader import Source
from mrclab.studies.stored.directory import VARIANTS
from mrclab.studies.sweep.grid import VARIANT, Grid


def chosen(source: Source, only: Sequence[str]) -> list[str]:
    if variants := list(dict.fromkeys(only or source.variants())):
        return variants
    raise InputError(
        "there is nothing to compare. Give the scenario a section such as "
        "'variants: {plain: {}, small: {transport.mtu: 1024}}'"
    )


def checked(source: Source, variants: Sequence[str]) -> dict[str, Scenario]:
    scenarios = {name: source.scenario(name) for name in variants}
    for each in scenarios.values():
        check_memory(each)
    return scenarios


def over_seeds(variants: list[str], seed: int | None, seeds: str) -> Grid:
    if seed is not None:
        raise InputError("--seed and --seeds exclude each other")
    return Grid.of([(VARIANT, variants)], seeds)


def run_each(
    scenarios: Mapping[str, Scenario], out: Path, progress: Progress, threads: int | None, pcap: bool = False
) -> tuple[dict[str, Results], Path | None]:
    """One after another, until Ctrl-C cuts one short. Also returns the path of their page."""
    results: dict[str, Results] = {}
    options = {name: RunOptions(out=out / name, threads=threads, pcap=pcap) for name in scenarios}
    with ExitStack() as stack:
        directories = {name: stack.enter_context(api.claimed(each)) for name, each in options.items()}
        common = stack.enter_context(OutputDirectory.claim(out, summary=names.REPORT))
        for place, (name, directory) in enumerate(directories.items(), start=1):
            progress.say(f"Variant {name}, {place} of {len(scenarios)}")
            results[name], _ = api.run_in(directory, scenarios[name], options[name], progress)
            with suppress(OSError):  # a full disk must not cost the table
                (out / VARIANTS).write_text(json.dumps({each: each in results for each in scenarios}))
            if not results[name].complete:
                break
        runs = {name: Run(scenarios[name], each) for name, each in results.items()}
        return results, report.publish_comparison(runs, common, progress)
