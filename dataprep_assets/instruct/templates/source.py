"""Finds a model's chat template, and everything else that a rendering depends on."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files as package_files
from typing import Any

from dataprep_assets.errors import SettingsError, explain
from dataprep_assets.instruct.templates.base import NoTemplateError
from dataprep_assets.instruct.templates.control_tokens import ControlTokens, control_tokens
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

_BUILT_IN_TEMPLATE = "chatml"
_DEFAULT, _FOR_TOOLS = "default", "tool_use"
JINJA_FILES = {
    _DEFAULT: "chat_template.jinja",
    _FOR_TOOLS: "additional_chat_templates/tool_use.jinja",
}
_PROCESSOR_FILE = "chat_template.json"
_MODEL_CONFIG, _GENERATION_CONFIG = "config.json", "generation_config.json"
_FILES = (CONFIG, MAP, _PROCESSOR_FILE, _MODEL_CONFIG, _GENERATION_CONFIG, *JINJA_FILES.values())
_MAX_TEMPLATE_BYTES = 1 << 20


@dataclass(frozen=True)
class _ModelFiles:
    templates: dict[str, str]
    tokens: dict[str, str]
    """The control tokens that a template can name, such as `bos_token`."""
    embedding_rows: int | None
    stop_ids: list[int]


@dataclass(frozen=True)
class ChatModel:
    """A tokenizer with its template. Without a `source`, the template is Mistral's own."""

    name: str
    tokenizer: Tokenizer
    """For a Jinja template, it has the template's control tokens, and `eos` is the stop token."""
    digest: str = ""
    source: str = field(default="", compare=False)
    tool_source: str = field(default="", compare=False)
    """The template for conversations with tools, if the model has a second one."""
    control: ControlTokens | None = field(default=None, compare=False)
    settings: TemplateSettings = field(default_factory=TemplateSettings, compare=False)
    passed_over: Tokenizer | None = field(default=None, compare=False)
    """The project's tokenizer, if it has no template and this model is used instead."""
    original: Tokenizer | None = field(default=None, compare=False)
    """The model's own tokenizer, from which `tokenizer` was made for a Jinja template."""
    embedding_rows: int | None = field(default=None, compare=False)
    """The `vocab_size` in config.json, else the tokenizer's size before tokens were added to it."""
    stop_ids: Sequence[int] = field(default=(), compare=False)
    """The ids at which the model's own configs stop generation."""

    @property
    def must_grow(self) -> bool:
        """Return whether the tokenizer has ids for which the model has no embedding."""
        rows = self.embedding_rows
        return rows is not None and self.tokenizer.vocabulary.size > rows

    @property
    def tokens(self) -> Mapping[str, str]:
        """Return the control tokens that a template can name, such as `bos_token`."""
        return self.control.named if self.control else {}

    def named_values(self) -> dict[str, Any]:
        """Return what rows depend on, for cache keys and for the outputs' metadata."""
        settings = self.settings.model_dump(
            mode="json", include={"template_args", "date", "history"}
        )
        template = fingerprint(self.source, self.tool_source, self.tokens)[:16]
        named = {"chat_template": template, **settings} if self.source else {}
        if self.control and self.original and self.original.vocabulary != self.tokenizer.vocabulary:
            named |= {"stop_token": self.control.stop, "pad_token": self.control.pad}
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
    templates, is_built_in = model_files.templates, settings.chat_template == _BUILT_IN_TEMPLATE
    if is_built_in:
        # Many models name a bos_token that their tokenizer never puts before a text.
        bos = "" if tokenizer.vocabulary.bos is None else "{{ bos_token -}}\n"
        templates = {_DEFAULT: bos + packaged_template(_BUILT_IN_TEMPLATE)}
    elif settings.chat_template:
        templates = {_DEFAULT: _read_template(locate(settings.chat_template, base))}
    if not templates.get(_DEFAULT):
        raise NoTemplateError(
            f"{name} has no chat template. To train this base model, add `chat_template: chatml` "
            "to the instruct set (for validate: --chat_template chatml), or give a Jinja file "
            "there. For Mistral's own template, name mistral-v3, mistral-v7, mistral-tekken, or a "
            "model's tokenizer.model.v3 or tekken.json."
        )
    sources = templates[_DEFAULT], templates.get(_FOR_TOOLS, "")
    control = control_tokens(name, tokenizer, sources, settings, model_files.tokens, is_built_in)
    rows = model_files.embedding_rows or (tokenizer.vocabulary.size if control.added else None)
    digest = fingerprint(
        sources,
        control.named,
        settings.model_dump(mode="json", include={*TemplateSettings.model_fields}),
        control.added,
        model_files.stop_ids,
    )
    return ChatModel(
        name,
        control.applied_to(tokenizer),
        digest,
        *sources,
        control,
        settings,
        original=tokenizer,
        embedding_rows=rows,
        stop_ids=model_files.stop_ids,
    )


def packaged_template(name: str) -> str:
    return (package_files(__package__) / f"{name}.jinja").read_text(encoding="utf-8")


def _read_template(file: Location) -> str:
    if not (stat := file.stat()):
        raise SettingsError(
            f"chat_template: {file.shown()} is not a file. Name a Jinja file, or chatml."
        )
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
    from dataprep_assets.storage.remote.hub import download

    memo = folder / f"{fingerprint('chat', name, tokenizer.commit, _FILES)}.json"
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
        key: _read_template(present[path]) for key, path in JINJA_FILES.items() if path in present
    }
    templates = (
        from_files if _DEFAULT in from_files else {key: str(text) for key, text in named.items()}
    )
    tokens = {role: token for role, token in spelled.items() if isinstance(token, str)}
    rows = _config_numbers(contents.get(_MODEL_CONFIG), "vocab_size")
    generation = contents.get(_GENERATION_CONFIG) or contents.get(_MODEL_CONFIG)
    stop_ids = _config_numbers(generation, "eos_token_id")
    return _ModelFiles(templates, tokens, rows[0] if rows else None, stop_ids)


def _config_numbers(data: bytes | None, key: str) -> list[int]:
    """Return the number or numbers under a config's key. A config that is unreadable has none."""
    with suppress(ValueError, AttributeError):
        config = json.loads(data or b"{}")
        # A model that also takes images describes its language model under text_config.
        value = (config.get("text_config") or {}).get(key, config.get(key))
        return [n for n in (value if isinstance(value, list) else [value]) if type(n) is int]
    return []
