"""Compiles the kernels on all workers before a run's first file, and tells the user so.

A kernel compiles at its first call. Left to the files, one worker would compile each kernel in
turn while the others wait for it, and the time would count as a file's.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.engine.model.step import RunContext, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.project.cleaning import C4Settings

COMPILING = "compiling the cleaning rules, which is needed only once on each machine"
_TEXTS = ["A text."]


def compile_kernels(task: Task, run: RunContext) -> None:
    """Make the first calls of the steps that share this task's pass, once in a run."""
    tasks = [other for other in run.together if not other.current] or [task]
    steps = tuple(other.step for other in tasks if isinstance(other.step, RecordStep))

    def announce(kernels: int) -> None:
        if kernels:
            run.once(COMPILING, partial(run.note, COMPILING))

    def call_all() -> None:
        calls = [partial(_call, call) for step in steps for call in step.first_calls()]
        # These calls report progress only when a kernel starts to compile.
        run.pool.map(calls, announce)

    run.once((COMPILING, steps), call_all)


def _call(call: Callable[[], object]) -> None:
    # The files' own tasks report what is wrong, such as a model that cannot be used.
    with suppress(DataprepError, OSError):
        call()


def split_words() -> None:
    from dataprep_assets.clean.kernels.splitting import split
    from dataprep_assets.clean.kernels.texts import Texts

    split(Texts.of(_TEXTS))


def count_ngrams() -> None:
    from dataprep_assets.clean.kernels.ngrams import token_counts
    from dataprep_assets.clean.kernels.splitting import WordTokens
    from dataprep_assets.clean.kernels.texts import Texts

    tokens = WordTokens(np.array([[0, 1]], np.int32), np.array([0, 1]))
    token_counts(Texts.of(_TEXTS), tokens, _TEXTS)


def count_lines(c4: C4Settings | None) -> None:
    from dataprep_assets.clean.kernels.c4 import kept_lines
    from dataprep_assets.clean.kernels.lines import fineweb_line_counts, gopher_line_counts
    from dataprep_assets.clean.kernels.texts import Texts

    gopher_line_counts(texts := Texts.of(_TEXTS))
    fineweb_line_counts(texts)
    if c4:
        kept_lines(_TEXTS, texts, c4)


def classify(model: NamedFile) -> None:
    from dataprep_assets.clean.fasttext.model import load_model

    next(load_model(model).probabilities([b"A text."]))


def sign_and_compare() -> None:
    from dataprep_assets.clean.kernels.minhash import overlaps, signatures

    shingles = np.ones(3, np.uint32)
    signatures(shingles, np.array([0, 3]), 1)
    overlaps(shingles, [shingles])
