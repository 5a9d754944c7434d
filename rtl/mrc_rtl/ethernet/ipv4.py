"""The IPv4 header checksum (RFC 1071), in two steps with a register between them."""

from typing import Any

from amaranth import Value


def word_sum(header: Any) -> Value:
    """Of a header's 16-bit words."""
    bits = Value.cast(header)
    words = [bits.word_select(word, 16) for word in range(len(bits) // 16)]
    return sum(words[1:], words[0])[:20]


def folded(total: Value) -> Value:
    """That sum in one's complement. It is all ones if the header's checksum is right."""
    once = total[:16] + total[16:]
    return (once[:16] + once[16])[:16]
