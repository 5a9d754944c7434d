"""Builds carry chains from fewer LUTs.

Yosys gives each bit of an adder half a CCU2C, of whose LUT it uses two inputs. nextpnr then spends a whole
CCU2C on feeding in each chain's carry, even a constant one, and another on feeding it out, even if unused.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

from mrclab.nic.synth import logic
from mrclab.nic.synth.logic import Bit, Function
from mrclab.nic.synth.netlist import LUT_PINS, Netlist, lut_pins

_GENERATE_INPUTS = 2
_OPEN = "x"


@dataclass
class _Stage:
    """Half a CCU2C. It passes the carry on while `propagate` is high, and otherwise gives `generate`.

    `total` is the net that takes `propagate` XOR the carry that comes in; or `propagate` alone, if `plain`.
    """

    name: str
    propagate: Function
    generate: Function
    total: int | None = None
    plain: bool = False

    @property
    def inputs(self) -> set[int]:
        return logic.support(self.propagate, self.generate)


_Chain = list[_Stage]
"""The first stage never propagates, so nothing need feed it. No net takes the last one's carry."""


def tighten(netlist: Netlist) -> None:
    cells = [name for name in netlist.of_type("CCU2C") if _adds(netlist, name)]
    following = {name: after for name in cells if (after := _following(netlist, name))}
    later = set(following.values())
    chains = [_read(netlist, name, following) for name in cells if name not in later]
    for name in cells:
        netlist.remove(name)

    _absorb_luts(netlist, [stage for chain in chains for stage in chain])
    chains = [_shortest_start(netlist, _merged(chain)) for chain in chains if chain]
    for chain in chains:
        _write(netlist, _filled(netlist, chain))


def _adds(netlist: Netlist, name: str) -> bool:
    """Both halves take the carry into their sums, as in all that Yosys makes."""
    if not netlist.is_a(name, "CCU2C"):
        return False
    return all(netlist.cells[name]["parameters"].get(f"INJECT1_{half}") == "NO" for half in "01")


def _following(netlist: Netlist, name: str) -> str | None:
    """The cell that takes this one's carry, if nothing else does."""
    carry = netlist.pin(name, "COUT")
    match list(netlist.loads[carry]):
        case [load] if _adds(netlist, load):
            pins = [pin for pin, bits in netlist.cells[load]["connections"].items() if bits == [carry]]
            return load if pins == ["CIN"] else None
    return None


def _read(netlist: Netlist, first: str, following: dict[str, str]) -> _Chain:
    def if_used(net: int) -> int | None:
        return net if netlist.loads[net] else None

    names = [first]
    while names[-1] in following:
        names.append(following[names[-1]])
    chain = [_Stage(f"{first}$in", False, logic.of_bit(netlist.pin(first, "CIN")))]
    for name in names:
        for half in "01":
            table = netlist.cells[name]["parameters"][f"INIT{half}"]
            pins = [netlist.pin(name, pin + half) for pin in LUT_PINS]
            propagate, generate = logic.of_table(table, pins), logic.of_table(table[-4:], pins[:2])
            chain.append(
                _Stage(f"{name}${half}", propagate, generate, if_used(netlist.pin(name, f"S{half}")))
            )
    chain.append(_Stage(f"{names[-1]}$out", False, False, if_used(netlist.pin(names[-1], "COUT"))))
    while chain and chain[-1].total is None:
        chain.pop()
    return chain


def _fit(stage: _Stage) -> tuple[tuple[Bit, ...], str] | None:
    """The pins and the INIT of a LUT for it. That LUT's output with C and D low doubles as `generate`."""
    if len(stage.inputs) > len(LUT_PINS):
        return None
    if stage.plain:
        pins = tuple(lut_pins(stage.propagate))
        return pins, logic.table_of(stage.propagate, pins)
    for pins in permutations(lut_pins(stage.propagate, stage.generate)):
        propagates, generates = (logic.table_of(each, pins) for each in (stage.propagate, stage.generate))
        wanted: list[set[str]] = [set() for _ in range(1 << _GENERATE_INPUTS)]
        for row, (propagate, generate) in enumerate(zip(propagates, generates, strict=True)):
            if propagate == "0":
                wanted[row % len(wanted)].add(generate)
        if "1" not in pins[_GENERATE_INPUTS:]:  # so C and D can both be low
            for digits, propagate in zip(wanted, propagates[-len(wanted) :], strict=True):
                digits.add(propagate)
        if all(len(digits) <= 1 for digits in wanted):
            return pins, propagates[: -len(wanted)] + "".join(min(digits, default="0") for digits in wanted)
    return None


def _absorb_luts(netlist: Netlist, stages: list[_Stage]) -> None:
    """Move into the stages each LUT that only they read, if all of them have room."""
    readers = defaultdict(list)
    for stage in stages:
        for net in stage.inputs:
            readers[net].append(stage)
    for net, own in list(readers.items()):
        lut = netlist.driver.get(net)
        if lut is None or not netlist.is_a(lut, "LUT4") or netlist.loads[net]:
            continue
        function = netlist.function(lut)
        grown = [
            replace(
                stage,
                propagate=logic.substitute(stage.propagate, net, function),
                generate=logic.substitute(stage.generate, net, function),
            )
            for stage in own
        ]
        if all(map(_fit, grown)):
            netlist.remove(lut)
            for stage, new in zip(own, grown, strict=True):
                stage.propagate, stage.generate = new.propagate, new.generate
            for source in logic.support(function):
                readers[source] += own
    for stage in stages:
        for net in stage.inputs:
            netlist.loads[net].add(stage.name)


def _joined(first: _Stage, second: _Stage) -> _Stage:
    """One stage that does to the carry what these two do."""
    propagate = logic.choose(second.propagate, first.propagate, False)
    return _Stage(first.name, propagate, logic.choose(second.propagate, first.generate, second.generate))


def _merged(chain: _Chain) -> _Chain:
    """A comparison needs no sums, so one stage can take several of its bits where an operand is constant."""
    merged = chain[:1]
    for stage in chain[1:]:
        if merged[-1].total is None and stage.total is None and _fit(both := _joined(merged[-1], stage)):
            merged[-1] = both
        else:
            merged.append(stage)
    return merged


def _starts(chain: _Chain) -> Iterator[tuple[_Chain, _Chain]]:
    """Each way to begin: the stages that are taken out to be ordinary LUTs, and the chain that is left."""
    luts: _Chain = []
    yield luts, chain
    while len(chain) > 2:
        head, stage, *rest = chain
        total = logic.xor(stage.propagate, head.generate)
        head = _joined(head, stage)
        if not _fit(head) or len(logic.support(total)) > len(LUT_PINS):
            return
        if stage.total is not None:
            luts = [*luts, _Stage(stage.name, total, False, stage.total, plain=True)]
        chain = [head, *rest]
        yield luts, chain


def _shortest_start(netlist: Netlist, chain: _Chain) -> _Chain:
    luts, chain = min(_starts(chain), key=lambda way: len(way[0]) + len(way[1]) + len(way[1]) % 2)
    for lut in luts:
        assert lut.total is not None
        netlist.add_lut(lut.name, lut.propagate, lut.total)
    return chain


def _filled(netlist: Netlist, chain: _Chain) -> _Chain:
    """A half that is left over can be an ordinary LUT: best one that waits for the last sum anyway."""
    if len(chain) % 2 == 0:
        return chain
    last = chain[-1]
    assert last.total is not None
    for lut in sorted(netlist.loads[last.total]):
        if netlist.is_a(lut, "LUT4"):
            stage = _Stage(lut, netlist.function(lut), False, netlist.pin(lut, "Z"), plain=True)
            netlist.remove(lut)
            return [*chain, stage]
    return [*chain, _Stage(f"{last.name}$spare", False, False, plain=True)]


def _write(netlist: Netlist, chain: _Chain) -> None:
    carry: Bit = _OPEN
    for pair in zip(chain[::2], chain[1::2], strict=True):
        name = f"{pair[0].name}$carry"
        inputs, outputs, parameters = {"CIN": carry}, {}, {}
        outputs["COUT"] = carry = _OPEN if pair[1] is chain[-1] else netlist.new_net(name)
        for half, stage in enumerate(pair):
            fitted = _fit(stage)
            assert fitted
            pins, parameters[f"INIT{half}"] = fitted
            parameters[f"INJECT1_{half}"] = "YES" if stage.plain else "NO"
            inputs |= {f"{pin}{half}": bit for pin, bit in zip(LUT_PINS, pins, strict=True)}
            outputs[f"S{half}"] = _OPEN if stage.total is None else stage.total
        netlist.add(name, "CCU2C", inputs, outputs, **parameters)
