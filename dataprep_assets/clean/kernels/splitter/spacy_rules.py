"""Derives the word splitter's tables for a language from spaCy, once on each machine."""

import re
from collections.abc import Sequence
from functools import cache, partial
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.characters import character_flags
from dataprep_assets.clean.kernels.compiled import kernels_version
from dataprep_assets.clean.kernels.splitter.automata import DEAD, NO_MATCH, automaton
from dataprep_assets.clean.kernels.splitter.patterns import (
    CONTEXT,
    CharacterSets,
    backwards,
    with_context,
)
from dataprep_assets.clean.kernels.splitter.pipelines import pipeline, with_spacy
from dataprep_assets.clean.kernels.texts import Array, Texts
from dataprep_assets.storage.machine_cache import made_once

PREFIX, SUFFIX, INFIX, URL, WHOLE = range(5)
"""spaCy's expressions. The last is its `token_match`, for a chunk that must stay whole."""
LONGEST_EXCEPTION, LONGEST_PHRASE = 30, 14
WEIGHTS = (1543, 6151, 389, 97)
"""A string's slot is from its length, and its first, middle and last characters, times these."""
_NOTHING = re.compile(r"\s")
"""No chunk matches this, since chunks lie between white space."""


class Affixes(NamedTuple):
    """The automata of all five expressions, in one table."""

    classes: Array
    following: Array
    match_ends: Array
    starts: Array
    starts_infix: Array
    """Whether an infix can start at a character of each class."""


class Exceptions(NamedTuple):
    """The strings with a splitting of their own, and the tokens that affixes split them into."""

    slots: Array
    points: Array
    bounds: Array
    cuts: Array
    """For each string, bit n says that a token ends after n characters. 0 is no exception."""
    branches: Array
    """A trie of the exceptions as the affixes split them, as a hash table. Each of its rows has a
    node, a string and the next node."""
    is_phrase: Array


class Rules(NamedTuple):
    affixes: Affixes
    exceptions: Exceptions


@cache
def character_table() -> Array:
    """Return the bits of every code point."""
    return _mapped(_folder_of("en"), "flags")


@cache
def rules(code: str) -> Rules:
    """Return the rules of a blank pipeline. The workers of a machine share their memory."""
    load = partial(_mapped, _folder_of(code))
    return Rules(Affixes(*map(load, Affixes._fields)), Exceptions(*map(load, Exceptions._fields)))


@cache
def _folder_of(code: str) -> Path:
    name = f"words-{code}-{version('spacy')}-{kernels_version()}"
    return made_once(name, lambda folder: with_spacy(partial(_derive, code, folder)))


def _mapped(folder: Path, name: str) -> Array:
    return np.asarray(np.load(folder / f"{name}.npy", "r"))


def _derive(code: str, folder: Path) -> None:
    tokenizer = pipeline(code).tokenizer
    arrays = _affixes(tokenizer)._asdict() | _exceptions(tokenizer)._asdict()
    if code == "en":
        arrays["flags"] = character_flags(pipeline(code).get_pipe("sentencizer").punct_chars)
    for name, array in arrays.items():
        np.save(folder / name, np.ascontiguousarray(array))


def _affixes(tokenizer: Any) -> Affixes:
    sets = CharacterSets()
    searches = ("prefix_search", "suffix_search", "infix_finditer", "url_match", "token_match")
    methods = (getattr(tokenizer, name) for name in searches)
    parsed = [sets.parse(method.__self__ if method else _NOTHING) for method in methods]
    parsed[SUFFIX], parsed[INFIX] = backwards(parsed[SUFFIX]), with_context(parsed[INFIX])
    classes, members = sets.tables()
    automata = [automaton(nodes, members, kind == SUFFIX) for kind, nodes in enumerate(parsed)]
    offsets = np.cumsum([0, *(len(own.following) for own in automata)])
    assert offsets[-1] < 1 << 16
    tables = [
        np.where(own.following == DEAD, DEAD, own.following + offset)
        for own, offset in zip(automata, offsets, strict=False)
    ]
    following = np.concatenate(tables).astype(np.uint16)
    match_ends, starts = np.concatenate([own.match_ends for own in automata]), offsets[:-1] + 1
    states = starts[[INFIX]]
    for _ in range(CONTEXT):
        states = np.unique(following[states])
    assert (match_ends[states] == NO_MATCH).all()
    return Affixes(classes, following, match_ends, starts, following[states].any(axis=0))


def _exceptions(tokenizer: Any) -> Exceptions:
    from spacy.symbols import ORTH

    _, (vocabulary, exceptions, *searches) = tokenizer.__reduce__()[:2]
    by_affixes = type(tokenizer)(vocabulary, {}, *searches)
    finders = (tokenizer.find_prefix, tokenizer.find_suffix, tokenizer.find_infix)
    cuts, phrases = {}, []
    for string, tokens in exceptions.items():
        cuts[string] = sum(1 << end for end in accumulate(len(token[ORTH]) for token in tokens))
        if " " in string.strip() or any(find(string) for find in finders):
            phrases.append([token.text for token in by_affixes(string)])
    cuts |= {token: 0 for phrase in phrases for token in phrase if token not in cuts}
    assert max(map(len, cuts)) <= LONGEST_EXCEPTION and max(map(len, phrases)) <= LONGEST_PHRASE
    numbers, trie, finals = {s: n for n, s in enumerate(cuts)}, dict[tuple[int, int], int](), []
    for phrase in phrases:
        node = 0
        for token in phrase:
            node = trie.setdefault((node, numbers[token]), len(trie) + 1)
        finals.append(node)
    parts = ([len(s), *map(ord, (s[0], s[len(s) // 2], s[-1]))] for s in cuts)
    slots = _hash_table([int(np.dot(own, WEIGHTS)) for own in parts])
    rows = np.array([*((*key, node) for key, node in trie.items()), (-1, -1, 0)], np.int32)
    branches = rows[_hash_table([node * WEIGHTS[0] + string * WEIGHTS[2] for node, string in trie])]
    is_phrase = np.isin(np.arange(len(trie) + 1), finals)
    return Exceptions(slots, *Texts.of(list(cuts)), np.array([*cuts.values()]), branches, is_phrase)


def _hash_table(hashes: Sequence[int]) -> Array:
    """Return a power of two of slots, with each hash's number in the first free one from it on."""
    slots = np.full(8 << len(hashes).bit_length(), -1, np.int32)
    for number, slot in enumerate(hashes):
        while slots[slot % len(slots)] >= 0:
            slot += 1
        slots[slot % len(slots)] = number
    return slots
