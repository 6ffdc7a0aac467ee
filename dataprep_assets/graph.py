"""A project's steps, and how they depend on each other."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from dataprep_assets.clean.step import Evaluations, Leaks
from dataprep_assets.compute.cluster import DaskPool
from dataprep_assets.compute.pool import Pool, every_core
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.corpus.files import list_inputs
from dataprep_assets.corpus.listing import list_corpus
from dataprep_assets.corpus.step import Raw
from dataprep_assets.corpus.text import DEFAULT_FIELDS, TextRule
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.step import Step
from dataprep_assets.entropy.model_step import EntropyModel
from dataprep_assets.entropy.step import Entropies
from dataprep_assets.errors import SettingsError
from dataprep_assets.images.step import ImageIndex
from dataprep_assets.instruct.plan_step import TrainPlan
from dataprep_assets.instruct.step import Validated
from dataprep_assets.mixture.step import Mix
from dataprep_assets.project.load import Project
from dataprep_assets.project.settings import ComputeSettings
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.shards.step import Shards
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.estimate_step import TokenEstimate
from dataprep_assets.tokens.resolve import resolve
from dataprep_assets.tokens.step import Tokens


@dataclass(frozen=True)
class Graph:
    layout: Layout
    steps: list[Step]
    """Each after all that it depends on."""
    compute: ComputeSettings
    groups: Mapping[str, Sequence[str]]
    """The corpora of each."""

    def with_workers(self, workers: int | None) -> "Graph":
        changed = {"workers": workers or self.compute.workers}
        return replace(self, compute=self.compute.model_copy(update=changed))

    def pool(self) -> Pool:
        given = self.compute
        if given.dask:
            return DaskPool(given.dask, given.workers, given.entropy_resources)
        return ProcessPool(given.workers or every_core())

    def named(self, names: Collection[str]) -> list[Step]:
        """The steps of these entries (`web`), groups or assets (`web/tokens`); all, for none."""
        names = [member for name in names for member in self.groups.get(name, [name])]
        valid = [name for step in self.steps for name in (step.entry, step.name)]
        for name in names:
            if name not in valid:
                raise SettingsError(f'The project has no "{name}". {did_you_mean(name, valid)}')
        return [s for s in self.steps if not names or s.entry in names or s.name in names]

    def with_upstream(self, steps: Iterable[Step]) -> list[Step]:
        needed = set(steps)
        for step in reversed(self.steps):
            if step in needed:
                needed.update(step.upstream)
        return [step for step in self.steps if step in needed]


def project_graph(
    project: Project,
    default_fields: tuple[tuple[str, ...], ...] = DEFAULT_FIELDS,
    dataset_folder: Location | None = None,
) -> Graph:
    """Reads only the training configurations. The other arguments are for `dataprep tokenize`."""
    settings, base = project.settings, str(project.folder)
    layout = Layout(locate(settings.output, base))
    tokenizer = cache(partial(resolve, settings.tokenizer, base, layout.tokenizers))

    sources = (source for dataset in settings.datasets.values() for source in dataset.sources)
    mixed = {corpus for source in sources for corpus in settings.corpora_of(source)}
    steps: list[Step] = []
    tokens = {}
    for name, corpus in settings.corpora.items():
        raw = Raw(name, partial(list_corpus, corpus, base, layout.root), layout)
        rule = TextRule((corpus.text,) if corpus.text else default_fields, corpus.separator)
        steps.append(raw)
        # A corpus that is only scored needs no tokenizer.
        if name not in settings.entropies or name in mixed:
            tokens[name] = Tokens(raw, layout, tokenizer, rule, corpus)
            steps += [tokens[name], TokenEstimate(raw, tokens[name], layout)]
        if name in settings.entropies:
            model = EntropyModel(raw, settings.entropies[name], rule, base, layout)
            earlier = [step for step in steps if isinstance(step, Entropies)]
            steps += [model, Entropies(raw, model, corpus.max_rejected, layout, earlier)]
    for name, dataset in settings.datasets.items():
        members = {s: [tokens[c] for c in settings.corpora_of(s)] for s in dataset.sources}
        leaks = []
        if dataset.decontaminate:
            evaluations = Evaluations(name, dataset.decontaminate, base, layout)
            leaks = [Leaks(one, evaluations, layout) for some in members.values() for one in some]
            steps += [evaluations, *leaks]
        mix = Mix(name, dataset, members, leaks, layout)
        folder = dataset_folder or layout.datasets / name
        steps += [mix, Shards(mix, tokenizer, settings.tokenizer.name, layout, folder)]
    sets = []
    for name, instruct in settings.instruct.items():
        raw = Raw(name, partial(list_inputs, instruct.files, base, layout.root), layout)
        sets.append(Validated(raw, instruct, base, layout))
        steps += [raw, sets[-1]]
    steps += [TrainPlan(name, one, sets, base, layout) for name, one in settings.finetunes.items()]
    for name, images in settings.image_text.items():
        index = ImageIndex(name, images, base, layout)
        steps += [*index.upstream, index]
    steps.sort(key=lambda step: step.depth)
    groups = {name: settings.corpora_of(name) for name in settings.groups}
    return Graph(layout, steps, settings.compute, groups)
