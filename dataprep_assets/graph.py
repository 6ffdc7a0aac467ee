"""Lists a project's assets, and says what each is built from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

from dataprep_assets.clean.repeated.steps import FindRepeats, Trimmed
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.clean.signals.kept_text import KeptText
from dataprep_assets.clean.signals.step import SignalsStep
from dataprep_assets.corpus.documents.text import DEFAULT_FIELDS, TextRule
from dataprep_assets.corpus.documents.text_step import StoredText
from dataprep_assets.corpus.listing.corpora import has_pages, list_corpus
from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.corpus.listing.patterns import fixed_part, without_matches
from dataprep_assets.corpus.listing.presets import preset_places, tag_fields
from dataprep_assets.corpus.listing.web_listings import WebListings
from dataprep_assets.corpus.step import Raw
from dataprep_assets.decontaminate.evaluations_step import Evaluations
from dataprep_assets.decontaminate.step import Contamination, OriginalContamination
from dataprep_assets.dedup.bands_step import Bands
from dataprep_assets.dedup.minhash_step import MinHash
from dataprep_assets.dedup.split_keys import SplitKeys
from dataprep_assets.documents.step import Documents
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Step
from dataprep_assets.entropy.model_step import EntropyModel
from dataprep_assets.entropy.step import Entropies
from dataprep_assets.errors import DataprepError
from dataprep_assets.fields.step import Fields
from dataprep_assets.images.step import ImageIndex
from dataprep_assets.images.tars import list_tars
from dataprep_assets.instruct.conversation_text import ConversationSides, ConversationText
from dataprep_assets.instruct.messages.step import Messages
from dataprep_assets.instruct.plan.step import TrainPlan
from dataprep_assets.instruct.source_step import InstructSet, InstructSource
from dataprep_assets.instruct.step import Validated
from dataprep_assets.instruct.templates.choice import model_of_set
from dataprep_assets.migrate.upgrade import upgrade
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.project.datasets import MESSAGE_COLUMNS, NearSettings
from dataprep_assets.project.load import Project
from dataprep_assets.project.settings import Settings
from dataprep_assets.score.scorer_step import Scorer
from dataprep_assets.score.step import Scores
from dataprep_assets.shards.inspect.earlier import earlier_build
from dataprep_assets.shards.inspect.overlap import overlaps
from dataprep_assets.shards.step import Shards
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.takedown.fingerprints import Likeness
from dataprep_assets.takedown.steps import QUOTING_METADATA, ShinglesStep, Takedowns
from dataprep_assets.tokens.code_layout import CodeLayout
from dataprep_assets.tokens.estimate.step import TokenEstimate
from dataprep_assets.tokens.source_step import SourceStep
from dataprep_assets.tokens.step import Tokens
from dataprep_assets.tokens.tokenizer.resolve import resolve


def project_graph(
    project: Project,
    default_fields: tuple[tuple[str, ...], ...] = DEFAULT_FIELDS,
    dataset_folder: Location | None = None,
    listing_age: float = 0,
) -> Graph:
    """Return a project's steps.

    The fields and the folder are for `dataprep tokenize`. Listings of sources on the web that are
    younger than `listing_age` seconds are used again.
    This reads no file but the training configurations, and those of the user's functions.
    """
    settings, base = project.settings, str(project.folder)
    layout = Layout(locate(settings.output, base))
    resolved = cache(partial(resolve, base=base, folder=layout.tokenizers))
    has_code = any(map(CodeLayout.of, settings.corpora.values()))
    tokenizer = partial(resolved, settings.tokenizer, for_code=has_code)
    chat_models = cache(
        partial(model_of_set, settings=settings, base=base, folder=layout.tokenizers)
    )

    def tokenizer_name(source: str) -> str:
        return chat_models(source).name if source in settings.instruct else settings.tokenizer.name

    def forget_tokenizers() -> None:
        resolved.cache_clear()
        chat_models.cache_clear()

    sources = (source for dataset in settings.datasets.values() for source in dataset.sources)
    mixed, sampled = set(settings.corpora_in(sources)), settings.sampled_corpora()
    unread = partial(without_matches, patterns=_patterns(settings), base=base)
    listings = WebListings(layout, listing_age)
    steps: list[Step] = []
    tokens: dict[str, SourceStep] = {}
    fields: dict[str, Fields] = {}
    texts: dict[str, list[Step]] = defaultdict(list)
    trimmed: dict[str, list[Step]] = defaultdict(list)
    kept: dict[str, KeptText] = {}
    read_later = _corpora_read_later(settings)
    corpus_filters: dict[str, list[Step]] = {}

    for name, corpus in settings.corpora.items():
        places = corpus.files or preset_places(corpus, base)
        lister = partial(list_corpus, name, corpus, base, layout.root)
        raw = Raw(name, listings.of(corpus.model_dump(), places, lister), layout, unread)
        rule = TextRule((corpus.text,) if corpus.text else default_fields, corpus.separator)
        steps.append(raw)
        cleaning = Cleaning(raw, corpus.clean, rule, base, listings) if corpus.clean else None
        rule = cleaning.rewritten if cleaning else rule
        signals = [SignalsStep(cleaning)] if cleaning else []
        is_costly, trims = (
            rule.transform or has_pages(corpus),
            corpus.clean and corpus.clean.repeated,
        )
        # With `repeated`, the tokens are made from the stored text, which must name repositories.
        placing = code.checked_fields if trims and (code := CodeLayout.of(corpus)) else []
        text = StoredText(raw, rule, (*tag_fields(corpus.preset), *placing))
        texts[name] = [text] if trims or (is_costly and name in read_later) else []
        prepared: list[Step] = [*signals, *texts[name]]
        if cleaning and trims:
            repeats = FindRepeats(cleaning, text, signals)
            texts[name] = trimmed[name] = [Trimmed(text, repeats)]
            steps += [*prepared, repeats, *trimmed[name]]
            prepared = []
        # A corpus that is only scored, or sampled for a scorer, needs no tokenizer.
        if name in mixed or name not in {*settings.entropies, *sampled}:
            tokens[name] = tokenized = Tokens(raw, corpus, rule, tokenizer, cleaning, trimmed[name])
            steps += [tokenized, TokenEstimate(tokenized)]
        steps += prepared
        if needed := settings.fields_of(name):
            fields[name] = Fields(raw, rule, needed)
            steps.append(fields[name])
        steps += _takedown_steps(project, raw, rule, cleaning, trimmed[name])
        # Every dataset of the corpus obeys the signals and the drop tables of the steps so far.
        corpus_filters[name] = [*signals, *(s for s in steps if s.entry == name and s.kind.drops)]
        kept[name] = KeptText(raw, rule, cleaning, [*texts[name], *signals])
        if config := settings.entropies.get(name):
            model = EntropyModel(kept[name], config, base, corpus.how_to_read, settings.compute)
            earlier = [step for step in steps if isinstance(step, Entropies)]
            steps += [model, Entropies(model, corpus.max_rejected, earlier)]

    sets: list[Validated] = []
    messages: dict[tuple[str, str], SourceStep] = {}
    for name, instruct in settings.instruct.items():
        lister = partial(list_inputs, instruct.files, base, layout.root, instruct.exclude)
        listed = listings.of([instruct.files, instruct.exclude], instruct.files, lister)
        raw = Raw(name, listed, layout, unread)
        rule = ConversationText(columns=instruct.columns, marks=instruct.marks)
        cleaning = Cleaning(raw, instruct.clean, rule, base, listings) if instruct.clean else None
        rule = cleaning.rewritten if cleaning else rule
        formats = [format for format in settings.formats_of(name) if format in MESSAGE_COLUMNS]
        shared = InstructSet(
            raw, instruct, partial(chat_models, name), rule, cleaning, settings.formats_of(name)
        )
        sets.append(Validated(shared))
        messages |= {(name, format): Messages(shared, format) for format in formats}
        tokens[name], corpus_filters[name] = sets[-1], [SignalsStep(cleaning)] if cleaning else []
        steps += [raw, sets[-1], *(messages[name, own] for own in formats), *corpus_filters[name]]
        if needed := settings.fields_of(name):
            fields[name] = Fields(raw, rule, needed)
            steps.append(fields[name])
        kept[name] = KeptText(raw, rule, cleaning, corpus_filters[name])
        steps += (barring := _takedown_steps(project, raw, rule, cleaning, ()))
        corpus_filters[name] = [*corpus_filters[name], *barring[-1:]]

    scores = _scores(settings, kept, base, listings, steps)
    mixes: dict[str, MixtureStep] = {}

    @cache
    def signatures(source_step: SourceStep, near: NearSettings) -> MinHash:
        if not isinstance(source_step, InstructSource):
            own = source_step.rule, source_step.cleaning, near, trimmed[source_step.entry]
            return MinHash(source_step.raw, *own)
        config, format = source_step.config, source_step.format
        rule = ConversationSides(columns=config.columns, marks=config.marks, format=format)
        suffix = f"_{format}" if format in MESSAGE_COLUMNS else ""
        return MinHash(source_step.raw, rule, None, near, suffix=suffix)

    @cache
    def split_keys(source_step: SourceStep) -> SplitKeys:
        return SplitKeys(source_step.raw, source_step.rule, trimmed[source_step.entry])

    shared_texts = list(overlaps(settings))
    own_inputs = cache(partial(_inputs_in_output, settings, base, layout))
    for name in _in_order(settings):
        dataset, before = settings.datasets[name], settings.earlier_than(name)
        members = {
            s: [messages.get((c, dataset.format), tokens[c]) for c in settings.corpora_of(s)]
            for s in dataset.sources
        }
        corpora = [member for some in members.values() for member in some]
        once = list(dict.fromkeys(corpora))
        filters = [step for member in once for step in corpus_filters[member.entry]]
        pairs = ((source, member) for source, some in members.items() for member in some)
        for source, member in pairs:
            signals_of = member.cleaning.settings.signals if member.cleaning else []
            if dataset.fields_of(source, [*signals_of, *settings.scorers]):
                filters.append(fields[member.entry])
            named_scorers = (n for n in settings.scorers if n in dataset.columns_of(source))
            filters += [scores[member.entry, scorer] for scorer in named_scorers]
        if dataset.validation and not dataset.holds_samples:
            filters += (keys := list(map(split_keys, corpora)))
            steps += [step for step in dict.fromkeys(keys) if step not in steps]
        if near := dataset.near:
            hashing = near.model_copy(update={"min_overlap": NearSettings().min_overlap})
            signed = [signatures(member, hashing) for member in corpora]
            filters.append(Bands(name, signed, near.bands))
            steps += [*(step for step in dict.fromkeys(signed) if step not in steps), filters[-1]]
        if dataset.decontaminate:
            evaluations = Evaluations(name, dataset.decontaminate, base, layout)
            searches = [
                Contamination(c.raw, c.rule.for_search, *texts[c.entry], evaluations) for c in once
            ]
            searches += [
                OriginalContamination(c.raw, c.rule.for_search, evaluations)
                for c in once
                if c.rule.transform
            ]
            steps += [evaluations, *searches]
            filters += searches
        builds = {
            other: partial(earlier_build, layout, other, before) for other in before if "/" in other
        }
        after = [mixes[other] for other in before if other not in builds]
        mixes[name] = mix = MixtureStep(name, dataset, members, filters, after, builds)
        folder = dataset_folder or layout.datasets / name
        named = partial(tokenizer_name, corpora[0].entry)
        written = [t for c in corpora for t in texts[c.entry] if dataset.format == "documents"]
        shards = Shards(mix, corpora[0].tokenizer, named, folder, shared_texts, written, own_inputs)
        steps += [mix, shards]

    steps += _tables_of_documents(steps)

    steps += [
        TrainPlan(name, config, sets, base, layout) for name, config in settings.finetunes.items()
    ]

    for name, images in settings.image_text.items():
        lister = partial(list_tars, images.files, base, images.exclude)
        raw = Raw(name, listings.of(["tars", images.model_dump()], images.files, lister), layout)
        steps += [raw, ImageIndex(raw, images.max_rejected)]

    for step in steps if project.takedowns else ():
        step.withheld = QUOTING_METADATA

    groups = {name: settings.corpora_of(name) for name in settings.groups}
    upgrader = partial(upgrade, tokenizer=settings.tokenizer, base=base)
    return Graph(layout, steps, settings.compute, groups, forget_tokenizers, own_inputs, upgrader)


def _takedown_steps(
    project: Project, raw: Raw, rule: TextRule, cleaning: Cleaning | None, trimmed: Sequence[Step]
) -> list[Step]:
    """Return the steps that find a source's copies of what was taken down, if anything was."""
    if project.takedowns is None:
        return []
    # No copy that a dataset has dropped as a near-duplicate may come back.
    nears = [NearSettings(), *(dataset.near for dataset in project.settings.datasets.values())]
    likeness = Likeness(min(near.min_overlap for near in nears if near))
    shingles = ShinglesStep(raw, rule, cleaning, trimmed)
    return [shingles, Takedowns(shingles, project.takedowns, likeness)]


def _scores(
    settings: Settings,
    kept: Mapping[str, KeptText],
    base: str,
    listings: WebListings,
    steps: list[Step],
) -> dict[tuple[str, str], Scores]:
    """Add the scorers' steps. Return those that score a corpus, by that and by the scorer."""
    scores: dict[tuple[str, str], Scores] = {}
    for name, config in settings.scorers.items():
        sides = {
            side: [kept[c] for c in dict.fromkeys(settings.corpora_in(names))]
            for side, names in (("good", config.good), ("bad", config.bad))
            if names
        }
        scorer = Scorer(name, config, sides, base, listings)
        own = {
            (corpus, name): Scores(text.from_the_input() if config.python else text, scorer)
            for corpus, text in kept.items()
            if name in settings.scorers_of(corpus)
        }
        # A classifier can be trained and looked at before a dataset uses it.
        steps += [scorer, *own.values()] if own or sides else []
        scores |= own
    return scores


def _corpora_read_later(settings: Settings) -> set[str]:
    """Return the corpora whose text is needed again after the pass that reads their files."""
    datasets = (d for d in settings.datasets.values() if d.decontaminate or d.format == "documents")
    sources = (source for dataset in datasets for source in dataset.sources)
    by_model = {name for name, own in settings.scorers.items() if not own.python}
    return {
        *settings.entropies,
        *(name for name in settings.corpora if by_model.intersection(settings.scorers_of(name))),
        *settings.sampled_corpora(),
        *settings.corpora_in(sources),
    }


def _tables_of_documents(steps: list[Step]) -> list[Documents]:
    """Return a table for each corpus of whose documents more is stored than their tokens."""
    facts = defaultdict[str, list[Step]](list)
    for step in steps:
        if isinstance(step, SignalsStep | Fields | MinHash | Scores):
            facts[step.entry].append(step)
    return [Documents(s, facts[s.entry]) for s in steps if isinstance(s, Tokens) and facts[s.entry]]


def _in_order(settings: Settings) -> list[str]:
    """Return the datasets in the project file's order, but each behind those it comes after."""
    return sorted(settings.datasets, key=lambda name: len(settings.earlier_than(name)))


def _patterns(settings: Settings) -> list[str]:
    """Return the patterns of all the files that the project reads."""
    evaluations = [config for data in settings.datasets.values() for config in data.decontaminate]
    patterns = [corpus.files or () for corpus in settings.corpora.values()]
    patterns += [config.files for config in settings.instruct.values()]
    patterns += [config.files for config in settings.image_text.values()]
    patterns += [config.files for config in evaluations]
    patterns += [(config.model,) for config in settings.scorers.values() if config.model]
    for clean in filter(None, (source.clean for source in settings.sources.values())):
        patterns += clean.files.values()
    return [settings.tokenizer.name, *(pattern for some in patterns for pattern in some)]


def _inputs_in_output(settings: Settings, base: str, layout: Layout) -> list[Location]:
    """Return the files and folders inside the output folder that the project file names."""
    models = [config.model for config in settings.entropies.values() if config.model]
    root, places = layout.root.real(), list[Location]()
    for pattern in [*_patterns(settings), *models]:
        # The entry that has a bad pattern reports it.
        with suppress(DataprepError):
            if root.holds(place := locate(fixed_part(pattern) or ".", base).real()):
                places.append(layout.root / place.url.removeprefix(root.url).strip("/"))
    builds = (name for config in settings.datasets.values() for name in config.after if "/" in name)
    return [*places, *(layout.datasets / name for name in builds)]
