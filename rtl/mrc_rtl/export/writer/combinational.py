"""Makes continuous assignments and `always_comb` blocks of each module's combinational statements.

A block that reads what it writes, even by way of others, is wrong or endless in an event-driven simulator,
and slow in Verilator. So variables share a block only if they are equally far from the registers.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from ..words import Node
from .expressions import Expressions
from .model import Assign, Body, Case, Design, If, Process, Task, Unit, Variable, assignments, leaves, only


def arrange(design: Design) -> bool:
    """Returns whether some variable depends on itself, which is no loop if each of its bits does not."""
    needs: dict[Variable, set[Variable]] = {}
    for unit in design.units.values():
        needs |= dependencies(design.words, unit.comb)
        for instance in unit.instances:
            inputs = set[Variable]().union(*map(design.words.variables, instance.inputs.values()))
            needs |= dict.fromkeys(instance.outputs.values(), inputs)

    levels = _levels(needs)
    # That stops at a cycle, so what lies behind one is counted from the other end.
    readers: dict[Variable, set[Variable]] = {each: set() for each in needs if each not in levels}
    for reader in readers:
        for each in needs[reader] & readers.keys():
            readers[each].add(reader)
    levels |= {each: -1 - level for each, level in _levels(readers).items()}
    circular = readers.keys() - levels.keys()

    for unit in design.units.values():
        _arrange(design.words, unit, levels, circular)
    return bool(circular)


def dependencies(words: Expressions, body: Body) -> dict[Variable, set[Variable]]:
    """What each variable that is assigned there is made from."""
    needs: dict[Variable, set[Variable]] = defaultdict(set)
    for leaf, guards in leaves(body):
        if isinstance(leaf, Assign):
            needs[leaf.target].update(*map(words.variables, (leaf.value, *guards)))
    return dict(needs)


def _levels(graph: Mapping[Variable, Iterable[Variable]]) -> dict[Variable, int]:
    sorter, levels, level = TopologicalSorter(graph), dict[Variable, int](), 0
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        levels |= dict.fromkeys(ready, level)
        sorter.done(*ready)
        level += 1
    return levels


def _arrange(words: Expressions, unit: Unit, levels: Mapping[Variable, int], circular: set[Variable]) -> None:
    places: dict[Variable, dict[int, None]] = defaultdict(dict)
    for place, statement in enumerate(unit.comb):
        for each in assignments([statement]):
            places[each.target][place] = None
    places |= {each: {} for each in unit.variables if each.domain == "comb" and each not in places}

    def about(*variables: Variable) -> Body:
        body = [unit.comb[place] for place in sorted({place for each in variables for place in places[each]})]
        return only(words, body, lambda leaf: isinstance(leaf, Assign) and leaf.target in variables)

    groups: dict[tuple[int, int], list[Variable]] = defaultdict(list)
    for variable, own in places.items():
        conditional = [place for place in own if not isinstance(unit.comb[place], Assign)]
        if conditional and variable not in circular:
            groups[conditional[0], levels[variable]].append(variable)
        else:
            unit.assigns[variable] = _outcome(
                words, about(variable), words.const(variable.init, variable.width)
            )

    blocks = []
    for group in groups.values():
        body = about(*group)
        whole = {
            each.target for each in body if isinstance(each, Assign) and each.value.width == each.target.width
        }
        blocks.append([*(Assign(v, 0, words.const(v.init, v.width)) for v in group if v not in whole), *body])
    blocks.append(only(words, unit.comb, lambda leaf: isinstance(leaf, Task)))
    unit.processes[:0] = [Process("always_comb", [], body) for body in blocks if body]
    unit.comb = []


def _outcome(words: Expressions, body: Body, value: Node) -> Node:
    """What statements that all assign one variable make of its value."""
    for statement in body:
        arms: list[tuple[Node, Body]] = []
        match statement:
            case Assign(low=low, value=new):
                high = low + new.width
                value = words.cat(
                    [words.field(value, 0, low), new, words.field(value, high, value.width - high)]
                )
            case If():
                arms = statement.arms
            case Case(test, cases, default):
                for codes, arm in cases:
                    arms.append(
                        (words.any(words.compare("==", test, words.const(c, test.width)) for c in codes), arm)
                    )
                arms.append((words.const(1, 1), default))
        before = value
        for condition, arm in reversed(arms):
            value = words.mux(condition, _outcome(words, arm, before), value)
    return value
