"""The steps that change a document's text: C4, the user's functions, and PII replacement.

No threshold has a say in the text. That is why a new threshold needs no new tokens.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from dataprep_assets.clean.pii import PII_VERSION, Replaced, value_without_pii, without_pii
from dataprep_assets.clean.rewrite.function_files import FunctionFiles
from dataprep_assets.clean.rewrite.functions import run_functions
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.records import BadRecordError, Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.project.cleaning import C4Settings, PiiSettings

if TYPE_CHECKING:
    from dataprep_assets.clean.kernels.c4 import KeptLines
    from dataprep_assets.clean.kernels.texts import Texts

    Measured = tuple[Sequence[str], Texts]
    """The documents' texts with plain line ends, as strings and packed."""

CORRECTIONS = "dataprep's version of the cleaning"
"""The named value that holds the versions of the steps. Raise one when its texts change."""
MAX_CHARACTERS = 10_000_000
"""The compiled rules take about 40 bytes of memory for each character of a document."""
_C4_VERSION = _FUNCTIONS_VERSION = 2
_LONGEST_REASON = 80


@dataclass(frozen=True)
class Rewritten:
    """Some documents' texts after each step. A step that drops a document leaves its text alone."""

    kept: "KeptLines | None"
    after_c4: Sequence[str]
    """This is empty for a document of which C4 keeps nothing."""
    after_functions: Sequence[str]
    reasons: Sequence[str]
    """The reason for which a function dropped each document, or an empty string."""
    final: Sequence[Replaced]


@dataclass(frozen=True)
class Rewriter:
    c4: C4Settings | None = None
    functions: FunctionFiles | None = None
    pii: PiiSettings | None = None

    @property
    def fields(self) -> Sequence[str]:
        return ()

    @property
    def needs_whole_records(self) -> bool:
        return bool(self.functions)

    def named_values(self) -> NamedValues:
        versions = {
            "c4": self.c4 and _C4_VERSION,
            "python": self.functions and _FUNCTIONS_VERSION,
            "pii": self.pii and [PII_VERSION, version("tldextract")],
        }
        return {
            "_rewriter": 1,
            CORRECTIONS: {step: one for step, one in versions.items() if one} or None,
            "clean.c4": self.c4 and self.c4.model_dump(exclude={"min_sentences"}),
            "clean.python": self.functions and self.functions.digest[:16],
            "clean.pii": self.pii and self.pii.model_dump(),
        }

    def __call__(self, block: Block, documents: list[Document]) -> list[Document]:
        documents = self.within_limit(block, documents)
        full = [document for document in documents if document.text]
        texts = iter(self.rewrite(block, full).final)
        return [one.with_text(next(texts).text) if one.text else one for one in documents]

    def within_limit(self, block: Block, documents: list[Document]) -> list[Document]:
        """Return the documents that are short enough for C4, and reject the others."""
        if not self.c4:
            return documents
        for one in (one for one in documents if len(one.text) > MAX_CHARACTERS):
            problem = (
                f"the text has {len(one.text):,} characters, and clean.c4 takes at most "
                f"{MAX_CHARACTERS:,}. Split it into several records"
            )
            block.reject(one.line, BadRecordError(problem))
        return [one for one in documents if len(one.text) <= MAX_CHARACTERS]

    @property
    def may_redact(self) -> bool:
        return bool(self.functions)

    def without_pii(self, value: Any) -> Any:
        return value_without_pii(value, self.pii) if self.pii else value

    def rewrite(
        self, block: Block, documents: Sequence[Document], measured: "Measured | None" = None
    ) -> Rewritten:
        """Rewrite documents that are not empty. `measured` saves work, if it is at hand."""
        kept, originals = None, [document.text for document in documents]
        after_c4 = originals
        if self.c4:
            from dataprep_assets.clean.kernels.c4 import kept_lines
            from dataprep_assets.clean.kernels.texts import Texts

            kept = kept_lines(*measured or (originals, Texts.of(originals)), self.c4)
            after_c4 = [text.strip() for text in kept.texts.strings()]
        texts = [new or old for new, old in zip(after_c4, originals, strict=True)]
        reasons = [""] * len(texts)
        if self.functions and (alive := [n for n, text in enumerate(after_c4) if text]):
            assert block.source
            given = [documents[n] for n in alive], [texts[n] for n in alive]
            outcomes = run_functions(self.functions, block.source, *given)
            for n, (text, reason) in zip(alive, outcomes, strict=True):
                texts[n], reasons[n] = text, self._replaced(reason).text[:_LONGEST_REASON]
        return Rewritten(kept, after_c4, texts, reasons, list(map(self._replaced, texts)))

    def _replaced(self, text: str) -> Replaced:
        return without_pii(text, self.pii) if self.pii else Replaced(text)
