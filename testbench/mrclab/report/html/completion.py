"""The distributions of completion times and of slowdowns."""

from collections.abc import Iterator, Mapping, Sequence

from mrclab.report import tables
from mrclab.report.analysis.run import Transfer
from mrclab.report.html import charts
from mrclab.report.html.charts import Figure
from mrclab.results import FlowResult


def completion_figures(groups: Mapping[str, Sequence[Transfer]]) -> Iterator[Figure]:
    """A curve for each group."""
    failed = any(not each.result.ok for own in groups.values() for each in own)
    times, slowdowns = {}, {}
    for name, own in groups.items():
        results = [each.result for each in own]
        times[name] = [tables.duration(each) or 0 for each in results if each.ok], len(own)
        flows = [each for each in results if isinstance(each, FlowResult) and not each.warm_up]
        slowdowns[name] = [each.slowdown for each in flows if each.slowdown], len(flows)
    for title, label, curves, note in (
        ("Completion times", "From posting to completion (µs)", times, ""),
        ("Slowdowns", "Slowdown", slowdowns, "A flow's time over what it would take on an empty fabric. "),
    ):
        if any(values for values, _ in curves.values()):
            note += "What failed keeps a curve below 100 %." * failed
            yield Figure(title, "hosts", [charts.distribution(label, curves)], note=note)
