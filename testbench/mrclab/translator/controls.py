"""Ingress and egress as C++: BMv2's graph of tables and conditions becomes labels and gotos."""

from mrclab.translator.expressions import Expressions
from mrclab.translator.hashes import digest
from mrclab.translator.program import Node, Program, UnsupportedError, identifier, indented, refuse
from mrclab.translator.tables import Table, action_data


def table_member(table: Table) -> str:
    kind = "PriorityTable" if table.by_priority else "PrefixTable"
    row = f"{'Group' if table.profile else 'Call'}<{table.call_words}>"
    return f"{kind}<{table.key_words}, {row}> table_{table.index}{{{table.node['max_size']}}};"


def control_function(program: Program, pipeline: Node, tables: dict[str, Table]) -> list[str]:
    """`ingress` or `egress`, as a member of the C++ `Pipeline`."""
    return _Control(program, pipeline, tables).function()


class _Control:
    def __init__(self, program: Program, pipeline: Node, tables: dict[str, Table]) -> None:
        self._program = program
        self._pipeline = pipeline
        self._tables = tables
        self._labels = {
            node["name"]: identifier(node) for node in pipeline["tables"] + pipeline["conditionals"]
        }

    def function(self) -> list[str]:
        blocks = [(node, self._condition(node)) for node in self._pipeline["conditionals"]]
        for node in self._pipeline["tables"]:
            blocks.append(
                (node, self._lookup(self._tables[node["name"]]) if node["key"] else self._miss(node))
            )
        body = [self._go(self._pipeline["init_table"])]
        for node, lines in blocks:
            body += [f"{self._labels[node['name']]}: {{", *indented(lines), "}"]
        return [f"void {self._pipeline['name']}(State& s) {{", *indented(body), "}"]

    def _go(self, name: str | None) -> str:
        return "return;" if name is None else f"goto {self._labels[name]};"

    def _condition(self, node: Node) -> list[str]:
        try:
            test = Expressions(self._program).value(node["expression"]).exact()
        except UnsupportedError as what:
            refuse(what, node)
        return [f"if ({test}) {self._go(node['true_next'])}", self._go(node["false_next"])]

    def _lookup(self, table: Table) -> list[str]:
        words = []
        for key in table.keys:
            words += [f"u64({key.code})", f"u64({key.code} >> 64)"] if key.bits > 64 else [f"u64({key.code})"]
        cases = [
            f"case {action['id']}: {self._call(table.node, action, 'call + 1', '__HIT__')}"
            for action in table.actions
        ]
        return [
            f"if (const auto* row = table_{table.index}.find({{{', '.join(words)}}}))",
            f"switch (const u64* call = row->choose({self._selection(table)}); call[0]) {{",
            *indented(cases),
            "}",
            *self._miss(table.node),
        ]

    def _selection(self, table: Table) -> str:
        if table.profile is None or "selector" not in table.profile:
            return "0"
        try:
            return digest(self._program, table.profile["selector"]).code
        except UnsupportedError as what:
            refuse(what, table.profile, table.node)

    def _miss(self, table: Node) -> list[str]:
        # A table with an action profile has no default action.
        if (default := table.get("default_entry")) is None:
            return [self._go(table["next_tables"].get("__MISS__", table["base_default_next"]))]
        action = self._program.actions[default["action_id"]]
        data = action_data(action, (int(value, 16) for value in default["action_data"]))
        if not data:
            return [self._call(table, action, "nullptr", "__MISS__")]
        return [
            f"static constexpr u64 data[] = {{{', '.join(map(hex, data))}}};",
            self._call(table, action, "data", "__MISS__"),
        ]

    def _call(self, table: Node, action: Node, data: str, outcome: str) -> str:
        following = table["next_tables"]
        successor = following.get(outcome, following.get(action["name"], table["base_default_next"]))
        may_exit = any(call["op"] == "exit" for call in action["primitives"])
        leave = "if (s.exited) return; " if may_exit else ""
        return f"{identifier(action)}(s, {data}); {leave}{self._go(successor)}"
