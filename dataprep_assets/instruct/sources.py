"""Finds the files behind the paths given to `dataprep validate` or a training configuration."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from dataprep_assets.corpus.listing.names import format_of
from dataprep_assets.corpus.listing.patterns import is_hidden
from dataprep_assets.errors import SettingsError, without_secrets
from dataprep_assets.storage.credentials import hidden
from dataprep_assets.storage.inputs import Format, InputFile
from dataprep_assets.storage.locate import locate

Role = Literal["pretraining", "instruct", "evaluation"]
_JSONL = Format("json", lines=True)


@dataclass(frozen=True)
class Source:
    path: str
    role: Role
    weight: float = 1
    files: Sequence[InputFile] = ()
    is_folder: bool = False


def parse_sources(text: str, role: Role, problems: list[str]) -> list[Source]:
    """Parse comma-separated `path` or `path:weight` entries. Add bad weights to `problems`."""
    sources = []
    for entry in filter(None, map(str.strip, text.split(","))):
        path, colon, given = entry.rpartition(":")
        if not colon or "/" in given:
            path, given = entry, "1"
        try:
            weight = float(given)
        except ValueError:
            weight = math.nan
        if not 0 < weight < math.inf:
            problems.append(
                without_secrets(f'{path}: the weight "{given}" is not a positive number.')
            )
        sources.append(Source(hidden(path.strip()).removeprefix("./"), role, weight))
    return sources


def find_files(
    sources: Iterable[Source], base: str, problems: list[str], as_trainer: bool
) -> list[Source]:
    """Return the sources with their files, or raise for all `problems` before any data is read.

    With `as_trainer`, a folder gives every file whose name ends in "jsonl", as it does in the
    trainer. Otherwise it gives every file that we can read and that is not hidden. Paths are taken
    literally, as the trainer takes them, so a corpus's rules for globs and splits do not apply.
    """
    with_files = []
    for source in sources:
        location = locate(source.path, base)
        if stat := location.stat():
            # The trainer takes a file of any name for JSONL, such as our own .corrected ones.
            kind = format_of(location.name) or _JSONL
            with_files.append(replace(source, files=[InputFile(source.path, location, stat, kind)]))
            continue
        folder = source.path.rstrip("/")
        files = [
            InputFile(f"{folder}/{path}", location / path, stat, format_of(path) or _JSONL)
            for path, stat in sorted(location.walk().items())
            if (path.endswith("jsonl") if as_trainer else format_of(path) and not is_hidden(path))
        ]
        if not files:
            empty = "holds no .jsonl file" if as_trainer else "holds no file that we can read"
            problem = empty if location.is_folder() else "does not exist"
            problems.append(f"{source.path} {problem}.")
        with_files.append(replace(source, files=files, is_folder=True))
    seen = set()
    for source in with_files:
        for file in source.files:
            if (use := (file.location.real(), source.role == "evaluation")) in seen:
                problems.append(f"{file.key} is listed twice.")
            seen.add(use)
    if problems:
        raise SettingsError("\n".join(problems))
    return with_files
