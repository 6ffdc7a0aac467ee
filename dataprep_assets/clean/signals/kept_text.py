"""The text of the documents that cleaning keeps, for scorers and entropies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.clean.signals.selectors import ByStoredSignals
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.corpus.documents.drops import drop_table
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import HoldsText, StoredText, with_stored_text
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.step import Plan, Step, Task


@dataclass(frozen=True)
class KeptText:
    raw: Raw
    rule: TextRule
    cleaning: Cleaning | None
    stored: Sequence[Step]
    """The corpus's stored text and its signals, if it has those."""
    reads_input: bool = False

    @property
    def steps(self) -> list[Step]:
        return [self.raw, *self.stored]

    def from_the_input(self) -> "KeptText":
        """Return a copy that reads the input, since a stored text lacks most fields."""
        stored = [step for step in self.stored if not isinstance(step, StoredText)]
        return replace(self, stored=stored, reads_input=True)

    def rule_of(self, tasks: Sequence[Task]) -> TextRule:
        """Return the rule that reads one file, given its tasks."""
        rule = self.rule if self.reads_input else with_stored_text(self.rule, tasks)
        drops = [drop_table(task).checked() for task in tasks if task.step.kind.drops]
        for signals in signal_files(tasks).values():
            rule = replace(rule, selector=ByStoredSignals(signals.checked(), drops))
        return rule

    def named_values(self) -> NamedValues:
        if not self.cleaning:
            return self.rule.named_values()
        repeated = self.cleaning.settings.repeated
        trimming = {"clean.repeated": repeated.model_dump()} if repeated else {}
        return {**self.cleaning.kept_values(), **trimming}

    def own_files(self) -> Sequence[Plan]:
        """Return the hashes of the files that cleaning names, or raise if one cannot be read."""
        if not self.cleaning:
            return ()
        self.cleaning.published()
        return self.cleaning.own_files

    def keyed_inputs(self, task: Task) -> list[Task]:
        """Return the inputs in a file's key. The named values cover all but a trimmed text."""
        texts = (source for source in task.inputs if isinstance(source.step, HoldsText))
        return [task.inputs[0], *(text for text in texts if not isinstance(text.step, StoredText))]
