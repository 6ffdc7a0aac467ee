"""The notes on validated files that both a build and `dataprep validate` show."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dataprep_assets.instruct.validate.results import ValidatedFile
from dataprep_assets.report.wording import counted, some_of


def ignored_note(files: Sequence[ValidatedFile]) -> str:
    """Return a note that names the ignored keys, each with the number of records that have it."""
    counts = sum((Counter(file.ignored_keys) for file in files), Counter[str]())
    named = [f"{key} ({count:,})" for key, count in counts.most_common()]
    return f"keys that are not trained on: {some_of(named, 20)}" if named else ""


def further_rows(files: Sequence[ValidatedFile]) -> Iterator[str]:
    """Yield a note on the extra tokens, if some conversations need several rows."""
    tokens = sum(max(file.tokens, file.table_tokens) for file in files)
    rows = sum(max(sum(file.lengths.values()), file.table_rows) for file in files)
    if tokens > (whole := sum(file.whole_tokens for file in files)):
        yield (
            f"as {counted(rows, 'row')} with {tokens / whole:.2f}× the tokens of one row each, so "
            "that every answer is trained as the model would write it"
        )
