"""What one flow's NSCC was told and what it did, from the output of `htsim_uec -debug`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mrclab.scenario.units import US


@dataclass(frozen=True)
class Feedback:
    kind: Literal["ack", "nack", "timeout"]
    at_ps: int
    size: int
    """Bytes newly delivered, or lost."""
    in_flight: int
    """Afterwards."""
    rtt_ps: int | None = None
    marked: bool = False
    window: int | None = None
    """Afterwards. htsim prints it only for an ACK."""


def parameters(output: str, flow_id: int) -> dict[str, float]:
    """By htsim's names, without the leading underscore. Times are in ps."""
    lines = re.findall(rf"^Initiali.* NSCC parameters:(?: flowid {flow_id})? (_.*)", output, re.MULTILINE)
    return {name: float(value) for name, value in re.findall(r"_(\w+)=(\S+)(?<!\^\d)(?!\S)", " ".join(lines))}


def feedback(output: str, flow_id: int) -> list[Feedback]:
    finish = re.search(rf"^Flow (\S+) flowId {flow_id} .* finished at", output, re.MULTILINE)
    if not finish:
        raise RuntimeError(f"htsim did not finish flow {flow_id}")
    return list(_feedback(output[: finish.start()].splitlines(), finish[1]))


def _feedback(lines: list[str], name: str) -> Iterator[Feedback]:
    sizes: dict[str, int] = {}
    in_flight, flow = 0, re.compile(rf"\b{name}\b")
    for number, line in enumerate(lines):
        if not flow.search(line):
            continue
        if sent := re.search(r"sending (?:rtx )?pkt (\d+) size (\d+) .* in_flight (-?\d+)", line):
            sizes[sent[1]], in_flight = int(sent[2]), in_flight + int(sent[2])
            if in_flight != int(sent[3]):
                raise RuntimeError(f"Some feedback in htsim's output was not understood, before: {line}")
        elif ack := re.match(
            r"At (\S+) .* cwnd (\d+) flightsize (-?\d+) .* newlyrecvd (\d+) skip (\d) raw rtt (\d+)", line
        ):
            window, in_flight, size, marked, rtt = map(int, ack.groups()[1:])
            yield Feedback("ack", _ps(ack[1]), size, in_flight, rtt or None, bool(marked), window)
        # The lines that follow do not all name the flow, and are missing if the NACK was stale.
        elif nack := re.match(
            r".* processNack nacked: (\d+) .*\n(?:Reinit .*\n)?"
            r"Update delay with sample (\S+) .* (\d+)\n.*\nAt (\S+)",
            "\n".join(lines[number : number + 5]),
        ):
            in_flight -= sizes[nack[1]]
            yield Feedback("nack", _ps(nack[4]), sizes[nack[1]], in_flight, _ps(nack[2]) + int(nack[3]))
        elif timeout := re.search(r"rtx timer expired for seqno (\d+) .* now time is (\S+)", line):
            in_flight -= sizes[timeout[1]]
            yield Feedback("timeout", _ps(timeout[2]), sizes[timeout[1]], in_flight)


def _ps(microseconds: str) -> int:
    return round(float(microseconds) * US)
