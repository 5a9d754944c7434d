"""Actions as C++ functions, with one small translator for each of BMv2's primitives."""

from collections.abc import Callable

from mrclab.translator.expressions import Expressions, Value
from mrclab.translator.program import Header, Node, Program, UnsupportedError, identifier, indented, refuse
from mrclab.translator.tables import word_count

_P4_NAMES = {
    "clone_egress_pkt_to_egress": "clone",
    "clone_ingress_pkt_to_egress": "clone",
    "execute_meter": "meters",
    "generate_digest": "digest",
    "modify_field_with_hash_based_offset": "hash",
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
    if target["type"] != "field":
        raise UnsupportedError(f"assignment to an operand of type '{target['type']}'")
    if target["value"] == ["standard_metadata", "mcast_grp"]:
        raise UnsupportedError("multicast")
    code, bits = scope.program.field(target["value"])
    return f"{code} = {value.masked(bits)};"


def _header(scope: Expressions, node: Node) -> Header:
    if node["type"] != "header":
        raise UnsupportedError(f"a header given as '{node['type']}'")
    return scope.program.headers[node["value"]]


def _assign(scope: Expressions, target: Node, source: Node) -> str:
    return _store(scope, target, scope.value(source))


def _add_header(scope: Expressions, node: Node) -> str:
    header = _header(scope, node)
    it = f"s.{header.member}"
    return f"if (!{it}.valid) {{ {it} = {{}}; {it}.valid = true; s.length += {header.bytes}; }}"


def _remove_header(scope: Expressions, node: Node) -> str:
    header = _header(scope, node)
    return f"if (s.{header.member}.valid) {{ s.{header.member}.valid = false; s.length -= {header.bytes}; }}"


def _assign_header(scope: Expressions, target: Node, source: Node) -> str:
    # Like BMv2's, it leaves the packet length that egress sees as it was.
    to, of = (f"s.{_header(scope, node).member}" for node in (target, source))
    return f"if ({of}.valid) {to} = {of}; else {to}.valid = false;"


def _mark_to_drop(scope: Expressions, standard_metadata: Node) -> str:
    return "s.standard.egress_spec = kDropPort;"


def _truncate(scope: Expressions, length: Node) -> str:
    return f"s.truncated = std::min<u32>(s.truncated, {scope.value(length).exact()});"


def _random(scope: Expressions, target: Node, low: Node, high: Node) -> str:
    first, last = scope.value(low).masked(64), scope.value(high).masked(64)
    return f"if ({first} <= {last}) {_store(scope, target, Value(f'random.between({first}, {last})', 64))}"


def _count(scope: Expressions, array: Node, index: Node) -> str:
    counter = f"counters[{scope.program.position('counter_arrays', array['value'])}]"
    return f"if (auto* cell = {counter}.at({scope.value(index).exact()})) cell->add(s.arrived);"


def _register(scope: Expressions, array: Node, index: Node) -> tuple[str, int]:
    """The head of an `if` that finds `cell`, and the cell's width. Out of range, BMv2 does nothing."""
    program = scope.program
    node = program.document["register_arrays"][program.position("register_arrays", array["value"])]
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
    "count": _count,
    "exit": _exit,
    "mark_to_drop": _mark_to_drop,
    "modify_field_rng_uniform": _random,
    "register_read": _register_read,
    "register_write": _register_write,
    "remove_header": _remove_header,
    "set": _assign,  # what a parser calls it
    "truncate": _truncate,
}
