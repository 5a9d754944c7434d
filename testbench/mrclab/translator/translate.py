"""A whole program as one C++ file: a `State` for each packet and a `Pipeline` for each switch.

cpp/v1model.h, included last, puts the architecture around the two.
"""

from mrclab.translator.actions import action_function
from mrclab.translator.controls import control_function, table_member
from mrclab.translator.formats import well_formed
from mrclab.translator.hashes import checksum_functions
from mrclab.translator.parsing import deparser_functions, parser_function
from mrclab.translator.program import MAX_BITS, Program, identifier, indented, integer_type, refuse
from mrclab.translator.tables import Table, keyed_tables

_UNCOVERED_SECTIONS = {
    "header_union_types": "header union",
    "parse_vsets": "value set",
    "meter_arrays": "meter",
    "extern_instances": "extern",
}


@well_formed()
def translate(program: Program) -> str:
    """Raises InputError for the first construct that is not covered."""
    for section, what in _UNCOVERED_SECTIONS.items():
        for node in program.document.get(section, []):
            refuse(f"the {what} {node['name']}", node)
    tables = keyed_tables(program)
    for table in tables.values():  # a damaged entry shows now, and not when a switch is made
        list(table.initial_records())

    members = [*_storage(program, tables), *parser_function(program), *deparser_functions(program)]
    members += checksum_functions(program)
    for action in program.actions.values():
        members += action_function(program, action)
    for pipeline in program.document["pipelines"]:
        members += control_function(program, pipeline, tables)

    lines = [
        '#include "hashes.h"',
        '#include "runtime.h"',
        '#include "tables.h"',
        "namespace {",
        *_state(program),
        "struct Pipeline {",
        *indented(members),
        "};",
        "}",
        '#include "v1model.h"',
    ]
    return "\n".join(lines) + "\n"


def _state(program: Program) -> list[str]:
    types, instances = {}, []
    stacked = {header.member for stack in program.stacks.values() for header in stack.headers}
    for header in program.headers.values():
        name = f"type_{identifier(header.type_node)}"
        # Widest first, so that the struct has no holes: one is kept for every queued packet.
        fields = sorted(header.fields.values(), key=lambda field: -field.bits)
        members = [f"{integer_type(field.bits)} {field.member};" for field in fields]
        types[name] = [f"struct {name} {{", *indented([*members, "bool valid;"]), "};"]
        if header.member not in stacked:
            instances.append(f"{name} {header.member};")
    for stack in program.stacks.values():
        name = f"type_{identifier(stack.headers[0].type_node)}"
        instances.append(f"Stack<{name}, {len(stack.headers)}> {stack.member};")
    return [
        *(line for lines in types.values() for line in lines),
        "struct State : FrameState {",
        *indented(instances),
        "};",
    ]


def _storage(program: Program, tables: dict[str, Table]) -> list[str]:
    lines = ["Random random;", *map(table_member, tables.values())]
    pointers = ", ".join(f"&table_{table.index}" for table in tables.values())
    lines.append(f"std::array<Table*, {len(tables)}> tables{{{pointers}}};")

    counters = program.document["counter_arrays"]
    kind = f"Counters<{len(counters)}>"
    arrays = ", ".join(f"Cells<{kind}::Cell>({node.get('size', 0)})" for node in counters)
    lines.append(f"{kind} counters{{{{{arrays}}}}};")

    for node in program.document["register_arrays"]:
        if node["bitwidth"] > MAX_BITS:
            refuse(f"{node['name']}, a register of more than {MAX_BITS} bits", node)
        lines.append(f"Cells<{integer_type(node['bitwidth'])}> {identifier(node)}{{{node['size']}}};")
    return lines
