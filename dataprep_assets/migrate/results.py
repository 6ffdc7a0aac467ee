"""Carries the costly results over to today's keys: tokens, entropies, models and image indexes.

A result that was wrong, or that is damaged, stays behind, and so the next build makes it again.
All other assets are quick to make from these, or have changed their format.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import msgspec
from msgspec import structs

from dataprep_assets.clean.rewrite.rewriter import CORRECTIONS
from dataprep_assets.engine.cache.entries import CacheEntry, Receipt
from dataprep_assets.engine.cache.keys import NamedValues, partition_hash, settings_digest
from dataprep_assets.engine.model.aliases import Aliases
from dataprep_assets.engine.model.step import State, Step, Task
from dataprep_assets.engine.plan.file_hashes import hash_now, hashes_in, plan_hashes
from dataprep_assets.engine.plan.per_file import PerFileStep
from dataprep_assets.engine.plan.publishing import FINISHED, STARTED, clear_markers
from dataprep_assets.entropy.checkpoint_files import PARAMS, STATE
from dataprep_assets.entropy.model_step import EntropyModel
from dataprep_assets.entropy.step import Entropies
from dataprep_assets.errors import DamagedError, DataprepError, RefusedError
from dataprep_assets.images.index import SAMPLE, IndexedTar
from dataprep_assets.images.step import ImageIndex
from dataprep_assets.migrate import misread
from dataprep_assets.migrate.keys import corrected_key, old_digest, old_file_key, old_model_key
from dataprep_assets.migrate.old_cache import OldCache, OldResult
from dataprep_assets.migrate.pages import link_pages
from dataprep_assets.storage.checksums import checksum_of, checksums_below
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.reads import read_each
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.step import Tokens

_FIRST_FORMATS = ("json", "parquet", "arrow")
_UNUSABLE = (DamagedError, RefusedError, FileNotFoundError, KeyError, msgspec.ValidationError)
"""The errors that say that an old result, or its input, is of no use."""


def retire_token_files(old: OldCache, carried: Collection[str]) -> Iterator[OldResult]:
    """Put the other token files of version 0.1 under keys that no task has, and yield them.

    Old builds are traced by these, but some are wrong, so no later upgrade may take them up.
    """
    for key in old.first_receipts.keys() - carried:
        with suppress(*_UNUSABLE):
            if result := old.result(key):
                result.copy_to(fingerprint(key, "retired"), _token_receipt(result))
                yield result


def carry_tokens(step: Tokens, old: OldCache, aliases: Aliases) -> list[OldResult]:
    """Store the usable token files under today's keys too, and return their old results."""
    settings, tokenizer = step.settings([]), step.tokenizer()
    disputed = cache(lambda: misread.disputed_characters(tokenizer))

    def carry(versions: tuple[Task, str]) -> OldResult | None:
        task, old_key = versions
        assert task.file
        with suppress(*_UNUSABLE):
            if not (result := old.latest_result(old_key)):
                return None
            counts = result.receipt.result_as(TokenizedFile)
            if settings.get(CORRECTIONS):
                # The cleaning was corrected, but `after` must still know an old build's documents.
                aliases.token_files[task.cache.key] = counts.digest
                return None
            if newer := old.result(task.cache.key):
                return result if newer.receipt.result["digest"] == counts.digest else None
            tokens = step.token_file(
                structs.replace(task, cache_entry=result.entry), counts.tokens, counts.documents
            )
            if result.is_unchecked:
                tokens.require_counts(result.entry.sizes["tokens"])
            if _is_misread(task.file, result, step.rule.fields):
                return None
            characters = disputed() if result.first_receipt and counts.engine == "fastokens" else []
            if characters and misread.has_wrong_ids(
                task.file, step.rule, tokens, tokenizer, characters
            ):
                return None
            result.copy_to(task.cache.key, _token_receipt(result))
            return result
        return None

    versions = _versions(step, settings, {**settings, CORRECTIONS: None})
    # Files with the same content share one result.
    distinct = {task.cache.key: (task, old_key) for task, old_key in versions}
    link_pages(step, (task for task, _ in distinct.values()), old, aliases)
    return list(filter(None, read_each(carry, list(distinct.values()))))


def _token_receipt(result: OldResult) -> Receipt:
    """Return a token file's receipt with checksums. It has the file's hash, so no id is read."""
    digest = result.receipt.result_as(TokenizedFile).digest
    return result.with_checksums({"tokens": f"{result.entry.sizes['tokens']}:{digest}"})


def carry_entropies(step: Entropies, models: OldCache, old: OldCache) -> list[OldResult]:
    """Carry a corpus's model, and then its entropies. Return the old results to remove."""
    model = step.upstream[-1]
    assert isinstance(model, EntropyModel)
    model_settings = model.settings(
        [hash_now(plan_hashes(model, *own)) for own in model.own_files().items()]
    )
    task = Task(model, None, State.CURRENT)
    key = model.cache_key(task, settings_digest(model.kind.name, model_settings))
    old_key = old_model_key(old_digest(model.kind.name, model_settings), model.name)
    if not (trained := models.result(old_key)):
        return []
    entry = CacheEntry(trained.entry.folder, key, known=trained.receipt)
    settings = step.settings([structs.replace(task, cache_entry=entry)])
    versions, fields = list(_versions(step, settings, settings)), model.text.fields
    if not models.has(key):
        if any(_misled_model(trained, *version, old, fields) for version in versions):
            _set_aside(model)
            trained.remove()
            return []
        paths = map(model.layout.path_of, model.files_for_users(task, trained.receipt))
        with suppress(FileNotFoundError):
            published = trained.receipt.published or checksums_below(model.layout.root, paths)
            trained.copy_to(key, replace(trained.receipt, published=published))
    assert step.publisher
    carried, markers = [], step.publisher.markers().by_partition()
    for task, old_key in versions:
        assert task.file
        with suppress(*_UNUSABLE):
            result = old.latest_result(old_key)
            if result and not _is_misread(task.file, result, fields):
                _carry_scored(step, task, result, markers.get(partition_hash(task.file.key), ()))
                carried.append(result)
    return [*carried, trained]


def _misled_model(
    model: OldResult, task: Task, old_key: str, old: OldCache, fields: Sequence[str]
) -> bool:
    """Return whether a model may have been trained or calibrated on a misreading of this file."""
    assert task.file
    if model.first_receipt and old.has(corrected_key(old_key)):
        return True
    with suppress(*_UNUSABLE):
        if scored := old.result(old_key):
            return _is_misread(task.file, scored, fields)
        if (
            model.first_receipt
            and not task.file.format.lines
            and task.file.format.container in _FIRST_FORMATS
        ):
            return misread.was_misread(task.file, tuple(fields))
    return False


def _set_aside(model: EntropyModel) -> None:
    """Move a trained model to a folder beside its own, so that the next build trains another."""
    folder = model.preparation.folder
    aside = folder.parent / fingerprint(folder.name, "misread")[:16]
    for name in (PARAMS, STATE):
        if not model.config.model and (folder / name).stat():
            (folder / name).link_to(aside / name)
            (folder / name).remove()


def _carry_scored(
    step: Entropies, task: Task, result: OldResult, markers: Sequence[CacheEntry]
) -> None:
    """Carry one file's entropies, with the marker that says that their copy is published."""
    assert step.publisher
    publisher, receipt = step.publisher, result.with_checksums()
    before = structs.replace(task, cache_entry=result.entry)
    old_key, copies = publisher.wanted(before, True)
    marked = [m for m in markers if m.key == old_key and m.suffixes >= {STARTED, FINISHED}]
    for path, output in copies.items() if marked and result.is_unchecked else ():
        # Without a checksum, only a whole copy can show that the result is damaged.
        stat = (copy := publisher.folder / path).stat()
        is_whole = output and stat and stat.size >= result.entry.sizes[output]
        if output and is_whole and checksum_of(copy) != receipt.outputs[output]:
            raise DamagedError(copy.url, "it differs from the result in the cache")
    result.copy_to(task.cache.key, receipt)
    renamed = publisher.markers().entry(publisher.wanted(task, True)[0])
    for marker in marked:
        for suffix in (STARTED, FINISHED):
            marker.file(suffix).link_to(renamed.file(suffix))
    if renamed.file(FINISHED).stat():
        clear_markers(marker for marker in markers if marker.key == old_key)


def check_indexes(step: ImageIndex, old: OldCache, aliases: Aliases) -> None:
    """Check the image indexes. They keep their keys, which manifests and loader states name."""
    for task, key in _versions(step, {}, {}):
        assert task.file
        with suppress(*_UNUSABLE):
            result = old.result(key)
            is_unchecked = result and result.is_unchecked
            if old.has(corrected_key(key)) or (
                is_unchecked and misread.has_lost_samples(task.file)
            ):
                aliases.indexes[key] = corrected_key(key)
            elif result and is_unchecked:
                samples = result.receipt.result_as(IndexedTar).samples
                if result.entry.sizes["index"] == samples * SAMPLE.itemsize:
                    result.entry.save_receipt(result.with_checksums())


def _is_misread(file: InputFile, result: OldResult, fields: Sequence[str]) -> bool:
    if result.is_unchecked and misread.may_be_misread(file, result.receipt):
        return misread.was_misread(file, tuple(fields))
    return misread.is_misread_utf32(file, result.receipt)


def _versions(
    step: PerFileStep, settings: NamedValues, old_settings: NamedValues
) -> Iterator[tuple[Task, str]]:
    """Yield a task with today's key for each known version of each file, and the old key."""
    digest = settings_digest(step.kind.name, settings)
    old = old_digest(step.kind.name, old_settings)
    cache_dir = step.layout.cache_dir(step.kind.name)
    for raw in _hashed_files(step.upstream[0]):
        assert raw.file
        task = Task(step, raw.partition, State.STALE, file=raw.file, inputs=[raw])
        # The base class is asked, since a step may go by aliases that are not written yet.
        entry = cache_dir.entry(PerFileStep.key_of(step, task, digest))
        yield (
            structs.replace(task, cache_entry=entry),
            old_file_key(old, raw.file, raw.data_version, step.uses_file_name),
        )


def _hashed_files(raw: Step) -> Iterator[Task]:
    """Yield each file with the hash that is on record. Files are read only if some were renamed."""
    plan = raw.plan({})
    for task in (hash_now(plan) if plan.gone else plan).tasks:
        if not task.file:
            raise DataprepError(task.reason)
        hashes = {task.data_version} if task.current else hashes_in(task.replaces, task.file)
        yield from map(task.as_current, sorted(hashes))
