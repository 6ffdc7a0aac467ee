"""Gathers what a build is made from and described by, out of its mixture's task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dataprep_assets.corpus.documents.text_step import with_stored_text
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.step import Task, receipts_of
from dataprep_assets.fields.step import field_files
from dataprep_assets.instruct.messages.job import ROWS, MessageFile
from dataprep_assets.instruct.source_step import InstructSource
from dataprep_assets.instruct.templates.export import tokenizer_files
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.mixture.accounts import Mixture
from dataprep_assets.mixture.selection import MixtureResult
from dataprep_assets.mixture.sides import FOR_VALIDATION, SplitFiles
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.report.card import OUTPUT
from dataprep_assets.shards.builder import Description
from dataprep_assets.shards.builds.build import (
    VERDICTS,
    Build,
    DatasetInfo,
)
from dataprep_assets.shards.describe.card_about import card_about
from dataprep_assets.shards.describe.trainer_flags import Split, TrainerFlags
from dataprep_assets.shards.pack.carried import Carried
from dataprep_assets.shards.pack.recipe import Origin, Recipe
from dataprep_assets.storage.columns import ColumnFile
from dataprep_assets.tokens.source_step import SourceStep
from dataprep_assets.tokens.step import Tokens
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

Splits = Sequence[tuple[Build, DatasetInfo]]
"""A training build, followed by its validation build if it has one."""


@dataclass(frozen=True)
class BuildInputs:
    mix: MixtureStep
    task: Task
    """The current task of the mixture."""
    texts: Sequence[Task] = ()
    """The tasks of the stored texts, for a format that reads text."""

    @property
    def token_tasks(self) -> list[Task]:
        """Return the tasks of the token files, in the mixture's order."""
        return [source for source in self.task.inputs if isinstance(source.step, SourceStep)]

    @property
    def models(self) -> dict[str, ChatModel]:
        """Return each instruct set's model. They have the same tokenizer and template."""
        steps = self.mix.corpora.values()
        return {step.entry: step.model() for step in steps if isinstance(step, InstructSource)}

    def _uses(self) -> list[str]:
        receipts = receipts_of(self.token_tasks) if self.mix.config.holds_messages else []
        return sorted({use for receipt in receipts for use in receipt.result_as(MessageFile).uses})

    def recipe(self, side: SplitFiles, mixture: Mixture, tokenizer: Tokenizer) -> Recipe:
        tokens, origins, carried, uses = [], [], self._carried(), self._uses()
        fields = field_files(self.task.inputs) if carried else {}
        texts = {(task.step.entry, task.partition): [task] for task in self.texts}
        for token_task, file in zip(self.token_tasks, mixture.files, strict=True):
            assert token_task.file
            step = self.mix.corpora[file.corpus]
            tokens.append(step.token_file(token_task, file.counts.tokens, file.counts.documents))
            rule = with_stored_text(step.rule, texts.get((file.corpus, file.key), ()))
            origin = Origin(
                token_task.file, token_task.inputs[0].data_version, rule, *step.tags(file.key)
            )
            own = fields.get((file.corpus, file.key))
            rows = (
                ColumnFile(token_task.cache.checked(ROWS))
                if self.mix.config.holds_messages
                else None
            )
            origins.append(replace(origin, fields=own, carried=carried, rows=rows, uses=uses))
        extents = self.task.cache.file(side.extents)
        templates = {name: model.named_values() for name, model in self.models.items()}
        recipe = Recipe(self.mix.config, tokenizer, mixture, extents, tokens, origins)
        layouts = (step.code for step in self.mix.corpora.values() if isinstance(step, Tokens))
        needs = (names for code in layouts if code for names in code.needed_markers.values())
        markers = {name: tokenizer.markers[name] for names in needs for name in names}
        return replace(recipe, templates=templates, markers=markers)

    def _carried(self) -> Carried | None:
        if not (names := self.mix.config.fields):
            return None
        files = list(field_files(self.task.inputs).values())
        carried = Carried.of(setting := f"datasets.{self.mix.entry}.fields", names, files)
        for step in self.mix.corpora.values():
            if step.rule.transform:
                carried.require_plain_keys(setting, step.rule.transform)
        return carried

    def description(self, side: SplitFiles, splits: Splits, tokenizer_name: str) -> Description:
        cache, listed = self.task.cache, self.mix.listed
        mixed = self.task.result(MixtureResult)
        about = card_about(self.mix, self.task, mixed, tokenizer_name)
        if side is FOR_VALIDATION:
            about = replace(about, title=f"{about.title}: validation set")
        else:
            about = replace(about, for_trainers=self.handover(OUTPUT, splits))
        copies = {
            kind.drops.listed_in: cache.checked(name) if name in listed else None
            for name, kind in KINDS.items()
            if kind.drops and kind.drops.listed_in
        }
        # A mixture that takes every document has no verdicts.
        copies[VERDICTS] = cache.checked(side.verdicts) if side.verdicts in cache.suffixes else None
        report = mixed.selection.report
        reported = report.funnels, report.languages, report.clusters, report.passages
        files = tokenizer_files(*self.models.values()) if self.models else {}
        return Description(
            about, list(listed.values()), self.mix.earlier_names, copies, *reported, files
        )

    def handover(self, output: str, splits: Splits) -> str:
        """Say what to give a trainer, given how it finds the output folder."""
        fields, layout = ["text", ID_FIELD], self.mix.layout
        for token_task in self.token_tasks if self.mix.config.format == "documents" else ():
            tags, copied = self.mix.corpora[token_task.step.entry].tags(token_task.partition or "")
            fields += [*copied, *tags, "file"]
        named = [Split(f"{output}/{layout.path_of(b.folder)}", info) for b, info in splits]
        features = dict.fromkeys(fields, 'Value("string")') | {"line": 'Value("int64")'}
        features |= carried.features() if (carried := self._carried()) else {}
        model = next(iter(self.models.values()), None)
        return TrainerFlags(output, features, named[0], (*named, None)[1], model).text()
