"""What the sections of dataprep.yaml share: lenient value types, and refusing unknown keys."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    StringConstraints,
    model_validator,
)

from dataprep_assets.errors import SettingsError
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.storage.credentials import hidden

_POWERS = {"K": 3, "M": 6, "B": 9, "G": 9, "T": 12}


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,100}", name):
        raise ValueError("a name is up to 100 letters, digits and _")
    return name


def _hide_credentials(text: str) -> str:
    """Replace a URL's credentials by a handle, so that no setting can store or show them."""
    try:
        return hidden(text)
    except SettingsError as error:
        raise ValueError(str(error)) from None


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    if not values:
        raise ValueError("the list is empty")
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f'"{value}" is listed twice')
    return values


def _parse_count(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    text = given.strip().upper()
    if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
        text = text.replace(",", "")
    power = _POWERS.get(text[-1:], 0)
    try:
        number = Decimal(text[:-1] if power else text).scaleb(power)
        # "1.000" is refused, because it may mean a thousand or one.
        if abs(number) < 10**18 and number % 1 == 0 and not re.fullmatch(r"\d+\.\d{3}", text):
            return int(number)
    except ArithmeticError:
        pass
    raise ValueError(f"expected a whole number, such as 50000, 500M or 1.5B, not {given[:60]!r}")


def _parse_percentage(given: Any) -> Any:
    if isinstance(given, str) and given.strip().endswith("%"):
        try:
            return float(Decimal(given.strip()[:-1]) / 100)
        except InvalidOperation:
            pass
    return given


JsonSchema = dict[str, Any]
STRING: JsonSchema = {"type": "string"}
_BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off")
_SPELLINGS = "|".join(case(word) for word in _BOOLEAN_WORDS for case in (str, str.title, str.upper))
# An editor would offer every member of an enum, so the rarer spellings are a pattern.
SWITCH = {"type": ["boolean", "string"], "pattern": f"^({_SPELLINGS})$"}


class Unquoted(str):
    """A boolean or a number that was written without quotes. Its setting decides its type."""

    # Leading zeros, hexadecimal numbers and times stay text, so that they keep their form.
    PATTERN = re.compile(rf"({_SPELLINGS}|[-+]?((0|[1-9](_?\d)*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?)$")


def with_types(given: Any) -> Any:
    """Give booleans and numbers their YAML types, for a setting that takes any value."""
    if isinstance(given, dict):
        return {key: with_types(value) for key, value in given.items()}
    if isinstance(given, list):
        return list(map(with_types, given))
    if not isinstance(given, Unquoted):
        return given
    if given.isalpha():
        return given.lower() in ("true", "yes", "on")
    return float(given) if re.search("[.eE]", given) else int(given)


def any_of(*schemas: JsonSchema) -> JsonSchema:
    """Return a JSON schema that accepts whatever any of these schemas accepts."""
    choices = [choice for schema in schemas for choice in _choices(schema)]
    return {"anyOf": [choice for at, choice in enumerate(choices) if choice not in choices[:at]]}


def _choices(schema: JsonSchema) -> list[JsonSchema]:
    return list(schema["anyOf"]) if schema.keys() == {"anyOf"} else [schema]


def one_or_list(*schemas: JsonSchema) -> JsonSchema:
    return any_of(*schemas, {"type": "array", "items": any_of(*schemas)})


@dataclass(frozen=True)
class Shorthand:
    """Adds to a type's JSON schema the shorthand forms that its validator accepts."""

    widened: Callable[[JsonSchema], JsonSchema]

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> JsonSchema:
        return self.widened(handler(core))


def also(*schemas: JsonSchema) -> Shorthand:
    return Shorthand(lambda schema: any_of(schema, *schemas))


_AS_COUNT = also(STRING | {"pattern": r"^\s*[\d,.]+\s*[kKmMbBgGtT]?\s*$"})

Name = Annotated[str, AfterValidator(_name)]
Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_hide_credentials)
]
OneOrMore = Annotated[
    tuple[Text, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    AfterValidator(_distinct),
    Shorthand(lambda schema: one_or_list(schema["items"])),
]
Count = Annotated[int, Field(ge=1), BeforeValidator(_parse_count), _AS_COUNT]
CountOrZero = Annotated[int, Field(ge=0, lt=10**18), BeforeValidator(_parse_count), _AS_COUNT]
Share = Annotated[
    float, Field(ge=0, le=1), BeforeValidator(_parse_percentage), also(STRING | {"pattern": "%$"})
]
Seed = Annotated[int, Field(ge=0, lt=1 << 63)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise UnknownKeyError(str(key), cls._hint(str(key)))
        # A key with nothing after it, as when its lines are commented out, takes its default.
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def _hint(cls, key: str) -> str:
        """Name the section within this one that has the key, or else a key that is near it."""
        owners = [
            name
            for name, field in cls.model_fields.items()
            for kind in get_args(field.annotation) or [field.annotation]
            if get_origin(field.annotation) is not dict and key in getattr(kind, "model_fields", ())
        ]
        if len(owners) == 1:
            return f'Did you mean "{owners[0]}: {{{key}: …}}"?'
        return did_you_mean(key, cls.model_fields)


class UnknownKeyError(ValueError):
    def __init__(self, key: str, hint: str) -> None:
        super().__init__(f"unknown key. {hint}")
        self.key = key
