"""`mrclab run`."""

from pathlib import Path
from typing import Annotated

import typer

from mrclab.cli import inputs, streams
from mrclab.cli.root import INTERRUPTED, app, exit_status
from mrclab.errors import InputError
from mrclab.experiment.options import MAX_THREADS, Backend, RunOptions, SwitchKind


@app.command(
    epilog="Exit status: 0, all traffic was delivered and verified; 1, some was not; 2, bad input, or too "
    "little disk or memory; 3, a tool is missing; 4, a fault in mrclab itself; 130, interrupted."
)
def run(
    scenario: inputs.ScenarioArgument,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where results go.",
            show_default="runs/<scenario>, or runs/<scenario>/<variant>",
        ),
    ] = None,
    seed: inputs.SeedOption = None,
    overrides: inputs.SetOption = None,
    variant: inputs.VariantOption = None,
    topo: inputs.TopoOption = None,
    start_unit: inputs.StartUnitOption = None,
    backend: Annotated[
        Backend,
        typer.Option(
            help="cocotb runs one NIC under cocotb. mininet runs BMv2 switches, and needs root. "
            "board is mininet with an FPGA board as one NIC."
        ),
    ] = Backend.NATIVE,
    threads: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=MAX_THREADS,
            metavar="N",
            help="Threads of the simulation. Results do not depend on it.",
        ),
    ] = None,
    pcap: Annotated[bool, typer.Option("--pcap", help="Capture each host's frames in hN.pcapng.")] = False,
    run_programs: Annotated[
        bool, typer.Option("--run-programs", help="Let a results.json start the programs that it names.")
    ] = False,
    waves: Annotated[
        bool, typer.Option("--waves", help="Keep the waveform of the NIC under cocotb.")
    ] = False,
    waves_from: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Keep the waveform only from this time of the scenario. It implies --waves."
        ),
    ] = None,
    waves_until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Keep the waveform only until this time. It implies --waves."),
    ] = None,
    dut: Annotated[
        str | None,
        typer.Option(
            metavar="HOST",
            help="Whose NIC runs under cocotb, or is the board or the endpoint.",
            show_default="h0",
        ),
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Under Mininet, a program that takes a NIC's place.")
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
    serial: Annotated[str | None, typer.Option(metavar="PORT", help="The board's serial port.")] = None,
    interfaces: Annotated[
        list[str] | None,
        typer.Option(
            "--interface",
            metavar="NAME",
            help="An interface that is up and cabled to the board. Give one for each plane, in any "
            "order: each port is tried.",
        ),
    ] = None,
) -> None:
    """Run a scenario, check every byte, and write results.json."""
    with exit_status():
        from mrclab.api import runs as api
        from mrclab.backends import LAUNCHERS
        from mrclab.cosim.waves import window
        from mrclab.report import summary

        waves_window = window(waves_from, waves_until)
        waves = waves or waves_window is not None
        given = {
            "--waves": waves,
            "--dut": dut and endpoint is None,
            "--endpoint": endpoint is not None,
            "--slowdown": slowdown,
            "--switch bmv2": switch is SwitchKind.BMV2,
            "--serial": serial,
            "--interface": interfaces,
        }
        for flag, is_given in given.items():
            takers = [name for name, launcher in LAUNCHERS.items() if flag in launcher.flags]
            if is_given and backend not in takers:
                raise InputError(f"{flag} needs --backend {' or '.join(takers)}")
        if backend is Backend.BOARD and not (serial and interfaces):
            raise InputError("--backend board needs --serial, and an --interface for each plane")
        loaded = inputs.read_source(
            scenario, overrides, seed, topo, start_unit, run_programs=run_programs
        ).scenario(variant)
        out = out or Path("runs", scenario.stem, variant or "")
        options = RunOptions(
            out=out,
            backend=backend,
            threads=threads,
            pcap=pcap,
            waves=waves,
            waves_window=waves_window,
            dut=loaded.host_number(dut or "h0", option="--dut"),
            endpoint=endpoint,
            switch=switch or SwitchKind.BMV2,
            slowdown=slowdown,
            serial=serial,
            interfaces=tuple(interfaces or ()),
        )
        with streams.progress() as shown:
            results, files = api.run_and_publish(loaded, options, shown)
        console = streams.console()
        summary.print_summary(console, loaded, results, out, files)
    raise typer.Exit(0 if results.ok else 1 if results.complete else INTERRUPTED)
