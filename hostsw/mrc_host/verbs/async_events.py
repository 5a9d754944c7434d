"""What an application is told besides completions."""

from dataclasses import dataclass

from mrc_rtl.layouts.queues import Status


@dataclass(frozen=True)
class QpRefused:
    """This end refused a request of the peer, and the QP is in ERROR (6.3.5)."""

    qp_num: int
    status: Status
    """As the peer is told it."""


@dataclass(frozen=True)
class NoMpr:
    """The QP has dynamic MPR, but its peer does not (7.5.4). It is told once, and goes on."""

    qp_num: int


@dataclass(frozen=True)
class PortsChanged:
    """A link went down or came up, or a port was disabled or enabled."""

    up: list[bool]
    """As `Context.query_ports` gives it."""


@dataclass(frozen=True)
class EventsDropped:
    """The NIC's queue, which these share with EV events and probe responses, was full. This comes with the
    next event that fits. They may have been of any kind: query the QPs and the ports.
    """

    count: int


AsyncEvent = QpRefused | NoMpr | PortsChanged | EventsDropped
