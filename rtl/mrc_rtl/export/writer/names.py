"""Identifiers and literals."""

import re
from collections.abc import Iterable
from typing import Any

from amaranth import Const

# Those of IEEE 1800, and then the words that Icarus or Verilator reserve.
_KEYWORDS = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before begin
bind bins binsof bit break buf bufif0 bufif1 byte case casex casez cell chandle checker class clocking cmos
config const constraint context continue cover covergroup coverpoint cross deassign default defparam design
disable dist do edge else end endcase endchecker endclass endclocking endconfig endfunction endgenerate
endgroup endinterface endmodule endpackage endprimitive endprogram endproperty endsequence endspecify
endtable endtask enum event eventually expect export extends extern final first_match for force foreach
forever fork forkjoin function generate genvar global highz0 highz1 if iff ifnone ignore_bins illegal_bins
implements implies import incdir include initial inout input inside instance int integer interconnect
interface intersect join join_any join_none large let liblist library local localparam logic longint
macromodule matches medium modport module nand negedge nettype new nexttime nmos nor noshowcancelled not
notif0 notif1 null or output package packed parameter pmos posedge primitive priority program property
protected pull0 pull1 pulldown pullup pulsestyle_ondetect pulsestyle_onevent pure rand randc randcase
randsequence rcmos real realtime ref reg reject_on release repeat restrict return rnmos rpmos rtran rtranif0
rtranif1 s_always s_eventually s_nexttime s_until s_until_with scalared sequence shortint shortreal
showcancelled signed small soft solve specify specparam static string strong strong0 strong1 struct super
supply0 supply1 sync_accept_on sync_reject_on table tagged task this throughout time timeprecision timeunit
tran tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union unique unique0 unsigned until
until_with untyped use uwire var vectored virtual void wait wait_order wand weak weak0 weak1 while wildcard
wire with within wor xnor xor bool mailbox process semaphore wone wreal
"""
_RESERVED = frozenset(_KEYWORDS.split())


class Names:
    """Hands out plain identifiers, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def new(self, wish: str) -> str:
        stem = re.sub(r"[\W_]+", "_", wish, flags=re.ASCII).strip("_")
        stem = stem if stem[:1].isalpha() else f"n{stem}"
        name, number = stem + "_" * (stem in _RESERVED), 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def verbatim(name: str) -> str:
    """A name that someone else has chosen, and that must therefore be escaped if it is not plain."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name not in _RESERVED else f"\\{name} "


def number(value: int, width: int) -> str:
    return f"1'b{value:d}" if width == 1 else f"{width}'d{value}" if value < 1000 else f"{width}'h{value:x}"


def quoted(text: str) -> str:
    plain = (chr(c) if 32 <= c < 127 and chr(c) not in '"\\' else f"\\{c:03o}" for c in text.encode())
    return f'"{"".join(plain)}"'


def literal(value: Any) -> str:
    """Of a parameter or an attribute."""
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, Const):
        return f"{len(value)}'{'s' * value.shape().signed}h{value.value % (1 << len(value)):x}"
    if isinstance(value, int):
        return str(int(value)) if -(1 << 31) <= value < 1 << 31 else literal(Const(value))
    return repr(value)
