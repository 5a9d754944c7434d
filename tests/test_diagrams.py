"""The block diagrams in the docs."""

import pytest

from mrc_rtl.export.writer.reader import read
from mrc_rtl.lib.block import Block
from mrc_rtl.lib.streams import sink, source
from mrclab.errors import InputError
from scripts import diagrams


class Stage(Block):
    def __init__(self, into="i", out="o"):
        super().__init__({into: sink(8), out: source(8)})
        self.ends = getattr(self, into), getattr(self, out)

    def build(self, m):
        join(m, *self.ends)


def join(m, upstream, downstream):
    m.d.comb += [downstream.valid.eq(upstream.valid), upstream.ready.eq(downstream.ready)]


class Parent(Block):
    def __init__(self):
        super().__init__({"work": sink(8).array(2), "done": source(8)})

    def build(self, m):
        first, end = self.add(m, "first", Stage(out="plan")), self.add(m, "end", Stage(into="late"))
        self.add(m, "spare", Stage())
        with m.If(self.work[0].valid):
            join(m, self.work[0], first.i)
        with m.Else():
            join(m, self.work[1], first.i)
        m.d.sync += end.late.valid.eq(first.plan.valid & end.late.ready)
        join(m, end.o, self.done)


CHART = """\
flowchart LR
    b_first["first"]
    b_end["end"]
    b_spare["spare"]
    p_work_0_(["work[0]"])
    p_work_1_(["work[1]"])
    p_done(["done"])
    p_work_0_ --> b_first
    p_work_1_ --> b_first
    b_first -->|"plan"| b_end
    b_end --> p_done
"""


def test_streams_are_followed_through_multiplexers_and_registers():
    assert diagrams.flowchart(read(Parent()), "mrc_nic") == CHART


def test_only_the_marked_places_of_a_page_change(monkeypatch):
    monkeypatch.setattr(diagrams, "_nic", lambda: read(Parent()))
    mark, own = "<!-- diagram: mrc_nic -->", "\n\nText.\n\n```mermaid\nflowchart LR\n    mine\n```\n"
    fresh = f"{mark}\n```mermaid\n{CHART}```{own}"
    assert diagrams.redrawn(mark + own) == fresh
    assert diagrams.redrawn(fresh.replace("plan", "stale")) == fresh
    with pytest.raises(InputError, match="did you mean 'first'"):
        diagrams.redrawn("<!-- diagram: frist -->")


def test_no_page_is_stale():
    stale = [path.name for path in diagrams.pages() if diagrams.redrawn(path.read_text()) != path.read_text()]
    assert not stale, "run `scripts/with-env python scripts/diagrams.py`"
