"""Works out what a dataset has lost of its input, and to which rules most of all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.mixture.accounts import JOINED, SPLIT_REASONS, Size, SourceFile, distinct_files
from dataprep_assets.mixture.rules.conditions import WHERE, WHERE_REASONS
from dataprep_assets.report.card import About
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.describe.account import EMPTY, REJECTED, left_out
from dataprep_assets.shards.describe.card_cleaning import CleanedCorpus

_SHOWN = 3


@dataclass(frozen=True)
class Loss:
    label: str
    documents: int
    tokens: int | None = None
    setting: str = ""
    """The rule's setting, as a line of YAML."""
    anchor: str = ""
    """The place in the card that has its examples."""


@dataclass(frozen=True)
class Losses:
    """What became of the documents. Each counts once, however many sources share its corpus."""

    read: int
    used: int
    set_aside: dict[str, int]
    """The documents that no rule dropped, by the label of their reason."""
    largest: list[Loss]

    @property
    def dropped(self) -> int:
        return self.read - self.used - sum(self.set_aside.values())


def losses_of(
    info: DatasetInfo, files: Sequence[SourceFile], about: About, cleaned: Sequence[CleanedCorpus]
) -> Losses:
    counts, by_reason = [file.counts for file in distinct_files(files)], left_out(info)
    rejected, empty = sum(own.rejected for own in counts), sum(own.empty for own in counts)
    tokenized = sum((own.size for own in counts), Size())
    used = sum((own.selected - own.repeated for own in info.mixture.values()), Size())
    aside = {label: by_reason.get(reason, Size()) for reason, label in SPLIT_REASONS.items()}
    labels = dict(about.labels)
    if len(counts) < len(files):
        # A source also counts under `where` the documents that another source of its corpus takes.
        by_reason = {why: size for why, size in by_reason.items() if why not in WHERE_REASONS}
        by_reason[WHERE] = tokenized - used - sum(by_reason.values(), Size())
        labels[WHERE] = "Taken by no source's where"
    losses = [Loss(REJECTED, rejected), Loss(EMPTY, empty), *_cleaning_losses(cleaned)]
    losses += [
        Loss(labels[reason], size.documents, size.tokens, about.causes.get(reason, ""))
        for reason, size in by_reason.items()
        if reason not in (*SPLIT_REASONS, JOINED, FILTERED) and size.documents
    ]
    ranked = sorted((loss for loss in losses if loss.documents), key=lambda loss: -loss.documents)
    set_aside = {label: size.documents for label, size in aside.items() if size.documents}
    read = rejected + empty + tokenized.documents
    return Losses(read, used.documents, set_aside, ranked[:_SHOWN])


def _cleaning_losses(cleaned: Sequence[CleanedCorpus]) -> Iterator[Loss]:
    for corpus in cleaned:
        for shown in corpus.funnels:
            language = f" ({own.label})" if (own := shown.funnel.language) else ""
            for rule in shown.rules:
                threshold, lost = rule.stage.rule, rule.stage.lost
                label = f"{corpus.name}{language}: {threshold.condition or threshold.reason}"
                yield Loss(label, lost.documents, lost.tokens, rule.setting, rule.anchor)
