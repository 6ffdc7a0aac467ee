"""Finds and reads dataprep.yaml."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dataprep_assets.errors import SettingsError, explain, without_secrets
from dataprep_assets.project.section import UnknownKeyError, Unquoted
from dataprep_assets.project.settings import Settings
from dataprep_assets.project.takedowns import TAKEDOWNS_FILE, Takedown, read_takedowns
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

FILE_NAME = "dataprep.yaml"

M = TypeVar("M", bound=BaseModel)

_EXPECTED_MAPPING = "expected lines of `key: value`"
_MESSAGES = {
    "missing": "is required",
    "model_type": _EXPECTED_MAPPING,
    "dict_type": _EXPECTED_MAPPING,
    "tuple_type": "expected a value or a list of them",
    "string_type": "expected text",
    "int_parsing": "expected a whole number, such as 2048",
    "float_parsing": "expected a number, such as 0.01",
}


@dataclass(frozen=True)
class Project:
    file: Path
    settings: Settings
    takedowns: Sequence[Takedown] | None = None
    """The lines of takedowns.jsonl. With None, the project has no assets for takedowns."""

    @property
    def folder(self) -> Path:
        return self.file.parent


class _Loader(yaml.SafeLoader):
    """A loader that leaves scalars as text, since YAML reads `no` as false and `010` as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f'"{key.value}" is given twice'
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("!unquoted", Unquoted.PATTERN, None)
_Loader.add_constructor("!unquoted", lambda loader, node: Unquoted(node.value))


def load_project(path: str | os.PathLike[str] | None = None) -> Project:
    """Load a project from its file or folder: by default DATAPREP_PROJECT, or else `.`."""
    file = Path(os.path.abspath(Path(path or os.getenv("DATAPREP_PROJECT") or ".").expanduser()))
    if file.is_dir():
        file /= FILE_NAME
    if not file.exists():
        projects = (folder for folder in file.parents if (folder / FILE_NAME).is_file())
        if above := next(projects, None):
            raise SettingsError(f"There is no {file}. Did you mean the project in {above}?")
        raise SettingsError(
            f"There is no {file}. Start a project with `dataprep init`, or name one with "
            "--project or DATAPREP_PROJECT."
        )
    settings = read_yaml(locate(str(file)), Settings)
    return Project(file, settings, read_takedowns(file.parent / TAKEDOWNS_FILE) or None)


def read_yaml(file: Location, model: type[M]) -> M:
    try:
        text = file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SettingsError(explain(error)) from None
    try:
        return model.model_validate(yaml.load(text, _Loader) or {})
    except yaml.YAMLError as error:
        raise SettingsError(_syntax_fault(file.name, text, error)) from None
    except RecursionError:
        raise SettingsError(f"{file.name} is nested too deeply.") from None
    except ValidationError as error:
        root = yaml.compose(text, _Loader)
        faults = [_setting_fault(file.name, root, fault) for fault in error.errors()]
        raise SettingsError("\n".join(faults)) from None


def _syntax_fault(name: str, text: str, error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return f"{name}: {' '.join(str(error).split())}"
    at = error.problem_mark
    problem = ", ".join(filter(None, [error.context, error.problem]))
    if text[at.index : at.index + 1] == "\t":
        problem = "YAML takes no tab here. Use spaces"
    elif "\xa0" in text:
        problem += ". The file has no-break spaces, which YAML does not take for spaces"
    elif "<block end>" in problem or "mapping values are not allowed" in problem:
        problem += ". Check the indentation, and quote a value that has a colon"
    elif "alias" in problem:
        problem += ". Put a pattern that starts with * in quotes"
    return f"{name}:{at.line + 1}: {problem}."


def _setting_fault(name: str, node: yaml.Node | None, fault: ErrorDetails) -> str:
    """Format a validation error with its file, its line and the path of its setting."""
    path = [str(part) for part in fault["loc"] if part != "[key]"]
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        path.append(cause.key)
    message = str(cause) if cause else _MESSAGES.get(fault["type"], fault["msg"])
    if not cause and isinstance(fault["input"], str):
        message += f", not {without_secrets(fault['input'])[:60]!r}"
    where, message = name, without_secrets(message) if "://" in message else message
    for part in path:
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        key, node = next((pair for pair in pairs if pair[0].value == part), (None, None))
        if key:
            where = f"{name}:{key.start_mark.line + 1}"
    ending = "" if message.endswith((".", "?")) else "."
    return ": ".join(filter(None, [where, ".".join(path), message + ending]))
