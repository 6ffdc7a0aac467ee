"""Parses the regular expressions that spaCy splits words with, into nodes over sets of characters.

The expressions are parsed by Python's own parser, so that they mean what they mean to spaCy.
"""

import importlib
import re
from typing import Any

import numpy as np

from dataprep_assets.clean.kernels.characters import CODE_POINTS
from dataprep_assets.clean.kernels.texts import Array

_parser, _compiler = (importlib.import_module(f"re.{name}") for name in ("_parser", "_compiler"))

Nodes = tuple[tuple[Any, ...], ...]
"""A sequence of ("set", number), ("either", options), ("repeat", body, least, most), ("behind",
body), ("ahead", body) and ("not ahead", body)."""
CONTEXT = 3
"""The most characters that an expression looks behind."""

_EDGE = CODE_POINTS
"""This stands for what lies before and after a chunk of text, as if it were a character."""
_AT_EDGE: Nodes = (("set", 0),)
_ANYTHING: Nodes = (("set", 1),)
AT_START = ("behind", _AT_EDGE)


class CharacterSets:
    """Numbers the sets of characters that some expressions tell apart."""

    def __init__(self) -> None:
        self._ranges = [[(_EDGE, _EDGE + 1)], [(0, _EDGE + 1)]]
        self._numbers: dict[Any, int] = {}
        self._everything = "".join(map(chr, range(CODE_POINTS)))
        self._no_letter = self.parse(re.compile(r"\W"))

    def parse(self, pattern: re.Pattern[str]) -> Nodes:
        return self._nodes(_parser.parse(pattern.pattern, pattern.flags))

    def _nodes(self, parsed: Any) -> Nodes:
        nodes: list[tuple[Any, ...]] = []
        for operator, value in parsed:
            match str(operator):
                case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY":
                    nodes.append(("set", self._number(parsed.state, operator, value)))
                case "BRANCH":
                    nodes.append(("either", tuple(map(self._nodes, value[1]))))
                case "SUBPATTERN":
                    nodes += self._nodes(value[-1])
                case "MAX_REPEAT":
                    most = None if value[1] == _parser.MAXREPEAT else value[1]
                    nodes.append(("repeat", self._nodes(value[2]), value[0], most))
                case "ASSERT":
                    nodes.append(("ahead" if value[0] > 0 else "behind", self._nodes(value[1])))
                case "ASSERT_NOT" if value[0] > 0:
                    nodes.append(("not ahead", self._nodes(value[1])))
                case "AT" if str(value) == "AT_BEGINNING":
                    nodes.append(AT_START)
                case "AT" if str(value) == "AT_END":
                    nodes.append(("ahead", _AT_EDGE))
                case "AT" if str(value) == "AT_BOUNDARY":
                    # spaCy has this only at the end of a word.
                    nodes.append(("ahead", (("either", (self._no_letter, _AT_EDGE)),)))
                case other:
                    raise NotImplementedError(f"spaCy's rules use {other}")
        return tuple(nodes)

    def _number(self, state: Any, operator: Any, value: Any) -> int:
        ignores_case = bool(state.flags & re.IGNORECASE)
        key = operator, tuple(value) if isinstance(value, list) else value, ignores_case
        if key not in self._numbers:
            self._numbers[key] = len(self._ranges)
            single = _parser.SubPattern(state, [(operator, value)])
            run = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, single))])
            matches = _compiler.compile(run).finditer(self._everything)
            is_literal = str(operator) == "LITERAL" and not ignores_case
            self._ranges.append([(value, value + 1)] if is_literal else [m.span() for m in matches])
        return self._numbers[key]

    def tables(self) -> tuple[Array, Array]:
        """Return each code point's class, and for each set which classes it holds.

        A class is the code points that no set tells apart. The last entry is a chunk's edge.
        """
        bounds = np.unique([bound for some in self._ranges for pair in some for bound in pair])
        holds = np.zeros((len(self._ranges), len(bounds) - 1), np.bool_)
        for number, ranges in enumerate(self._ranges):
            for first, stop in np.searchsorted(bounds, ranges):
                holds[number, first:stop] = True
        members, classes = np.unique(holds, axis=1, return_inverse=True)
        return np.repeat(classes.ravel(), np.diff(bounds)).astype(np.uint16), members


def backwards(nodes: Nodes) -> Nodes:
    """Return the nodes that match the same texts, read from their end."""

    def turned(kind: str, value: Any, *counts: Any) -> tuple[Any, ...]:
        if kind in ("set", "either"):
            return kind, value if kind == "set" else tuple(map(backwards, value))
        kinds = {"repeat": "repeat", "ahead": "behind", "behind": "ahead"}
        return kinds[kind], backwards(value), *counts

    return tuple(turned(*node) for node in reversed(nodes))


def with_context(nodes: Nodes) -> Nodes:
    """Return nodes that first read the `CONTEXT` characters before a match, and not look behind."""
    match nodes[:1]:
        case (("either", options),):
            return (("either", tuple(with_context(option + nodes[1:]) for option in options)),)
        case (("behind", body),):
            seen = tuple(_AT_EDGE[0] if node == AT_START else node for node in body)
            return _ANYTHING * (CONTEXT - _width(seen)) + seen + nodes[1:]
    return _ANYTHING * CONTEXT + nodes


def _width(nodes: Nodes) -> int:
    return sum(_width(node[1][0]) if node[0] == "either" else 1 for node in nodes)
