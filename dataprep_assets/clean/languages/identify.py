"""Finds each document's language, and the language whose rules it is judged by."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import MAX_CHARACTERS
from dataprep_assets.clean.filters.language import JUDGED_AS, Language, is_english
from dataprep_assets.clean.languages.codes import (
    ENGLISH,
    LABEL_PREFIX,
    LanguageCode,
    parse_code,
    parse_label,
)
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.records import Block
from dataprep_assets.project.cleaning import ANY_LANGUAGE

NOT_KEPT = "other"
"""What a document is judged as if its language is not in `keep`."""
_SAMPLE_CHARACTERS = 5000
_LATIN_DISCOUNT = 20
"""Names, URLs and code bring Latin letters into texts of every script, so those count less."""


class Identified(NamedTuple):
    labels: NDArray[Any]
    """The model's likeliest label for each document."""
    scores: NDArray[np.float32]
    kept_scores: NDArray[np.float32]
    """The best score among the labels in `keep`."""


@dataclass(frozen=True)
class LanguageModel:
    """A corpus's model. Its file is looked up only when a key or a worker needs it."""

    setting: str
    keep: tuple[str, ...]
    find_file: Callable[[], NamedFile] = field(compare=False)

    def __reduce__(self) -> tuple[object, ...]:
        return LanguageModel, (self.setting, self.keep, partial(_given, self.find_file()))

    def identify(self, block: Block, documents: Sequence[Document]) -> Identified:
        """Run the model, once for all jobs on the block."""
        return block.once((self, len(documents)), partial(self._identify, documents))

    def english_places(self, block: Block, documents: Sequence[Document]) -> list[int]:
        labels = self.identify(block, documents).labels
        return [at for at, label in enumerate(labels) if is_english(label)]

    def _identify(self, documents: Sequence[Document]) -> Identified:
        from dataprep_assets.clean.fasttext.model import load_model

        model, wanted = load_model(self.find_file()), _kept_columns(self.find_file(), self.keep)
        names = np.array([label.removeprefix(LABEL_PREFIX) for label in model.labels], object)
        texts = [_prose_of(document)[:MAX_CHARACTERS] for document in documents]
        chunks = [
            (names[batch.argmax(axis=1)], batch.max(axis=1), batch[:, wanted].max(axis=1))
            for batch in model.probabilities(texts)
        ]
        return Identified(*map(np.concatenate, zip(*chunks, strict=True)))


def _prose_of(document: Document) -> bytes:
    """Return a document's text, or of a conversation what the two sides say outside code blocks.

    System prompts, tools and code are mostly English, whatever language is spoken.
    """
    spoken = (text for role, text in document.messages if role in ("user", "assistant"))
    prose = "\n".join(part for text in spoken for part in text.split("```")[::2])
    return prose.encode() if prose.strip() else document.utf8


def _given(file: NamedFile) -> NamedFile:
    return file


def matching_labels(name: str, labels: Sequence[str]) -> list[int]:
    """Return the places of the labels that one of `keep` stands for."""
    if name == ANY_LANGUAGE:
        return [at for at, label in enumerate(labels) if parse_label(label).is_language]
    spelled = name.removeprefix(LABEL_PREFIX).lower()
    bare = (label.removeprefix(LABEL_PREFIX).lower() for label in labels)
    if exact := [at for at, label in enumerate(bare) if label == spelled]:
        return exact
    # Only a model with such labels can keep simplified Chinese and drop traditional.
    variant = spelled[-4:] if spelled.endswith(("hans", "hant")) else ""
    return [
        at
        for at, label in enumerate(labels)
        if parse_code(name).matches(parse_label(label)) and label.lower().endswith(variant)
    ]


@cache
def _kept_columns(model: NamedFile, keep: tuple[str, ...]) -> list[int]:
    from dataprep_assets.clean.fasttext.model import load_model
    from dataprep_assets.clean.fasttext.scores import unknown_label

    columns: list[int] = []
    for name in keep:
        if not (matching := matching_labels(name, load_model(model).labels)):
            raise unknown_label(model, name)
        columns += matching
    return columns


def language_columns(
    step: Language,
    model: LanguageModel | None,
    published: Collection[str] | None,
    block: Block,
    documents: Sequence[Document],
) -> dict[str, NDArray[Any]]:
    """Return the step's signals. With the names of the published thresholds, add `JUDGED_AS`."""
    if model:
        labels, scores, kept_scores = model.identify(block, documents)
        codes = list(map(parse_label, labels))
        is_kept = kept_scores == scores
        common = [c.common if c.script else label for c, label in zip(codes, labels, strict=True)]
        columns = {
            "language": np.array(common, object),
            "language_label": labels,
            "language_score": scores,
            "kept_language_score": kept_scores,
        }
    else:
        codes = [parse_code(step.codes[0])] * len(documents)
        is_kept = np.ones(len(documents), np.bool_)
        columns = {"language": np.full(len(documents), codes[0].common, object)}
    if published is None:
        return columns
    scripts = {
        code: [name[4:] for name in published if name[:3] == code.language] for code in set(codes)
    }
    judged_as = [
        _judged_as(code, scripts[code], document.text) if kept else NOT_KEPT
        for code, document, kept in zip(codes, documents, is_kept, strict=True)
    ]
    return columns | {JUDGED_AS: np.array(judged_as, object)}


def _judged_as(code: LanguageCode, scripts: Sequence[str], text: str) -> str:
    """Add the script to a code without one. Serbian has thresholds for each of two scripts."""
    if is_english(str(code)):
        return ENGLISH
    if code.script or not scripts:
        return str(code)
    script = scripts[0] if len(scripts) == 1 else max(scripts, key=partial(_letters_of, text))
    return str(LanguageCode(code.language, script))


def _letters_of(text: str, script: str) -> float:
    import regex

    letters = len(regex.findall(rf"\p{{Script={script}}}", text[:_SAMPLE_CHARACTERS]))
    return letters / _LATIN_DISCOUNT if script == "Latn" else letters
