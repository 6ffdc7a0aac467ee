"""Writes one side of the validation split: its extents, its verdicts and its accounts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from msgspec import UNSET

from dataprep_assets.mixture.accounts import (
    JOINED,
    TRAINING,
    UNSELECTED,
    VALIDATION,
    Mixture,
    SegmentAccount,
    Size,
    SourceAccount,
    SourceFile,
)
from dataprep_assets.mixture.budget.cutoff import SourceShare
from dataprep_assets.mixture.copies import copies_for_training, in_rounds
from dataprep_assets.mixture.extents import Rows, extents_of, write_extents
from dataprep_assets.mixture.parts import DETAILS, Mask, Part, Totals
from dataprep_assets.mixture.rules.base import RuleInputs
from dataprep_assets.mixture.rules.repositories import FIRST_FILES, JOINED_EXTENTS
from dataprep_assets.mixture.segments.write import write_segments
from dataprep_assets.mixture.verdicts import Legend, write_verdicts
from dataprep_assets.project.conditions import TRAINED_TOKENS
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile


@dataclass(frozen=True)
class SplitFiles:
    """The suffixes of the cache files for one side of the validation split."""

    extents: str
    verdicts: str


FOR_TRAINING = SplitFiles("extents", "verdicts")
FOR_VALIDATION = SplitFiles("held_out", "held_out_verdicts")


_Seen = dict[int, Size]
"""The size of some documents, by how often each is taken."""
_Counts = Counter[tuple[str, str]]
"""Each source's trained tokens, and its documents once they are joined."""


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
    joined = {number for number, file in enumerate(files) if file.repository_tokens}
    own_joined = (joined.intersection(part.files) for part in parts)
    done = pool.map([partial(_take, side, *p, shares) for p in zip(parts, own_joined, strict=True)])
    parts, selected = [part for part, _, _ in done], [Size()] * len(files)
    counts = sum((own for _, _, own in done), _Counts())
    seen = {name: defaultdict[int, Size](Size) for name in shares}
    for part, by_range, _ in done:
        for file_range, own_seen in zip(part.ranges, by_range, strict=True):
            for times, size in own_seen.items():
                selected[file_range.file] += Size(times * size.documents, times * size.tokens)
                seen[file_range.source][times] += size
    files = [replace(file, selected=size) for file, size in zip(files, selected, strict=True)]
    legend, target = Legend(dict(labels), inputs.report.thresholds), output(side.verdicts)
    verdicts = partial(_write_verdicts, target, legend, files, inputs.tokens, parts)
    segments: list[SegmentAccount] = []
    if limit := inputs.settings.segment_limit(sum(selected, Size()).tokens):
        pool.submit(verdicts).result()
        given = output(side.extents), parts, files, shares, inputs.space
        is_training, has_budget = side == FOR_TRAINING, inputs.settings.has_budget
        digest, segments = write_segments(
            *given, max_tokens=limit, is_training=is_training, has_budget=has_budget
        )
    else:
        extents = partial(_write_extents, output(side.extents), parts, shares, joined)
        tasks: list[Callable[[], Any]] = [verdicts, extents]
        _, digest = pool.map(tasks)
    totals, accounts = Totals.of(parts), {}
    for name in shares:
        own = [file for file in files if file.source == name]
        repeated = sum((file.selected for file in own), Size()) - totals.size(None, name)
        left_out = {reason: totals.size(reason, name) for reason in reasons}
        read, by_times = sum((f.counts.size for f in own), Size()), dict(sorted(seen[name].items()))
        if is_joined := any(file.repository_tokens for file in own):
            tallied = (size.tokens for key, size in totals.tally.items() if key[0] == name)
            left_out[JOINED] = Size(0, read.tokens - sum(tallied))
        accounts[name] = SourceAccount(
            read,
            left_out,
            repeated,
            by_times if repeated.documents else UNSET,
            counts[name, TRAINED_TOKENS] if inputs.settings.holds_samples else UNSET,
            counts[name, JOINED] if is_joined else UNSET,
        )
    return Mixture(files, accounts, digest, segments or UNSET)


def _take(
    side: SplitFiles, part: Part, joined: Set[int], shares: Mapping[str, SourceShare]
) -> tuple[Part, list[_Seen], _Counts]:
    """Apply the budget to a part, and return it with what each of its files and sources gives.

    The column `epoch` gets the extents of one whole epoch, and `extra` those of the last, partial
    one. For the `joined` files, these come from the rule that joins repositories.
    """
    codes, held_out, ranks, numbers = part["codes"], part["held_out"], part["ranks"], part.numbers
    other, reason = (held_out, VALIDATION) if side == FOR_TRAINING else (~held_out, TRAINING)
    codes[other & (codes == 0)] = part.code_of(reason)
    usable, starts, sizes = codes == 0, part["starts"], part["sizes"]
    copies = copies_for_training(part) if side == FOR_TRAINING else usable.astype(np.int64)
    by_column, seen = {"epoch": list[tuple[int, Rows]](), "extra": list[tuple[int, Rows]]()}, []
    trained, totals = part[TRAINED_TOKENS] if TRAINED_TOKENS in part.columns else None, _Counts()
    is_first = np.ones(len(codes), np.bool_)
    if joined:
        members, first_files = part[JOINED_EXTENTS], part[FIRST_FILES]
        is_first = part["repository"] == 0
        is_first[first_files] = True

    def joined_extents(own: slice, some: Mask) -> Rows:
        """Return the extents of the documents whose first files are masked."""
        within = slice(*np.searchsorted(first_files, [own.start, own.stop]))
        return np.asarray(members[within][some[first_files[within] - own.start]])

    def extents(file: int, own: slice, some: Mask) -> Rows:
        """Return the extents of the masked documents. Adjacent documents make one extent."""
        if file in joined:
            return joined_extents(own, some)
        firsts, stops = np.flatnonzero(np.diff(some, prepend=False, append=False)).reshape(-1, 2).T
        ends = starts[own][stops - 1] + sizes[own][stops - 1]
        return extents_of(file, starts[own][firsts], ends - starts[own][firsts])

    for file_range, own in part.slices():
        share = shares[file_range.source]
        times = share.epochs * copies[own]
        if file_range.file in joined:
            # The budget takes the whole of its last document.
            numbers[own] = 0
        for number, (held, its_ranks) in enumerate(
            in_rounds(copies[own], ranks[own], share.rounds)
        ):
            extra = held & (share.cutoff.takes(its_ranks, numbers[own]) if share.cutoff else False)
            by_column["epoch"].append((number, extents(file_range.file, own, held)))
            by_column["extra"].append((number, extents(file_range.file, own, extra)))
            times += extra
        codes[own][usable[own] & (times == 0)] = part.code_of(UNSELECTED)
        totals[file_range.source, TRAINED_TOKENS] += (
            0 if trained is None else int(times @ trained[own])
        )
        totals[file_range.source, JOINED] += int(times @ is_first[own])
        documents, tokens = np.bincount(times), np.bincount(times, sizes[own])
        taken = (n for n in np.flatnonzero(documents).tolist() if n)
        seen.append({n: Size(int(documents[n]), int(tokens[n])) for n in taken})
    columns = {}
    for name, pairs in by_column.items():
        columns[name] = np.concatenate([rows for _, rows in pairs])
        columns[f"{name}_rounds"] = np.concatenate([np.full(len(r), n, np.int16) for n, r in pairs])
    return part.with_codes(codes).with_columns(**columns), seen, totals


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


def _write_extents(
    file: Location, parts: Sequence[Part], shares: Mapping[str, SourceShare], joined: Set[int]
) -> str:
    files_of = defaultdict[str, list[int]](list)
    for file_range in (file_range for part in parts for file_range in part.ranges):
        files_of[file_range.source].append(file_range.file)

    def of_source(name: str, column: str, number: int) -> Iterator[Rows]:
        files = files_of[name]
        for part in parts:
            if name in part.by_source():
                rows = part[column][part[f"{column}_rounds"] == number]
                yield rows[(files[0] <= rows["file"]) & (rows["file"] <= files[-1])]

    # The epochs and their rounds follow each other, so that a document's copies lie far apart.
    passes = (
        _rejoined(of_source(name, column, number), joined)
        for name, share in shares.items()
        for column in ["epoch"] * share.epochs + ["extra"] * bool(share.cutoff)
        for number in range(share.rounds)
    )
    return write_extents(file, (rows for some in passes for rows in some))


def _rejoined(batches: Iterable[Rows], apart: Set[int]) -> Iterator[Rows]:
    """Join the extents that the edge of a part has cut, since a build's id depends on them."""
    last = extents_of(0, [], [])
    for rows in filter(len, batches):
        ends = last["start"] + last["size"]
        meet = len(last) and (last["file"][0], ends[0]) == (rows["file"][0], rows["start"][0])
        if meet and rows["file"][0] not in apart:
            rows["start"][0], rows["size"][0] = last["start"][0], last["size"][0] + rows["size"][0]
        else:
            yield last
        yield rows[:-1]
        last = rows[-1:]
    yield last
