"""Lays out a mixture's tables for its page in the UI and for the summary of a build."""

import textwrap
from collections import Counter
from collections.abc import Mapping

from dataprep_assets.clean.languages.identify import NOT_KEPT
from dataprep_assets.mixture.accounts import JOINED, SPLIT_REASONS, Mixture, SourceAccount
from dataprep_assets.mixture.budget.allocation import unit_of
from dataprep_assets.mixture.funnel_tables import (
    Funnel,
    funnel_table,
    funnels_of,
    language_table,
    narrow_funnel_table,
)
from dataprep_assets.mixture.selection import MixtureResult
from dataprep_assets.mixture.summary import (
    accounts_table,
    cut_text,
    left_out_text,
    limit_text,
    mix_bars,
    other_shares,
    seen_table,
    seen_text,
    size_text,
)
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.report.metadata import Metadata, Outcome, Preview, Table, length_histogram
from dataprep_assets.report.wording import counted

_LANGUAGES_IN_UI, _LANGUAGES_IN_SUMMARY, _FUNNELS_IN_SUMMARY = 20, 8, 4
_RULES_IN_SUMMARY = 5


def mixture_metadata(mixed: MixtureResult, config: DatasetSettings) -> Metadata:
    """Return what the asset's page in the UI shows. Its tables must fit in 360 px."""
    mixture = mixed.selection.training
    lengths = sum(map(Counter, mixed.lengths.values()), Counter[int]())
    shown: Metadata = {
        "documents": mixture.selected.documents,
        "tokens": mixture.selected.tokens,
        "rejects": mixture.read.rejected,
        **mix_metadata(mixture.sources, config, "sources"),
        "document lengths": length_histogram(lengths),
    }
    shown |= {f"{reason} documents": count for reason, count in _removed(mixed).items()}
    for corpus in mixed.selection.report.funnels:
        funnels = _funnels(mixed, corpus)
        if funnels[0].language:
            table = language_table(funnels, _LANGUAGES_IN_UI)
            shown[f"languages of {corpus}"] = table.with_columns(
                "language", "documents", "kept", "share"
            )
        for funnel in funnels[:_LANGUAGES_IN_UI]:
            shown[f"cleaning of {_title(corpus, funnel)}"] = narrow_funnel_table(funnel)
        if note := _language_note(mixed, corpus):
            shown[f"rules of {corpus}"] = note
    shown |= {
        f"rewriting of {corpus}": note for corpus, note in mixed.selection.report.rewriting.items()
    }
    if mixture.documents_in_stream != mixture.selected.documents:
        shown["documents after joining repositories"] = mixture.documents_in_stream
    if cuts := mixed.selection.report.cuts:
        shown["percentiles"] = Table([{"cut": cut_text(cut)} for cut in cuts])
    if any(source.seen for source in mixture.sources.values()):
        shown["times seen"] = seen_table(mixture.sources)
    if clusters := mixed.selection.report.clusters:
        shown["largest cluster"] = max(cluster.documents for cluster in clusters)
        shown["weakest overlap"] = round(clusters[0].copies[0].overlap, 3)
    if held_out := mixed.selection.validation:
        shown["validation documents"] = held_out.selected.documents
        shown["validation tokens"] = held_out.selected.tokens
    return shown


def mix_metadata(
    sources: Mapping[str, SourceAccount], config: DatasetSettings, label: str
) -> Metadata:
    """Return the sources' table under a label, their shares in each unit, and what limits them."""
    table, chart = accounts_table(sources, unit := unit_of(config))
    charts = [chart, *other_shares(sources, unit)] if len(sources) > 1 else []
    sizes = "samples", f"selected {unit}", "documents", "tokens", "trained tokens"
    shown: Metadata = {label: table.with_columns("source", *sizes, "epochs")}
    shown |= {own.label: own for own in charts}
    if limit := limit_text(config, sources):
        shown["limit"] = Preview(limit)
    return shown


def mixture_outcome(mixed: MixtureResult, config: DatasetSettings) -> Outcome:
    """Return what the summary at the end of a build shows."""
    mixture, details = mixed.selection.training, []
    if len(mixture.sources) > 1 or config.keep or config.holds_samples:
        table, chart = accounts_table(mixture.sources, unit := unit_of(config))
        details.append(mix_bars(table, chart, *other_shares(mixture.sources, unit)))
    if limit := limit_text(config, mixture.sources):
        details.append(limit)
    details += map(cut_text, mixed.selection.report.cuts)
    details += [seen_text(name, own.seen) for name, own in mixture.sources.items() if own.seen]
    details += [
        _joined_text(mixture, n) for n, own in mixture.sources.items() if own.joined_documents
    ]
    if left_out := left_out_text(mixture, config.noun):
        details.append(f"Left out: {left_out}")
    details += [_cleaning_text(mixed, corpus) for corpus in mixed.selection.report.funnels]
    return Outcome(f"a mixture of {size_text(mixture.selected, config.noun)}", None, details)


def _joined_text(mixture: Mixture, source: str) -> str:
    own = (file for file in mixture.files if file.source == source and file.repository_tokens)
    files, account = sum(file.selected.documents for file in own), mixture.sources[source]
    documents = files - account.selected.documents + account.documents_in_stream
    joined = f"{counted(files, 'file')} joined into {counted(documents, 'document')}"
    return f"Repositories of {source}: {joined}"


def _funnels(mixed: MixtureResult, corpus: str) -> list[Funnel]:
    files, report = mixed.selection.training.files, mixed.selection.report
    return funnels_of(corpus, files, report.funnels[corpus], report.languages.get(corpus))


def _title(corpus: str, funnel: Funnel) -> str:
    return f"{corpus} in {funnel.language.label}" if funnel.language else corpus


def _language_note(mixed: MixtureResult, corpus: str) -> str:
    return report.note if (report := mixed.selection.report.languages.get(corpus)) else ""


def _cleaning_text(mixed: MixtureResult, corpus: str) -> str:
    funnels, tables = _funnels(mixed, corpus), []
    if len(funnels) > 1:
        tables.append(language_table(funnels, _LANGUAGES_IN_SUMMARY).text())
    for funnel in funnels[:_FUNNELS_IN_SUMMARY]:
        table = funnel_table(funnel, _RULES_IN_SUMMARY).text()
        if not (language := funnel.language):
            tables += [table, _language_note(mixed, corpus)]
        elif language.name != NOT_KEPT:
            tables += [f"{language.label}:", textwrap.indent(table, "  ")]
    lines = filter(None, [*tables, mixed.selection.report.rewriting.get(corpus)])
    return f"Cleaning of {corpus}:\n" + textwrap.indent("\n".join(lines), "  ")


def _removed(mixed: MixtureResult) -> dict[str, int]:
    """Return how many documents the rules dropped, by reason."""
    each = [source.left_out for source in mixed.selection.training.sources.values()]
    reasons = [reason for reason in each[0] if reason not in (*SPLIT_REASONS, JOINED)]
    return {reason: sum(left_out[reason].documents for left_out in each) for reason in reasons}
