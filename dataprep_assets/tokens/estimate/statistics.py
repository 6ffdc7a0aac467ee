"""Estimates a corpus's tokens from some of its files.

Files are drawn in proportion to their size, and spread evenly over their keys. The files that
were read contribute their own counts, and their tokens per stored byte are assumed for the rest.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.sampling import FileEstimate

# A quarter of the files are read, within these bounds, even if the first few agree. Otherwise an
# odd kind of file would often be missed.
_MIN_FILES, _ENOUGH_FILES = 10, 30

_Z = 1.96
# Files' rates are seldom normal. In simulations of skewed rates, Student's interval held the
# true value only 87 times in 100 without this factor.
_SKEW_FACTOR = 1.25
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Estimate:
    documents: float = 0
    text_bytes: float = 0
    tokens: float = 0
    variance: float = 0
    """The variance of `tokens`, widened for a small sample, and infinite until it can be known."""
    files: int = 0
    sampled: int = 0
    tokenized: int = 0
    rejected: int = 0
    """The rejected records in the files that were sampled or tokenized."""

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def margin(self) -> float:
        """Return half the width of the 95% interval."""
        return _Z * math.sqrt(self.variance)

    @property
    def exact(self) -> bool:
        return self.tokenized == self.files


def estimate_of_file(file: FileEstimate, tokenized: bool) -> Estimate:
    """Return the estimate for one file that has been sampled or tokenized."""
    counts = (file.documents, file.text_bytes, file.tokens, file.variance)
    return Estimate(*counts, 1, not tokenized, tokenized, file.rejected)


@dataclass
class _Stratum:
    """Files of one format, in the order in which they are drawn."""

    files: list[InputFile]
    sizes: NDArray[np.float64]
    first_draws: list[float]
    """For each file, the number of draws before the first draw that hit it."""
    read: list[FileEstimate] = field(default_factory=list)
    ahead: list[Future[FileEstimate]] = field(default_factory=list)

    def estimate(self) -> tuple[Estimate, bool]:
        """Return the estimate, and whether enough files were read to trust its interval."""
        count = len(self.read)
        rows = [(f.documents, f.text_bytes, f.tokens, f.variance, f.rejected) for f in self.read]
        counts = np.array(rows, np.float64).reshape(-1, 5)
        documents, text_bytes, tokens, variance, rejected = counts.sum(0).tolist()
        total = Estimate(documents, text_bytes, tokens, variance, count, count, 0, int(rejected))
        drawn, rest = self.sizes[:count], self.sizes[count:]
        if not len(rest):
            return total, True
        if not count:
            return Estimate(variance=math.inf, files=len(rest)), False
        # A file's weight is its size times the odds that the draws so far would have missed it. So
        # a file that was certain to be drawn has almost no effect on the estimate for the rest.
        shares, draws = drawn / self.sizes.sum(), int(self.first_draws[count])
        missed = _chance_of_missing(shares, draws)
        weights = shares * missed / (1 - missed) + 1e-4 / draws / (1 + draws * shares) ** 2
        weights /= weights.sum()
        effective = 1 / (weights**2).sum()
        rates = counts[:, :3] / drawn[:, None]
        means = weights @ rates
        variance = math.inf
        if effective >= 2:
            spread = weights @ (rates[:, 2] - means[2]) ** 2 * effective / (effective - 1)
            variance = spread * (rest.sum() ** 2 / effective + (rest**2).sum())
            variance *= (_SKEW_FACTOR * _student_t(effective - 1) / _Z) ** 2
        documents, text_bytes, tokens = (means * rest.sum()).tolist()
        unread = Estimate(documents, text_bytes, tokens, variance, len(rest))
        unread_share = rest.sum() / self.sizes.sum()
        min_files = min(_ENOUGH_FILES, max(_MIN_FILES, len(self.files) // 4))
        return total + unread, count >= min_files and effective >= min_files * unread_share + 2


def _draw_stratum(files: list[InputFile], start: float) -> _Stratum:
    """Order files by laying them end to end and drawing points at multiples of the golden ratio.

    Such points are spread evenly, however few they are.
    """
    sizes = np.array([max(1, file.stat.size) for file in files], np.float64)
    ends = np.cumsum(sizes)
    points = (start + _GOLDEN * np.arange(1000 + 4 * len(files))) % 1
    hit, first = np.unique(np.searchsorted(ends, points * ends[-1]), return_index=True)
    # Files too small to be hit come last, as they would be, but in a scattered order.
    first_draws = len(points) * (1 + (start + _GOLDEN * np.arange(len(files))) % 1)
    first_draws[hit] = first
    order = np.argsort(first_draws).tolist()
    return _Stratum([files[n] for n in order], sizes[order], first_draws[order].tolist())


def _chance_of_missing(shares: NDArray[np.float64], draws: int) -> NDArray[np.float64]:
    """Return, for files with these shares of the bytes, the chance that all draws miss them.

    A file is missed if it lies in a gap between the points. The gaps have at most three sizes.
    """
    gaps = np.diff(np.sort(_GOLDEN * np.arange(draws) % 1), append=1)
    sizes, counts = np.unique(gaps.round(9), return_counts=True)
    return np.asarray(((sizes - shares[:, None]).clip(0) @ counts).clip(0, 1 - 1e-9))


def _student_t(freedom: float) -> float:
    """Approximate the 97.5th percentile of Student's t, to 0.3% from 5 degrees of freedom up."""
    return _Z + 2.372 / freedom + 3.0 / freedom**2 + 5.5 / freedom**4


class CorpusSampler:
    def __init__(self, files: Sequence[InputFile], done: Iterable[Estimate], seed: int) -> None:
        """Prepare to sample `files`. `done` has the counts of the corpus's other files."""
        self._done = sum(done, Estimate())
        random = np.random.default_rng(seed)
        ordered = sorted(files, key=lambda file: (str(file.format), file.key))
        formats = groupby(ordered, lambda file: file.format)
        self._strata = [_draw_stratum(list(group), random.random()) for _, group in formats]

    def estimate(self) -> Estimate:
        return sum((stratum.estimate()[0] for stratum in self._strata), self._done)

    def ids(self) -> list[int]:
        """Return a sample of token ids from the files that were read."""
        return [i for stratum in self._strata for file in stratum.read[:16] for i in file.ids]

    def step(
        self, start: Callable[[InputFile], Future[FileEstimate]], ahead: int, precision: float
    ) -> bool:
        """Read one more file, with `ahead` reads under way. Return False if no more are needed.

        Results count in the order of the draw, so that quick files do not bias the estimate.
        """
        states = [(s, *s.estimate()) for s in self._strata if len(s.read) < len(s.files)]
        total = self.estimate()
        if all(enough for *_, enough in states) and total.margin <= precision * total.tokens:
            states = []
        if not states:
            for future in (future for stratum in self._strata for future in stratum.ahead):
                future.cancel()
            return False
        stratum, *_ = max(states, key=lambda state: (not state[2], state[1].variance))
        first = len(stratum.read) + len(stratum.ahead)
        stratum.ahead += map(start, stratum.files[first : len(stratum.read) + ahead])
        stratum.read.append(stratum.ahead.pop(0).result())
        return True
