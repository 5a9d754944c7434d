"""The reference of results.json, from the classes that are written to it."""

from dataclasses import fields

from mrclab import results
from mrclab.docstrings import field_docs
from scripts.reference.markdown import document, prose, table

SECTIONS: dict[str, type] = {
    "Top level": results.Results,
    "flows": results.FlowResult,
    "collectives": results.CollectiveResult,
    "training": results.TrainingResult,
    "traces": results.TraceResult,
    "programs": results.ProgramResult,
    "program_connections": results.ProgramConnection,
    "arrivals": results.ArrivalsResult,
    "arrivals slowdown": results.Percentiles,
    "tenants": results.TenantResult,
    "totals": results.Totals,
    "faults": results.FaultResult,
    "run": results.RunInfo,
}


def page() -> str:
    parts = [
        "Keys that end in `_us` are the scenario's time, which is simulated unless `run.clock` says "
        "otherwise. Those that end in `_s` are wall time. `null` stands for what did not happen, or what the "
        "backend cannot know. [Output files](../results-format.md) has the other files of a run."
    ]
    for title, section in SECTIONS.items():
        docs = field_docs(section)
        rows = []
        for name in (each.name for each in fields(section) if each.name != "recording"):
            key = results.FLOW_KEYS.get(name, name)
            is_section = section is results.Results and name in SECTIONS
            rows.append((f"[`{key}`](#{key})" if is_section else f"`{key}`", docs.get(name, "")))
        parts += [f"## {title}", prose(section.__doc__), table(("Key", "Holds"), rows)]
    return document("results.json", "`testbench/mrclab/results`", parts)
