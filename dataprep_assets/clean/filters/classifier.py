"""`classifier` drops a document to which a fastText classifier gives a low score."""

from typing import ClassVar

from dataprep_assets.clean.filters.base import MAX_CHARACTERS, Columns, Filter, MeasuredBatch
from dataprep_assets.project.cleaning import ShareLimit
from dataprep_assets.project.section import Text

DEFAULT_CLASSIFIER = (
    "hf://mlfoundations/fasttext-oh-eli5/openhermes_reddit_eli5_vs_rw_v2_bigram_200k_train.bin"
)


class Classifier(Filter):
    name = "classifier"
    position = 70
    reasons: ClassVar = {"min_score": "classifier"}

    model: Text = DEFAULT_CLASSIFIER
    label: Text = "__label__hq"
    min_score: ShareLimit = 0.018112

    def signal_of(self, threshold: str) -> str:
        return "classifier_score"

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        return {"model": (self.model,)}

    def measure(self, batch: MeasuredBatch) -> Columns:
        from dataprep_assets.clean.fasttext.scores import classifier_scores

        (model,) = batch.files["classifier.model"]
        pairs = zip(batch.texts_after_c4, batch.texts, strict=True)
        texts = [(kept or original)[:MAX_CHARACTERS] for kept, original in pairs]
        return {"classifier_score": classifier_scores(model, self.label, texts)}
