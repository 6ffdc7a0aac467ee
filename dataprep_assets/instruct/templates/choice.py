"""Chooses a model's template."""

from functools import lru_cache

from dataprep_assets.instruct.templates.base import Template
from dataprep_assets.instruct.templates.mistral import mistral_template
from dataprep_assets.instruct.templates.source import ChatModel


@lru_cache(maxsize=4)
def template_of(model: ChatModel) -> Template:
    """Return a model's template, or raise SettingsError if it cannot be used."""
    if not model.source:
        return mistral_template(model.tokenizer)
    from dataprep_assets.instruct.templates.chat import ChatTemplate

    return ChatTemplate(model)
