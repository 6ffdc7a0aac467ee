"""Ten times the benchmark corpus, without repeating its words.

Tokenizer engines cache words, so plain copies would flatter them. Each further copy keeps the 2,000
commonest words and scrambles the others, each copy in its own way: the commonest recur in any real
corpus too, and the vocabulary grows with the text, here faster than a real one's would.
"""

import json
import random
import re
from collections import Counter
from pathlib import Path

import zstandard
from measure import WORK

COPIES = 10
COMMON = 2000
_WORD = re.compile(r"([^\W\d_]{3,})")


def _variant(word: str, copy: int, words: dict[int, list[str]]) -> str:
    """Its first half, and the second half of another word that is as long and written alike."""
    other = random.Random(f"{copy}{word}").choice(words[_kind(word)])
    return word[: len(word) // 2] + other[len(word) // 2 :]


def _kind(word: str) -> int:
    return hash((len(word), len(word.encode()), word.isupper()))


def larger_corpus(corpus: Path) -> Path:
    """A folder with ten files for each of the corpus's, made once."""
    folder = WORK / "larger_corpus"
    parts = sorted(corpus.glob("*.zst"))
    if len(list(folder.glob("*.zst"))) == COPIES * len(parts):
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    files = [
        list(map(json.loads, zstandard.decompress(p.read_bytes()).splitlines())) for p in parts
    ]
    counts = Counter(w for records in files for r in records for w in _WORD.findall(r["text"]))
    rare = [word for word, _ in counts.most_common()[COMMON:]]
    by_kind: dict[int, list[str]] = {}
    for word in rare:
        by_kind.setdefault(_kind(word), []).append(word)
    for copy in range(COPIES):
        changed = {word: _variant(word, copy, by_kind) for word in rare} if copy else {}
        for part, records in zip(parts, files, strict=True):
            lines = []
            for record in records:
                pieces = _WORD.split(record["text"])
                text = "".join(map(changed.get, pieces, pieces))
                lines.append(
                    json.dumps({"id": f"{copy}/{record['id']}", "text": text}, ensure_ascii=False)
                )
            data = zstandard.compress("\n".join([*lines, ""]).encode())
            (folder / f"{copy}-{part.name}").write_bytes(data)
    return folder
