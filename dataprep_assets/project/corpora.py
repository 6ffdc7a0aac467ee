"""The settings of a corpus."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dataprep_assets.project.clean_section import Clean
from dataprep_assets.project.cleaning import switch_value
from dataprep_assets.project.reading import FORMAT_SETTINGS, ReadSettings
from dataprep_assets.project.section import OneOrMore, Section, Seed, Share, Text, also

Preset = Literal["starcoder", "redpajama", "falcon", "llama2"]
PRESETS = get_args(Preset)

_PRESET_OPTIONS = {
    "root": PRESETS,
    "subsets": ("starcoder", "redpajama", "llama2"),
    "ignore_git": ("starcoder", "llama2"),
    "jupyter_only": ("starcoder", "llama2"),
    "llama2_subset": ("redpajama",),
}


def _separator(separator: str) -> str:
    if re.search(r"\\[nrt]", separator):
        raise ValueError(
            "it holds a backslash and a letter. YAML reads \\n as a newline only in double quotes: "
            'write "\\n\\n"'
        )
    if re.search("[\ud800-\udfff]", separator):
        raise ValueError("it is not valid UTF-8")
    return separator


class RepositorySettings(Section):
    field: Text | None = None
    path_field: Text | None = None
    max_tokens: int = Field(default=1 << 18, ge=1, le=1 << 26)


def _repository(given: Any) -> Any:
    if switch_value(given) is False:
        return None
    if isinstance(given, str | bool) and given != "folder":
        raise ValueError("write folder, or name the field, as in {field: repo_name}")
    return {} if given == "folder" else given


Repository = Annotated[
    RepositorySettings | None, BeforeValidator(_repository), also({"enum": ["folder", False]})
]


class CorpusSettings(ReadSettings):
    files: OneOrMore | None = None
    text: OneOrMore | None = None
    separator: Annotated[str, AfterValidator(_separator)] = "\n\n"
    json_layout: Literal["document", "columns", "index"] | None = None
    json_field: Text | None = None
    clean: Clean = None
    repository: Repository = None
    fim: Share = 0
    max_rejected: Share = 0.01
    file_fraction: Annotated[Share, Field(gt=0)] = 1
    seed: Seed = 0
    preset: Preset | None = None
    root: Text | None = None
    subsets: OneOrMore | None = None
    ignore_git: bool = False
    jupyter_only: bool = False
    llama2_subset: bool = False

    @property
    def how_to_read(self) -> dict[str, object]:
        """Return the given settings that decide which records a file has."""
        names = {"json_layout", "json_field", "read_as", *FORMAT_SETTINGS}
        return self.model_dump(include=names, exclude_none=True)

    @property
    def signals(self) -> list[str]:
        return self.clean.signals if self.clean else []

    @model_validator(mode="after")
    def _check_files_or_preset(self) -> Self:
        if self.files and self.preset:
            raise ValueError("give either files or preset. A preset's local copy goes in root")
        if not self.files and not self.preset:
            raise ValueError("files is required, or else a preset")
        if self.preset and self.how_to_read:
            raise ValueError(f"{' and '.join(self.how_to_read)}: only for files, not for a preset")
        for option, presets in _PRESET_OPTIONS.items():
            if option in self.model_fields_set and self.preset not in presets:
                raise ValueError(f"{option} is only for the presets {', '.join(presets)}")
        return self
