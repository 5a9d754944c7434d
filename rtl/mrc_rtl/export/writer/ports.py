"""Gives each module the ports that carry variables from their drivers to their readers."""

from .model import Design, Path, Variable


def route(design: Design) -> None:
    top = design.units[()]
    top.ports = dict.fromkeys(design.inputs, "input") | dict.fromkeys(design.outputs, "output")
    for unit in design.units.values():
        unit.reads = set[Variable]().union(*map(design.words.variables, unit.expressions()))
        for variable in unit.reads.union(design.outputs if unit is top else ()):
            shared = shared_depth(variable.driver, unit.path)
            for path, direction in (variable.driver, "output"), (unit.path, "input"):
                for depth in range(shared, len(path)):
                    design.units[path[: depth + 1]].ports[variable] = direction


def shared_depth(a: Path, b: Path) -> int:
    return next(
        (depth for depth, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
