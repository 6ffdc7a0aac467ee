"""Writes what `clean` has changed back into a record, before the template sees it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dataprep_assets.clean.rewrite.rewriter import Rewriter
from dataprep_assets.clean.rewrite.stand_ins import StandIns
from dataprep_assets.corpus.documents.extraction import original_documents
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.records import Block
from dataprep_assets.instruct.conversation_text import with_texts, within_json
from dataprep_assets.instruct.convert.marks import Record
from dataprep_assets.instruct.findings import FaultError

_JSON_KEYS = ("messages", "interactions", "tools", "tool_calls", "function_call", "arguments")
_READ_KEYS = {"id", "messages", "interactions", "system", "system_prompt", "only_last", "documents"}
_READ_KEYS |= {"tools", "available_tools", "functions", "chat_template_kwargs"}


@dataclass(frozen=True)
class Cleaner:
    """Cleans one record."""

    rewriter: Rewriter
    changes: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The new version of each text that a function has changed, by its role and the old text."""
    problem: str = ""
    """Why the record's texts could not be read, and so were not judged."""
    stand_ins: StandIns = field(default_factory=StandIns)

    def cleaned(self, record: Record, rejected: int) -> Record:
        """Return a converted record after cleaning. The last `rejected` messages are a pair's."""
        if self.problem:
            raise FaultError("tokenization", "not_encodable", self.problem)
        if self.changes:
            record = with_texts(record, lambda *old: self.changes.get(old, old[1]), rejected)
        if self.rewriter.replaces:
            # The messages come first, so that no other field has a say in their stand-ins.
            keys = sorted(record, key=lambda key: key not in ("messages", "interactions"))
            record = self._without_pii({key: record[key] for key in keys}, "")
        return record

    def for_copy(self, record: Record) -> Record:
        """Return a cleaned record without the keys that may still hold what a function removed."""
        return {k: v for k, v in record.items() if k in _READ_KEYS} if self.changes else record

    def _without_pii(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {self._without_pii(k, ""): self._below(item, k) for k, item in value.items()}
        if isinstance(value, list):
            return [self._without_pii(item, name) for item in value]
        return self.rewriter.without_pii({name: value}, self.stand_ins)[name]

    def _below(self, value: Any, key: str) -> Any:
        change = partial(self._without_pii, name=key)
        return within_json(value, change) if key in _JSON_KEYS else change(value)


def cleaners_of(block: Block, rule: TextRule) -> dict[int, Cleaner]:
    """Return the cleaner of each of a block's records, by line. The functions run only once."""
    rewriter = rule.transform if isinstance(rule.transform, Rewriter) else Rewriter()
    documents = original_documents(own := block.for_one_job(), rule)
    cleaners = {reject.line: Cleaner(rewriter, problem=reject.reason) for reject in own.rejects}
    for document, messages in zip(
        documents, rewriter.rewrite(block, documents).messages, strict=True
    ):
        pairs = zip(document.messages, messages, strict=True)
        cleaners[document.line] = Cleaner(
            rewriter, {old: new[1] for old, new in pairs if old != new}
        )
    return cleaners
