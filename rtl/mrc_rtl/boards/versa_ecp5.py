"""Lattice's ECP5 Versa: an LFE5UM-45F and two ports."""

from amaranth_boards.versa_ecp5 import VersaECP5Platform

from ..shell.ecp5.rgmii import Rgmii
from .board import Board, Floorplan

# The PHYs' pins are at the upper right. Sending runs along the top, and receiving along the bottom.
_FLOORPLAN = Floorplan(
    columns=[group + step for group in (4, 13, 22, 31, 42, 51, 60, 69, 78) for step in (0, 2, 4, 6)],
    rows={
        10: {
            "core.paths": 0,
            "core.requester.scheduler": 7,
            "core.requester.segmenter": 10,
            "core.requester.prefetcher": 19,
            "host.deframer": 23,
            "ethernet.port0.data": 24,
            "ethernet.port0.control": 28,
            "ethernet.port1.data": 30,
            "ethernet.port1.control": 34,
        },
        34: {"host.memory": 0, "ethernet.port0.received": 32, "ethernet.port1.received": 34},
        58: {
            "core.requester.controller": 0,
            "core.requester.scoreboard": 10,
            "core.requester.completer": 17,
            "core.responder.tracker": 20,
            "core.responder.stash": 22,
            "core.responder.placer": 28,
        },
    },
)

# Its PHYs delay both clocks themselves. LiteX-Boards, too, adds no delay on this board.
BOARD = Board(VersaECP5Platform, Rgmii(), _FLOORPLAN)
