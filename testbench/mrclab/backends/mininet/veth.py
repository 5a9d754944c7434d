"""Raw frames on a namespace's ports."""

import socket

from mrc_rtl.config import MTUS

MTU = MTUS[-1] + 512
"""The largest MRC packet, with room for headers that a program adds."""
MAX_FRAME_BYTES = 14 + MTU
CLONE_NEWNET = 0x40000000

_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_BUFFER_BYTES = 16 << 20


def interface(port: int) -> str:
    return f"eth{port}"


def packet_socket(port: int) -> socket.socket:
    return socket_on(interface(port))


def socket_on(name: str) -> socket.socket:
    # With protocol 0 it hears nothing until it is bound, and so no frame of another port.
    made = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    made.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER_BYTES)
    made.bind((name, _ETH_P_ALL))
    return made
