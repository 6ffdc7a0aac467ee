"""Makes the takedowns of some documents, without the text that is only a template."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.pool import Pool
from dataprep_assets.dedup.shingles import Shingles
from dataprep_assets.engine.model.step import Task
from dataprep_assets.project.takedowns import Fingerprint, Takedown
from dataprep_assets.storage.columns import ColumnFile
from dataprep_assets.takedown.fingerprints import MIN_OWN, Likeness, fingerprint_of
from dataprep_assets.takedown.search import NamedDocument, Text
from dataprep_assets.takedown.shingle_table import (
    Version,
    read_texts,
)
from dataprep_assets.takedown.steps import shingle_table

_TEMPLATE_DOCUMENTS = 10
"""What this many other documents have is a template. `clean.repeated` has the same default."""
_FILTER_SIZE = 1 << 22


def takedowns_of(
    documents: Sequence[NamedDocument], tasks: Sequence[Task], likeness: Likeness, pool: Pool
) -> list[Takedown]:
    """Fingerprint the documents. The tasks' other documents show what is only a template."""
    originals = [document.texts[Version.ORIGINAL].shingles for document in documents]
    holders = [np.zeros(len(shingles), np.int64) for shingles in originals]
    counts = [partial(_holders, shingle_table(task), originals, likeness) for task in tasks]
    for of_file in pool.map(counts if documents else []):
        for number, places, count in of_file:
            holders[number][places] += count
    return [
        Takedown.of(
            [f"{name:016x}" for name in document.names],
            list(_fingerprints(document.texts, shingles[count >= _TEMPLATE_DOCUMENTS])),
        )
        for document, shingles, count in zip(documents, originals, holders, strict=True)
    ]


def _holders(
    table: ColumnFile, originals: Sequence[Shingles], likeness: Likeness
) -> list[tuple[int, NDArray[np.intp], NDArray[np.intp]]]:
    """Count the documents that have a text's shingles, and are no copy or excerpt of it.

    Return the number of each text that has any, with the places of those shingles and the counts.
    """
    is_wanted, counts = np.zeros(_FILTER_SIZE, np.bool_), []
    is_wanted[np.concatenate(originals) % _FILTER_SIZE] = True
    for texts in read_texts(table):
        places = np.flatnonzero(is_wanted[texts.shingles % _FILTER_SIZE])
        rows, sizes = texts.bounds.searchsorted(places, "right") - 1, np.diff(texts.bounds)
        is_original = texts.versions[rows] == Version.ORIGINAL
        rows, shingles = rows[is_original], texts.shingles[places[is_original]]
        for number, original in enumerate(originals):
            is_shared = np.isin(shingles, original)
            holding, shared = np.unique(rows[is_shared], return_counts=True)
            others = [
                row
                for row, count in zip(holding.tolist(), shared.tolist(), strict=True)
                if count < likeness.min_overlap * sizes[row]
                and not likeness.holds(count, sizes[row], len(original))
            ]
            if len(held := original.searchsorted(shingles[is_shared & np.isin(rows, others)])):
                counts.append((number, *np.unique(held, return_counts=True)))
    return counts


def _fingerprints(texts: dict[Version, Text], template: Shingles) -> Iterator[Fingerprint]:
    original, core = texts[Version.ORIGINAL], texts.get(Version.CORE)
    distinctive = np.setdiff1d(original.shingles, template)
    for version, text in sorted(texts.items()):
        is_own = ~np.isin(text.shingles, template)
        if version is Version.MESSAGE or (version is Version.CORE and is_own.sum() < MIN_OWN):
            continue
        # What cleaning leaves may be no more than a notice that unrelated pages have too.
        is_rest = version in (Version.CLEANED, Version.TRIMMED)
        if is_rest and not np.isin(text.shingles, distinctive).any():
            continue
        # As in near-dedup, another answer to a long prompt makes no copy. Neither does other code
        # under the same licence. A text with a short core has only exact copies.
        if core and len(core.shingles) < MIN_OWN:
            yield Fingerprint(f"{text.words:016x}")
        else:
            is_own &= np.isin(text.shingles, core.shingles) if core else True
            yield fingerprint_of(text.words, text.shingles, is_own)
    # A mirror may have the text without the site's template.
    if not core and MIN_OWN <= len(distinctive) <= len(original.shingles) - MIN_OWN:
        yield fingerprint_of(original.words, distinctive, np.ones(len(distinctive), np.bool_))
