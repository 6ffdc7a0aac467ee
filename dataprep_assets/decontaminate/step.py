"""The asset `<corpus>/leaks_<dataset>`, which drops documents that match an evaluation item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.drop_step import DropStep, FindDrops
from dataprep_assets.corpus.documents.drops import Drop
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.decontaminate.evaluations import Indexed
from dataprep_assets.decontaminate.ngram_index import NgramIndex
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import DropSpec, Kind
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Step, Task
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


def find_contaminated(
    index: Location, digest: str, rule: TextRule, documents: list[Document]
) -> list[Drop]:
    """Return the documents that match an item. `rule` says which of their ids may be shown."""
    drops: list[Drop] = []
    matches = _load_index(index, digest).matches([document.text for document in documents])
    for number, match in sorted(matches.items()):
        document, item = documents[number], match.item
        place = {"file": item.file, "line": item.line, "field": item.field}
        shown = place | {"text": item.text[:_SHOWN_CHARACTERS]}
        # The id of a whole file is its path, by which the accounts know it.
        is_path = document.id == document.record.get("path")
        name = document.id if is_path or rule.as_id(document.record, ID_FIELD) is not None else ""
        drops.append(Contaminated(document.line, CONTAMINATED, name or None, match.words, shown))
    return drops


def columns(row: Mapping[str, Any]) -> Mapping[str, str]:
    """Return what the UI and the data card show of a contaminated document's row."""
    item = row["item"]
    return {"item": f"{file_name(item['file'])}:{item['line']}", "match": row["match"]}


class Contamination(DropStep):
    kind = Kind(
        "leaks",
        version=3,
        description="Each file's documents that share a run of words with an evaluation item. "
        "An asset named `original_…` searches the text as it was before cleaning.",
        upstream=("raw", "text", "trimmed", "evaluations"),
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
        """Return the dataset whose evaluation items are searched for."""
        return self.upstream[-1].entry

    def finder_settings(self, shared: Sequence[Task]) -> NamedValues:
        return {"evaluations": shared[0].result(Indexed).digest}

    def finder(self, task: Task) -> FindDrops:
        index = task.inputs[-1].cache.file("runs")
        return partial(find_contaminated, index, task.settings["evaluations"], self._naming)

    @property
    def _naming(self) -> TextRule:
        # The documents are cleaned, and so are their ids.
        return TextRule()


class OriginalContamination(Contamination):
    """Searches the text as it was before cleaning, which may change a copy until it is not found.

    That text is never stored, since it has what `pii` removes. So this step reads the input.
    """

    def __init__(self, raw: Step, rule: TextRule, evaluations: Step) -> None:
        super().__init__(raw, replace(rule, transform=None), evaluations)
        self._cleaned = rule

    @property
    def name(self) -> str:
        return f"{self.entry}/original_{self.kind.name}_{self.group}"

    def finder_settings(self, shared: Sequence[Task]) -> NamedValues:
        return {**super().finder_settings(shared), "_ids": self._cleaned.named_values()}

    @property
    def _naming(self) -> TextRule:
        return self._cleaned
