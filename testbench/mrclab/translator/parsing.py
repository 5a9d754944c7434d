"""The parser and the deparser as C++. Both work in the frame's own buffer and never touch its payload."""

from collections.abc import Iterator

from mrclab.translator.actions import statement
from mrclab.translator.expressions import Expressions, Value, constant
from mrclab.translator.program import (
    MAX_BITS,
    Field,
    Header,
    Node,
    Program,
    UnsupportedError,
    identifier,
    indented,
    refuse,
)


def parser_function(program: Program) -> list[str]:
    """`parse`, which returns v1model's parser error. What it extracted before an error stays valid."""
    (parser,) = program.document["parsers"]
    scope = Expressions(program)
    labels = {state["name"]: f"state_{identifier(state)}" for state in parser["parse_states"]}
    # BMv2 also accepts when no transition matches; p4c adds the states that make that an error.
    jumps = {None: f"return {program.errors['NoError']};"} | {
        n: f"goto {label};" for n, label in labels.items()
    }

    body = [jumps[parser["init_state"]]]
    for state in parser["parse_states"]:
        try:
            lines = []
            for call in state["parser_ops"]:
                lines += [*_look_ahead(program, call), *_operation(scope, call, state)]
            lines += [*_look_ahead(program, state["transition_key"]), *_transitions(scope, state, jumps)]
        except UnsupportedError as what:
            refuse(f"{what} in parser state {state['name']}", state, parser)
        body += [f"{labels[state['name']]}: {{", *indented(lines), "}"]
    return ["u32 parse(State& s, const u8* frame) {", *indented(body), "}"]


def deparser_functions(program: Program) -> list[str]:
    """`header_bytes`, the size of the valid headers, and `deparse`, which writes them."""
    (deparser,) = program.document["deparsers"]
    if deparser.get("primitives"):
        refuse("a statement other than emit in the deparser", *deparser["primitives"], deparser)
    headers = [program.headers[name] for name in deparser["order"]]
    sizes = " + ".join(f"s.{header.member}.valid * {header.bytes}" for header in headers)
    body = []
    for header in headers:
        stores = []
        for offset, size, fields in _runs(header):
            parts = (f"u128(s.{header.member}.{field.member}) << {shift}" for field, shift in fields)
            stores.append(f"store<{size}>(out + {offset}, {' | '.join(parts)});")
        body += [f"if (s.{header.member}.valid) {{", *indented([*stores, f"out += {header.bytes};"]), "}"]
    return [
        f"static u32 header_bytes(const State& s) {{ return {sizes or 0}; }}",
        "static void deparse(const State& s, u8* out) {",
        *indented(body),
        "}",
    ]


def _operation(scope: Expressions, call: Node, state: Node) -> list[str]:
    parameters = call["parameters"]
    match call["op"]:
        case "extract" if parameters[0]["type"] == "regular":
            return _extract(scope.program, scope.program.headers[parameters[0]["value"]])
        case "extract" if parameters[0]["type"] == "stack":
            stack = scope.program.stacks[parameters[0]["value"]]
            filled = f"s.{stack.member}.next"
            return [
                f"if ({filled} == {len(stack.headers)}) return {scope.program.errors['StackOutOfBounds']};",
                *_extract(scope.program, stack.element(f"headers[{filled}]")),
                f"++{filled};",
            ]
        case "advance":
            bits = scope.value(parameters[0]).exact()
            return [
                f"if ({bits} % 8) return {scope.program.errors['ParserInvalidArgument']};",
                _require(scope.program, f"{bits} / 8"),
                f"s.parsed += {bits} / 8;",
            ]
        case "verify":
            condition, error = (scope.value(parameter).exact() for parameter in parameters)
            return [f"if (!{condition}) return {error};"]
        case "primitive":
            return [statement(scope, inner, state) for inner in parameters]
    return [statement(scope, call, state)]


def _require(program: Program, size: int | str) -> str:
    return f"if (s.arrived - s.parsed < {size}) return {program.errors['PacketTooShort']};"


def _look_ahead(program: Program, tree: object) -> Iterator[str]:
    """A check of the frame's length for each lookahead in a part of the JSON."""
    match tree:
        case {"type": "lookahead", "value": [offset, bits]}:
            yield _require(program, -(-(offset + bits) // 8))
        case dict() | list():
            for branch in tree.values() if isinstance(tree, dict) else tree:
                yield from _look_ahead(program, branch)


def _extract(program: Program, header: Header) -> list[str]:
    lines = [_require(program, header.bytes)]
    for offset, size, fields in _runs(header):
        for field, shift in fields:
            bits = Value(f"(load<{size}>(frame + s.parsed + {offset}) >> {shift})", 8 * size - shift)
            lines.append(f"s.{header.member}.{field.member} = {bits.masked(field.bits)};")
    return [*lines, f"s.{header.member}.valid = true;", f"s.parsed += {header.bytes};"]


def _transitions(scope: Expressions, state: Node, jumps: dict[str | None, str]) -> list[str]:
    # The key is the fields side by side, each padded to whole bytes.
    key, key_bits = "u128(0)", 0
    for node in state["transition_key"]:
        part = scope.value(node)
        bits = -(-(part.bits or 0) // 8) * 8
        key, key_bits = f"(shift_left({key}, {bits}) | {part.exact()})", key_bits + bits
    if key_bits > MAX_BITS:
        raise UnsupportedError(f"a select on more than {MAX_BITS} bits")

    lines: list[str] = []
    for transition in state["transitions"]:
        jump = jumps[transition["next_state"]]
        # Some releases of p4c give the default no type.
        if "default" in (transition.get("type"), transition.get("value")):
            return [*lines, jump]
        if transition["type"] != "hexstr":
            raise UnsupportedError(f"a transition of type '{transition['type']}'")
        mask = int(transition["mask"], 16) if transition["mask"] else (1 << key_bits) - 1
        value = int(transition["value"], 16) & mask
        lines.append(f"if (({key} & {constant(mask).code}) == {constant(value).code}) {jump}")
    return [*lines, jumps[None]]


def _runs(header: Header) -> Iterator[tuple[int, int, list[tuple[Field, int]]]]:
    """The shortest runs of fields that fill whole bytes: offset, bytes, and each field with its shift."""
    offset, bits = 0, 0
    ends: list[tuple[Field, int]] = []
    for field in header.fields.values():
        bits += field.bits
        ends.append((field, bits))
        if bits > MAX_BITS:
            name = header.type_node["name"]
            refuse(f"{name}, whose fields run over {MAX_BITS} bits between byte boundaries", header.type_node)
        if bits % 8 == 0:
            yield offset, bits // 8, [(member, bits - end) for member, end in ends]
            offset, bits, ends = offset + bits // 8, 0, []
