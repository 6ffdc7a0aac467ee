"""Chooses an instruct set's model, and a model's template."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from dataprep_assets.instruct.templates.base import NoTemplateError, Template
from dataprep_assets.instruct.templates.mistral import mistral_template
from dataprep_assets.instruct.templates.source import ChatModel, chat_model
from dataprep_assets.project.settings import Settings
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.tokenizer.resolve import resolve
from dataprep_assets.tokens.tokenizer.sources import BUILT_IN


def model_of_set(name: str, settings: Settings, base: str, folder: Location) -> ChatModel:
    """Return the set's model, else the project's if that has a template, else Mistral's."""
    instruct, project_tokenizer = settings.instruct[name], settings.tokenizer
    if "tokenizer" in instruct.model_fields_set or "name" not in project_tokenizer.model_fields_set:
        return chat_model(instruct.tokenizer, instruct, base, folder)
    with suppress(NoTemplateError):
        model = chat_model(project_tokenizer, instruct, base, folder)
        if not model.source and model.name not in BUILT_IN:
            template_of(model)
        return model
    default = chat_model(instruct.tokenizer, instruct, base, folder)
    return replace(default, passed_over=resolve(project_tokenizer, base, folder, for_chat=True))


@lru_cache(maxsize=4)
def template_of(model: ChatModel) -> Template:
    """Return a model's template, or raise SettingsError if it cannot be used."""
    if not model.source:
        return mistral_template(model.tokenizer)
    from dataprep_assets.instruct.templates.chat import ChatTemplate

    return ChatTemplate(model)
