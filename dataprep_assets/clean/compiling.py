"""Compiles the kernels side by side before a run's first file, and shows that to the user.

A kernel compiles at its first call. Left to the files, one worker would compile each kernel in
turn while the others wait for it. The other machines of a cluster still do that.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.waiting import COMPILING, COMPILING_NOTE
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.engine.model.step import RunContext, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.project.cleaning import C4Settings

if TYPE_CHECKING:
    from dataprep_assets.clean.kernels.splitter.splitting import WordTokens

_TEXTS = ["A text."]


def compile_kernels(task: Task, run: RunContext) -> None:
    """Make the first calls of the steps that share this task's pass, once in a run."""
    tasks = [other for other in run.together if not other.current] or [task]
    steps = tuple(other.step for other in tasks if isinstance(other.step, RecordStep))
    run.once((COMPILING, steps), partial(_call_all, steps, run))


def _call_all(steps: Sequence[RecordStep], run: RunContext) -> None:
    calls = [call for step in steps for call in step.first_calls()]
    bars = list[Advance]()

    def show() -> None:
        run.once(COMPILING, partial(run.note, COMPILING_NOTE))
        bars.append(run.begin(COMPILING, len(calls), "step"))
        bars[0](0)

    def on_progress(kernels: int) -> None:
        if kernels:
            run.once(show, show)

    futures = [run.pool.submit(partial(_call, call), on_progress) for call in calls]
    shown = 0
    for done, future in enumerate(as_completed(futures), 1):
        future.result()
        for advance in bars:
            advance(done - shown)
            shown = done


def _call(call: Callable[[], object]) -> None:
    """Make a call, and report progress for each kernel that it has to compile."""
    from dataprep_assets.clean.kernels.compiled import on_compile

    usual = on_compile.set(partial(progress.advance, 1))
    try:
        # The files' own tasks report what is wrong, such as a model that cannot be used.
        with suppress(DataprepError, OSError):
            call()
    finally:
        on_compile.reset(usual)


def split_words() -> None:
    from dataprep_assets.clean.kernels.splitter.splitting import split
    from dataprep_assets.clean.kernels.texts import Texts

    split(Texts.of(_TEXTS))


def count_ngrams() -> None:
    from dataprep_assets.clean.kernels.ngrams import token_counts
    from dataprep_assets.clean.kernels.texts import Texts

    token_counts(Texts.of(_TEXTS), _no_tokens(), _TEXTS)


def _no_tokens() -> "WordTokens":
    """Return tokens for the kernels that must not wait for the splitter to compile."""
    from dataprep_assets.clean.kernels.splitter.splitting import WordTokens

    return WordTokens(np.empty((0, 2), np.int32), np.zeros(len(_TEXTS) + 1, np.int64))


def count_lines(c4: C4Settings | None) -> None:
    from dataprep_assets.clean.kernels.c4 import kept_lines, sentence_counts
    from dataprep_assets.clean.kernels.lines import fineweb_line_counts, gopher_line_counts
    from dataprep_assets.clean.kernels.texts import Texts

    gopher_line_counts(texts := Texts.of(_TEXTS))
    fineweb_line_counts(texts)
    if c4:
        sentence_counts(kept_lines(_TEXTS, texts, c4), _no_tokens())


def classify(model: NamedFile) -> None:
    from dataprep_assets.clean.fasttext.model import load_model

    next(load_model(model).probabilities([b"A text."]))


def sign_and_compare() -> None:
    from dataprep_assets.clean.kernels.minhash import overlaps, signatures

    shingles = np.ones(3, np.uint32)
    signatures(shingles, np.array([0, 3]), 1)
    overlaps(shingles, [shingles])
