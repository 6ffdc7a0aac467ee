"""The asset `<dataset>/evaluations`, which indexes the n-grams of the evaluation files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.decontaminate.evaluations import Indexed, index_evaluations, list_evaluations
from dataprep_assets.decontaminate.ngram_index import NgramIndex
from dataprep_assets.engine.cache.keys import NamedValues, format_values
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Plans, RunContext
from dataprep_assets.engine.model.task import Plan, State, Task
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.errors import RefusedError
from dataprep_assets.migrate.misread import was_misread
from dataprep_assets.project.datasets import EvaluationSettings
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.storage.location import Location, short_names

_ALL_TOO_SHORT = "every evaluation item has fewer words than min_words. Lower it."
_COUNTING = "In a script without spaces, a word is 2 to 4 letters."


@dataclass(frozen=True)
class IndexedItems(Indexed):
    unspaced: bool | None = None
    """Whether an item has a script without spaces. The first release's receipts do not say."""


@lru_cache(maxsize=256)
def _has_unspaced(index: Location, digest: str) -> bool:
    return NgramIndex.load(index, digest).unspaced


def _index(
    sets: Sequence[tuple[EvaluationSettings, Sequence[InputFile]]], target: Location
) -> IndexedItems:
    try:
        found = index_evaluations(sets, target)
    except RefusedError as error:
        if str(error) == _ALL_TOO_SHORT:
            raise RefusedError(f"{error} {_COUNTING}") from None
        raise
    return IndexedItems(**vars(found), unspaced=_has_unspaced(target, found.digest))


class Evaluations(FanInStep):
    kind = Kind(
        "evaluations",
        version=1,
        description="The runs of words in the evaluation files, which the dataset must not hold.",
        outputs=("runs",),
    )
    has_own_files = True

    def __init__(
        self, entry: str, sets: Sequence[EvaluationSettings], base: str, layout: Layout
    ) -> None:
        super().__init__(entry, [], layout)
        self._sets, self._base = sets, base

    def own_files(self) -> Mapping[str, Listing]:
        listings = list_evaluations(self._sets, self._base, self.layout.root)
        return {f"{self.entry}.evaluations{n}": listing for n, listing in enumerate(listings)}

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        sets = [
            {"text": config.text, "words": config.words, "min_words": config.shortest}
            | {"files": {task.partition: task.data_version for task in hashes.tasks}}
            for config, hashes in zip(self._sets, own_files, strict=True)
        ]
        formats = {
            task.partition: format_values(task.file.format)
            for hashes in own_files
            for task in hashes.tasks
            if task.file and task.file.format.container not in ("json", "parquet", "arrow")
        }
        return {"decontaminate": sets, "formats of the evaluation files": formats or None}

    def make(self, task: Task, run: RunContext) -> IndexedItems:
        sets = list(zip(self._sets, (plan.listing.files for plan in task.own_files), strict=True))
        return run.pool.submit(partial(_index, sets, task.cache.file("runs"))).result()

    def defect(self, task: Task) -> str | None:
        found = task.result(IndexedItems)
        if found.unspaced is None and _has_unspaced(task.cache.file("runs"), found.digest):
            return "its items have a script without spaces, whose words were not told apart"
        return None

    def plan(self, plans: Plans) -> Plan:
        (task,) = super().plan(plans).tasks
        # The first release's refusal lacks the last sentence. It counted a line of Han as a word.
        if task.state is State.REFUSED and task.reason == _ALL_TOO_SHORT:
            task = replace(task, state=State.STALE, reason="its words must be counted again")
        return Plan(self, [task])

    def was_misread(self, task: Task, pool: Pool) -> bool:
        looks = [
            partial(was_misread, file, tuple(config.text or TextRule().fields))
            for config, plan in zip(self._sets, task.own_files, strict=True)
            for file in plan.listing.files
            if file.format.container in ("parquet", "arrow")
        ]
        return any(pool.map(looks))

    def released_checksums(self, task: Task) -> dict[str, str]:
        return {"runs": f"{task.cache.sizes['runs']}:{task.result(Indexed).digest}"}

    def metadata(self, task: Task) -> Metadata:
        found = task.result(Indexed)
        return {"items": found.items, "too short": found.too_short, "runs of words": found.runs}

    def card_rows(self, task: Task) -> Mapping[str, object]:
        found = task.result(Indexed)
        files = (
            f"{counted(found.items, 'item')} of {some_of(list(map(file_name, found.files)), 30)}"
        )
        return {
            "decontaminate": [
                {"text": one.text or "text", "words": one.words, "min_words": one.shortest}
                for one in self._sets
            ],
            "evaluations": f"{files}, fingerprint {found.digest[:16]}",
        }

    def warnings(self, plan: Plan) -> list[str]:
        notes = []
        for task in plan.current:
            if (found := task.result(Indexed)).too_short:
                least = " or ".join(sorted({str(one.shortest) for one in self._sets}))
                short = f"{found.too_short:,} of {counted(found.items, 'evaluation item')}"
                notes.append(
                    f"not searched for: {short}, with fewer than {least} words (min_words)"
                )
            if skipped := [file for one in task.own_files for file in one.listing.skipped]:
                notes.append(f"skipped among the evaluation files: {some_of(short_names(skipped))}")
        return notes
