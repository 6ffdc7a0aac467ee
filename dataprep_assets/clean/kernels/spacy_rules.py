"""Derives the tables of the word splitter from the installed spaCy, once on each machine."""

from functools import cache, partial
from importlib.metadata import version
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.characters import character_flags
from dataprep_assets.clean.kernels.compiled import kernels_version
from dataprep_assets.clean.kernels.english import english, with_spacy
from dataprep_assets.clean.kernels.patterns import CharacterSets, alternatives, automaton
from dataprep_assets.clean.kernels.texts import Array, Texts
from dataprep_assets.storage.machine_cache import made_once

PREFIX, SUFFIX, INFIX = range(3)
BEHIND, BODY, IS_RUN, AHEAD, NOT_AHEAD, SETS = range(6)
"""The columns of an alternative's row. The sets behind it and in its body start at the last."""
LONGEST_EXCEPTION, LONGEST_PHRASE = 30, 14
SLOTS = 1 << 15
WEIGHTS = (1543, 6151, 389, 97)
"""A string's slot is from its length, and its first, middle and last characters, times these."""


class Affixes(NamedTuple):
    classes: Array
    members: Array
    rows: Array
    """The alternatives of the three expressions, each repeated for every class that it fits."""
    firsts: Array
    """The first row to try, by expression and by the class that a match starts or ends with."""


class Exceptions(NamedTuple):
    """The strings with a splitting of their own, and the tokens that affixes split them into."""

    slots: Array
    points: Array
    bounds: Array
    cuts: Array
    """For each string, bit n says that a token ends after n characters. 0 is no exception."""
    phrases: Array
    """A trie of the exceptions as the affixes split them: the next node, by node and string."""
    is_phrase: Array


class Rules(NamedTuple):
    flags: Array
    affixes: Affixes
    exceptions: Exceptions
    url_states: Array
    is_url: Array


@cache
def rules() -> Rules:
    name = f"words-{version('spacy')}-{kernels_version()}"
    folder = made_once(name, lambda folder: with_spacy(partial(_derive, folder)))
    with np.load(folder / "rules.npz") as arrays:
        affixes = Affixes(*(arrays[name] for name in Affixes._fields))
        exceptions = Exceptions(*(arrays[name] for name in Exceptions._fields))
        return Rules(arrays["flags"], affixes, exceptions, arrays["url_states"], arrays["is_url"])


def _derive(folder: Path) -> None:
    tokenizer, sets = english().tokenizer, CharacterSets()
    searches = (tokenizer.prefix_search, tokenizer.suffix_search, tokenizer.infix_finditer)
    parsed = [list(alternatives(sets.parse(search.__self__))) for search in searches]
    url = sets.parse(tokenizer.url_match.__self__)
    classes, members = sets.tables()
    rows: list[list[int]] = []
    firsts = np.zeros((len(parsed), members.shape[1] + 1), np.int64)
    for expression, options in enumerate(parsed):
        for kind in range(firsts.shape[1]):
            firsts[expression, kind] = len(rows)
            rows += [
                [len(o.behind), len(o.body), o.is_run, o.ahead, o.not_ahead, *o.behind, *o.body]
                for o in options
                if members[o.body[-1 if expression == SUFFIX else 0], kind : kind + 1].any()
            ]
    width = max(map(len, rows))
    table = np.array([row + [0] * (width - len(row)) for row in rows], np.int16)
    url_states, is_url = automaton(url, members)
    np.savez(
        folder / "rules.npz",
        flags=character_flags(english().get_pipe("sentencizer").punct_chars),
        **Affixes(classes, members, table, firsts)._asdict(),
        **_exceptions(tokenizer)._asdict(),
        url_states=url_states,
        is_url=is_url,
    )


def _exceptions(tokenizer: Any) -> Exceptions:
    from spacy.symbols import ORTH

    _, (vocabulary, exceptions, *searches) = tokenizer.__reduce__()[:2]
    by_affixes = type(tokenizer)(vocabulary, {}, *searches)
    cuts, phrases = {}, []
    for string, tokens in exceptions.items():
        cuts[string] = sum(1 << end for end in accumulate(len(token[ORTH]) for token in tokens))
        finders = (tokenizer.find_prefix, tokenizer.find_suffix, tokenizer.find_infix)
        if any(find(string) for find in finders):
            phrases.append([token.text for token in by_affixes(string)])
    cuts |= {token: 0 for phrase in phrases for token in phrase if token not in cuts}
    assert max(map(len, cuts)) <= LONGEST_EXCEPTION and max(map(len, phrases)) <= LONGEST_PHRASE
    numbers, slots = {string: n for n, string in enumerate(cuts)}, np.full(SLOTS, -1, np.int16)
    for string, number in numbers.items():
        parts = (len(string), *map(ord, (string[0], string[len(string) // 2], string[-1])))
        slot = int(np.dot(parts, WEIGHTS))
        while slots[slot % SLOTS] >= 0:
            slot += 1
        slots[slot % SLOTS] = number
    trie, finals, nodes = np.zeros((1 + sum(map(len, phrases)), len(cuts)), np.int16), [], 1
    for phrase in phrases:
        node = 0
        for number in map(numbers.__getitem__, phrase):
            if not trie[node, number]:
                trie[node, number], nodes = nodes, nodes + 1
            node = trie[node, number]
        finals.append(node)
    is_phrase = np.isin(np.arange(nodes), finals)
    strings = Texts.of(list(cuts))
    return Exceptions(slots, *strings, np.array([*cuts.values()]), trie[:nodes], is_phrase)
