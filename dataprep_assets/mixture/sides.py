"""Writes one side of the validation split: its extents, its verdicts and its accounts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dataprep_assets.mixture.accounts import (
    TRAINING,
    UNSELECTED,
    VALIDATION,
    Mixture,
    Size,
    SourceAccount,
    SourceFile,
)
from dataprep_assets.mixture.budget.cutoff import Cutoff
from dataprep_assets.mixture.extents import Rows, extents_of, write_extents
from dataprep_assets.mixture.parts import DETAILS, Mask, Part, Totals
from dataprep_assets.mixture.rules.base import RuleInputs
from dataprep_assets.mixture.verdicts import Legend, write_verdicts
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile


@dataclass(frozen=True)
class SplitFiles:
    """The suffixes of the cache files for one side of the validation split."""

    extents: str
    verdicts: str


FOR_TRAINING, FOR_VALIDATION = (
    SplitFiles("extents", "verdicts"),
    SplitFiles("held_out", "held_out_verdicts"),
)


@dataclass(frozen=True)
class SourceShare:
    """What is taken from one source: its usable documents `epochs` times, and some once more."""

    epochs: int = 1
    cutoff: Cutoff | None = None


def write_side(
    side: SplitFiles,
    shares: Mapping[str, SourceShare],
    reasons: Sequence[str],
    *,
    parts: Sequence[Part],
    inputs: RuleInputs,
    labels: Mapping[str, str],
) -> Mixture:
    """Write a side's files. `reasons` are those that its accounts list."""
    files, pool, output = inputs.files, inputs.space.pool, inputs.task.cache.file
    done = pool.map([partial(_take, side, part, shares) for part in parts])
    parts, selected = [part for part, _ in done], [Size()] * len(files)
    for part, sizes in done:
        for segment, size in zip(part.segments, sizes, strict=True):
            selected[segment.file] += size
    files = [replace(file, selected=size) for file, size in zip(files, selected, strict=True)]
    legend, target = Legend(dict(labels), inputs.report.thresholds), output(side.verdicts)
    verdicts = partial(_write_verdicts, target, legend, files, inputs.tokens, parts)
    extents = partial(_write_extents, output(side.extents), parts, shares)
    tasks: list[Callable[[], Any]] = [verdicts, extents]
    _, digest = pool.map(tasks)
    totals, accounts = Totals.of(parts), {}
    for name in shares:
        own = [file for file in files if file.source == name]
        repeated = sum((file.selected for file in own), Size()) - totals.size(None, name)
        left_out = {reason: totals.size(reason, name) for reason in reasons}
        accounts[name] = SourceAccount(
            sum((f.counts.size for f in own), Size()), left_out, repeated
        )
    return Mixture(files, accounts, digest)


def _take(
    side: SplitFiles, part: Part, shares: Mapping[str, SourceShare]
) -> tuple[Part, list[Size]]:
    """Add the extents of an `epoch` and of the `extra` documents. Return each segment's size."""
    codes, held_out, ranks, numbers = part["codes"], part["held_out"], part["ranks"], part.numbers
    other, reason = (held_out, VALIDATION) if side == FOR_TRAINING else (~held_out, TRAINING)
    codes[other & (codes == 0)] = part.code_of(reason)
    usable, starts, sizes = codes == 0, part["starts"], part["sizes"]
    epoch_rows, extra_rows, selected = [], [], []

    def extents(file: int, own: slice, some: Mask) -> Rows:
        """Return the extents of the masked documents. Adjacent documents make one extent."""
        firsts, stops = np.flatnonzero(np.diff(some, prepend=False, append=False)).reshape(-1, 2).T
        ends = starts[own][stops - 1] + sizes[own][stops - 1]
        return extents_of(file, starts[own][firsts], ends - starts[own][firsts])

    for segment, own in part.slices():
        share = shares[segment.source]
        extra = usable[own] & (
            share.cutoff.takes(ranks[own], numbers[own]) if share.cutoff else False
        )
        if not share.epochs:
            codes[own][usable[own] & ~extra] = part.code_of(UNSELECTED)
        copies = share.epochs * usable[own] + extra
        selected.append(Size(int(copies.sum()), int(copies @ sizes[own].astype(np.int64))))
        epoch_rows.append(extents(segment.file, own, usable[own]))
        extra_rows.append(extents(segment.file, own, extra))
    rows = {"epoch": np.concatenate(epoch_rows), "extra": np.concatenate(extra_rows)}
    return part.with_codes(codes).with_columns(**rows), selected


def _write_verdicts(
    target: Location,
    legend: Legend,
    files: Sequence[SourceFile],
    tokens: Sequence[TokenFile],
    parts: Sequence[Part],
) -> None:
    own = ("codes", "lines", "sizes")
    batches = ({n: part[n] for n in own} | {n: part.detail(n) for n in DETAILS} for part in parts)
    write_verdicts(target, legend, files, tokens.__getitem__, batches)


def _write_extents(file: Location, parts: Sequence[Part], shares: Mapping[str, SourceShare]) -> str:
    def of_source(name: str, column: str) -> Iterator[Rows]:
        for part in parts:
            if files := [segment.file for segment in part.segments if segment.source == name]:
                rows = part[column]
                yield rows[(files[0] <= rows["file"]) & (rows["file"] <= files[-1])]

    # The epochs follow each other, so that a document's copies lie far apart.
    passes = (
        _rejoined(of_source(name, column))
        for name, share in shares.items()
        for column in ["epoch"] * share.epochs + ["extra"] * bool(share.cutoff)
    )
    return write_extents(file, (rows for some in passes for rows in some))


def _rejoined(batches: Iterable[Rows]) -> Iterator[Rows]:
    """Join the extents that the edge of a part has cut, since a build's id depends on them."""
    last = extents_of(0, [], [])
    for rows in filter(len, batches):
        ends = last["start"] + last["size"]
        if len(last) and (last["file"][0], ends[0]) == (rows["file"][0], rows["start"][0]):
            rows["start"][0], rows["size"][0] = last["start"][0], last["size"][0] + rows["size"][0]
        else:
            yield last
        yield rows[:-1]
        last = rows[-1:]
    yield last
