"""`mrclab bench`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.cli import bench_flags as flags
from mrclab.cli import streams
from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError
from mrclab.experiment.options import RunOptions

if TYPE_CHECKING:
    from mrclab.studies.bench.sweep import Test

bench = typer.Typer(no_args_is_help=True)
app.add_typer(bench, name="bench", help="Sweep sizes, and print the columns of nccl-tests or perftest.")

_COLLECTIVES = {
    "all_reduce": "Every rank gets the sum.",
    "reduce_scatter": "Each rank gets one block of the sum.",
    "all_gather": "Every rank gets the blocks of all.",
    "all_to_all": "Each rank sends a block to every other.",
    "broadcast": "The first rank's array goes to all.",
    "send_receive": "Each rank sends to the next.",
}
_COLUMNS = (
    "There is one set of columns, since in place would take the same time. time runs from the first rank's "
    "start to the last rank's end, over the iterations. algbw is size over time, and busbw scales it by the "
    "collective's bus factor. Both are in GB/s here, and in Gb/s in results.json. These flags of nccl-tests "
    "are accepted too, with these values only: -g 1, -t 1, -c 1, -d float, -o sum, -r 0 and -m 1."
)
_FABRIC, _SIZES = "Fabric", "Sizes"

Size = Annotated[
    str | None, typer.Option("--size", "-s", metavar="SIZE", help="Only this size.", rich_help_panel=_SIZES)
]
Least = Annotated[
    str,
    typer.Option(
        "--min",
        "--minbytes",
        "-b",
        metavar="SIZE",
        help="The first size. K, M and G alone are powers of 2.",
        rich_help_panel=_SIZES,
    ),
]
Most = Annotated[
    str,
    typer.Option(
        "--max",
        "--maxbytes",
        "-e",
        metavar="SIZE",
        help="The largest size. There are at most 256 sizes.",
        rich_help_panel=_SIZES,
    ),
]
Factor = Annotated[
    int,
    typer.Option(
        "--factor",
        "--stepfactor",
        "-f",
        min=1,
        metavar="N",
        help="The factor from one size to the next.",
        rich_help_panel=_SIZES,
    ),
]
Step = Annotated[
    str,
    typer.Option(
        "--stepbytes",
        "-i",
        metavar="SIZE",
        help="With -f 1, what is added from one size to the next.",
        rich_help_panel=_SIZES,
    ),
]
Iterations = Annotated[
    int, typer.Option("--iters", "-n", min=1, max=10_000, metavar="N", help="Iterations of each size.")
]
Qps = Annotated[
    int,
    typer.Option(
        "--qps",
        "--qp",
        "-q",
        min=1,
        max=256,
        metavar="N",
        help="QPs for each peer. In write_bw, each sends -n whole messages.",
    ),
]
File = Annotated[
    Path | None,
    typer.Option(
        "--scenario",
        metavar="FILE",
        help="Take all but the traffic from this scenario, so its faults too.",
        show_default="4 hosts on 2 leaves, 4 x 100G",
        rich_help_panel=_FABRIC,
    ),
]
Variant = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of that scenario's variants.", rich_help_panel=_FABRIC)
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="As for run. Repeatable.", rich_help_panel=_FABRIC),
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="As for run.", rich_help_panel=_FABRIC)]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the results, in DIR/BYTES/results.json.")]
Threads = Annotated[
    int | None,
    typer.Option(
        min=1, max=1024, metavar="N", help="Threads of the simulation. Results do not depend on it."
    ),
]
Sender = Annotated[str, typer.Option("--from", metavar="HOST", help="The sender.")]
Receiver = Annotated[
    str | None, typer.Option("--to", metavar="HOST", help="The receiver.", show_default="the last host")
]


def collective(
    context: typer.Context,
    size: Size = None,
    least: Least = "1K",
    most: Most = "4M",
    factor: Factor = 4,
    step: Step = "1M",
    iterations: Iterations = 1,
    warmup: Annotated[
        int,
        typer.Option(
            "--warmup",
            "--warmup_iters",
            "-w",
            min=0,
            max=10_000,
            metavar="N",
            help="Iterations that come first and are not timed.",
        ),
    ] = 0,
    ranks: Annotated[
        int | None,
        typer.Option(
            min=2,
            metavar="N",
            help="Use so many hosts, from each leaf in turn, so that neighbours meet through the spines.",
            show_default="all",
        ),
    ] = None,
    hosts: Annotated[
        str | None, typer.Option(metavar="h0,h1,...", help="Or use these hosts, in this order.")
    ] = None,
    algorithm: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The algorithm of all_reduce: ring, halving_doubling or hierarchical."
        ),
    ] = None,
    chunk: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The largest write.", show_default="32 packets")
    ] = None,
    qps: Qps = 1,
    scenario: File = None,
    variant: Variant = None,
    overrides: Overrides = None,
    seed: Seed = None,
    out: Out = None,
    threads: Threads = None,
    _gpus: flags.Gpus = None,
    _rank_threads: flags.RankThreads = None,
    _check: flags.Check = None,
    _datatype: flags.Datatype = None,
    _reduction: flags.Reduction = None,
    _root: flags.Root = None,
    _aggregated: flags.Aggregated = None,
) -> None:
    with exit_status():
        from mrc_host.collectives import Collective
        from mrclab.studies.bench.nccl import CollectiveTest
        from mrclab.studies.bench.sweep import size_of

        if ranks and hosts:
            raise InputError("give --ranks or --hosts, and not both")
        test = CollectiveTest(
            collective=Collective(context.command.name or ""),
            ranks=ranks,
            hosts=None if hosts is None else hosts.split(","),
            algorithm=algorithm,
            chunk_bytes=None if chunk is None else size_of(chunk, "--chunk"),
            qps=qps,
            iterations=iterations,
            warmup=warmup,
        )
        ok = _sweep(
            test, _sizes(size, least, most, factor, step), scenario, variant, overrides, seed, out, threads
        )
    raise typer.Exit(0 if ok else 1)


for _name, _help in _COLLECTIVES.items():
    bench.command(_name, help=_help, epilog=_COLUMNS)(collective)


@bench.command("write_bw")
def write_bw(
    size: Size = None,
    least: Least = "64",
    most: Most = "64K",
    factor: Factor = 4,
    step: Step = "1M",
    iterations: Iterations = 1000,
    qps: Qps = 1,
    depth: Annotated[
        int, typer.Option("--tx-depth", "-t", min=1, max=4096, metavar="N", help="Writes posted on each QP.")
    ] = 128,
    sender: Sender = "h0",
    receiver: Receiver = None,
    scenario: File = None,
    variant: Variant = None,
    overrides: Overrides = None,
    seed: Seed = None,
    out: Out = None,
    threads: Threads = None,
    _connection: flags.Connection = None,
    _post_list: flags.PostList = None,
    _always_so: flags.AlwaysSo = False,
) -> None:
    """The bandwidth of writes from one host to another.

    The columns are those of ib_write_bw --report_gbits. The average runs from the first post to the last
    completion, and the peak is the best such rate of consecutive messages. A QP has at most nic.requests
    writes on the wire, so small ones need -q to fill a link.

    These flags of perftest are accepted too, with these values only: -c RC, -l 1, -F and --report_gbits.
    """
    with exit_status():
        from mrclab.studies.bench.perftest import WriteBandwidth

        test = WriteBandwidth(
            source=sender, destination=receiver, iterations=iterations, qps=qps, depth=depth
        )
        ok = _sweep(
            test, _sizes(size, least, most, factor, step), scenario, variant, overrides, seed, out, threads
        )
    raise typer.Exit(0 if ok else 1)


@bench.command("write_lat")
def write_lat(
    size: Size = None,
    least: Least = "2",
    most: Most = "32K",
    factor: Factor = 4,
    step: Step = "1M",
    iterations: Iterations = 100,
    sender: Sender = "h0",
    receiver: Receiver = None,
    scenario: File = None,
    variant: Variant = None,
    overrides: Overrides = None,
    seed: Seed = None,
    out: Out = None,
    threads: Threads = None,
    _qps: flags.OneQp = None,
    _depth: flags.OneDeep = None,
    _connection: flags.Connection = None,
    _post_list: flags.PostList = None,
    _always_so: flags.AlwaysSo = False,
) -> None:
    """The one-way latency of writes, one at a time.

    The columns are those of ib_write_lat, which halves a ping-pong. Here each write is timed from its post
    until its last byte is in memory.

    These flags of perftest are accepted too, with these values only: -q 1, -t 1, -c RC, -l 1, -F and
    --report_gbits.
    """
    with exit_status():
        from mrclab.studies.bench.perftest import WriteLatency

        test = WriteLatency(source=sender, destination=receiver, iterations=iterations)
        ok = _sweep(
            test, _sizes(size, least, most, factor, step), scenario, variant, overrides, seed, out, threads
        )
    raise typer.Exit(0 if ok else 1)


def _sizes(size: str | None, least: str, most: str, factor: int, step: str) -> list[int]:
    from mrclab.studies.bench.sweep import size_of, sizes_between

    if size is not None:
        return [size_of(size, "--size")]
    return sizes_between(
        size_of(least, "--min"), size_of(most, "--max"), factor, size_of(step, "--stepbytes")
    )


def _sweep(
    test: "Test",
    sizes: list[int],
    file: Path | None,
    variant: str | None,
    overrides: list[str] | None,
    seed: int | None,
    out: Path | None,
    threads: int | None,
) -> bool:
    """Print each row as soon as it is known. True if all traffic was delivered and verified."""
    from mrclab import backends, progress
    from mrclab.api.memory import check_memory
    from mrclab.experiment.interruption import ctrl_c
    from mrclab.report import summary
    from mrclab.results.output import OutputDirectory
    from mrclab.studies.bench import sweep

    def say(*lines: str) -> None:
        print(*lines, sep="\n", flush=True)

    scenarios = sweep.scenarios_of(test, sweep.source_of(file, overrides or (), seed), variant, sizes)
    for scenario in scenarios:
        check_memory(scenario)
    runs = []
    with ExitStack() as stack:
        kept = {size: stack.enter_context(OutputDirectory.claim(out / str(size))) for size in sizes if out}
        say(*test.header(scenarios[0]))
        errors = streams.console(stderr=True)
        for size, scenario in zip(sizes, scenarios, strict=True):
            with ctrl_c.scope():
                with progress.shown_on(errors) as shown:
                    # Lines of progress would break up the table, where both go to one file.
                    quiet = shown if errors.is_interactive else sweep.OnlyBuilds(shown)
                    runs.append(backends.run(scenario, RunOptions(out=Path(), threads=threads), quiet))
                say(test.row(runs[-1]))
                if size in kept:
                    kept[size].publish(runs[-1])
            for reason in summary.reasons(runs[-1]):
                print(f"FAILED at {size:,} bytes: {reason}", file=sys.stderr)
            if not runs[-1].complete:
                raise KeyboardInterrupt
    say(*test.footer(runs))
    return all(each.ok for each in runs)
