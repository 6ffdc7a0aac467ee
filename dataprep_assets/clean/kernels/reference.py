"""The word rules in plain Python and spaCy. They are slow, and check the kernels."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from dataprep_assets.clean.citations import citation_spans
from dataprep_assets.clean.kernels.characters import SEPARATORS, TERMINALS
from dataprep_assets.clean.kernels.splitter.pipelines import pipeline
from dataprep_assets.project.cleaning import POLICY_PHRASES, C4Settings


def tokens_of(text: str) -> list[str]:
    return [token.text for token in pipeline().tokenizer(text) if not token.text.isspace()]


def counts_of(text: str, c4: C4Settings | None, stop_words: Sequence[str]) -> dict[str, Any]:
    """Return what `word_counts` gives for one text, and C4's output as `text`."""
    counts = _line_counts(text) | _token_counts(tokens_of(text), stop_words)
    counts |= _c4(text, c4) if c4 else {"text": text}
    kept = counts["text"]
    lines = [line for line in kept.split("\n") if line.strip()]
    return counts | {
        "full_lines": len(lines),
        "terminal_lines": sum(line[-1] in TERMINALS for line in lines),
        "repeated_full_line_characters": _repeats(lines)[2],
        "line_lengths": [min(len(line), 0xFFFF) for line in lines],
        "newlines": kept.count("\n"),
        "line_characters": len(kept.replace("\n", "")),
        "kept_tokens": len(tokens_of(kept)),
    }


def _repeats(parts: list[str]) -> tuple[int, int, int]:
    """Return the number of parts, that of later copies with any text, and their length."""
    full = list(filter(None, parts))
    distinct = set(full)
    return len(parts), len(full) - len(distinct), len("".join(full)) - len("".join(distinct))


def _line_counts(text: str) -> dict[str, Any]:
    counts, lines = dict[str, int](), [line.strip() for line in text.splitlines()]
    splits = {"paragraph": re.split("\n\n+", text.strip()), "line": re.split("\n+", text)}
    for name, parts in splits.items():
        names = (f"{name}s", f"repeated_{name}s", f"repeated_{name}_characters")
        counts.update(zip(names, _repeats(parts), strict=True))
    return counts | {
        "split_lines": len(lines),
        "bullet_lines": sum(line.startswith(("-", "•")) for line in lines),
        "ellipsis_lines": sum(line.endswith(("...", "…")) for line in lines),
        "hashes": text.count("#"),
        "ellipses": text.count("...") + text.count("…"),
    }


def _token_counts(tokens: list[str], stop_words: Sequence[str]) -> dict[str, Any]:
    marks = SEPARATORS | TERMINALS
    words = [token for token in tokens if not marks.issuperset(token)]
    counts = {
        "tokens": len(tokens),
        "words": len(words),
        "word_characters": len("".join(words)),
        "alpha_tokens": sum(any(map(str.isalpha, token)) for token in tokens),
        "stop_words": len(set(stop_words) & set(tokens)),
    }
    for n in range(2, 5):
        commonest = Counter(_ngrams(tokens, n)).most_common(1)
        counts[f"top_{n}_gram_characters"] = sum(len(gram) * count for gram, count in commonest)
    for n in range(5, 11):
        seen, at, repeated = set(), 0, 0
        while at + n <= len(tokens):
            gram = "".join(tokens[at : at + n])
            at, repeated = (at + n, repeated + len(gram)) if gram in seen else (at + 1, repeated)
            seen.add(gram)
        counts[f"repeated_{n}_gram_characters"] = repeated
    return counts


def _ngrams(tokens: list[str], n: int) -> list[str]:
    return [" ".join(tokens[at : at + n]) for at in range(len(tokens) - n + 1)]


def _c4(text: str, settings: C4Settings) -> dict[str, Any]:
    kept, longest = [], settings.max_word_length
    for line in map(str.strip, text.splitlines()):
        words = line.split()
        for start, end in reversed(list(citation_spans(line))) if settings.citations else ():
            line = line[:start] + line[end:]
        lower, ends_well = line.lower(), line.endswith(tuple(".?!\"'")) and line[-3:] != "..."
        if (
            (longest is not None and any(len(word) > longest for word in words))
            or (settings.line_endings and not ends_well)
            or len(words) < (settings.min_words_per_line or 0)
        ):
            continue
        if settings.lorem_ipsum and "lorem ipsum" in lower:
            return {"c4_verdict": "lorem_ipsum", "text": "", "sentences": 0}
        if settings.javascript and "javascript" in lower:
            continue
        if settings.curly_bracket and "{" in line:
            return {"c4_verdict": "curly_bracket", "text": "", "sentences": 0}
        if not (settings.policy and any(phrase in lower for phrase in POLICY_PHRASES)):
            kept.append(line)
    sentences = sum(max(1, len(list(pipeline()(line).sents))) for line in kept)
    joined = "\n".join(kept).strip()
    return {"c4_verdict": "" if joined else "empty", "text": joined, "sentences": sentences}
