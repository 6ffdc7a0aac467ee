"""Compares the faster engines' ids with the reference's, on far more text than the tests do.

Usage: python benchmarks/sweep_tokenizers.py CORPUS TOKENIZER...

CORPUS is a folder from benchmarks/make-bench-corpus. A TOKENIZER is named as in a project file,
with `=` and its end-of-text token if its files name none: 'google-bert/bert-base-cased=[SEP]'.
"""

import random
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
import zstandard

from dataprep_assets.project.settings import TokenizerSettings
from dataprep_assets.storage.locate import locate
from dataprep_assets.tokens.engines import exactness, libraries
from dataprep_assets.tokens.tokenizer.probes import AWKWARD_TEXTS, WORD_TEXTS
from dataprep_assets.tokens.tokenizer.resolve import resolve
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

AWKWARD_STRINGS = 125_000
CHARACTERS = [chr(point) for point in range(sys.maxunicode + 1) if not 0xD800 <= point < 0xE000]


def documents(corpus: Path) -> Iterator[str]:
    for file in sorted(corpus.glob("*.zst")):
        for line in zstandard.decompress(file.read_bytes()).splitlines():
            yield orjson.loads(line)["text"]


def awkward_strings(spellings: Iterable[str]) -> Iterator[str]:
    """Yield random mixtures of white space, runs, marks, control tokens and rare characters."""
    probes = "".join([*AWKWARD_TEXTS, *WORD_TEXTS])
    categories: dict[str, list[str]] = {}
    for character in CHARACTERS:
        categories.setdefault(unicodedata.category(character), []).append(character)
    common = [
        [*" \t\n\r", "  ", "\r\n"],
        sorted(set(probes)),
        probes.split(),
        [character * run for character in " -=.0a\u9f98" for run in (2, 3, 5, 16, 31, 32, 101)],
        [*spellings, "\u2581", "##"],
        [character for character in CHARACTERS if unicodedata.decomposition(character)],
        [character for character in CHARACTERS if unicodedata.combining(character)],
    ]
    groups, rng = [*common * 6, *categories.values()], random.Random(0)
    for _ in range(AWKWARD_STRINGS):
        yield "".join(map(rng.choice, rng.choices(groups, k=rng.randrange(14))))


def code_points() -> Iterator[str]:
    """Yield each character at a text's ends, alone, doubled, and beside each kind of character."""
    for character in CHARACTERS:
        yield character.join(["", "a  ", " e", "'s.", "1", "\n", "\u0301 \u00b2", "", ""])


def differing(tokenizer: Tokenizer, texts: Iterator[str]) -> tuple[int, list[str]]:
    """Return the number of texts, and those whose ids differ."""
    fast, reference = exactness.fast_engine(tokenizer), libraries.reference(tokenizer).encode
    if not fast:
        sys.exit("It has no faster engine.")
    count, wrong = 0, []
    while block := list(islice(texts, 1000)):
        ours, theirs = fast(block), reference(block)
        wrong += [t for n, t in enumerate(block) if not np.array_equal(ours.of(n), theirs.of(n))]
        count += len(block)
    return count, wrong


def main(corpus: Path, names: list[str], folder: str) -> int:
    differences = 0
    for name, _, eos in (argument.partition("=") for argument in names):
        tokenizer = resolve(
            TokenizerSettings(name=name, eos_token=eos or None), ".", locate(folder)
        )
        sweeps = {
            "awkward strings": awkward_strings(libraries.reference(tokenizer).spellings),
            "code points": code_points(),
            "documents": documents(corpus),
        }
        for label, texts in sweeps.items():
            count, wrong = differing(tokenizer, texts)
            examples = "".join(f"\n  {text[:200]!a}" for text in wrong[:5])
            print(f"{name}: {len(wrong):,} of {count:,} {label} differ{examples}", flush=True)
            differences += len(wrong)
    return 1 if differences else 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(sys.argv[1]), sys.argv[2:], temporary))
