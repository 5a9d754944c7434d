"""Random designs, for whatever writes Amaranth as Verilog."""

import operator
import random

from amaranth import Cat, Const, Module, Mux, ResetInserter, Shape, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from mrc_rtl.lib.bits import xor_map

WIDTHS = (1, 1, 1, 2, 3, 5, 8, 31, 33, 64, 65, 130)
ARITHMETIC = (operator.add, operator.sub, operator.and_, operator.or_, operator.xor)
COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)


class RandomLogic:
    def __init__(self, seed, inputs):
        self.rng, self.m = random.Random(seed), Module()
        rng, m = self.rng, self.m
        self.registers = [Signal(self.shape(), name=f"r{n}", reset_less=n % 5 == 0) for n in range(8)]
        self.registers += [Signal(width, name="state", init=rng.randrange(2)) for width in (1, 1, 2, 3)]
        self.known = [*inputs, *self.registers]
        self.conditions = []
        for _ in range(3):
            wires = [Signal(self.shape(), name="wire") for _ in range(3)]
            self.statements(wires, 3)
            self.known += wires
        self.memory()
        self.observed = self.known[len(inputs) :]
        for register in self.registers[::4]:
            m.d.sync += register.eq(Mux(self.condition(), 0, register) + self.condition())

    def shape(self):
        return Shape(self.rng.choice(WIDTHS), self.rng.random() < 0.2)

    def part(self, value, most=200):
        low = self.rng.randrange(len(value))
        return value[low : low + self.rng.randint(1, most)]

    def value(self, depth=2):
        rng = self.rng
        if depth == 0:
            return rng.choice([rng.choice(self.known)] * 5 + [Const(rng.getrandbits(rng.choice(WIDTHS)))])
        a, b = self.value(depth - 1), self.value(rng.randrange(depth))
        amount = self.part(b, 5)
        return rng.choice(
            [
                lambda: rng.choice(ARITHMETIC)(a, b),
                lambda: rng.choice(ARITHMETIC)(a, b),
                lambda: a[:20] * b[:20].as_signed(),
                lambda: rng.choice([~a, -a, a.as_signed(), a.any(), a.all(), a.xor(), a[0].replicate(9)]),
                lambda: rng.choice([a << amount, a >> amount, a.as_signed() >> amount]),
                lambda: rng.choice([a[:].bit_select, a[:].word_select])(amount, 3),
                lambda: Cat(self.part(a), Const(rng.randrange(8), 3), b),
                lambda: self.part(a),
                lambda: Mux(self.condition(), a, b),
                lambda: xor_map([rng.getrandbits(12) for _ in range(len(a))], a.as_unsigned(), 12),
            ]
        )()

    def condition(self):
        """Often an earlier one, or made of them, since sharing is what the arrangement is about."""
        rng, earlier = self.rng, self.conditions
        if len(earlier) > 4 and rng.random() < 0.6:
            a, b = rng.sample(earlier[:12], 2)
            new = rng.choice([a, ~a, a & b, a | b, a & ~b, Mux(a, b, 1)])
        else:
            a, b = (rng.choice(self.known) for _ in range(2))
            new = rng.choice([self.part(a, 1), rng.choice(COMPARISONS)(a, b), a[:3] == rng.randrange(2)])
        earlier.append(new)
        return new

    def statements(self, wires, depth):
        rng, m = self.rng, self.m
        for _ in range(rng.randint(2, 3)):
            kind = rng.randrange(5 if depth else 3)
            if kind < 3:
                domain, targets = ("comb", wires) if kind == 0 else ("sync", self.registers)
                target = rng.choice(targets)
                target = self.part(target) if rng.random() < 0.3 else target
                new = rng.choice([self.value(), self.value(), Const(rng.randrange(2))])
                if domain == "sync" and rng.random() < 0.3:
                    new = rng.choice([target + self.condition(), Mux(self.condition(), new, target)])
                m.d[domain] += target.eq(new)
            elif kind == 3:
                for branch in (lambda: m.If(self.condition()), lambda: m.Elif(self.condition()), m.Else):
                    with branch():
                        self.statements(wires, depth - 1)
            else:
                test = rng.choice([rng.choice(self.registers[-2:]), self.part(self.value(1), 3)])
                with m.Switch(test):
                    for _ in range(3):
                        with m.Case("".join(rng.choices("01-", [3, 3, 1], k=len(test)))):
                            self.statements(wires, depth - 1)

    def memory(self):
        m = self.m
        m.submodules.memory = memory = Memory(shape=72, depth=4, init=[])
        write = memory.write_port(granularity=24)
        ports = [
            memory.read_port(),
            memory.read_port(transparent_for=[write]),
            memory.read_port(domain="comb"),
        ]
        m.d.comb += [write.data.eq(self.value()), write.en.eq(self.value())]
        m.d.comb += [port.addr.eq(self.value(1)) for port in (write, *ports)]
        m.d.comb += [port.en.eq(self.condition()) for port in ports[:2]]
        self.known += [port.data for port in ports]


class Designs(wiring.Component):
    """Several side by side, since each build costs seconds."""

    def __init__(self, seeds):
        inputs = {f"i{n}": Signal(width, name=f"i{n}") for n, width in enumerate((1, 1, 3, 40, 100))}
        self.parts = [RandomLogic(seed, inputs.values()) for seed in seeds]
        self.inputs = inputs
        outputs = {f"o{n}": Out(len(Cat(part.observed))) for n, part in enumerate(self.parts)}
        super().__init__(
            {"clear": In(1), **{name: In(len(each)) for name, each in inputs.items()}, **outputs}
        )

    def elaborate(self, platform):
        m = Module()
        m.d.comb += [each.eq(getattr(self, name)) for name, each in self.inputs.items()]
        for n, part in enumerate(self.parts):
            m.submodules[f"part{n}"] = ResetInserter(self.clear)(part.m)
            m.d.comb += getattr(self, f"o{n}").eq(Cat(part.observed))
        return m
