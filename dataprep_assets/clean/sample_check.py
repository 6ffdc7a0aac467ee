"""Compares the kernels with the reference on a few documents, once in each run that uses them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from dataprep_assets.clean.compiling import compile_kernels
from dataprep_assets.clean.kernels.splitter.pipelines import with_spacy
from dataprep_assets.clean.languages.rules import stop_words_of
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import read_blocks
from dataprep_assets.engine.model.step import RunContext, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.project.cleaning import C4Settings, CleanSettings
from dataprep_assets.storage.inputs import InputFile

_DOCUMENTS, _CHARACTERS = 8, 2000
_PROBE = (
    "She didn't (at first) see https://example.org/a-b, e.g. the 3.5km-long U.S. café.[1]\n\n"
    "- Wait... it's well-known :) and so on, and so on, and so on, and so on, and so on!\n"
    "Use of cookies is fine.\n- Wait... 東京。 #1\n- Wait... 東京。 #1"
)


def check_kernels(task: Task, run: RunContext, rule: TextRule, settings: CleanSettings) -> None:
    """Raise if the kernels and the reference differ on the start of the task's file."""
    stop_words = stop_words_of(settings)
    check = partial(_check, task, run, rule, settings.c4, stop_words)
    run.once(("kernels", settings.c4, stop_words), check)


def by_kernels(
    texts: Sequence[str], c4: C4Settings | None, stop_words: Sequence[str]
) -> list[dict[str, Any]]:
    """Return each text's counts and C4's output."""
    from dataprep_assets.clean.kernels.c4 import kept_lines
    from dataprep_assets.clean.kernels.splitter.splitting import split
    from dataprep_assets.clean.kernels.texts import Texts
    from dataprep_assets.clean.kernels.word_counts import word_counts

    packed = Texts.of(texts)
    kept = kept_lines(texts, packed, c4) if c4 else None
    after_c4 = [text.strip() for text in kept.texts.strings()] if kept else texts
    arrays = word_counts(packed, split, kept, after_c4, stop_words)
    counts = {name: array.tolist() for name, array in arrays.items()}
    lengths = iter(counts["line_lengths"])
    counts["line_lengths"] = [list(islice(lengths, lines)) for lines in counts["full_lines"]]
    return [
        {name: values[n] for name, values in counts.items()} | {"text": after_c4[n]}
        for n in range(len(texts))
    ]


def by_reference(
    texts: Sequence[str], c4: C4Settings | None, stop_words: Sequence[str]
) -> list[dict[str, Any]]:
    from dataprep_assets.clean.kernels.reference import counts_of

    return [counts_of(text, c4, stop_words) for text in texts]


def _check(
    task: Task, run: RunContext, rule: TextRule, c4: C4Settings | None, stop_words: Sequence[str]
) -> None:
    assert task.file
    samples = run.pool.submit(partial(_samples, task.file, rule)).result()
    given = list(samples.values()), c4, stop_words
    # Loading spaCy and loading the kernels take about as long, so they run side by side.
    expected = run.pool.submit(partial(with_spacy, partial(by_reference, *given)))
    compile_kernels(task, run)
    pairs = zip(
        run.pool.submit(partial(by_kernels, *given)).result(), expected.result(), strict=True
    )
    for place, (ours, theirs) in zip(samples, pairs, strict=True):
        if differing := [name for name in theirs if ours[name] != theirs[name]]:
            raise DataprepError(
                f"the compiled cleaning rules differ from spaCy's on {place}, in "
                f"{', '.join(differing)}. Install the versions of spaCy and numba in "
                "constraints.txt. If that does not help, please report it with that text."
            )


def _samples(file: InputFile, rule: TextRule) -> dict[str, str]:
    """Return the start of a file's first documents, by their places."""
    samples = {"a built-in text": _PROBE}
    # The file's own task reports what is wrong with it.
    with suppress(DataprepError, OSError):
        for block in islice(read_blocks(file, reading_of(rule)), 1):
            for document in documents_of(block, rule)[:_DOCUMENTS]:
                place = f"{file.key}, {file.line_name(document.line)}"
                samples[place] = document.text[:_CHARACTERS]
    return samples
