"""Works out the tokens, epochs and time of a mistral-finetune run, for each dataset."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from dataprep_assets.instruct.findings import Finding
from dataprep_assets.instruct.plan.train_config import ModelProfile, TrainConfig
from dataprep_assets.instruct.sources import Source
from dataprep_assets.instruct.validate.examine import ValidationOptions
from dataprep_assets.instruct.validate.validation import FileReport
from dataprep_assets.project.instruct import DEFAULT_INSTRUCT_TOKENIZER
from dataprep_assets.project.settings import Hardware

RECOMMENDED_EPOCHS = 3
STARTUP_SECONDS = 300

Validate = Callable[[Sequence[Source], str, ValidationOptions], list[FileReport]]
"""Validates sources, given the name of a tokenizer and the options."""


@dataclass(frozen=True)
class Stats:
    """A run's figures, named, ordered and rounded as in mistral-finetune's train_stats.json."""

    eta: str | None
    data_tokens: int
    train_tokens: int
    epochs: str
    max_steps: int
    data_tokens_per_dataset: dict[str, str]
    train_tokens_per_dataset: dict[str, str]
    epochs_per_dataset: dict[str, str]


@dataclass(frozen=True)
class TrainingPlan:
    expected: Stats
    recommended: Stats
    trainer: Stats
    """Like `expected`, but with the prefix samples, microbatches and tokenizer of a real run."""
    trainer_recommended: Stats
    notes: list[str]

    def to_json(self) -> bytes:
        return json.dumps(self, default=vars, indent=4).encode() + b"\n"

    def rows(self) -> list[dict[str, str | int]]:
        blocks = {name: stats for name, stats in vars(self).items() if isinstance(stats, Stats)}
        return [
            {
                "plan": name.replace("_", ", "),
                "max_steps": stats.max_steps,
                "data tokens": stats.data_tokens,
                "train tokens": stats.train_tokens,
                "epochs": stats.epochs,
                "eta": stats.eta or "unknown",
            }
            for name, stats in blocks.items()
        ]

    def dataset_rows(self) -> list[dict[str, str | int]]:
        return [
            {
                "dataset": path,
                "data tokens": round(float(tokens)),
                "train tokens": round(float(self.expected.train_tokens_per_dataset[path])),
                "epochs": self.expected.epochs_per_dataset[path],
                "recommended": self.recommended.epochs_per_dataset[path],
                "trainer": self.trainer.epochs_per_dataset[path],
            }
            for path, tokens in self.expected.data_tokens_per_dataset.items()
        ]


def check_and_plan(
    config: TrainConfig,
    sources: Sequence[Source],
    model: ModelProfile,
    hardware: Hardware,
    tokenizer: str | None,
    options: ValidationOptions,
    validate: Validate,
) -> tuple[list[FileReport], TrainingPlan | None]:
    """Validate the sources and plan the run. The plan is None if the training data has a fault."""
    options = replace(options, prefixes=config.data.instruct.dynamic_chunk_fn_call, as_trainer=True)
    tokenizer = tokenizer or model.tokenizer
    reports = validate(sources, tokenizer or DEFAULT_INSTRUCT_TOKENIZER, options)
    for report in reports:
        # A file that is not JSONL is only a warning on its own, but it would crash this run.
        report.extra = [
            replace(finding, severity="fault", category="json")
            if finding.rule == "not_jsonl"
            else finding
            for finding in report.extra
        ]
    training = [source for source in sources if source.role != "evaluation"]
    training_reports = [report for report in reports if report.source.role != "evaluation"]
    tokens = _source_tokens(training_reports, prefixes=False)
    for source in training:
        source_reports = [report for report in training_reports if report.source is source]
        if not tokens[source.path] and not any(report.is_faulty for report in source_reports):
            problem = f"{source.path} has no data, so it cannot take its share of training"
            source_reports[0].extra.append(
                Finding(None, "fault", "conversation", "empty_source", problem)
            )
    if any(report.is_faulty for report in training_reports):
        return reports, None

    notes = []
    if options.repair:
        notes.append("These figures are for the repaired copies: name those in the configuration.")
    if model.uses_tekken and not tokenizer:
        training_reports = validate(training, "mistral-tekken", options)
        notes.append("For this model the trainer tokenizes with Tekken, not with v3.")
    if added := sum(report.result.prefix_tokens for report in training_reports):
        notes.append(
            f"The trainer adds {added:,} tokens of prefix samples (dynamic_chunk_fn_call)."
        )
    if config.num_microbatches > 1:
        notes.append(f"Each of the trainer's steps takes {config.num_microbatches} microbatches.")
    speed = hardware.tokens_per_second or model.speed
    if not tokenizer and not model.name and not model.is_found:
        notes.append("The tokens are Mistral v3's. For another model, name its tokenizer.")
    if not speed:
        notes.append(
            f'There is no ETA, as the speed of "{config.model_id_or_path}" is unknown. '
            "Give the tokens a second that one GPU trains on."
        )
    weights = {source.path: source.weight for source in training}
    step_tokens = config.batch_size * config.seq_len * hardware.gpus

    def planned(sizes: Mapping[str, int], step_tokens: int) -> tuple[Stats, Stats]:
        """Return the figures for the configured number of steps, and for three epochs."""
        three_epochs = max(1, round(RECOMMENDED_EPOCHS * sum(sizes.values()) / step_tokens))
        configured, recommended = (
            _stats(sizes, weights, steps, step_tokens, hardware.gpus, speed)
            for steps in (config.max_steps, three_epochs)
        )
        return configured, recommended

    with_prefixes = _source_tokens(training_reports, prefixes=True)
    as_trained = planned(with_prefixes, step_tokens * config.num_microbatches)
    return reports, TrainingPlan(*planned(tokens, step_tokens), *as_trained, notes)


def _source_tokens(reports: Sequence[FileReport], prefixes: bool) -> dict[str, int]:
    tokens = dict.fromkeys((report.source.path for report in reports), 0)
    for report in reports:
        prefix_tokens = report.result.prefix_tokens if prefixes else 0
        tokens[report.source.path] += report.result.tokens + prefix_tokens
    return tokens


def _stats(
    sizes: Mapping[str, int],
    weights: Mapping[str, float],
    steps: int,
    step_tokens: int,
    gpus: int,
    speed: float | None,
) -> Stats:
    total, trained = sum(sizes.values()), steps * step_tokens
    shares = {path: trained * (weight / sum(weights.values())) for path, weight in weights.items()}
    eta = None
    if speed:
        seconds = int(trained / gpus / speed + STARTUP_SECONDS)
        eta = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return Stats(
        eta=eta,
        data_tokens=total,
        train_tokens=trained,
        epochs=f"{trained / total:.2f}",
        max_steps=steps,
        data_tokens_per_dataset={path: f"{size:.1f}" for path, size in sizes.items()},
        train_tokens_per_dataset={path: f"{share:.1f}" for path, share in shares.items()},
        epochs_per_dataset={path: f"{shares[path] / size:.1f}" for path, size in sizes.items()},
    )
