"""The `clean` section of a corpus, which has a key for each step in `clean/filters`.

Those modules are found by listing their folder, so that a new filter needs no entry anywhere.
"""

import pkgutil
from importlib import import_module
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    GetPydanticSchema,
    PlainSerializer,
    create_model,
)

from dataprep_assets.project.cleaning import (
    ANY_LANGUAGE,
    OR_SWITCH,
    CleaningStep,
    CleanSettings,
    switch_value,
)
from dataprep_assets.project.section import STRING, SWITCH, Section, Text, also, one_or_list

FOR_LANGUAGE = "ForLanguage"
"""The name of a language's section under `by_language`, and the end of its steps' names."""
_FILTERS = "dataprep_assets.clean.filters"
_GOPHER: dict[str, dict[str, Any]] = {"gopher_repetition": {}, "gopher_quality": {}}
_FINEWEB = {"language": {}, "c4": {"line_endings": False}, "fineweb_quality": {}, "pii": {}}
_RECIPES: dict[str, dict[str, Any]] = {
    "fineweb": _GOPHER | _FINEWEB,
    "gopher": _GOPHER,
    "c4": {"c4": {}},
    "code": {"code_quality": {}, "secrets": {}, "pii": {}},
}


def _find_steps() -> list[type[CleaningStep]]:
    modules = pkgutil.iter_modules(import_module(_FILTERS).__path__)
    steps = {
        value
        for module in modules
        for value in vars(import_module(f"{_FILTERS}.{module.name}")).values()
        if isinstance(value, type) and issubclass(value, CleaningStep) and hasattr(value, "name")
    }
    return sorted(steps, key=lambda step: (step.position, step.name))


def _field(step: Any) -> Any:
    # `python` may also be just its functions.
    spellings = also(SWITCH, one_or_list(STRING)) if step.name == "python" else OR_SWITCH
    return Annotated[step | None, spellings], None


def _thresholds_field(step: type[CleaningStep]) -> Any:
    """Return a step's field under `by_language`, where `false` switches all thresholds off."""
    limits = [name for name in step.model_fields if name.startswith(("min_", "max_"))]
    own: dict[str, Any] = {
        name: (Annotated[field.annotation, field], field.default)
        for name, field in step.model_fields.items()
        if name in (*limits, "stop_words")
    }
    model = create_model(step.__name__ + FOR_LANGUAGE, __base__=Section, **own)

    def spelled_out(given: Any) -> Any:
        switch = switch_value(given)
        return given if switch is None else dict.fromkeys([] if switch else limits, False)

    return Annotated[model | None, BeforeValidator(spelled_out), OR_SWITCH], None


_STEPS = _find_steps()
# C4 judges only English, and the others do not depend on the language.
_BY_LANGUAGE = [
    step for step in _STEPS if step.name not in ("c4", "urls", "python", "secrets", "pii")
]
_ForLanguage: Any = create_model(
    FOR_LANGUAGE, __base__=Section, **{step.name: _thresholds_field(step) for step in _BY_LANGUAGE}
)
_ByLanguage = Annotated[
    dict[Text, _ForLanguage],
    AfterValidator(
        lambda given: {c: own.model_dump(exclude_unset=True) for c, own in given.items()}
    ),
    PlainSerializer(dict),
]
AllSteps = create_model(
    "AllSteps",
    __base__=CleanSettings,
    by_language=(_ByLanguage, {}),
    **{step.name: _field(step) for step in _STEPS},
)
AllSteps.step_types = _STEPS


def _with_recipe(given: Any) -> Any:
    """Accept a recipe's name or a mapping, and spell out each step that is on as a mapping."""
    if switch_value(given) is False:
        return None
    if switch_value(given):
        raise ValueError("name a recipe or some steps, as in {recipe: fineweb}")
    if not isinstance(given := {"recipe": given} if isinstance(given, str) else given, dict):
        return given
    steps = dict(_RECIPES.get(str(given.get("recipe")), {}))
    for name, value in ((name, value) for name, value in given.items() if value is not None):
        if name == "recipe" or name not in AllSteps.model_fields:
            steps[name] = value
        elif switch_value(value) is False or value == []:
            steps.pop(name, None)
        elif switch_value(value) or isinstance(value, dict):
            own = {} if switch_value(value) else {k: v for k, v in value.items() if v is not None}
            steps[name] = steps.get(name, {}) | own
        elif name == "python":
            steps[name] = {"functions": value}
        else:
            raise ValueError(f"{name}: expected true, false or its settings, not {value!r}")
    return steps


def _checked(settings: CleanSettings | None) -> CleanSettings | None:
    """Return the settings, or None if they ask for nothing."""
    if not settings:
        return None
    if ANY_LANGUAGE in settings.by_language:
        raise ValueError("by_language.any: for all languages, set a threshold in its step")
    for code, steps in settings.by_language.items():
        if off := [name for name in ("language", *steps) if name not in settings.steps]:
            raise ValueError(f"by_language.{code} needs the step {off[0]}, which is off")
    return settings if settings.steps or settings.repeated else None


Clean = Annotated[
    CleanSettings | None,
    GetPydanticSchema(lambda _, handler: handler(AllSteps | None)),
    BeforeValidator(_with_recipe),
    AfterValidator(_checked),
    also(SWITCH, {"enum": list(_RECIPES)}),
]
