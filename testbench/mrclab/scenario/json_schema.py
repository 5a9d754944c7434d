"""The JSON Schema of scenario files, made from the models that check them."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from mrclab.docstrings import field_docs
from mrclab.scenario.schema.file import VERSION, ScenarioFile


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Defaults are only described, since most follow from other keys. An empty value asks for one."""
        inner = schema["schema"]
        value = self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)
        if "type" not in value:
            return {"anyOf": [value, {"type": "null"}]} if value else value
        types = value["type"] if isinstance(value["type"], list) else [value["type"]]
        return (
            value | {"type": [*types, "null"]} | ({"enum": [*value["enum"], None]} if "enum" in value else {})
        )

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        for key, (meaning, default) in _described(schema["cls"]).items():
            value = section["properties"][key]
            parts = meaning, value.get("description"), default and f"Default: {default}"
            section["properties"][key] = value | {"description": " ".join(filter(None, parts))}
        return section | {"additionalProperties": False}


def _described(section: type[BaseModel]) -> dict[str, tuple[str, str]]:
    """Each key's meaning and default. A docstring ends in "Default: ..." unless the default is a constant."""
    docs = field_docs(section)
    constants = section.model_construct().model_dump(mode="json", by_alias=True)
    described = {}
    for name, field in section.model_fields.items():
        if name in docs:
            key = field.alias or name
            meaning, _, default = docs[name].partition(" Default: ")
            if not default and isinstance(constant := constants.get(key), str | int | float):
                default = f"`{constant if isinstance(constant, str) else json.dumps(constant)}`."
            described[key] = meaning, default
    return described


def schema_text() -> str:
    schema = ScenarioFile.model_json_schema(schema_generator=_Generator)
    keys = schema["properties"]
    descriptions = {key: value.pop("description") for key, value in keys.items()}
    keys["fabric"] = {"anyOf": [keys["fabric"], {"type": "string", "description": "A .topo file."}]}
    keys["traffic"] = {"anyOf": [keys["traffic"], {"type": "string", "description": "A .cm or .csv file."}]}
    keys["tenants"]["additionalProperties"] = {
        "anyOf": [keys["tenants"]["additionalProperties"], {"type": "null"}]
    }
    keys["variants"] = {"type": ["object", "null"], "additionalProperties": {"type": ["object", "null"]}}
    for key, description in descriptions.items():
        keys[key]["description"] = description
    head = {
        "$schema": _Generator.schema_dialect,
        "title": f"mrclab scenario, version {VERSION}",
        "type": "object",
    }
    return (
        json.dumps(
            head | {key: schema[key] for key in ("required", "additionalProperties", "properties", "$defs")},
            indent=2,
        )
        + "\n"
    )
