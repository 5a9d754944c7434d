"""The responder's tables that more than one block reads."""

from amaranth.lib import data

from ..config import NicConfig
from ..layouts.queues import INDEX_BITS
from ..layouts.wire import PSN_BITS
from ..lib.bits import index_bits
from ..lib.table import Table

IMMEDIATE = data.StructLayout(
    {
        "valid": 1,
        "rqmsn": 16,
        "psn": PSN_BITS,
        "msn": 16,
        "immediate": 32,
        "message_length": 32,
        "solicited": 1,
    }
)
"""What the last packet of a Write with Immediate leaves behind, until all before it have come (6.3.3)."""

RECEIVER = data.StructLayout(
    {
        "received": INDEX_BITS,  # receives that have ended; until a failure, the last RQMSN too
        "ended": 1,  # by a NAK, with these fields, or by a bus error, with no syndrome
        "syndrome": 8,
        "psn": PSN_BITS,
        "msn": 24,
    }
)


def stash_count_bits(config: NicConfig) -> int:
    """Of a count of immediates that wraps, and still tells a full stash from an empty one."""
    return index_bits(config.immediates) + 1


class ResponderTables:
    def __init__(self, config: NicConfig) -> None:
        self.receiver = Table("receiver", RECEIVER, config.qps)
        """The ACK generator's."""
