"""Flags of nccl-tests and perftest for which `mrclab bench` has only those programs' default."""

from typing import Annotated, Any

import typer


def _only(default: str, why: str, *names: str) -> Any:
    def check(value: str | None) -> None:
        if value is not None and value.lower() != default.lower():
            raise typer.BadParameter(f"it can only be {default}: {why}")

    return typer.Option(*names, callback=check, hidden=True)


Gpus = Annotated[str | None, _only("1", "each host is one rank; see --ranks", "--ngpus", "-g")]
RankThreads = Annotated[str | None, _only("1", "each host is one rank; see --ranks", "--nthreads", "-t")]
Check = Annotated[str | None, _only("1", "every element is checked", "--check", "-c")]
Datatype = Annotated[str | None, _only("float", "the arrays are of float32", "--datatype", "-d")]
Reduction = Annotated[str | None, _only("sum", "no other reduction is timed", "--op", "-o")]
Root = Annotated[str | None, _only("0", "the root is the first of --hosts", "--root", "-r")]
Aggregated = Annotated[str | None, _only("1", "collectives are not grouped", "--agg_iters", "-m")]

OneQp = Annotated[str | None, _only("1", "writes are timed one at a time", "--qps", "--qp", "-q")]
OneDeep = Annotated[str | None, _only("1", "writes are timed one at a time", "--tx-depth", "-t")]
Connection = Annotated[str | None, _only("RC", "connections are reliable", "--connection", "-c")]
PostList = Annotated[str | None, _only("1", "writes are posted one by one", "--post_list", "-l")]
AlwaysSo = Annotated[bool, typer.Option("--report_gbits", "--CPU-freq", "-F", hidden=True)]
"""Rates are in Gb/s, and no CPU's clock is measured."""
