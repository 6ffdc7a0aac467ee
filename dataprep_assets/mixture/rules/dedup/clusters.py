"""Counts the copies that dedup has dropped for each kept document, and finds some to show."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.rows import RowBucket, Rows, Workspace, rows_of
from dataprep_assets.dedup.near import NEAR_DUPLICATE
from dataprep_assets.mixture.accounts import Cluster, Copy, DocumentRow
from dataprep_assets.mixture.parts import NO_COPY, Part, number_edges

_WEAKEST, _LARGEST, MEMBERS_SHOWN = 7, 3, 50


def without_chains(parts: Sequence[Part], space: Workspace) -> list[Part]:
    """Point each exact copy of a near-duplicate to the document that near-dedup kept."""
    edges = number_edges(parts)
    with space.exchanged([partial(_copies, part) for part in parts], 2, edges) as by_kept:
        loads = [partial(_passed_on, *pair) for pair in zip(parts, by_kept, strict=True)]
        with space.exchanged(loads, 3, edges) as by_copy:
            return space.pool.map(
                [partial(_redirected, *p) for p in zip(parts, by_copy, strict=True)]
            )


def with_cluster_sizes(parts: Sequence[Part], space: Workspace) -> list[Part]:
    loads = [partial(_copies, part) for part in parts]
    with space.exchanged(loads, 2, number_edges(parts)) as by_kept:
        return space.pool.map([partial(_with_sizes, *p) for p in zip(parts, by_kept, strict=True)])


def _copies(part: Part) -> Iterator[Rows]:
    """Yield the kept document and the own number of each copy."""
    kept = part.detail("kept")
    yield rows_of(kept, part.numbers)[kept != NO_COPY]


def _passed_on(part: Part, copies: RowBucket) -> Iterator[Rows]:
    kept, overlaps = part.detail("kept"), part.detail("values").view(np.uint64)
    for rows in copies.batches():
        places = copies.places_of(rows)
        yield rows_of(rows[:, 1], kept[places], overlaps[places])[kept[places] != NO_COPY]


def _redirected(part: Part, bucket: RowBucket) -> Part:
    kept, overlaps, rows = part.detail("kept"), part.detail("values"), bucket.read()
    places = bucket.places_of(rows)
    kept[places], overlaps[places] = rows[:, 1], rows[:, 2].view(np.float64)
    return part.with_columns(kept=kept, values=overlaps)


def _with_sizes(part: Part, copies: RowBucket) -> Part:
    sizes = np.zeros(len(copies.keys), np.int64)
    for rows in copies.batches():
        np.add.at(sizes, copies.places_of(rows), 1)
    return part.with_columns(cluster_sizes=sizes + ((sizes > 0) | (part["codes"] == 0)))


def clusters_to_show(parts: Sequence[Part], pool: Pool) -> list[Cluster]:
    """Return the clusters with the weakest matches, which need judging, and the largest."""
    extremes = pool.map([partial(_extremes, part) for part in parts])
    weakest = sorted(pair for some, _ in extremes for pair in some)
    largest = sorted(pair for _, some in extremes for pair in some)[:_LARGEST]
    chosen = list(dict.fromkeys(kept for _, kept in weakest))[:_WEAKEST]
    chosen = list(dict.fromkeys([*chosen, *(kept for _, kept in largest)]))
    by_part = pool.map([partial(_members, part, chosen) for part in parts] if chosen else [])
    firsts = [part.first for part in parts]

    def row_of(number: int) -> DocumentRow:
        return parts[bisect_right(firsts, number) - 1].row_of(number)

    clusters = []
    for kept, shares in zip(chosen, zip(*by_part, strict=True), strict=True):
        members = sorted(member for _, some in shares for member in some)[:MEMBERS_SHOWN]
        copies = [Copy(row_of(number), overlap) for overlap, number in members]
        clusters.append(Cluster(1 + sum(count for count, _ in shares), row_of(kept), copies))
    return clusters


def _extremes(part: Part) -> tuple[list[tuple[float, int]], list[tuple[int, int]]]:
    """Return a part's lowest overlaps and its largest sizes, negated, with their kept documents."""
    is_near = part["codes"] == part.code_of(NEAR_DUPLICATE)
    overlaps, kept = part.detail("values")[is_near], part.detail("kept")[is_near]
    order = np.lexsort((kept, overlaps))
    weakest = order[np.sort(np.unique(kept[order], return_index=True)[1])[:_WEAKEST]]
    sizes = part["cluster_sizes"]
    largest = np.argsort(-sizes, kind="stable")[:_LARGEST].tolist()
    return (
        list(zip(overlaps[weakest].tolist(), kept[weakest].tolist(), strict=True)),
        [(-int(sizes[place]), part.first + place) for place in largest if sizes[place] > 1],
    )


def _members(part: Part, chosen: list[int]) -> list[tuple[int, list[tuple[float, int]]]]:
    """Return how many copies of each document a part has, and the weakest with their numbers."""
    kept, overlaps, members = part.detail("kept"), part.detail("values"), []
    for number in chosen:
        places = np.flatnonzero(kept == number)
        weakest = places[np.argsort(overlaps[places], kind="stable")[:MEMBERS_SHOWN]].tolist()
        members.append((len(places), [(float(overlaps[at]), part.first + at) for at in weakest]))
    return members
