"""Runs a file's conversion on a pool, and shares a large file among several workers."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.corpus.formats.reader import is_compressed_stream
from dataprep_assets.corpus.passes.distribute import convert_distributed
from dataprep_assets.corpus.passes.jobs import FileConversion, FilePass, R
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.storage.location import Location

MIN_STRIPE_BYTES = 1 << 20
# A job that asks for small blocks is slow enough to share even a small file.
SLOW_STRIPE_BYTES = 1 << 12
# Each stripe of a text file reads all of it, so more stripes would gain little.
MAX_STRIPES = 16


def convert(
    conversion: FilePass[R], pool: Pool, scratch: Location, advance: Advance, share: float
) -> R:
    """Convert a file on about this share of the workers. `advance` receives the bytes read."""
    reading, size = conversion.reading, conversion.file.stat.size
    slow = bool(reading.max_records)
    workers = min(round(pool.workers * share), size // MIN_STRIPE_BYTES)
    name, is_compressed = os.urandom(8).hex(), is_compressed_stream(conversion.file)
    if workers > 1 and reading.shared and is_compressed and not (slow or reading.stored):
        return convert_distributed(conversion, workers, pool, scratch / name, advance)
    most = size // SLOW_STRIPE_BYTES if slow else min(size // MIN_STRIPE_BYTES, MAX_STRIPES)
    stripes = min(round(pool.workers * share), most)
    if stripes < 2 or not reading.shared:
        return pool.submit(conversion.run, advance).result()
    parts = [scratch / f"{name}-{stripe}" for stripe in range(stripes)]
    try:
        tasks = [partial(conversion.run_stripe, stripe, parts) for stripe in range(stripes)]
        seconds = pool.map(tasks, advance)
        return pool.submit(partial(conversion.merge, parts, max(seconds)), advance).result()
    finally:
        for part in parts:
            part.remove()


def convert_all(
    conversions: Sequence[FileConversion[Any]], pool: Pool, scratch: Location, advance: Advance
) -> Iterator[Future[Receipt]]:
    """Convert files outside a project, the largest first. Return the futures in the given order."""
    sizes = [conversion.file.stat.size for conversion in conversions]
    total, threads = sum(sizes) or 1, ThreadPoolExecutor(2 * pool.slots())
    futures = {
        n: threads.submit(convert, conversions[n], pool, scratch, advance, sizes[n] / total)
        for n in sorted(range(len(sizes)), key=lambda n: -sizes[n])
    }
    threads.shutdown(wait=False)
    return (futures[n] for n in range(len(sizes)))
