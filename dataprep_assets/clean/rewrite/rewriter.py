"""The steps that change a document's text: C4, the user's functions, `secrets` and `pii`.

No threshold changes the text, so a new threshold needs no new tokens.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import msgspec

from dataprep_assets.clean.extra import secrets_library_version
from dataprep_assets.clean.filters.base import MAX_CHARACTERS
from dataprep_assets.clean.languages.identify import LanguageModel
from dataprep_assets.clean.rewrite.function_files import FunctionFiles
from dataprep_assets.clean.rewrite.functions import run_functions
from dataprep_assets.clean.rewrite.pii import PII_VERSION, Replaced, field_without_pii, without_pii
from dataprep_assets.clean.rewrite.stand_ins import StandIns
from dataprep_assets.corpus.documents.document import Document, Messages
from dataprep_assets.corpus.documents.extraction import nonempty_documents
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import BadRecordError, Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.project.cleaning import C4Settings, PiiSettings, SecretsSettings

if TYPE_CHECKING:
    from dataprep_assets.clean.kernels.c4 import KeptLines
    from dataprep_assets.clean.kernels.texts import Texts

CORRECTIONS = "dataprep's version of the cleaning"
"""The named value that holds the versions of the steps. Raise one when its texts change."""
_C4_VERSION = _FUNCTIONS_VERSION = 2
_SECRETS_VERSION = 1
_LONGEST_REASON = 80


_BLANK_LINE = re.compile(r"\n(?:[^\S\n]|[\u200b-\u200f\u2060\ufeff])++(?![^\n])")


def _with_plain_lines(text: str) -> str:
    """Return a text with LF for each line end and with empty blank lines, and within the limit.

    The rules count lines and their characters, and a verdict must not depend on invisible ones.
    """
    text = text[:MAX_CHARACTERS]
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _BLANK_LINE.sub("\n", text)


def packed_texts(block: Block, documents: Sequence[Document]) -> tuple[list[str], "Texts"]:
    """Return the texts that C4 and the word rules see, as strings and packed for the kernels."""
    from dataprep_assets.clean.kernels.texts import Texts

    def pack() -> tuple[list[str], Texts]:
        texts = [_with_plain_lines(document.text) for document in documents]
        return texts, Texts.of(texts)

    return block.once((Texts, *(document.line for document in documents)), pack)


@dataclass(frozen=True)
class Rewritten:
    """Some documents' texts before `secrets` and `pii`. A step that drops one leaves it alone."""

    kept: "KeptLines | None"
    """The lines that C4 keeps of the English documents."""
    after_c4: Sequence[str]
    """This is empty for a document of which C4 keeps nothing."""
    after_functions: Sequence[str]
    reasons: Sequence[str]
    """The reason for which a function dropped each document, or an empty string."""
    messages: Sequence[Messages]
    """The parts of `after_functions`, for conversations."""


@dataclass(frozen=True)
class Rewriter:
    c4: C4Settings | None = None
    functions: FunctionFiles | None = None
    pii: PiiSettings | None = None
    language_model: LanguageModel | None = None
    """The model that finds the English documents for C4. Without one, C4 takes all documents."""
    secrets: SecretsSettings | None = None

    @property
    def needs_whole_records(self) -> bool:
        return bool(self.functions)

    def named_values(self) -> NamedValues:
        versions = {
            "c4": self.c4 and _C4_VERSION,
            "python": self.functions and _FUNCTIONS_VERSION,
            "pii": self.pii and [PII_VERSION, version("tldextract")],
            "secrets": self.secrets and [_SECRETS_VERSION, secrets_library_version()],
        }
        model = self.language_model and self.language_model.find_file()
        return {
            "_rewriter": 1,
            **({"clean.language.model": [model.digest[:16]]} if model else {}),
            CORRECTIONS: {step: number for step, number in versions.items() if number} or None,
            "clean.c4": self.c4 and self.c4.model_dump(exclude={"min_sentences"}),
            "clean.python": self.functions and self.functions.digest[:16],
            "clean.pii": self.pii and self.pii.model_dump(),
            **({"clean.secrets": True} if self.secrets else {}),
        }

    def __call__(self, block: Block, documents: list[Document]) -> list[Document]:
        documents = self._within_limit(block, documents)
        filled = [doc for doc in documents if doc.text]
        finals = zip(
            self.final_texts(block, filled), self.rewrite(block, filled).messages, strict=True
        )
        return [self._final(doc, *next(finals)) if doc.text else doc for doc in documents]

    def _final(self, document: Document, final: Replaced, messages: Messages) -> Document:
        document = document.with_text(final.text)
        if not messages:
            return document
        replaced = tuple((role, self._replaced(text).text) for role, text in messages)
        return msgspec.structs.replace(document, messages=replaced)

    def inputs(self, block: Block, rule: TextRule) -> list[Document]:
        """Return the documents to give to `rewrite`, for a job that reports no bad records."""
        documents = self._within_limit(block, nonempty_documents(block, rule))
        block.rejects.clear()
        return documents

    def _within_limit(self, block: Block, documents: list[Document]) -> list[Document]:
        """Return the documents that are short enough for C4, and reject the others."""
        if not self.c4:
            return documents
        for document in (doc for doc in documents if len(doc.text) > MAX_CHARACTERS):
            problem = (
                f"the text has {len(document.text):,} characters, and clean.c4 takes at most "
                f"{MAX_CHARACTERS:,}. Split it into several records"
            )
            block.reject(document.line, BadRecordError(problem))
        return [doc for doc in documents if len(doc.text) <= MAX_CHARACTERS]

    @property
    def may_redact(self) -> bool:
        return bool(self.functions)

    @property
    def replaces(self) -> bool:
        """Return whether it puts stand-ins for addresses or secrets."""
        return bool(self.pii or self.secrets)

    def without_pii(self, value: Any, stand_ins: StandIns | None = None) -> Any:
        """Return a record's value with the secrets and addresses replaced in each of its texts."""
        return self._replaced_value(value, "", stand_ins) if self.replaces else value

    def _replaced_value(self, value: Any, name: str, stand_ins: StandIns | None) -> Any:
        if isinstance(value, dict):
            return {k: self._replaced_value(item, str(k), stand_ins) for k, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._replaced_value(item, name, stand_ins) for item in value]
        if isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")
        if not isinstance(value, str):
            return value
        if self.secrets:
            from dataprep_assets.clean.rewrite.secrets.replace import field_without_secrets

            value = field_without_secrets(value, name, stand_ins)
        return field_without_pii(value, name, self.pii, stand_ins) if self.pii else value

    def rewrite(self, block: Block, documents: Sequence[Document]) -> Rewritten:
        """Apply C4 and the functions, once for all jobs on the block.

        The documents are all those of the block that are within the limit and not empty.
        """
        key = (Rewritten, self.c4, self.functions, self.language_model)
        return block.once(key, partial(self._rewrite, block, documents))

    def final_texts(self, block: Block, documents: Sequence[Document]) -> list[Replaced]:
        """Return the texts of `rewrite`, with their secrets and addresses replaced."""
        texts = self.rewrite(block, documents).after_functions
        return block.once(self, lambda: list(map(self._replaced, texts)))

    def _rewrite(self, block: Block, documents: Sequence[Document]) -> Rewritten:
        kept, originals = None, [document.text for document in documents]
        after_c4, english = [*originals], list(range(len(documents)))
        if self.language_model and documents:
            english = self.language_model.english_places(block, documents)
        if self.c4:
            from dataprep_assets.clean.kernels.c4 import kept_lines

            kept = kept_lines(*packed_texts(block, [documents[at] for at in english]), self.c4)
            for at, text in zip(english, kept.texts.strings(), strict=True):
                after_c4[at] = text.strip()
        texts = [new or old for new, old in zip(after_c4, originals, strict=True)]
        reasons, messages = [""] * len(texts), [document.messages for document in documents]
        if self.functions and (alive := [n for n, text in enumerate(after_c4) if text]):
            assert block.source
            given = [documents[n] for n in alive], [texts[n] for n in alive]
            outcomes = run_functions(self.functions, block.source, *given)
            for n, outcome in zip(alive, outcomes, strict=True):
                texts[n], messages[n] = outcome.text, outcome.messages
                reasons[n] = self._replaced(outcome.reason).text[:_LONGEST_REASON]
        return Rewritten(kept, after_c4, texts, reasons, messages)

    def _replaced(self, text: str) -> Replaced:
        # Secrets come first, since a URL's password and host can look like an email address.
        secrets = 0
        if self.secrets:
            from dataprep_assets.clean.rewrite.secrets.replace import without_secrets

            text, secrets = without_secrets(text)
        replaced = without_pii(text, self.pii) if self.pii else Replaced(text)
        return replaced._replace(secrets=secrets) if secrets else replaced
