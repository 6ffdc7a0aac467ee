"""Lays source files out for `repository` and `fim`, as StarCoder2 does (section 5.1 of its paper).

Each file is stored as a whole document, as if its repository had no other file:

    BOS <repo_name>NAME    <file_sep>PATH\\nCODE    end-of-text
    '------ head ------'

A dataset joins the files that it keeps by leaving out the inner heads and ends. So a file's tokens
depend on no other file, and on no filter.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

import numpy as np
import xxhash

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.names import PATH_FIELDS, has_field, name_in, path_in
from dataprep_assets.corpus.documents.text import Transform
from dataprep_assets.errors import RefusedError
from dataprep_assets.project.corpora import CorpusSettings, RepositorySettings
from dataprep_assets.tokens.pieces import Piece

REPOSITORY_MARKERS = ("repo_name", "file_sep")
FIM_MARKERS = ("fim_prefix", "fim_suffix", "fim_middle")
MEMBERS = "members"
MEMBER = np.dtype([("repository", "<u8"), ("path", "<u8"), ("head", "<u4")])
"""A row of the table beside a token file: two hashes, and the number of ids in the head.

`repository` is 0 for a file that is in none.
"""
_REPOSITORY_FIELDS = ("repo_name", "max_stars_repo_name", "repository_name", "repository", "repo")
_NAMING_SEED, _FIM_SEED, _CUT_SEED = 1, 2, 3


@dataclass(frozen=True)
class LaidOutFile:
    head: list[Piece]
    body: list[Piece]
    repository: int = 0
    path: int = 0

    @property
    def pieces(self) -> list[Piece]:
        return [*self.head, *self.body]

    @property
    def markers(self) -> int:
        return sum(isinstance(piece, int) for piece in self.pieces)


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
    def fields(self) -> list[str]:
        """Return the fields of a record that are needed besides its text."""
        if not self.repository:
            return []
        return [*self._path_fields, *filter(None, [self.repository.field])]

    @property
    def checked_fields(self) -> list[str]:
        """Return `fields`, and those that would show that `repository` is set wrongly."""
        return [*self.fields, *(_REPOSITORY_FIELDS if self.repository else ())]

    def fields_in(self, documents: Sequence[Document]) -> set[str]:
        """Return those of the checked fields that any of some documents' records has."""
        shapes = {tuple(doc.record): doc.record for doc in documents}.values()
        nested = [doc.record for doc in documents]
        return {
            name
            for name in self.checked_fields
            if any(has_field(record, name) for record in (nested if "." in name else shapes))
        }

    def require_fields(self, found: Set[str]) -> None:
        """Raise if a file's records, which have these fields, do not fit `repository`."""
        if not self.repository:
            return
        likely = next((name for name in _REPOSITORY_FIELDS if name in found), None)
        for setting in ("field", "path_field"):
            if (name := getattr(self.repository, setting)) and name not in found:
                hint = f' They have "{likely}".' if likely and setting == "field" else ""
                raise RefusedError(f'repository.{setting}: no record has "{name}".{hint}')
        if not self.repository.field and (likely or found.isdisjoint(self._path_fields)):
            problem = f'name their repository in "{likely}"' if likely else "have no path"
            raise RefusedError(
                f"repository is folder, but the records {problem}. Write repository: "
                f"{{field: {likely or 'FIELD'}}}."
            )

    def named_values(self, markers: Mapping[str, int]) -> dict[str, object]:
        """Return all that the tokens depend on besides the text and the tokenizer."""
        return {
            "repository": self.repository and [self.repository.field, self._path_fields],
            "fim": self.fim,
            "markers": {n: markers.get(n) for names in self.needed_markers.values() for n in names},
        }

    def lay_out(
        self, document: Document, markers: Mapping[str, int], cleaning: Transform | None
    ) -> LaidOutFile:
        if not self.repository:
            return LaidOutFile([], self._code(document, "", markers))
        name, path = "", path_in(document.record, self._path_fields)
        if self.repository.field:
            name = name_in(document.record, [self.repository.field])
        elif "/" in path:
            name, _, path = path.partition("/")
        key = name.encode()
        head: list[Piece] = []
        first_line = ""
        if name and xxhash.xxh3_64_intdigest(key, _NAMING_SEED) % 2:
            shown = cleaning.without_pii([name, path]) if cleaning else [name, path]
            head, first_line = [markers["repo_name"], shown[0]], shown[1] and f"{shown[1]}\n"
        return LaidOutFile(
            head,
            [markers["file_sep"], *self._code(document, first_line, markers)],
            xxhash.xxh3_64_intdigest(key) if name else 0,
            xxhash.xxh3_64_intdigest(path.encode() or document.utf8),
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
