"""`mrclab check`."""

import sys
from io import BufferedReader, FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrclab.cli.root import app, exit_status
from mrclab.errors import InputError

if TYPE_CHECKING:
    from mrclab.check import Settings

SHOWN = 10
"""Findings of each rule."""
_BUFFER_BYTES = 1 << 18
_SUFFIXES = (".pcap", ".pcapng", ".pcap.gz", ".pcapng.gz")


def _repeated(metavar: str, text: str, default: str | bool = False) -> object:
    return typer.Option(metavar=metavar, help=f"{text} May be repeated.", show_default=default)


@app.command()
def check(
    captures: Annotated[
        list[Path],
        typer.Argument(
            metavar="CAPTURE...", help="pcap or pcapng files, directories of them, or - for stdin."
        ),
    ],
    port: Annotated[
        list[int] | None,
        _repeated("N", "MRC's UDP port. The specification has both defaults.", "4791 and 4971"),
    ] = None,
    dscp: Annotated[
        list[str] | None,
        _repeated(
            "CLASS=N,...",
            "The DSCPs of no_trim, trimmable, retransmit, trimmed, trimmed_last_hop and control. "
            "A class may have several. 'lab' stands for the lab's values, and is the default for "
            "its captures. Without the two classes of trims, a trim is known by its lengths, and "
            "a frame shorter than its IP packet is taken for neither a trim nor a truncated copy.",
        ),
    ] = None,
    mtu: Annotated[
        list[int] | None,
        _repeated(
            "BYTES",
            "An MTU that connections may have. Of several, each connection's is learned. 8192 is "
            "a breach unless it is given.",
            "256 to 4096",
        ),
    ] = None,
    mpr: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="The window agreed at set-up, in units of 128 packets; the largest, if connections "
            "differ. By default it is taken from SACKs that have it.",
        ),
    ] = None,
    at: Annotated[
        list[str] | None,
        _repeated("ADDRESS", "The capture has every frame at all ports of this NIC, in order."),
    ] = None,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="The capture began before every connection in it.")
    ] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Frames have been removed from a capture of the lab's.")
    ] = False,
    patience: Annotated[
        str,
        typer.Option(
            metavar="TIME",
            help="How long a NIC may take to answer. Raise it for a software endpoint, and for loaded "
            "links of 1G or less.",
        ),
    ] = "100us",
    ignore: Annotated[
        list[str] | None,
        _repeated(
            "RULE", "Leave a rule out. Without icrc, packets with a wrong iCRC are judged like others."
        ),
    ] = None,
    show_all: Annotated[
        bool, typer.Option("--all", help=f"Print every finding, and not only {SHOWN} of each rule.")
    ] = False,
) -> None:
    """Report each breach of MRC 1.0 that a capture shows. Exits with 1 if there is one.

    It reads pcap and pcapng, gzipped or not: Ethernet with any VLAN tags and with or without an FCS, Linux
    cooked captures, raw IP and BSD loopback. Plain RoCE counts as not MRC, and so does whatever is inside
    ERSPAN, GRE or VXLAN: cut those headers off with `editcap -L -C`.
    """
    with exit_status():
        from mrclab.check import Settings
        from mrclab.scenario.invalid import Invalid
        from mrclab.scenario.units import parse_time

        try:
            patience_ns = parse_time(patience) // 1000
        except Invalid as error:
            raise InputError(f"--patience: {error}") from None
        settings = Settings(
            ports=port or Settings.ports,
            dscp=_code_points(_split(dscp)),
            mtus=mtu or Settings.mtus,
            mpr=mpr,
            at=_split(at),
            partial=partial,
            from_start=from_start,
            patience_ns=patience_ns,
            ignore=[name.lower().replace("_", "-") for name in _split(ignore)],
        )
        paths = [path for each in captures for path in _files(each)]
        try:
            status = max([_check(path, settings, show_all, titled=len(paths) > 1) for path in paths])
        except BrokenPipeError:
            status = 1  # there is no verdict, and that is no pass
    raise typer.Exit(status)


def _split(values: list[str] | None) -> list[str]:
    return [item.strip() for value in values or () for item in value.split(",")]


def _code_points(items: list[str]) -> dict[str, list[int]]:
    from mrclab.check import LAB_DSCP

    given: dict[str, list[int]] = {}
    for item in items:
        if item != "lab":
            name, _, value = item.lower().replace("-", "_").partition("=")
            try:
                number = int(value, 16 if value.strip().startswith("0x") else 10)
            except ValueError:
                raise InputError(f"--dscp takes CLASS=N, such as control=48; not {item!r}") from None
            given.setdefault(name.strip(), []).append(number)
    return {name: list(values) for name, values in LAB_DSCP.items() if "lab" in items} | given


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    try:
        found = [each for each in path.iterdir() if each.name.lower().endswith(_SUFFIXES)]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}") from None
    if not found:
        raise InputError(f"There is no capture in {path}. 'mrclab run --pcap' makes them.")
    return sorted(found, key=lambda each: (len(each.name), each.name))


def _check(path: Path, settings: "Settings", show_all: bool, *, titled: bool) -> int:
    """Returns the exit status."""
    from collections import Counter

    from mrclab.check import Finding, Report, Rule
    from mrclab.check.files import check_file
    from mrclab.check.summary import summary

    counts: Counter[Rule] = Counter()

    def show(finding: Finding) -> None:
        counts[finding.rule] += 1
        if show_all or counts[finding.rule] <= SHOWN:
            print(finding)
        elif counts[finding.rule] == SHOWN + 1:
            print(f"There are more findings of {finding.rule}; --all prints them.")

    if titled:
        print(f"== {path}")
    error: InputError | None
    try:
        file = BufferedReader(FileIO(0 if path == Path("-") else path), _BUFFER_BYTES)
    except OSError as reason:
        report, error = Report(), InputError(f"Cannot read {path}: {reason.strerror}")
    else:
        with file:
            report, error = check_file(file, "the input" if path == Path("-") else str(path), settings, show)
    if report.frames or not error:
        print(*summary(report), sep="\n", flush=True)
    if error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        return error.exit_status
    return 1 if report.breaches else 0
