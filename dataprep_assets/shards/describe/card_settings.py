"""Writes the settings that a data card shows, as YAML that can be pasted into a project file.

They have no paths, so that the card is the same wherever it is built.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import yaml

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.clean.thresholds import setting_of
from dataprep_assets.instruct.source_step import InstructSource
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.project.datasets import ROW_SETTINGS, DatasetSettings
from dataprep_assets.project.section import Unquoted
from dataprep_assets.tokens.source_step import SourceStep
from dataprep_assets.tokens.step import Tokens

Section = dict[str, Any]
_FILES = "FILES"
_KEYS_IN_A_LINE = 2
_ALWAYS = {"seq_len", "sequences_per_shard", "format", "seed", "dedup", "packing"}
_NOT_FOR_SOURCES = {"files", "root", "exclude", "max_rejected", "clean"}
"""These are paths, or do not decide what a dataset holds. `clean` is written apart."""
_SAME_FOR_ALL_LANGUAGES = ("c4", "urls")


class _Dumper(yaml.SafeDumper):
    """Quotes the text that a project file would read as a number, and keeps a text on one line."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        is_quoted = Unquoted.PATTERN.match(data) or not data.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", data, '"' if is_quoted else None)

    def represent_float(self, data: float) -> yaml.ScalarNode:
        return self.represent_int(int(data)) if data.is_integer() else super().represent_float(data)

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        is_long = len(data) > _KEYS_IN_A_LINE and not self.default_flow_style
        return self.represent_mapping("tag:yaml.org,2002:map", data, False if is_long else None)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(float, _Dumper.represent_float)


def as_yaml(section: Section) -> str:
    """Return the section with a line for each key, except in its smallest mappings."""
    return _dumped(section, None)


def as_line(key: str, value: Any) -> str:
    return _dumped({key: value}, True)[1:-1]


def _dumped(section: Section, is_flow: bool | None) -> str:
    text: str = yaml.dump(
        section,
        Dumper=_Dumper,
        default_flow_style=is_flow,
        sort_keys=False,
        allow_unicode=True,
        width=math.inf,
    )
    return text.rstrip("\n")


def project_sections(mix: MixtureStep, tokenizer: str, scorers: Section) -> Section:
    """Return the parts of the project file that make a dataset."""
    groups = defaultdict[str, list[str]](list)
    for source, corpus in mix.members:
        if source != corpus:
            groups[source].append(corpus)
    sources = {name: _source(step) for name, step in mix.corpora.items()}
    sections = {
        "tokenizer": "" if mix.config.holds_samples else tokenizer,
        "instruct" if mix.config.holds_samples else "corpora": sources,
        "groups": dict(groups),
        "scorers": scorers,
        "datasets": {mix.entry: dataset_section(mix.config)},
    }
    return {name: section for name, section in sections.items() if section}


def dataset_section(config: DatasetSettings) -> Section:
    section = config.model_dump(mode="json", exclude_defaults=True, exclude={"keep_builds"})
    section |= config.model_dump(mode="json", include=_ALWAYS)
    for name in ROW_SETTINGS if config.holds_whole_documents else ():
        section.pop(name, None)
    if not any(section["sources"].values()):
        section["sources"] = list(section["sources"])
    for evaluation in section.get("decontaminate", ()):
        evaluation["files"] = _FILES
        evaluation.pop("exclude", None)
    switched_off: Section = _with_switches(section)
    return switched_off


def _source(step: SourceStep) -> Section:
    assert isinstance(step, Tokens | InstructSource)
    config = step.corpus if isinstance(step, Tokens) else step.config
    section = config.model_dump(mode="json", exclude_defaults=True, exclude=_NOT_FOR_SOURCES)
    if section.get("repository") == {}:
        section["repository"] = "folder"
    if isinstance(step, InstructSource):
        section["tokenizer"] = step.model().shown_name
    if template := section.get("chat_template"):
        section["chat_template"] = without_folder(template)
    if step.cleaning:
        section["clean"] = clean_section(step.cleaning.settings, only_given=True)
    return ({"files": _FILES} if config.files else {}) | section


def clean_section(settings: CleanSettings, only_given: bool) -> Section:
    """Return each step that is on. A threshold that is given beats a language's own default."""
    names = [*settings.steps, *(["repeated"] if settings.repeated else [])]
    steps = {
        name: getattr(settings, name).model_dump(mode="json", exclude_unset=only_given)
        for name in names
    }
    for setting in (
        *settings.files,
        "python.functions",
        "python.depends_on",
        "language.thresholds",
    ):
        step, _, name = setting.partition(".")
        if paths := steps.get(step, {}).get(name):
            is_one = isinstance(paths, str)
            steps[step][name] = without_folder(paths) if is_one else [*map(without_folder, paths)]
    section = {name: own or True for name, own in steps.items()}
    by_language = {"by_language": settings.by_language} if settings.by_language else {}
    switched_off: Section = _with_switches(section | by_language)
    return switched_off


def rule_line(rule: Threshold, steps: Mapping[str, Any]) -> str:
    """Return the setting behind a rule as a line for `clean`, given all the steps' settings."""
    if not (setting := setting_of(rule)):
        return as_line(rule.step, True)
    own = {setting: rule.limit if rule.setting else steps[rule.step][setting]}
    if rule.language and rule.setting and rule.step not in _SAME_FOR_ALL_LANGUAGES:
        return as_line("by_language", {rule.language: {rule.step: own}})
    return as_line(rule.step, own)


def without_folder(path: str) -> str:
    return path if path.startswith("hf://") else path.rstrip("/").rpartition("/")[2]


def _with_switches(value: Any) -> Any:
    """Write `false` for what is switched off, since a project file takes null for the default."""
    if isinstance(value, dict):
        return {key: _with_switches(item) for key, item in value.items()}
    return False if value is None else value
