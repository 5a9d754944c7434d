"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from mrclab.errors import InputError, LabError, MissingToolError
from mrclab.options import Backend, RunOptions, SwitchKind

INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"mrclab {version('mrclab')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run MRC NICs, written in Amaranth, on a fabric of P4 switches."""


@app.command(
    epilog="Exit status: 0, all traffic was delivered and verified; 1, some was not; 2, bad input; "
    "3, a tool is missing; 4, a fault in mrclab itself; 130, interrupted."
)
def run(
    scenario: Annotated[
        Path, typer.Argument(metavar="SCENARIO", help="A YAML or JSON file, or the results.json of a run.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where results go.", show_default="runs/<scenario>")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Replace the scenario's seed.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Replace a key, as in traffic.0.size=1MB. Repeatable."
        ),
    ] = None,
    backend: Annotated[
        Backend,
        typer.Option(help="cocotb runs one NIC under cocotb. mininet runs BMv2 switches, and needs root."),
    ] = Backend.NATIVE,
    threads: Annotated[
        int | None, typer.Option(min=1, max=1024, metavar="N", help="Results do not depend on it.")
    ] = None,
    pcap: Annotated[bool, typer.Option("--pcap", help="Capture each host's frames in hN.pcapng.")] = False,
    waves: Annotated[
        bool, typer.Option("--waves", help="Keep the waveform of the NIC under cocotb.")
    ] = False,
    dut: Annotated[
        str | None, typer.Option(metavar="HOST", help="Whose NIC runs under cocotb.", show_default="h0")
    ] = None,
    switch: Annotated[
        SwitchKind | None, typer.Option(help="What runs the P4 program under Mininet.", show_default="bmv2")
    ] = None,
    slowdown: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, metavar="N", help="Under Mininet, run N times slower than the scenario's time."
        ),
    ] = None,
) -> None:
    """Run a scenario, check every byte, and write results.json."""
    with _exit_status():
        from rich.console import Console

        from mrclab import progress, runner, summary
        from mrclab.output import OutputDirectory
        from mrclab.scenario import load

        if backend is not Backend.COCOTB and (waves or dut):
            raise InputError(f"{'--waves' if waves else '--dut'} needs --backend cocotb")
        if backend is not Backend.MININET and (slowdown or switch is SwitchKind.BMV2):
            raise InputError(f"{'--slowdown' if slowdown else '--switch bmv2'} needs --backend mininet")
        loaded = load(scenario, overrides=overrides or (), seed=seed)
        dut_number = loaded.host_number(dut or "h0", option="--dut")
        out = out or Path("runs", scenario.stem)
        patterns = ["h[0-9]*.pcapng"] * pcap + ["*.fst"] * waves

        with OutputDirectory.claim(out, patterns) as directory:
            options = RunOptions(
                out=directory.staging,
                backend=backend,
                threads=threads,
                pcap=pcap,
                waves=waves,
                dut=dut_number,
                switch=switch or SwitchKind.BMV2,
                slowdown=slowdown,
            )
            try:
                with progress.shown_on(Console(stderr=True)) as shown:
                    results = runner.run(loaded, options, shown)
                files = directory.publish(results)
            except BaseException:
                if directory.staging.is_dir() and any(directory.staging.iterdir()):
                    print(f"What this run had written is in {directory.staging}", file=sys.stderr)
                raise
        console = Console()
        # Rich would exit with 1 when a reader such as `head` leaves, and 1 means that traffic was lost.
        console.on_broken_pipe = _discard_output  # type: ignore[method-assign]
        summary.print_summary(console, loaded, results, out, files)
    raise typer.Exit(0 if results.ok else 1)


p4 = typer.Typer(no_args_is_help=True, help="Work on the switch's program.")
app.add_typer(p4, name="p4")


@p4.command()
def build(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[SOURCE]", help="A P4_16 program for v1model.", show_default="mrclab's own"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where it goes.", show_default="compiled/ beside SOURCE"),
    ] = None,
) -> None:
    """Compile a switch program with the p4c on PATH, for a scenario's fabric.program."""
    with _exit_status():
        import shutil
        import subprocess

        import mrc_p4
        from mrc_p4 import compile as p4c
        from mrclab.translator import SwitchProgram

        source = source or mrc_p4.SOURCE
        if not source.is_file():
            raise InputError(f"There is no P4 source {source}")
        if not shutil.which(p4c.COMPILER):
            raise MissingToolError(f"{p4c.COMPILER} is not on PATH. Install p4lang's package p4lang-p4c.")
        out = out or (mrc_p4.COMPILED if source.samefile(mrc_p4.SOURCE) else source.parent / "compiled")
        if not (out / mrc_p4.SOURCE_DIGEST.name).exists():
            for name in mrc_p4.BMV2_JSON.name, mrc_p4.P4INFO.name:
                if (out / name).exists():
                    raise InputError(f"{out / name} is in the way: mrclab did not write it.")
        try:
            p4c.build(source, out)
        except subprocess.CalledProcessError:
            raise InputError(f"{p4c.COMPILER} refused {source}, so {out} is unchanged.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}") from None

        if out == mrc_p4.COMPILED:
            print(f"Wrote {out}. Every run now uses it.")
        else:
            print(f"Wrote {out}. Run it with --set fabric.program={out}")
        try:
            SwitchProgram.load(directory=out)
        except InputError as refusal:
            print(f"Only BMv2 can run it, with --backend mininet. {refusal}")


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _exit_status() -> Iterator[None]:
    try:
        yield
    except LabError as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(error.exit_status) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    except Exception:
        traceback.print_exc()
        print("error: this is a fault in mrclab itself, not in your input", file=sys.stderr)
        raise typer.Exit(LabError.exit_status) from None


def main() -> None:
    app(prog_name="mrclab")
