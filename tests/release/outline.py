"""What `stats` and `export` print of the stored runs, in brief.

Run under the release, this wrote stored/printed.json.
"""

import csv
import json
from collections import defaultdict
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from mrclab.cli import app

STORED = Path(__file__).parent / "stored"
TRANSFERS = {"mixed": ("bulk", "load.9", "sync"), "roce": ("incast.0",)}
VIEWS = ("", "--host h1", "--by path", "--by plane", "--by link", "--by flow")
TABLES = ("flows", "evs", "qps", "ports", "queues", "progress", "mishaps")


def printed(command):
    """Its second word names a stored run."""
    verb, run, *options = command.split()
    done = CliRunner().invoke(app, [verb, str(STORED / run), *options])
    assert done.exit_code == 0, done.output or done.exception
    return done.stdout


def key_paths(data, above=""):
    if isinstance(data, list):
        return {path for each in data for path in key_paths(each, above)}
    if isinstance(data, dict):
        below = (key_paths(value, f"{above}{key}.") for key, value in data.items())
        return {above + key for key in data}.union(*below)
    return set()


def outline(command):
    """The keys of JSON; each column of CSV in brief; each metric's labels and its sum."""
    text = printed(command)
    if command.startswith("stats"):
        return dict.fromkeys(sorted(key_paths(json.loads(text))))
    if "prometheus" in command:
        metrics = defaultdict(list)
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                metrics[f"{sample.name}{{{','.join(sorted(sample.labels))}}}"].append(sample.value)
        return {name: _brief(values) for name, values in metrics.items()}
    headings, *rows = csv.reader(text.splitlines())
    return {name: _brief([row[place] for row in rows if row[place]]) for place, name in enumerate(headings)}


def _brief(cells):
    try:
        return f"{len(cells)} that sum to {sum(map(float, cells)):.9g}"
    except ValueError:
        return f"{len(cells)} from {min(cells)} to {max(cells)}"


def _commands():
    for run, transfers in TRANSFERS.items():
        views = (*VIEWS, *(f"--flow {each}" for each in transfers))
        yield from (f"stats {run} --json {view}".strip() for view in views)
        yield from (f"export {run} {what}" for what in (*TABLES, "prometheus"))
    yield from ("export mixed evs --host h0", "export mixed prometheus --at 50us")


if __name__ == "__main__":
    lines = (f"{json.dumps(command)}: {json.dumps(outline(command))}" for command in _commands())
    (STORED / "printed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
