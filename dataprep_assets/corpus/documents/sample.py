"""Draws a seeded sample of a corpus's text, to train a model on."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, islice

import xxhash

from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import read_blocks
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import InputFile

MAX_FILES = 32
MAX_BLOCKS_PER_FILE = 256


def sampled_files(keys: Iterable[str], seed: int) -> list[str]:
    """Return the keys of the files that a sample is drawn from."""
    return sorted(keys, key=lambda key: xxhash.xxh3_64_intdigest(key.encode(), seed))[:MAX_FILES]


def sample_texts(
    files: Sequence[tuple[InputFile, TextRule]], seed: int, size: int, longest: int
) -> list[bytes]:
    """Return about `size` bytes of distinct documents, in a seeded order, each cut to `longest`.

    Bad records and files are skipped here, because the steps that read every file report them.
    """
    kept: dict[int, bytes] = {}
    for file, rule in files:
        with suppress(RefusedError):
            for block in islice(read_blocks(file, reading_of(rule)), MAX_BLOCKS_PER_FILE):
                for document in documents_of(block, rule):
                    if text := document.utf8[:longest]:
                        kept[xxhash.xxh3_64_intdigest(text, seed)] = text
                if sum(map(len, kept.values())) > 2 * size:
                    kept = _take_bytes(kept, size)
    return list(_take_bytes(kept, size).values())


def _take_bytes(kept: dict[int, bytes], size: int) -> dict[int, bytes]:
    """Return the texts with the lowest keys, in order, until they add up to `size` bytes."""
    order = sorted(kept)
    before = accumulate((len(kept[key]) for key in order), initial=0)
    return {key: kept[key] for key, total in zip(order, before, strict=False) if total < size}


def split_held_out(texts: list[bytes], max_bytes: int) -> tuple[list[bytes], list[bytes]]:
    """Return texts to train on and texts to hold out: a fifth, up to about `max_bytes`."""
    if len(texts) == 1:
        raise RefusedError("the corpus has one distinct document, too few to train a model on.")
    held = len(_take_bytes(dict(enumerate(texts[: max(1, len(texts) // 5)])), max_bytes))
    return texts[held:], texts[:held]
