"""Makes the JSON schema of dataprep.yaml, with which editors complete and check the file.

The schema takes every spelling that the loader takes. Rules that relate several settings, such as
that a source must be a corpus, are left to the loader.
"""

import sys
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from dataprep_assets.project.clean_section import FOR_LANGUAGE, AllSteps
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
        """Describe each setting, and leave out the model's name and docstring."""
        result = super().model_schema(schema)
        result["properties"] = {
            name: {"description": _description(schema["cls"], name), **setting}
            for name, setting in result.get("properties", {}).items()
        }
        return {key: value for key, value in result.items() if key not in ("title", "description")}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def descriptions() -> dict[str, dict[str, str]]:
    """Return the text of each setting, by the name of the class that declares it."""
    file = files("dataprep_assets.project") / "descriptions.yaml"
    texts: dict[str, dict[str, str]] = yaml.safe_load(file.read_text("utf-8"))
    return texts


def _description(section: type, name: str) -> str:
    """Return what a setting does. A filter that has no texts yet gets them from its own code."""
    steps = {step.name: step for step in AllSteps.step_types}
    if section.__name__ == FOR_LANGUAGE:
        return f"This language's thresholds for `{name}`. `false` switches them all off."
    # A step's section under `by_language` has some of the step's own settings.
    own_name = section.__name__.removesuffix(FOR_LANGUAGE)
    step = next((step for step in steps.values() if step.__name__ == own_name), None)
    texts = (descriptions().get(owner.__name__, {}) for owner in (step or section).__mro__)
    text = next((own[name] for own in texts if name in own), "")
    if step and name.startswith(("min_", "max_")) and not text.endswith("."):
        signal, side = text or f"its `{name[4:]}`", "below" if name.startswith("min_") else "above"
        return f"Drops a document if {signal} is {side} this. `false` switches it off."
    if section is AllSteps and not text:
        return (sys.modules[steps[name].__module__].__doc__ or "").partition("\n")[0]
    return text


def project_schema() -> JsonSchemaValue:
    schema = Settings.model_json_schema(schema_generator=_AsYaml)
    return {"$schema": _AsYaml.schema_dialect, **schema, "title": "dataprep.yaml"}
