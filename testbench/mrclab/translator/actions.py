"""Actions as C++ functions, with one small translator for each of BMv2's primitives."""

from collections.abc import Callable

from mrclab.translator.expressions import Expressions, Value
from mrclab.translator.hashes import digest
from mrclab.translator.program import Node, Program, UnsupportedError, identifier, indented, refuse
from mrclab.translator.tables import word_count

_P4_NAMES = {
    "clone_egress_pkt_to_egress": "clone",
    "clone_ingress_pkt_to_egress": "clone",
    "execute_meter": "meters",
    "generate_digest": "digest",
}


def action_function(program: Program, action: Node) -> list[str]:
    """The action as a member of the C++ `Pipeline`. Its arguments are words of a table's row."""
    parameters, word = [], 0
    for parameter in action["runtime_data"]:
        bits = parameter["bitwidth"]
        if word_count(bits) > 2:
            refuse(f"{parameter['name']}, a parameter of more than 128 bits", action)
        parameters.append(
            Value(f"wide(data[{word + 1}], data[{word}])" if bits > 64 else f"data[{word}]", bits)
        )
        word += word_count(bits)
    scope = Expressions(program, parameters)

    calls = action["primitives"]
    body = [statement(scope, call, action) for call in calls]
    if any(call["op"].startswith("_jump") for call in calls):
        body = [f"at_{position}: {line}" for position, line in enumerate([*body, ";"])]
    return [f"void {identifier(action)}(State& s, const u64* data) {{", *indented(body), "}"]


def statement(scope: Expressions, call: Node, owner: Node) -> str:
    """One primitive call, in an action or a parser state."""
    op = call["op"]
    if op not in _PRIMITIVES:
        refuse(_P4_NAMES.get(op, f"'{op}'"), call, owner)
    try:
        return _PRIMITIVES[op](scope, *call["parameters"])
    except UnsupportedError as what:
        refuse(what, call, owner)


def _store(scope: Expressions, target: Node, value: Value) -> str:
    # Group 0 is none, and a value of no bits is 0.
    if target.get("value") == ["standard_metadata", "mcast_grp"] and value.bits != 0:
        raise UnsupportedError("multicast")
    if (field := scope.field(target)) is None:
        raise UnsupportedError(f"assignment to an operand of type '{target['type']}'")
    code, bits = field
    return f"{code} = {value.masked(bits)};"


def _assign(scope: Expressions, target: Node, source: Node) -> str:
    return _store(scope, target, scope.value(source))


def _add_header(scope: Expressions, node: Node) -> str:
    header = scope.header(node)
    it = f"s.{header.member}"
    return f"if (!{it}.valid) {{ {it} = {{}}; {it}.valid = true; s.length += {header.bytes}; }}"


def _remove_header(scope: Expressions, node: Node) -> str:
    header = scope.header(node)
    return f"if (s.{header.member}.valid) {{ s.{header.member}.valid = false; s.length -= {header.bytes}; }}"


def _assign_header(scope: Expressions, target: Node, source: Node) -> str:
    # Like BMv2's, it leaves the packet length that egress sees as it was.
    to, of = (f"s.{scope.header(node).member}" for node in (target, source))
    return f"if ({of}.valid) {to} = {of}; else {to}.valid = false;"


def _stack(scope: Expressions, node: Node) -> str:
    return f"s.{scope.program.stacks[node['value']].member}"


def _assign_stack(scope: Expressions, target: Node, source: Node) -> str:
    return f"{_stack(scope, target)} = {_stack(scope, source)};"


def _push(scope: Expressions, stack: Node, count: Node) -> str:
    return f"{_stack(scope, stack)}.push_front({scope.value(count).exact()});"


def _pop(scope: Expressions, stack: Node, count: Node) -> str:
    return f"{_stack(scope, stack)}.pop_front({scope.value(count).exact()});"


def _hash(scope: Expressions, target: Node, base: Node, calculation: Node, count: Node) -> str:
    result = digest(scope.program, scope.program.named("calculations", calculation["value"]))
    first, size = scope.value(base).masked(64), scope.value(count).masked(64)
    return _store(scope, target, Value(f"u64({first} + {result.code} % std::max<u64>({size}, 1))", 64))


def _mark_to_drop(scope: Expressions, standard_metadata: Node | None = None) -> str:
    return "s.standard.egress_spec = kDropPort;"


def _truncate(scope: Expressions, length: Node) -> str:
    return f"s.truncated = std::min<u32>(s.truncated, {scope.value(length).exact()});"


def _random(scope: Expressions, target: Node, low: Node, high: Node) -> str:
    first, last = scope.value(low).masked(64), scope.value(high).masked(64)
    return f"if ({first} <= {last}) {_store(scope, target, Value(f'random.between({first}, {last})', 64))}"


def _count(scope: Expressions, array: Node, index: Node) -> str:
    position = scope.program.position("counter_arrays", array["value"])
    return f"counters.count({position}, {scope.value(index).exact()}, s.arrived);"


def _register(scope: Expressions, array: Node, index: Node) -> tuple[str, int]:
    """The head of an `if` that finds `cell`, and the cell's width. Out of range, BMv2 does nothing."""
    node = scope.program.named("register_arrays", array["value"])
    return f"if (auto* cell = {identifier(node)}.at({scope.value(index).exact()}))", node["bitwidth"]


def _register_read(scope: Expressions, target: Node, array: Node, index: Node) -> str:
    find, bits = _register(scope, array, index)
    return f"{find} {_store(scope, target, Value('(*cell)', bits))}"


def _register_write(scope: Expressions, array: Node, index: Node, source: Node) -> str:
    find, bits = _register(scope, array, index)
    return f"{find} *cell = {scope.value(source).masked(bits)};"


def _jump(scope: Expressions, position: Node) -> str:
    return f"goto at_{int(position['value'], 16)};"


def _jump_if_zero(scope: Expressions, condition: Node, position: Node) -> str:
    return f"if (!{scope.value(condition).exact()}) {_jump(scope, position)}"


def _exit(scope: Expressions) -> str:
    return "s.exited = true;"


_PRIMITIVES: dict[str, Callable[..., str]] = {
    "_jump": _jump,
    "_jump_if_zero": _jump_if_zero,
    "add_header": _add_header,
    "assign": _assign,
    "assign_header": _assign_header,
    "assign_header_stack": _assign_stack,
    "count": _count,
    "exit": _exit,
    "mark_to_drop": _mark_to_drop,
    "modify_field_rng_uniform": _random,
    "modify_field_with_hash_based_offset": _hash,
    "pop": _pop,
    "push": _push,
    "register_read": _register_read,
    "register_write": _register_write,
    "remove_header": _remove_header,
    "set": _assign,  # what a parser calls it
    "truncate": _truncate,
}
