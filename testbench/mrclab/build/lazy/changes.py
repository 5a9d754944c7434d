"""When a register's next value can differ from its present one. In other cycles it need not be worked out."""

from .graph import Graph, Node


def may_change(graph: Graph, register: Node, value: Node) -> Node:
    """A bit that is set whenever `value`, cut to the register's width, is not the register's."""
    if value.width > register.width and value.op not in ("+", "-"):
        value = graph.slice(value, 0, register.width)
    if value is register:
        return graph.const(0, 1)
    match value.op, value.args:
        case "const", _ if register.width == 1:
            # `valid` falls with `ready`, which is costly to know, and most of the time it is low already.
            return graph.invert(graph.equal(register, value))
        case "slice", [whole] if value.detail == 0 and whole.op in ("+", "-"):
            return may_change(graph, register, whole)
        case "+" | "-", [base, step] if value.width >= register.width:
            return graph.any([may_change(graph, register, base), _is_set(graph, step)])
        case "mux", [condition, then, otherwise]:
            if may_change(graph, register, otherwise).equals(0):
                return condition
            if may_change(graph, register, then).equals(0):
                return graph.invert(condition)
    return graph.const(1, 1)


def _is_set(graph: Graph, value: Node) -> Node:
    value = graph.slice(value, 0, value.significant)
    own = graph.invert(graph.equal(value, graph.const(0, value.width)))
    # One test of a register of events then stands for all its bits.
    return (
        graph.all([_is_set(graph, value.args[0]), own])
        if value.op == "slice" and value.args[0].op == "name"
        else own
    )
