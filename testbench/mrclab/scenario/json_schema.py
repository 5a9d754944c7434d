"""The JSON Schema of scenario files, made from the models that check them."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from mrclab.scenario.schema.file import VERSION, ScenarioFile


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Most defaults follow from other keys, so none is given. An empty value asks for one."""
        inner = schema["schema"]
        value = self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)
        if "type" not in value:
            return {"anyOf": [value, {"type": "null"}]} if value else value
        types = value["type"] if isinstance(value["type"], list) else [value["type"]]
        return (
            value | {"type": [*types, "null"]} | ({"enum": [*value["enum"], None]} if "enum" in value else {})
        )

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return super().model_schema(schema) | {"additionalProperties": False}


def schema_text() -> str:
    schema = ScenarioFile.model_json_schema(schema_generator=_Generator)
    keys = schema["properties"]
    keys["fabric"] = {"anyOf": [keys["fabric"], {"type": "string", "description": "A .topo file."}]}
    keys["traffic"] = {"anyOf": [keys["traffic"], {"type": "string", "description": "A .cm or .csv file."}]}
    keys["tenants"]["additionalProperties"] = {
        "anyOf": [keys["tenants"]["additionalProperties"], {"type": "null"}]
    }
    keys["variants"] = {"type": ["object", "null"], "additionalProperties": {"type": ["object", "null"]}}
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
