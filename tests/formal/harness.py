"""What a formal harness is made of: free inputs, a view into the real block, and named properties."""

from amaranth import Cat, ClockDomain, Const, Elaboratable, Fragment, Instance, Module, Mux, Signal, Value
from amaranth.asserts import AnyConst, AnySeq
from amaranth.hdl._ast import SignalSet


def implies(condition, consequence):
    return ~condition | consequence


def distance(start, end):
    """From one PSN up to another. The harnesses have their own arithmetic, so that the RTL's is checked."""
    return (end - start)[:24]


def is_after(one, other):
    """By 1 to 2^23."""
    return distance(other + 1, one) < 1 << 23


def _const(value, like):
    return like.shape().const(value) if isinstance(value, dict) else value


class Inside:
    """An elaborated block's signals and children by their names, and its state machine."""

    def __init__(self, fragment):
        self._fragment = fragment

    def child(self, name):
        (found,) = (fragment for fragment, each, _ in self._fragment.subfragments if each == name)
        return Inside(found)

    def __getitem__(self, name):
        (found,) = self.all(name)
        return found

    def all(self, name):
        driven = (signal for group in self._fragment.statements.values() for signal in group._lhs_signals())
        return [signal for signal in driven if signal.name == name]

    def at(self, *states, machine="fsm"):
        """In one of those states; with none named, in any that exists."""
        fsm = self._fragment.generated[machine]
        return self[f"{machine}_state"].matches(*(fsm.encoding[state] for state in states or fsm.encoding))


class _Readers(list):
    """Of a table. It shows the first to those who wait for it, before its RAM is elaborated."""

    def __init__(self):
        super().__init__()
        self.waiting = []

    def append(self, reader):
        super().append(reader)
        while self.waiting:
            self.waiting.pop()(reader)


class Harness(Elaboratable):
    """Every assertion and assumption has the form "when this, then that", and its "when" is covered."""

    cover_depth: int
    """Cycles from reset, within which every cover can be reached."""

    def __init__(self, config, **pinned):
        """`pinned` gives witnesses a fixed value, which is quicker and proves less."""
        self.config = config
        self._pinned = pinned
        self.m = Module()
        self.m.domains.sync = self.domain = ClockDomain(reset_less=True)
        self._offers = {}
        self._free = SignalSet()
        self._steered = False

    def build(self, m):
        raise NotImplementedError

    def elaborate(self, platform):
        self.build(self.m)
        if self._steered:
            self.story()
        return self.m

    def follow_story(self):
        """For the covers of a harness with a `story`, which a blind search takes minutes to find.

        A story only chooses values for the free inputs, so its run is among those that the proof is about.
        """
        self._steered = hasattr(self, "story")

    def steer(self, signal, value):
        """In a story. The free inputs that it does not steer are 0."""
        assert Value.cast(signal) in self._free
        self.m.d.comb += signal.eq(value)

    def tell(self, *transfers):
        """In a story: offer each (port, payload) when the one before has been taken. Gives their count."""
        step = Signal(range(len(transfers) + 1))
        for index, (port, payload) in enumerate(transfers):
            valid, offered = self._offers[id(port)]
            with self.m.If(step == index):
                self.steer(valid, 1)
                self.steer(offered, _const(payload, port.payload))
                self.m.d.sync += step.eq(step + port.ready)
        return step

    def add(self, name, block):
        self.m.submodules[name] = fragment = Fragment.get(block, None)
        return Inside(fragment)

    def named(self, name, value):
        """So that it shows in a counterexample's waveform."""
        signal = Signal(value.shape(), name=name)
        self.m.d.comb += signal.eq(value)
        return signal

    def witness(self, name, width):
        """A constant that the solver chooses: what holds for it holds for every value."""
        return self.named(name, Const(self._pinned[name], width) if name in self._pinned else AnyConst(width))

    def past(self, value):
        signal = Signal(value.shape())
        self.m.d.sync += signal.eq(value)
        return signal

    def kept(self, value, when):
        """As it was in the last cycle in which `when` held."""
        signal = Signal(value.shape())
        with self.m.If(when):
            self.m.d.sync += signal.eq(value)
        return signal

    def peek(self, table, index):
        """What a row holds now, in the first block that reads it. It comes before that block is added."""
        row = Signal(table.shape, name=f"{table.name}_now")

        def watch(reader):
            port = reader.memory.read_port(domain="comb")
            kept = Cat(row[name] for name in reader.fields) if reader.fields else row
            self.m.d.comb += [port.addr.eq(index), kept.eq(port.data)]

        if not isinstance(table.readers, _Readers):
            table.readers = _Readers()
        table.readers.waiting.append(watch)
        return row

    def free(self, *signals):
        """Any value in any cycle."""
        for signal in map(Value.cast, signals):
            self._free.add(signal)
            self.m.d.comb += signal.eq(0 if self._steered else AnySeq(len(signal)))

    def scribble(self, table):
        """Anything is written to any row at any time."""
        self.free(table.row, table.index, table.storing)

    def fill(self, table, **row):
        """In a story: the first row of a table that is scribbled on."""
        self.steer(table.row, _const(row, table.row))
        self.steer(table.storing, 1)

    def offer(self, name, port):
        """Anything at any time, but an offer stands until it is taken."""
        waiting, payload = self.past(port.valid & ~port.ready), Value.cast(port.payload)
        valid, offered = self._offers[id(port)] = Signal(), Signal(len(payload))
        self.free(valid, offered)
        self.m.d.comb += [
            port.valid.eq(waiting | valid),
            payload.eq(Mux(waiting, self.past(payload), offered)),
        ]
        self.cover(f"{name}_is_taken_after_waiting", waiting & port.ready)

    def check(self, name, when, *then):
        """A property that the docs promise."""
        self._cell("assert", name, when, then)
        self.cover(name, when)

    def no_collisions(self, name, table):
        """What a table with `collisions=False` relies on: block RAM would not give the old row, as here."""
        (reader,) = table.readers
        apart = implies(reader.fetching, reader.index != table.index)
        self.check(f"{name}_is_not_read_while_written", table.storing, apart)

    def for_all(self, add, name, cases):
        """One property of several (when, then), which is covered if any of them is."""
        cases = list(cases)
        add(name, Cat(when for when, _ in cases).any(), *(implies(when, then) for when, then in cases))

    def lemma(self, name, when, *then):
        """Proved like any other, but only there to make the induction go through."""
        self.check(f"lemma_{name}", when, *then)

    def lemma_for_all(self, name, when, holds, used_for):
        """A lemma about every index, of which the induction needs those `used_for`.

        It is proved for a witness, and taken to have held for that index a cycle ago. That is not circular:
        in the first cycle in which it failed for some index, it would have held for all in the cycle before.
        """
        self.lemma(name, when, holds(self.witness(f"{name}_index", len(used_for[0]))))
        self._cell(
            "assume",
            name,
            self.past(when),
            [self.past(holds(each)) for each in used_for],
            prefix="hypothesis",
        )

    def assume(self, name, when, *then):
        self._cell("assume", name, when, then)
        self.cover(name, when)

    def cover(self, name, condition):
        # It stays true, so that one question about the last cycle does for all the cycles before.
        reached = Signal(name=f"reached_{name}")
        self.m.d.sync += reached.eq(reached | condition)
        self._cell("cover", name, 1, [reached])

    def _cell(self, kind, name, when, then, prefix=None):
        # Amaranth's own statements have no names, which a failure could be told by.
        assert all(len(Value.cast(each)) == 1 for each in (when, *then)), name
        self.m.submodules[f"{prefix or kind}_{name}"] = Instance(f"${kind}", i_EN=when, i_A=Cat(then).all())
