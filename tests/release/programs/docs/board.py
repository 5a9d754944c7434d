from amaranth_boards.ecpix5 import ECPIX545Platform

from ..shell.ecp5.rgmii import Rgmii
from .board import Board

BOARD = Board(ECPIX545Platform, Rgmii(tx_clock_delay_ns=2, pull_ups=("rx_data",)))
