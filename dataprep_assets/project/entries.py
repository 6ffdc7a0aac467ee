"""The entries of a project that name each other, and what follows from those names."""

from collections.abc import Iterable, Iterator

from pydantic import Field

from dataprep_assets.project.corpora import CorpusSettings
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.project.instruct import InstructSettings
from dataprep_assets.project.scorers import ScorerSettings
from dataprep_assets.project.section import Name, OneOrMore, Section


class Entries(Section):
    corpora: dict[Name, CorpusSettings] = Field(default_factory=dict)
    groups: dict[Name, OneOrMore] = Field(default_factory=dict)
    scorers: dict[Name, ScorerSettings] = Field(default_factory=dict)
    datasets: dict[Name, DatasetSettings] = Field(default_factory=dict)
    instruct: dict[Name, InstructSettings] = Field(default_factory=dict)

    @property
    def sources(self) -> dict[str, CorpusSettings | InstructSettings]:
        """Return the corpora and the instruct sets."""
        return {**self.corpora, **self.instruct}

    def formats_of(self, corpus: str) -> list[str]:
        """Return the formats of the datasets that take a corpus or an instruct set."""
        datasets = self.datasets.values()
        return sorted({d.format for d in datasets if corpus in self.corpora_in(d.sources)})

    def fields_of(self, corpus: str) -> set[str]:
        """Return the record fields that any dataset needs of a corpus."""
        return {
            name
            for dataset in self.datasets.values()
            for source in dataset.sources
            if corpus in self.corpora_of(source)
            for name in dataset.fields_of(source, [*self.sources[corpus].signals, *self.scorers])
        }

    def scorers_of(self, corpus: str) -> list[str]:
        """Return the scorers that any dataset names for a corpus."""
        named = {
            name
            for dataset in self.datasets.values()
            for source in dataset.sources
            if corpus in self.corpora_of(source)
            for name in dataset.columns_of(source)
        }
        return [scorer for scorer in self.scorers if scorer in named]

    def earlier_than(self, dataset: str) -> list[str]:
        """Return the datasets and builds that a dataset comes after, directly or through others.

        The current settings do not say what a build came after, so builds are not followed.
        """
        earlier = list(self.datasets[dataset].after)
        for name in (name for name in earlier if name in self.datasets):
            earlier += [other for other in self.datasets[name].after if other not in earlier]
        return earlier

    def corpora_in(self, sources: Iterable[str]) -> list[str]:
        """Return the corpora of each source in turn. One that two sources share comes twice."""
        return [corpus for source in sources for corpus in self.corpora_of(source)]

    def sampled_corpora(self) -> set[str]:
        """Return the corpora from which scorers are trained."""
        sides = (source for own in self.scorers.values() for source in (*own.good, *own.bad))
        return set(self.corpora_in(sides))

    def corpora_of(self, source: str) -> list[str]:
        """Return a source's corpora: the corpus itself, or all the corpora of a group."""
        corpora: list[str] = []
        # Each name is visited once, however many groups share it.
        seen: set[str] = set()
        path: dict[str, Iterator[str]] = {"": iter([source])}
        while path:
            name = next(next(reversed(path.values())), None)
            if name is None:
                path.popitem()
            elif name in path:
                raise ValueError(
                    f"groups.{name} holds itself: {' > '.join([*list(path)[1:], name])}"
                )
            elif name not in seen:
                seen.add(name)
                if name in self.groups:
                    path[name] = iter(self.groups[name])
                else:
                    corpora.append(name)
        return corpora
