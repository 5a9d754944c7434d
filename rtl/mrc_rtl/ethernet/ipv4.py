"""The IPv4 header checksum (RFC 1071)."""

from typing import Any

from amaranth import Module, Signal, Value


def header_sum(m: Module, header: Any) -> Value:
    """The one's complement sum of a header's 16-bit words. It is all ones if the checksum is right."""
    bits = Value.cast(header)
    total, folded = Signal(20), Signal(17)
    m.d.comb += total.eq(sum(bits.word_select(word, 16) for word in range(len(bits) // 16)))
    m.d.comb += folded.eq(total[:16] + total[16:])
    return (folded[:16] + folded[16])[:16]
