"""Gathers what a build's data card shows. Like the whole build, it holds no time or path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from dataprep_assets.clean.repeated.search import Passage
from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.engine.model.kind import DropSpec
from dataprep_assets.mixture.accounts import Cluster, Size, distinct_files
from dataprep_assets.mixture.funnel import Funnels, LanguageReport
from dataprep_assets.report.card import About, render_card
from dataprep_assets.report.metadata import Table
from dataprep_assets.shards.builds.build import CARD, DatasetInfo
from dataprep_assets.shards.describe.card_cleaning import cleaned_corpora, shown_clusters
from dataprep_assets.shards.describe.card_samples import first_samples, left_out_samples
from dataprep_assets.shards.inspect.trace import Tracer
from dataprep_assets.storage.location import Location

_ROWS = 10

_Row = tuple[str, str, int | None, int | None]


def write_card(
    tracer: Tracer,
    about: About,
    listed: Sequence[DropSpec],
    funnels: Funnels,
    languages: Mapping[str, LanguageReport],
    clusters: Sequence[Cluster],
    passages: Mapping[str, Sequence[Passage]],
) -> None:
    # Examples come from few files, and a file's table is checked each time that it is opened.
    tracer = replace(tracer, tokens=cache(tracer.tokens))
    rejecting = [file for file in distinct_files(tracer.files) if file.counts.rejected]
    rejecting.sort(key=lambda file: -file.counts.rejected)
    page = render_card(
        about,
        info=tracer.info,
        account=_account_rows(tracer.info, about.labels),
        files=len(distinct_files(tracer.files)),
        rejecting=[replace(file, key=file_name(file.key)) for file in rejecting[:_ROWS]],
        lists=list(_drop_lists(tracer.folder, listed)),
        samples=first_samples(tracer),
        left_out=list(left_out_samples(tracer, about.labels)),
        cleaned=list(cleaned_corpora(tracer, funnels, languages)),
        clusters=list(shown_clusters(tracer, clusters)),
        passages=passages,
    )
    (tracer.folder / CARD).write(page)


def account_table(info: DatasetInfo, labels: Mapping[str, str]) -> Table:
    """Return the card's account, from records to shards, for the UI."""

    def signed(sign: str, count: int | None) -> str:
        return "" if count is None else f"{sign if count else ''}{count:,}"

    return Table(
        [
            {"step": label, "documents": signed(sign, documents), "tokens": signed(sign, tokens)}
            for sign, label, documents, tokens in _account_rows(info, labels)
        ]
    )


def _account_rows(info: DatasetInfo, labels: Mapping[str, str]) -> list[_Row]:
    """Return each row's sign, label, documents and tokens. A row without a sign is a total."""
    read, sources, selected = info.accounts, info.mixture.values(), info.selected
    skipped = info.skipped or {}
    parts = read.records + sum(skipped.values())
    rows: list[_Row] = [("", "Parts of the input files", parts, None)] if skipped else []
    rows += [("-", f"Skipped: {kind}s", count, None) for kind, count in skipped.items()]
    rows += [
        ("", "Records read", read.records, None),
        ("-", "Rejected as bad records", read.rejected, None),
        ("-", "Empty text", read.empty, None),
        *(
            [("+", "Further rows of conversations", read.further_rows, None)]
            if read.further_rows
            else []
        ),
        (
            "",
            f"{'Samples' if info.holds_samples else 'Documents'} tokenized",
            read.documents,
            read.tokens,
        ),
    ]
    for reason, label in labels.items():
        if lost := [source.left_out[reason] for source in sources if reason in source.left_out]:
            total = sum(lost, Size())
            rows.append(("-", label, total.documents, total.tokens))
    repeated = sum((source.repeated for source in sources), Size())
    rows.append(("+", "Repeated", repeated.documents, repeated.tokens))
    rows.append(("", "Selected", selected.documents, selected.tokens))
    if info.holds_sequences and not info.holds_samples:
        rows.append(("-", "Left over after the last whole sequence", None, info.dropped_tokens))
        rows.append(("+", "Padding", None, info.padding_tokens))
        rows.append(("", "Written", None, info.sequences * (info.seq_len + 1)))
    return rows


def _drop_lists(folder: Location, listed: Sequence[DropSpec]) -> Iterator[dict[str, Any]]:
    """Yield the first rows of each list of dropped documents that is not empty."""
    for drops in listed:
        with (folder / str(drops.listed_in)).open() as lines:
            rows = [
                {
                    "document": f"{row['corpus']}/{file_name(row['file'])}:{row['line']}",
                    **drops.columns(row),
                }
                for row in map(msgspec.json.decode, islice(lines, _ROWS))
            ]
        if rows:
            yield {
                "label": ", ".join(drops.reasons.values()),
                "file": drops.listed_in,
                "rows": rows,
            }
