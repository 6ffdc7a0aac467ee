"""Reads FineWeb-2's thresholds, which are a YAML file for each language in a folder or at a URL."""

import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import yaml
from pydantic import BaseModel, Field, ValidationError

from dataprep_assets.clean.filters.language import DEFAULT_THRESHOLDS
from dataprep_assets.clean.languages.codes import ENGLISH, is_among, parse_code
from dataprep_assets.clean.languages.splitters import tuned_with
from dataprep_assets.errors import DataprepError, StorageError, explain
from dataprep_assets.project.cleaning import ANY_LANGUAGE
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.machine_cache import cache_folder
from dataprep_assets.storage.reads import read_each
from dataprep_assets.storage.retries import fail_fast

_FILE_NAME = re.compile(r"([a-z]{3}_[A-Z][a-z]{3})\.yml")
_MAX_BYTES = 1 << 20
_Number = Annotated[float, Field(allow_inf_nan=False)]
_Files = dict[str, bytes | None]
"""Each language's file. None says that the folder has no such file."""


@dataclass(frozen=True)
class Published:
    """What FineWeb-2 changes for one language. All other thresholds are those for English."""

    limits: Mapping[str, Mapping[str, float | None]]
    """The thresholds by step and setting. One that is switched off is None."""
    stop_words: tuple[str, ...]

    @cached_property
    def without_score(self) -> "Published":
        return replace(self, limits={**self.limits, "language": {}})


Languages = Mapping[str, Published | None]
"""The languages that some documents are judged as. It is empty if all are judged as English."""


def languages_of(names: Iterable[str], published: Mapping[str, Published], label: str) -> Languages:
    """Return the thresholds of some languages, given any label of the model that found them.

    FineWeb-2's scores were tuned for GlotLID, whose labels name a script. lid.176 is less sure of
    the same text: by those scores, it would lose two thirds of a Norwegian book.
    """
    own = {name: published.get(name) for name in names}
    if parse_code(label).script:
        return own
    return {name: language and language.without_score for name, language in own.items()}


class _LanguageFile(BaseModel):
    language_score: _Number
    dup_line_frac: _Number
    top_n_grams: list[tuple[Annotated[int, Field(ge=2, le=4)], _Number]]
    dup_n_grams: list[tuple[Annotated[int, Field(ge=5, le=10)], _Number]]
    line_punct_thr: _Number
    new_line_ratio: _Number
    min_avg_word_length: _Number
    max_avg_word_length: _Number
    max_non_alpha_words_ratio: _Number
    stopwords: list[Annotated[str, Field(min_length=1)]] = Field(min_length=2)

    def published(self) -> Published:
        top, repeated = dict(self.top_n_grams), dict(self.dup_n_grams)
        limits = {
            "language": {"min_score": self.language_score},
            "gopher_repetition": {
                "max_dup_para_frac": 0,
                "max_dup_para_char_frac": 0,
                "max_dup_line_frac": self.dup_line_frac,
                "max_dup_line_char_frac": 0,
                **{f"max_top_{n}_gram": top.get(n, 0) for n in range(2, 5)},
                **{f"max_duplicated_{n}_n_grams": repeated.get(n, 0) for n in range(5, 11)},
            },
            "fineweb_quality": {
                "min_line_punct_ratio": self.line_punct_thr,
                "max_short_line_ratio": 0,
                "max_char_dup_ratio": 0.1,
                "max_list_ratio": self.new_line_ratio,
            },
            "gopher_quality": {
                "min_mean_word_length": self.min_avg_word_length,
                "max_mean_word_length": self.max_avg_word_length,
                # Despite its name, this is a minimum.
                "min_alpha_word_ratio": self.max_non_alpha_words_ratio,
            },
        }
        # In these files, 0 and -1 switch a threshold off.
        switched = {
            step: {name: limit if limit > 0 else None for name, limit in of_step.items()}
            for step, of_step in limits.items()
        }
        return Published(switched, tuple(dict.fromkeys(self.stopwords)))


@dataclass(frozen=True)
class _Downloaded:
    """What this machine has read from one URL."""

    files: _Files = field(default_factory=dict)
    read_at: dict[str, float] = field(default_factory=dict)
    """When the files of each code, or of `any`, were read."""


def read_published(
    setting: str, source: str, codes: Sequence[str], base: str, max_age: float = 0
) -> dict[str, Published]:
    """Return the thresholds that a folder or URL has for some languages, by names like `deu_Latn`.

    A download that is younger than `max_age` seconds is used again, and so is any earlier one if
    the server cannot be reached.
    """
    folder = locate(source, base)
    try:
        if isinstance(folder, LocalLocation):
            files = _read_files(folder, codes)
        else:
            is_pinned = source == DEFAULT_THRESHOLDS
            files = _cached_files(folder, codes, math.inf if is_pinned else max_age)
        return _parsed_files(folder, files)
    except (DataprepError, OSError) as error:
        raise DataprepError(f"{setting}: {explain(error)}") from None


def _is_wanted(name: str, codes: Sequence[str]) -> bool:
    return name != ENGLISH and is_among(name, codes)


def _read_files(folder: Location, codes: Sequence[str]) -> _Files:
    def listed() -> list[str]:
        return [match[1] for match in map(_FILE_NAME.fullmatch, folder.names()) if match]

    def read(name: str) -> bytes | None:
        file = folder / f"{name}.yml"
        if (stat := file.stat_for_download()) and stat.size > _MAX_BYTES:
            raise DataprepError(f"{file.shown()} is over 1 MB, so it is no file of thresholds.")
        return file.read_version(stat) if stat else None

    # GitHub's file server lists no folder, so the files are asked for by FineWeb-2's names.
    is_default = folder.url == DEFAULT_THRESHOLDS
    names = [name for name in tuned_with() if _is_wanted(name, codes)]
    known = {name[:3] for name in [*names, ENGLISH]} - {ANY_LANGUAGE}
    # A folder may have further languages. Listing one on the web costs a request for each file.
    if not is_default and not known.issuperset(parse_code(code).language for code in codes):
        names = [name for name in listed() or names if _is_wanted(name, codes)]
    files = dict(zip(names, read_each(read, names), strict=True))
    if is_default and (missing := [name for name in names if not files[name]]):
        raise StorageError(f"{(folder / f'{missing[0]}.yml').shown()} is not found.")
    if not is_default and all(data is None for data in files.values()) and not listed():
        raise DataprepError(
            f"{folder.shown()} has no file such as {(names or ['deu_Latn'])[0]}.yml. Name the "
            "folder `configs` of FineWeb-2's repository, or a copy of it."
        )
    return files


def _cached_files(folder: Location, codes: Sequence[str], max_age: float) -> _Files:
    file = locate(str(cache_folder() / f"thresholds-{fingerprint(folder.plain_url)[:16]}.json"))
    earlier = _Downloaded()
    with suppress(FileNotFoundError, DataprepError):
        earlier = stored.load(file, _Downloaded)
    known = {name: data for name, data in earlier.files.items() if _is_wanted(name, codes)}
    times = [max(earlier.read_at.get(name, 0) for name in (code, ANY_LANGUAGE)) for code in codes]
    if all(times) and time.time() - min(times) < max_age:
        return known
    context = copy_context()
    context.run(fail_fast.set, fail_fast.get() or all(times))
    try:
        files = context.run(_read_files, folder, codes)
    except StorageError as error:
        if all(times):
            return known
        raise DataprepError(
            f"{explain(error).rstrip('.')}. Without that server, copy the folder `configs` of "
            "github.com/huggingface/fineweb-2, and name the copy in this setting."
        ) from None
    # A proxy's page must not take the place of a good copy.
    _parsed_files(folder, files)
    read_at = earlier.read_at | dict.fromkeys(codes, time.time())
    stored.save(file, _Downloaded(earlier.files | dict.fromkeys(known) | files, read_at))
    return files


def _parsed_files(folder: Location, files: _Files) -> dict[str, Published]:
    present = ((name, data) for name, data in sorted(files.items()) if data is not None)
    return {name: _parsed(folder / f"{name}.yml", data) for name, data in present}


def _parsed(file: Location, data: bytes) -> Published:
    try:
        # This loader leaves every value as text, so that a stop word such as `no` stays a word.
        return _LanguageFile.model_validate(yaml.load(data, yaml.CBaseLoader)).published()
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else None
        problem = f"{key}: {first['msg'].lower()}" if key else "it has no keys"
    raise DataprepError(f"{file.shown()} is no file of FineWeb-2's thresholds: {problem}.")
