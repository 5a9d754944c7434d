"""The process of one embedded switch. Its arguments are its P4Runtime address, its port count and a seed.

Each line on standard input is a port and its rate in bits per second. It ends when that input does.
"""

import sys

from mrc_host.fabric import Entry
from mrc_p4 import CompiledProgram
from mrclab.backends.mininet.forwarder import Forwarder
from mrclab.backends.mininet.p4runtime_server import serve
from mrclab.backends.mininet.veth import packet_socket
from mrclab.errors import InputError
from mrclab.translator import SwitchProgram


class LivePipeline:
    """A program that frames are passing through while controllers change it."""

    def __init__(self, forwarder: Forwarder, program: CompiledProgram, seed: int) -> None:
        try:
            self._switch = SwitchProgram(*program).create(seed)
        except InputError as refusal:
            raise ValueError(str(refusal)) from None
        self._forwarder = forwarder
        forwarder.load(self._switch)

    def update(self, old: Entry | None, new: Entry | None) -> None:
        with self._forwarder.paused():
            if old:
                self._switch.remove([old])
            try:
                self._switch.install([new] if new else [])
            except ValueError:
                self._switch.install([old] if old else [])
                raise

    def read_counter(self, name: str, cells: int) -> list[tuple[int, int]]:
        with self._forwarder.paused():
            return self._switch.read_counter(name, cells)


def main(address: str, ports: str, seed: str) -> None:
    forwarder = Forwarder([packet_socket(port) for port in range(int(ports))])
    with serve(address, lambda program: LivePipeline(forwarder, program, int(seed))):
        for line in sys.stdin:
            port, rate_bps = line.split()
            forwarder.set_rate(int(port), float(rate_bps))


if __name__ == "__main__":
    main(*sys.argv[1:])
