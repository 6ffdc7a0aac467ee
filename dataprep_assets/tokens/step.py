"""`<corpus>/tokens`."""

from collections import Counter
from collections.abc import Callable, Sequence

from dataprep_assets.corpus.step import Raw
from dataprep_assets.corpus.text import TextRule
from dataprep_assets.engine.cache import Receipt
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.per_file import PerFile
from dataprep_assets.engine.step import State, Task
from dataprep_assets.mixture.accounts import Size
from dataprep_assets.project.corpora import CorpusSettings
from dataprep_assets.report.metadata import Histogram, Metadata, Preview
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.tokens.job import TokenizedFile, TokenizeJob
from dataprep_assets.tokens.spec import Tokenizer
from dataprep_assets.tokens.token_file import TokenFile


class Tokens(PerFile):
    kind = "tokens"
    outputs = ("tokens",)
    description = (
        "Each input file's token ids, with a table of its documents. "
        "A file is tokenized again only when its content, its text fields or the tokenizer change."
    )

    def __init__(
        self,
        raw: Raw,
        layout: Layout,
        tokenizer: Callable[[], Tokenizer],
        rule: TextRule,
        settings: CorpusSettings,
    ) -> None:
        super().__init__(raw, layout, "corpora", settings.max_rejected)
        self.preset, self.file_fraction = settings.preset, settings.file_fraction
        self._tokenizer = tokenizer
        self.rule = rule

    def prepare(self) -> None:
        self._tokenizer()

    def tokenizers(self) -> list[Tokenizer]:
        return [self._tokenizer()]

    def job(self) -> TokenizeJob:
        return TokenizeJob(self._tokenizer(), self.rule)

    def settings_version(self) -> str:
        # The engine counts: whoever forces the reference no longer trusts what the other made.
        tokenizer = self._tokenizer()
        words = tokenizer.vocabulary
        return fingerprint(words.fingerprint, words.bos, words.eos, tokenizer.fast, self.rule)

    def file(self, item: Task, size: Size | None = None) -> TokenFile:
        """Of a current item. Knowing its size spares reading its receipt."""
        known = size or item.receipt().result_as(TokenizedFile)
        width = self._tokenizer().vocabulary.dtype.itemsize
        return TokenFile(self.shelf.file(item.work, "tokens"), width, known.tokens, known.documents)

    def result_facts(self, item: Task, receipt: Receipt) -> Metadata:
        file = receipt.result_as(TokenizedFile)
        return {
            "documents": file.documents,
            "tokens": file.tokens,
            "empty records": file.empty,
            "tokens per second": round(file.tokens / max(receipt.seconds, 1e-6)),
            "engine": file.engine,
            "first document": Preview(file.sample),
            "document lengths": length_histogram(file.lengths),
        }

    def warnings(self, items: Sequence[Task]) -> list[str]:
        absent: Counter[str] = Counter()
        for item in items:
            if item.tried and item.state is State.CURRENT:
                absent.update(item.receipt().result_as(TokenizedFile).absent)
        return super().warnings(items) + [
            f'{counted(count, "record")} without "{name}" kept, with the other text fields'
            for name, count in absent.items()
        ]


def length_histogram(lengths: dict[int, int]) -> Histogram:
    powers = range(min(lengths, default=2).bit_length() - 1, max(lengths, default=0).bit_length())
    counts = {f"{1 << p:,} to {(2 << p) - 1:,}": lengths.get(1 << p, 0) for p in powers}
    return Histogram("tokens", counts)
