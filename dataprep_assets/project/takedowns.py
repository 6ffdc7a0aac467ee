"""Reads and extends takedowns.jsonl, which has a line for each document that was taken down."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from dataprep_assets.errors import SettingsError, explain
from dataprep_assets.storage.fingerprint import fingerprint

TAKEDOWNS_FILE = "takedowns.jsonl"
_VERSION = 1


class Sketch(msgspec.Struct, frozen=True):
    """The slots that a text's shingles fall into. Each list has the gaps between its slots."""

    shingles: int
    highest: int
    """The highest shingle that counts. A long text is known by a sample of its lowest ones."""
    slots: int
    own: tuple[int, ...]
    common: tuple[int, ...]
    """The slots of a template, which alone make no document a copy."""


class Fingerprint(msgspec.Struct, frozen=True, omit_defaults=True):
    words: str
    """A hash of all the text's words together."""
    sketch: Sketch | None = None


class Takedown(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    names: tuple[str, ...]
    """The hashes of the document's id and URL."""
    fingerprints: tuple[Fingerprint, ...]
    """The first is of the text as the input has it, and others of its cleaned text or its core."""
    checksum: str
    line: int = 0
    """Where it stands in the file. This is not stored."""

    @classmethod
    def of(cls, names: Sequence[str], fingerprints: Sequence[Fingerprint]) -> "Takedown":
        checksum = fingerprint(_VERSION, names, fingerprints)[:16]
        return cls(_VERSION, tuple(names), tuple(fingerprints), checksum)


class _Versioned(msgspec.Struct):
    version: int


def read_takedowns(file: Path) -> list[Takedown]:
    """Return the file's takedowns, or none if it does not exist. Raise for a damaged line."""
    if not os.path.lexists(file):
        return []
    try:
        lines = file.read_bytes().decode("utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise SettingsError(explain(error)) from None
    return [_parse(text, number) for number, text in enumerate(lines, 1) if text.strip()]


def _parse(text: str, line: int) -> Takedown:
    try:
        if msgspec.json.decode(text, type=_Versioned).version > _VERSION:
            raise SettingsError(
                f"{TAKEDOWNS_FILE}:{line}: a later dataprep wrote it. Upgrade dataprep."
            )
        takedown = msgspec.json.decode(text, type=Takedown)
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f"this is not a line that `dataprep takedown` wrote ({error})"
    else:
        if takedown == Takedown.of(takedown.names, takedown.fingerprints):
            return msgspec.structs.replace(takedown, line=line)
        problem = "the line was changed, and does not have its checksum"
    raise SettingsError(
        f"{TAKEDOWNS_FILE}:{line}: {problem}. Restore it from version control, or delete it and "
        "run `dataprep takedown` for its document again."
    )


def add_takedowns(file: Path, takedowns: Sequence[Takedown]) -> None:
    """Append to the file in one write, so that two commands at once lose nothing."""
    stored = [msgspec.structs.asdict(takedown) for takedown in takedowns]
    for fields in stored:
        del fields["line"]
    is_open = file.exists() and file.read_bytes()[-1:] not in b"\n"
    with file.open("ab") as stream:
        stream.write(b"\n" * is_open + msgspec.json.Encoder().encode_lines(stored))
        stream.flush()
        os.fsync(stream.fileno())
