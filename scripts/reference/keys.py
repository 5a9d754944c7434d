"""The reference of scenario keys, from the JSON Schema."""

import json
from collections.abc import Iterator
from typing import Any

from mrclab.scenario.json_schema import schema_text
from scripts.reference.markdown import document, prose, table

SECTIONS = {
    "Fabric": "fabric",
    "LinkWeight": "fabric weights",
    "TrafficEntry": "traffic",
    "Parallel": "traffic parallel",
    "PhaseEntry": "traffic phases",
    "Tenant": "tenants",
    "Transport": "transport",
    "Dcqcn": "transport dcqcn",
    "FaultEntry": "faults",
    "ActionEntry": "actions",
    "Telemetry": "telemetry",
    "Nic": "nic",
    "Host": "host",
    "HostsEntry": "hosts",
    "Interconnect": "interconnect",
}
"""The heading of each model that users write."""


def page() -> str:
    schema = json.loads(schema_text())
    parts = [
        "[Write a scenario](../scenarios.md) shows how the keys fit together, and defines the "
        "[units, RTTs and BDP](../scenarios.md#units-and-round-trips) that the defaults use.",
        ", ".join(f"[{title}](#{title.replace(' ', '-')})" for title in SECTIONS.values()),
        "## Top level",
        _keys(schema),
    ]
    for model, title in SECTIONS.items():
        section = schema["$defs"][model]
        parts += [f"## {title}", prose(section["description"]), _keys(section)]
    return document("Scenario keys", "`testbench/mrclab/scenario/schema`", parts)


def _keys(section: dict[str, Any]) -> str:
    def rows() -> Iterator[tuple[str, str, str]]:
        for key, value in section["properties"].items():
            meaning, _, default = value["description"].partition(" Default: ")
            if choices := value.get("items", value).get("enum"):
                meaning += f" Values: {', '.join(f'`{each}`' for each in choices if each)}."
            yield f"`{key}`", "required" if key in section.get("required", ()) else default[:-1], meaning

    return table(("Key", "Default", "Meaning"), rows())
