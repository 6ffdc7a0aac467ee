"""Makes the JSON schema of dataprep.yaml, with which editors complete and check the file.

The schema takes every spelling that the loader takes. Rules that relate several settings, such as
that a source must be a corpus, are left to the loader.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from dataprep_assets.project.section import SWITCH, any_of
from dataprep_assets.project.settings import Settings

# YAML takes 1e-3 and 100_000 for numbers in one version, and for text in the other.
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^\s*[-+]?[\d_.]+([eE][-+]?\d+)?\s*$"}


class _AsYaml(GenerateJsonSchema):
    """Widens scalar types, since an editor sees YAML's types where our loader reads text."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return any_of(super().int_schema(schema), _NUMBER_AS_TEXT)

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return any_of(super().float_schema(schema), _NUMBER_AS_TEXT)

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return dict(SWITCH)

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Also allow null, since a key with nothing after it takes its default."""
        result = super().default_schema(schema)
        default = {"default": result.pop("default")} if "default" in result else {}
        is_plain = isinstance(default.get("default"), str | int | float)
        return any_of(result, {"type": "null"}) | (default if is_plain else {})

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Leave out a model's name and docstring, which are for developers."""
        result = super().model_schema(schema)
        return {key: value for key, value in result.items() if key not in ("title", "description")}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def project_schema() -> JsonSchemaValue:
    schema = Settings.model_json_schema(schema_generator=_AsYaml)
    return {"$schema": _AsYaml.schema_dialect, **schema, "title": "dataprep.yaml"}
