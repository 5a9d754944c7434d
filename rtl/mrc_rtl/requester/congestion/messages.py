"""What goes into a congestion controller, and what comes out."""

from amaranth.lib import data

from ...config import NicConfig
from ...layouts.registers import WINDOW_BITS
from ...serial import AGE_BITS
from ...tables import subject_fields


def signal_layout(config: NicConfig) -> data.StructLayout:
    """What a SACK has told, or one loss (8.4, 8.5). It may be nothing. Sizes are nominal bytes."""
    return data.StructLayout(
        {
            **subject_fields(config),
            "sacked": 1,
            "delivered": WINDOW_BITS,
            "marked": 1,
            "has_rtt": 1,
            "rtt": AGE_BITS,  # in ticks, without the responder's service time
            "full": 1,  # that of a packet of the path MTU; a shorter one is faster
            "penalty": 7,  # 7.5.1
            "restore": 1,
            "lost": WINDOW_BITS,
            "trimmed": 1,  # that is how they were lost
            "last_hop": 1,
            "resent": 1,  # the trimmed packet had been lost before
            "in_flight": WINDOW_BITS,  # after all this, of all QPs that share the window
        }
    )


def allowance_layout(config: NicConfig) -> data.StructLayout:
    """The answer to every opening and every signal. With a `pause`, the context first waits so many ticks."""
    return data.StructLayout({**subject_fields(config), "window": WINDOW_BITS, "pause": AGE_BITS})
