"""A build's account, which follows its records from the input files to the shards."""

from collections.abc import Mapping
from typing import NamedTuple

from dataprep_assets.mixture.accounts import Size
from dataprep_assets.report.metadata import Table
from dataprep_assets.shards.builds.build import DatasetInfo

REJECTED, EMPTY = "Rejected as bad records", "Empty text"


class AccountRow(NamedTuple):
    sign: str
    """Whether the row is added or subtracted. A row without a sign is a total."""
    label: str
    documents: int | None
    tokens: int | None = None


def account_rows(info: DatasetInfo, labels: Mapping[str, str]) -> list[AccountRow]:
    read, selected, skipped = info.accounts, info.selected, info.skipped or {}
    parts = read.records + sum(skipped.values())
    rows = [AccountRow("", "Parts of the input files", parts)] if skipped else []
    rows += [AccountRow("-", f"Skipped: {kind}s", count) for kind, count in skipped.items()]
    rows.append(AccountRow("", "Records read", read.records))
    rows += [AccountRow("-", REJECTED, read.rejected), AccountRow("-", EMPTY, read.empty)]
    if read.further_rows:
        rows.append(AccountRow("+", "Further rows of conversations", read.further_rows))
    nouns = "Samples" if info.holds_samples else "Documents"
    rows.append(AccountRow("", f"{nouns} tokenized", read.documents, read.tokens))
    lost = left_out(info)
    rows += [
        AccountRow("-", label, lost[reason].documents, lost[reason].tokens)
        for reason, label in labels.items()
        if reason in lost
    ]
    repeated = sum((source.repeated for source in info.mixture.values()), Size())
    rows.append(AccountRow("+", "Repeated", repeated.documents, repeated.tokens))
    rows.append(AccountRow("", "Selected", selected.documents, selected.tokens))
    if info.holds_sequences and not info.holds_samples:
        rows += [
            AccountRow("-", "Left over after the last whole sequence", None, info.dropped_tokens),
            AccountRow("+", "Padding", None, info.padding_tokens),
            AccountRow("", "Written", None, info.sequences * (info.seq_len + 1)),
        ]
    return rows


def left_out(info: DatasetInfo) -> dict[str, Size]:
    """Return what all sources together leave out, by reason."""
    totals: dict[str, Size] = {}
    for source in info.mixture.values():
        for reason, size in source.left_out.items():
            totals[reason] = totals.get(reason, Size()) + size
    return totals


def account_table(info: DatasetInfo, labels: Mapping[str, str]) -> Table:
    """Return the account for the UI, with the numbers first, so that they are in view."""

    def signed(sign: str, count: int | None) -> str:
        return "" if count is None else f"{sign if count else ''}{count:,}"

    return Table(
        [
            {"documents": signed(sign, documents), "tokens": signed(sign, tokens), "step": label}
            for sign, label, documents, tokens in account_rows(info, labels)
        ]
    )
