"""Counts what the Gopher, C4 and FineWeb rules need, with the compiled kernels."""

from collections.abc import Callable, Sequence

import numpy as np

from dataprep_assets.clean.kernels import c4, lines, ngrams
from dataprep_assets.clean.kernels.splitter.splitting import WordTokens
from dataprep_assets.clean.kernels.texts import Array, Texts

_C4_VERDICTS = {c4.LOREM_IPSUM: "lorem_ipsum", c4.CURLY_BRACKET: "curly_bracket"}


def word_counts(
    texts: Texts,
    split: Callable[[Texts], WordTokens],
    kept: c4.KeptLines | None,
    after_c4: Sequence[str],
    stop_words: Sequence[str],
) -> dict[str, Array]:
    """Return the counts. Gopher's are of the original texts, and FineWeb's of what C4 keeps."""
    tokens = split(texts)
    counts = ngrams.token_counts(texts, tokens, stop_words) | lines.gopher_line_counts(texts)
    if kept:
        texts, tokens = Texts.of(after_c4), split(kept.texts)
        verdicts = zip(kept.verdicts.tolist(), after_c4, strict=True)
        reasons = [_C4_VERDICTS.get(verdict, "" if text else "empty") for verdict, text in verdicts]
        counts["c4_verdict"] = np.array(reasons, object)
        counts["sentences"] = c4.sentence_counts(kept, tokens)
    counts |= lines.fineweb_line_counts(texts)
    counts["line_characters"] = np.diff(texts.bounds) - counts["newlines"]
    return counts | {"kept_tokens": np.diff(tokens.bounds)}


def in_order(groups: Sequence[dict[str, Array]], places: Sequence[Array]) -> dict[str, Array]:
    """Join the counts of several groups of texts, given the place of each text among all."""
    if len(groups) == 1:
        return groups[0]
    joined = {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}
    lengths, owners = joined.pop("line_lengths"), np.concatenate(places)
    line_order = np.argsort(np.repeat(owners, joined["full_lines"]), kind="stable")
    order = np.argsort(owners)
    return {name: own[order] for name, own in joined.items()} | {
        "line_lengths": lengths[line_order]
    }
