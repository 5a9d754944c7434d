"""Hashes and checksums as C++. BMv2 calls an algorithm with its list of inputs a calculation."""

from mrclab.translator.expressions import Expressions, Value, constant
from mrclab.translator.program import MAX_BITS, Node, Program, UnsupportedError, indented, refuse

_ALGORITHMS = {
    "crc16": "Crc16",
    "crc32": "Crc32",
    "csum16": "Csum16",
    "identity": "Identity",
    "xor16": "Xor16",
}


def digest(program: Program, calculation: Node) -> Value:
    """The result of a calculation, or of a selector. Only a checksum's can include `payload`."""
    if calculation["algo"] not in _ALGORITHMS:
        raise UnsupportedError(f"the hash algorithm {calculation['algo']}")
    if any(isinstance(node, list) for node in calculation["input"]):
        raise UnsupportedError("a header or struct among a hash's fields")
    steps = [_feed(program, node) for node in calculation["input"] if node["type"] != "payload"]
    payload = "payload" if len(steps) < len(calculation["input"]) else ""
    body = [f"Digest<{_ALGORITHMS[calculation['algo']]}> d;", *steps, f"return d.result({payload});"]
    return Value(f"[&] {{ {' '.join(body)} }}()", 64)


def checksum_functions(program: Program) -> list[str]:
    """`checksums_hold`, for after the parser, and `update_checksums`, for before the deparser."""
    verify, update = [], []
    for node in program.document["checksums"]:
        try:
            result = digest(program, program.named("calculations", node["calculation"]))
            wanted = Expressions(program).value(node["if_cond"]).exact()
        except UnsupportedError as what:
            refuse(what, node)
        field, bits = program.field(node["target"])
        if node["verify"]:
            present = program.headers[node["target"][0]].present
            verify.append(f"if ({present} && {wanted} && {field} != {result.code}) return false;")
        if node["update"]:
            update.append(f"if ({wanted}) {field} = {result.masked(bits)};")
    return [
        "static bool checksums_hold(State& s, std::span<const u8> payload) {",
        *indented([*verify, "return true;"]),
        "}",
        "static void update_checksums(State& s, std::span<const u8> payload) {",
        *indented(update),
        "}",
    ]


def _feed(program: Program, node: Node) -> str:
    if node["type"] == "field":
        code, bits = program.field(node["value"])
        # BMv2 leaves out the fields of a header that is not valid.
        return f"if ({program.headers[node['value'][0]].present}) d.add<{bits}>({code});"
    if node["type"] == "hexstr" and node["bitwidth"] <= MAX_BITS:
        return f"d.add<{node['bitwidth']}>({constant(int(node['value'], 16)).code});"
    raise UnsupportedError(f"a hash of an operand of type '{node['type']}'")
