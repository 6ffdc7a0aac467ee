"""Finds the stored builds, and keeps their ids and the token files that their trainers read."""

from collections.abc import Iterator
from contextlib import contextmanager

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.engine.model.aliases import Aliases
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.errors import DataprepError, StorageError
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.shards.builder import build_id
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, Build
from dataprep_assets.shards.builds.pins import builds_below
from dataprep_assets.shards.formats.documents import first_documents
from dataprep_assets.shards.pack.recipe import Origin
from dataprep_assets.shards.step import Shards
from dataprep_assets.storage.inputs import Format, InputFile
from dataprep_assets.storage.location import Stat
from dataprep_assets.tokens.step import Tokens

_PLAIN_KEYS = {"text", "id", "source", "corpus", "file", "line"}


def stored_builds(graph: Graph) -> list[Build]:
    """Return every build in the output folder, whether or not the project has its dataset."""
    datasets = {graph.layout.datasets / name for name in graph.layout.datasets.names()}
    datasets |= {step.folder for step in graph.steps if isinstance(step, Shards)}
    sides = [side for dataset in datasets for side in (dataset, dataset / VALIDATION_FOLDER)]
    return [build for side in sorted(sides, key=str) for build in builds_below(side)]


def note_alias(graph: Graph, build: Build, aliases: Aliases) -> None:
    """Let a build of version 0.1 keep its id, which was computed in another way."""
    info, (files, extents) = build.info(), build.files_and_extents()
    origins = [] if info.holds_tokens else _plain_origins(graph, build, files)
    if info.has_megatron_rows or not (info.holds_tokens or origins):
        return
    todays = build.folder.parent / build_id(1, info, files, extents, origins)
    if not todays.names():
        aliases.builds.setdefault(graph.layout.path_of(todays), build.id)


def _plain_origins(graph: Graph, build: Build, files: list[SourceFile]) -> list[Origin]:
    """Return what a build of documents was made from, unless a preset or `fields` had a say."""
    plain = {s.entry: s for s in graph.steps if isinstance(s, Tokens) and not s.corpus.preset}
    (first,) = first_documents(build.folder, 1)
    if first.keys() - _PLAIN_KEYS or any(file.corpus not in plain for file in files):
        return []
    named = (InputFile(file.key, build.folder, Stat(0, "", 0), Format("json")) for file in files)
    pairs = zip(named, files, strict=True)
    return [Origin(own, "", TextRule(), *plain[file.corpus].tags(file.key)) for own, file in pairs]


def needs_token_files(build: Build) -> set[str]:
    """Return the hashes of the token files that a trainer of this build may be reading."""
    if not build.info().holds_sequences or build.has_spans():
        return set()
    return {file.digest for file in build.source_files()}


@contextmanager
def unless_damaged() -> Iterator[None]:
    """Leave the block if a build is unfinished or damaged, but raise if its store fails."""
    try:
        yield
    except StorageError:
        raise
    except (DataprepError, FileNotFoundError, ValueError, LookupError):
        pass
