"""Command lines that were written for nccl-tests and perftest."""

import pytest
from typer.testing import CliRunner

from mrclab.cli import app


@pytest.fixture
def sizes(monkeypatch):
    swept = []
    monkeypatch.setattr("mrclab.cli.bench._sweep", lambda _, sizes, *rest: not swept.extend(sizes))
    return swept


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("write_lat -s 2 -q 1 -t 1 -c RC -l 1 -F", [2]),
        ("write_bw -s 64K --qp 1 --report_gbits -F", [65536]),
        ("all_reduce -b 1M -e 3M -f 1 -g 1 -t 1 -c 1 -d float -o sum -r 0 -m 1", [1 << 20, 2 << 20, 3 << 20]),
        ("broadcast --minbytes 8 --maxbytes 20 --stepfactor 1 -i 8", [8, 16]),
    ],
)
def test_their_defaults_are_taken(sizes, line, expected):
    assert (CliRunner().invoke(app, ["bench", *line.split()]).exit_code, sizes) == (0, expected)


@pytest.mark.parametrize(
    ("line", "says"),
    [("write_lat -q 2", "only be 1"), ("all_reduce -d half", "only be float"), ("write_bw -f 1 -i 1", "256")],
)
def test_other_values_are_refused(sizes, line, says):
    done = CliRunner().invoke(app, ["bench", *line.split()])
    assert (done.exit_code, sizes) == (2, [])
    assert says in done.stderr
