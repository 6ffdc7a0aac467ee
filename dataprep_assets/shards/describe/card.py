"""Gathers what a build's data card shows. Like the whole build, it holds no time or path."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import msgspec

from dataprep_assets.clean.repeated.search import Passage
from dataprep_assets.engine.model.kind import DropSpec
from dataprep_assets.mixture.accounts import Cluster, distinct_files
from dataprep_assets.mixture.funnel import Funnels, LanguageReport
from dataprep_assets.report.card import About, render_card
from dataprep_assets.shards.builds.build import CARD
from dataprep_assets.shards.describe.account import account_rows
from dataprep_assets.shards.describe.card_cleaning import cleaned_corpora, shown_clusters
from dataprep_assets.shards.describe.card_losses import losses_of
from dataprep_assets.shards.describe.card_samples import first_records, left_out_samples
from dataprep_assets.shards.inspect.trace import Tracer

_ROWS = 10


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
    cleaned = list(cleaned_corpora(tracer, about, funnels, languages))
    page = render_card(
        about,
        info=tracer.info,
        account=account_rows(tracer.info, about.labels),
        files=len(distinct_files(tracer.files)),
        rejecting=rejecting[:_ROWS],
        lists=list(_drop_lists(tracer, listed)),
        samples=first_records(tracer),
        left_out=list(left_out_samples(tracer, about.labels)),
        cleaned=cleaned,
        losses=losses_of(tracer.info, tracer.files, about, cleaned),
        clusters=list(shown_clusters(tracer, clusters)),
        passages=passages,
    )
    (tracer.folder / CARD).write(page)


def _drop_lists(tracer: Tracer, listed: Sequence[DropSpec]) -> Iterator[dict[str, Any]]:
    """Yield the first rows of each list of dropped documents that is not empty."""
    names = {(file.corpus, file.key): file.name for file in tracer.files}

    def place(row: dict[str, Any]) -> str:
        name = names.get((row["corpus"], row["file"]), row["file"])
        return f"{row['corpus']}/{name}:{row['line']}"

    for drops in listed:
        with (tracer.folder / str(drops.listed_in)).open() as lines:
            rows = [
                {"document": place(row), **drops.columns(row)}
                for row in map(msgspec.json.decode, islice(lines, _ROWS))
            ]
        if rows:
            yield {
                "label": ", ".join(drops.reasons.values()),
                "file": drops.listed_in,
                "rows": rows,
            }
