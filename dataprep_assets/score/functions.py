"""What a worker calls to score some documents, for each kind of scorer."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import MAX_CHARACTERS
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.clean.rewrite.function_files import FunctionFiles
from dataprep_assets.clean.rewrite.functions import run_scorer
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.score.training import GOOD, words_of
from dataprep_assets.storage.inputs import InputFile

if TYPE_CHECKING:
    from dataprep_assets.score.transformer import TransformerClassifier

Scores = NDArray[np.float64]


class ScoreFunction(Protocol):
    def __call__(self, file: InputFile, documents: Sequence[Document]) -> Scores: ...


@dataclass(frozen=True)
class FastTextFunction:
    model: NamedFile
    label: str = GOOD
    is_trained_here: bool = False

    def check(self) -> None:
        from dataprep_assets.clean.fasttext.scores import label_column

        label_column(self.model, self.label)

    def __call__(self, file: InputFile, documents: Sequence[Document]) -> Scores:
        from dataprep_assets.clean.fasttext.scores import classifier_scores

        texts = [document.text[:MAX_CHARACTERS] for document in documents]
        texts = list(map(words_of, texts)) if self.is_trained_here else texts
        return classifier_scores(self.model, self.label, texts).astype(np.float64)


@dataclass(frozen=True)
class PythonFunction:
    files: FunctionFiles

    def __call__(self, file: InputFile, documents: Sequence[Document]) -> Scores:
        return np.array(run_scorer(self.files, file, documents), np.float64)


@dataclass(frozen=True)
class TransformerFunction:
    setting: str
    name: str
    """A folder, or a model's name on the hub."""
    version: str
    """The hash of the folder's files, or the commit on the hub."""
    is_on_hub: bool
    label: str | None

    def load(self) -> "TransformerClassifier":
        from dataprep_assets.score.transformer import load_classifier

        return load_classifier(*astuple(self))

    def check(self) -> None:
        self.load()

    @staticmethod
    def has_gpu() -> bool:
        import torch

        return torch.cuda.is_available()

    def __call__(self, file: InputFile, documents: Sequence[Document]) -> Scores:
        return self.load().scores([document.text for document in documents])
