"""Lays source files out for `repository` and `fim`, as StarCoder2 does (section 5.1 of its paper).

Each file is stored as a whole document, as if its repository had no other file:

    BOS <repo_name>NAME    <file_sep>PATH\\nCODE    end-of-text
    '------ head ------'

A dataset joins the files that it keeps by leaving out the inner heads and ends. So a file's tokens
depend on no other file, and on no filter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xxhash

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.names import PATH_FIELDS, name_in
from dataprep_assets.corpus.documents.text import Transform
from dataprep_assets.project.corpora import CorpusSettings, RepositorySettings
from dataprep_assets.tokens.pieces import Piece

REPOSITORY_MARKERS = ("repo_name", "file_sep")
FIM_MARKERS = ("fim_prefix", "fim_suffix", "fim_middle")
MEMBERS = "members"
MEMBER = np.dtype([("repository", "<u8"), ("path", "<u8"), ("head", "<u4")])
"""A row of the table beside a token file: two hashes, and the number of ids in the head."""
_NAMING_SEED, _FIM_SEED, _CUT_SEED = 1, 2, 3


@dataclass(frozen=True)
class LaidOutFile:
    head: list[Piece]
    body: list[Piece]
    repository: int = 0
    path: int = 0
    is_placed: bool = False
    """Whether the record has the field that its repository is read from."""


@dataclass(frozen=True)
class CodeLayout:
    repository: RepositorySettings | None
    fim: float

    @classmethod
    def of(cls, corpus: CorpusSettings) -> "CodeLayout | None":
        return cls(corpus.repository, corpus.fim) if corpus.repository or corpus.fim else None

    @property
    def needed_markers(self) -> dict[str, Sequence[str]]:
        """Return the markers that each setting needs, if it is on."""
        needs = {"repository": REPOSITORY_MARKERS, "fim": FIM_MARKERS}
        return {setting: markers for setting, markers in needs.items() if getattr(self, setting)}

    @property
    def _path_fields(self) -> Sequence[str]:
        named = self.repository and self.repository.path_field
        return (named,) if named else PATH_FIELDS

    @property
    def placing_fields(self) -> Sequence[str]:
        """Return the fields that may say which repository a file is in."""
        named = self.repository and self.repository.field
        return (named,) if named else self._path_fields

    @property
    def fields(self) -> list[str]:
        return sorted({*self.placing_fields, *self._path_fields}) if self.repository else []

    def named_values(self, markers: Mapping[str, int]) -> dict[str, object]:
        """Return all that the tokens depend on besides the text and the tokenizer."""
        return {
            "repository": self.repository and [self.placing_fields, self._path_fields],
            "fim": self.fim,
            "markers": {n: markers.get(n) for names in self.needed_markers.values() for n in names},
        }

    def lay_out(
        self, document: Document, markers: Mapping[str, int], cleaning: Transform | None
    ) -> LaidOutFile:
        if not self.repository:
            return LaidOutFile([], self._code(document, "", markers))
        name, path = "", name_in(document.record, self._path_fields).lstrip("/")
        if self.repository.field:
            name = name_in(document.record, self.placing_fields)
        elif "/" in path:
            name, _, path = path.partition("/")
        # A file outside any repository stands alone.
        key = name.encode() or b"\0%d\0%b\0%b" % (document.line, path.encode(), document.utf8)
        head: list[Piece] = []
        first_line = ""
        if name and xxhash.xxh3_64_intdigest(key, _NAMING_SEED) % 2:
            shown = cleaning.without_pii([name, path]) if cleaning else [name, path]
            head, first_line = [markers["repo_name"], shown[0]], shown[1] and f"{shown[1]}\n"
        return LaidOutFile(
            head,
            [markers["file_sep"], *self._code(document, first_line, markers)],
            xxhash.xxh3_64_intdigest(key),
            xxhash.xxh3_64_intdigest(path.encode() or document.utf8),
            bool(name if self.repository.field else path),
        )

    def _code(self, document: Document, first_line: str, markers: Mapping[str, int]) -> list[Piece]:
        text = document.text
        if xxhash.xxh3_64_intdigest(document.utf8, _FIM_SEED) >= self.fim * 2**64:
            return [first_line + text]
        both = xxhash.xxh3_128_intdigest(document.utf8, _CUT_SEED)
        start, end = sorted(half % (len(text) + 1) for half in divmod(both, 1 << 64))
        parts = first_line + text[:start], text[end:], text[start:end]
        pairs = zip(FIM_MARKERS, parts, strict=True)
        return [piece for marker, part in pairs for piece in (markers[marker], part)]


def in_reading_order(ids: list[int], markers: Mapping[str, int]) -> list[int]:
    """Return one file's ids without its head and its markers, and with its middle in place."""
    if (separator := markers.get("file_sep")) in ids:
        ids = ids[ids.index(separator) + 1 :]
    if not ids or ids[0] != markers.get("fim_prefix"):
        return ids
    suffix, middle = (ids.index(markers[name]) for name in FIM_MARKERS[1:])
    return [*ids[1:suffix], *ids[middle + 1 :], *ids[suffix + 1 : middle]]
