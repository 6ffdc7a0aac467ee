"""Gives each language its steps: FineWeb-2's thresholds, overridden by the user's."""

from collections.abc import Mapping
from typing import Any

from dataprep_assets.clean.filters.base import Filter
from dataprep_assets.clean.filters.gopher_quality import GopherQuality
from dataprep_assets.clean.languages.codes import ENGLISH, parse_code
from dataprep_assets.clean.languages.published import Published
from dataprep_assets.clean.languages.splitters import splitter_of
from dataprep_assets.project.cleaning import CleanSettings

_FINEWEB_2_ORDER = ("gopher_repetition", "fineweb_quality", "gopher_quality")


def _language_settings(settings: CleanSettings, language: str, step: str) -> dict[str, Any]:
    """Return what `by_language` sets for one step. An entry with a script beats one without."""
    own: dict[str, Any] = {}
    for code in sorted(settings.by_language, key=lambda code: parse_code(code).script):
        if parse_code(code).matches(parse_code(language)):
            own |= settings.by_language[code].get(step, {})
    return own


def stop_words_of(
    settings: CleanSettings, language: str = ENGLISH, published: tuple[str, ...] = ()
) -> tuple[str, ...]:
    """Return the words that the kernels count, whether or not `gopher_quality` is on."""
    step = next((s for s in settings.active if isinstance(s, GopherQuality)), GopherQuality())
    is_for_all = "stop_words" in step.model_fields_set
    usual = step.stop_words if is_for_all or language == ENGLISH else published
    return tuple(_language_settings(settings, language, step.name).get("stop_words", usual))


def steps_of(settings: CleanSettings, language: str, published: Published | None) -> list[Filter]:
    """Return the steps that judge a language, with its thresholds, in the order that they apply."""
    steps = [step for step in settings.active if isinstance(step, Filter)]
    if language != ENGLISH:
        steps = [step for step in steps if step.name != "c4"]
        reordered = iter([s for name in _FINEWEB_2_ORDER for s in steps if s.name == name])
        steps = [next(reordered) if step.name in _FINEWEB_2_ORDER else step for step in steps]
    return [step.model_copy(update=_changes(settings, step, language, published)) for step in steps]


def _changes(
    settings: CleanSettings, step: Filter, language: str, published: Published | None
) -> dict[str, Any]:
    defaults: Mapping[str, float | None] = {}
    if published:
        untuned = dict.fromkeys(splitter_of(language).unfit_thresholds)
        own = {**published.limits.get(step.name, {}), **untuned}
        defaults = {name: limit for name, limit in own.items() if name in step.limits}
    elif step.uses_words and language != ENGLISH:
        defaults = dict.fromkeys(step.limits)
    changes = {name: limit for name, limit in defaults.items() if name not in step.model_fields_set}
    changes |= _language_settings(settings, language, step.name)
    # Without stop words, this threshold would drop every document.
    if isinstance(step, GopherQuality) and not (published or stop_words_of(settings, language)):
        changes["min_stop_words"] = None
    return changes
