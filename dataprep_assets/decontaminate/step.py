"""The asset `<corpus>/leaks_<dataset>`, which drops documents that match an evaluation item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.drop_step import DropStep, FindDrops
from dataprep_assets.corpus.documents.drops import Drop
from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.decontaminate.evaluations import Indexed
from dataprep_assets.decontaminate.ngram_index import NgramIndex
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import DropSpec, Kind
from dataprep_assets.engine.model.step import Task
from dataprep_assets.storage.location import Location

CONTAMINATED = "contaminated"
_SHOWN_CHARACTERS = 300

_load_index = lru_cache(maxsize=1)(NgramIndex.load)


@dataclass(frozen=True)
class Contaminated(Drop):
    id: str | None
    match: str
    """The words that the document shares with the item."""
    item: dict[str, object]


def find_contaminated(index: Location, digest: str, documents: list[Document]) -> list[Drop]:
    drops: list[Drop] = []
    matches = _load_index(index, digest).matches([document.text for document in documents])
    for number, match in sorted(matches.items()):
        document, item = documents[number], match.item
        place = {"file": item.file, "line": item.line, "field": item.field}
        shown = place | {"text": item.text[:_SHOWN_CHARACTERS]}
        drops.append(
            Contaminated(document.line, CONTAMINATED, document.id or None, match.words, shown)
        )
    return drops


def columns(row: Mapping[str, Any]) -> Mapping[str, str]:
    """Return what the UI and the data card show of a contaminated document's row."""
    item = row["item"]
    return {"item": f"{file_name(item['file'])}:{item['line']}", "match": row["match"]}


class Contamination(DropStep):
    kind = Kind(
        "leaks",
        version=2,
        description="Each file's documents that share a run of words with an evaluation item.",
        upstream=("raw", "text", "evaluations"),
        outputs=("leaks",),
        drops=DropSpec(
            {CONTAMINATED: "Matched an evaluation item"},
            "contaminated.jsonl",
            columns,
            "decontaminate",
        ),
    )
    one_step_at_a_time = True

    @property
    def name(self) -> str:
        return f"{super().name}_{self.group}"

    @property
    def group(self) -> str:
        """Return the dataset. Drawn in the corpus, the step would make that look like an output."""
        return self.upstream[-1].entry

    def finder_settings(self, shared: Sequence[Task]) -> NamedValues:
        return {"evaluations": shared[0].result(Indexed).digest}

    def finder(self, task: Task) -> FindDrops:
        index = task.inputs[-1].cache.file("runs")
        return partial(find_contaminated, index, task.settings["evaluations"])
