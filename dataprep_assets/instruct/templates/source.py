"""Finds a model's chat template, and everything else that a rendering depends on."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from dataprep_assets.errors import SettingsError, explain
from dataprep_assets.instruct.templates.base import NoTemplateError
from dataprep_assets.project.instruct import TemplateSettings
from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.configs import CONFIG, MAP, read_configs
from dataprep_assets.tokens.tokenizer.resolve import resolve
from dataprep_assets.tokens.tokenizer.sources import own_files
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_DEFAULT, _FOR_TOOLS = "default", "tool_use"
_JINJA_FILES = {
    _DEFAULT: "chat_template.jinja",
    _FOR_TOOLS: "additional_chat_templates/tool_use.jinja",
}
_PROCESSOR_FILE = "chat_template.json"
_FILES = (CONFIG, MAP, _PROCESSOR_FILE, *_JINJA_FILES.values())
_MAX_TEMPLATE_BYTES = 1 << 20


@dataclass(frozen=True)
class _ModelFiles:
    templates: dict[str, str]
    tokens: dict[str, str]
    """The control tokens that a template can name, such as `bos_token`."""


@dataclass(frozen=True)
class ChatModel:
    """A tokenizer with its template. Without a `source`, the template is Mistral's own."""

    name: str
    tokenizer: Tokenizer
    digest: str = ""
    source: str = field(default="", compare=False)
    tool_source: str = field(default="", compare=False)
    """The template for conversations with tools, if the model has a second one."""
    tokens: Mapping[str, str] = field(default_factory=dict, compare=False)
    settings: TemplateSettings = field(default_factory=TemplateSettings, compare=False)
    passed_over: Tokenizer | None = field(default=None, compare=False)
    """The project's tokenizer, if it has no template and this model is used instead."""

    @property
    def today(self) -> date:
        return self.settings.date

    def named_values(self) -> dict[str, Any]:
        """Return what rows depend on, for cache keys and for the outputs' metadata."""
        settings = self.settings.model_dump(
            mode="json", include={"template_args", "date", "history"}
        )
        template = fingerprint(self.source, self.tool_source, self.tokens)[:16]
        named = {"chat_template": template, **settings} if self.source else {}
        return {"tokenizer": self.tokenizer.vocabulary.fingerprint, **named}

    @property
    def shown_name(self) -> str:
        """Return the name without a path, which differs from machine to machine."""
        return self.name if self.tokenizer.commit else self.name.rstrip("/").rpartition("/")[2]


def chat_model(
    named: str | TokenizerSettings, settings: TemplateSettings, base: str, folder: Location
) -> ChatModel:
    """Resolve a tokenizer and its template. What the hub gives is kept in `folder`."""
    chosen = TokenizerSettings(name=named) if isinstance(named, str) else named
    name, tokenizer = chosen.name, resolve(chosen, base, folder, for_chat=True)
    if tokenizer.vocabulary.kind != "tokenizers":
        if given := sorted(settings.model_fields_set & {*TemplateSettings.model_fields}):
            raise SettingsError(
                f"{given[0]} is for a model with a Jinja chat template, and {name} has Mistral's "
                "built-in one. Name the model's folder, or its name on the hub."
            )
        return ChatModel(name, tokenizer)
    files = own_files(name, base)
    model_files = _parsed(files[0].parent, name) if files else _from_hub(name, tokenizer, folder)
    templates = model_files.templates
    if settings.chat_template:
        templates = {_DEFAULT: _read_template(locate(settings.chat_template, base))}
    if not templates.get(_DEFAULT):
        raise NoTemplateError(
            f"{name} has no chat template. Name its instruction-tuned version, or give a Jinja "
            "file as chat_template. For Mistral's own template, name mistral-v3, mistral-v7, "
            "mistral-tekken, or a model's tokenizer.model.v3 or tekken.json."
        )
    sources = templates[_DEFAULT], templates.get(_FOR_TOOLS, "")
    digest = fingerprint(
        sources,
        model_files.tokens,
        settings.model_dump(mode="json", include={*TemplateSettings.model_fields}),
    )
    return ChatModel(name, tokenizer, digest, *sources, model_files.tokens, settings)


def _read_template(file: Location) -> str:
    if not (stat := file.stat()):
        raise SettingsError(f"chat_template: {file.shown()} is not a file.")
    if stat.size > _MAX_TEMPLATE_BYTES:
        raise SettingsError(f"{file.shown()} is over 1 MB, which no chat template is.")
    try:
        text = file.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{file.shown()} is not UTF-8. Save it as that.") from None
    if not text.strip():
        raise SettingsError(f"chat_template: {file.shown()} is empty.")
    return text


def _from_hub(name: str, tokenizer: Tokenizer, folder: Location) -> _ModelFiles:
    """Download the template once, at the tokenizer's commit, so later commits change no ids."""
    from dataprep_assets.storage.hub import download

    memo = folder / f"{fingerprint('chat', name, tokenizer.commit)}.json"
    with suppress(FileNotFoundError):
        return stored.load(memo, _ModelFiles)
    try:
        model_files = _parsed(locate(download(name, list(_FILES), tokenizer.commit)), name)
    except SettingsError as error:
        raise SettingsError(f"the chat template of {name}: {error}.") from None
    stored.save(memo, model_files)
    return model_files


def _parsed(folder: Location, name: str) -> _ModelFiles:
    """Read a model's folder. As in transformers, a template's own file overrules the config."""
    present = {path: folder / path for path in _FILES if (folder / path).stat()}
    try:
        contents = {path: file.read() for path, file in present.items()}
        config = read_configs(contents).merged
        given = config.get("chat_template") or json.loads(contents.get(_PROCESSOR_FILE, "{}")).get(
            "chat_template", []
        )
        given = {_DEFAULT: given} if isinstance(given, str) else given
        named = (
            given
            if isinstance(given, dict)
            else {entry["name"]: entry["template"] for entry in given}
        )
        extra = config.get("extra_special_tokens")
        roles = {key: value for key, value in config.items() if key.endswith("_token")}
        roles |= extra if isinstance(extra, dict) else {}
        spelled = {k: v.get("content") if isinstance(v, dict) else v for k, v in roles.items()}
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise SettingsError(
            f"the chat template of {name} cannot be read ({explain(error)})."
        ) from None
    from_files = {
        key: _read_template(present[path]) for key, path in _JINJA_FILES.items() if path in present
    }
    templates = (
        from_files if _DEFAULT in from_files else {key: str(text) for key, text in named.items()}
    )
    return _ModelFiles(templates, {k: v for k, v in spelled.items() if isinstance(v, str)})
