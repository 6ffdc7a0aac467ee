"""Turns regular expressions of the kinds that spaCy splits words with into tables.

The expressions are parsed by Python's own parser, so that they mean what they mean to spaCy.
"""

import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from dataprep_assets.clean.kernels.characters import CODE_POINTS
from dataprep_assets.clean.kernels.texts import Array

_parser, _compiler = (importlib.import_module(f"re.{name}") for name in ("_parser", "_compiler"))

Nodes = tuple[tuple[Any, ...], ...]
"""A sequence of ("set", number), ("either", options), ("repeat", body, least, most), ("behind",
body), ("ahead", body) and ("not ahead", body). Anchors are left out, as the kernels imply them."""


class CharacterSets:
    """Numbers the sets of characters that some expressions tell apart."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._ranges: list[list[tuple[int, int]]] = []
        self._everything = "".join(map(chr, range(CODE_POINTS)))

    def parse(self, pattern: re.Pattern[str]) -> Nodes:
        return self._nodes(_parser.parse(pattern.pattern, pattern.flags))

    def _nodes(self, parsed: Any) -> Nodes:
        nodes: list[tuple[Any, ...]] = []
        for operator, value in parsed:
            match str(operator):
                case "LITERAL" | "IN":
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
                case "AT" if str(value) in ("AT_BEGINNING", "AT_END"):
                    pass
                case other:
                    raise NotImplementedError(f"spaCy's rules use {other}")
        return tuple(nodes)

    def _number(self, state: Any, operator: Any, value: Any) -> int:
        if (key := repr(value)) not in self._numbers:
            self._numbers[key] = len(self._ranges)
            single = _parser.SubPattern(state, [(operator, value)])
            run = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, single))])
            matches = _compiler.compile(run).finditer(self._everything)
            is_literal = isinstance(value, int)
            self._ranges.append([(value, value + 1)] if is_literal else [m.span() for m in matches])
        return self._numbers[key]

    def tables(self) -> tuple[Array, Array]:
        """Return each code point's class, and for each set which classes it holds.

        A class is the code points that no set tells apart.
        """
        edges = np.unique([0, *(edge for some in self._ranges for pair in some for edge in pair)])
        holds = np.zeros((len(self._ranges), len(edges)), np.bool_)
        for number, ranges in enumerate(self._ranges):
            for first, stop in np.searchsorted(edges, ranges):
                holds[number, first:stop] = True
        members, classes = np.unique(holds, axis=1, return_inverse=True)
        by_point = np.repeat(classes.ravel(), np.diff(edges, append=CODE_POINTS))
        return by_point.astype(np.uint16), np.ascontiguousarray(members)


@dataclass(frozen=True)
class Alternative:
    """One way in which an affix's expression matches: a character of each set in turn."""

    behind: tuple[int, ...] = ()
    body: tuple[int, ...] = ()
    is_run: bool = False
    """Whether the body is a run of one set, which takes as many characters as it can."""
    ahead: int = -1
    not_ahead: int = -1


def alternatives(nodes: Nodes, so_far: Alternative | None = None) -> Iterator[Alternative]:
    """Yield the ways to match, in the order in which Python tries them."""
    so_far, rest = so_far or Alternative(), nodes[1:]
    is_open = not so_far.is_run and so_far.ahead == so_far.not_ahead == -1
    match nodes[:1]:
        case ():
            yield so_far
        case (("set", number),) if is_open:
            yield from alternatives(rest, replace(so_far, body=(*so_far.body, number)))
        case (("either", options),):
            for option in options:
                yield from alternatives(option + rest, so_far)
        case (("repeat", (("set", number),), 1, None),) if so_far == Alternative(body=(number,)):
            yield from alternatives(rest, Alternative(body=(number, number), is_run=True))
        case (("behind", body),) if so_far == Alternative():
            for inner in alternatives(body):
                yield from alternatives(rest, Alternative(behind=inner.body))
        case (("ahead", (("set", number),)),) if is_open:
            yield from alternatives(rest, replace(so_far, ahead=number))
        case (("not ahead", (("set", number),)),) if is_open:
            yield from alternatives(rest, replace(so_far, not_ahead=number))
        case other:
            raise NotImplementedError(f"spaCy's rules for affixes use {other}")


_Thread = tuple[Nodes, frozenset[Any]]
"""What remains to be matched, with the threads of the negative lookaheads that are undecided."""


def automaton(nodes: Nodes, members: Array) -> tuple[Array, Array]:
    """Return a DFA for whole matches: the next state by state and class, and the final states.

    State 0 is dead, and 1 is the start. Python's matcher would need quadratic time for some URLs.
    """

    @cache
    def expanded(rest: Nodes, guards: frozenset[_Thread]) -> frozenset[_Thread]:
        """Return the threads that start with a set or are finished, that this one stands for."""
        match rest[:1]:
            case () | (("set", _),):
                return frozenset([(rest, guards)])
            case (("either", options),):
                return frozenset().union(
                    *(expanded(option + rest[1:], guards) for option in options)
                )
            case (("repeat", body, least, most),):
                again = ("repeat", body, max(0, least - 1), most and most - 1)
                taken = expanded((*body, again, *rest[1:]), guards) if most != 0 else frozenset()
                return taken | (frozenset() if least else expanded(rest[1:], guards))
            case (("not ahead", body),):
                return expanded(rest[1:], guards | expanded(body, frozenset()))
        raise NotImplementedError(f"spaCy's rule for URLs uses {rest[0][0]}")

    @cache
    def after(thread: _Thread, kind: int) -> frozenset[_Thread]:
        rest, guards = thread
        if not rest or not members[rest[0][1], kind]:
            return frozenset()
        guards = step(guards, kind)
        return frozenset() if is_final(guards) else expanded(rest[1:], guards)

    def step(threads: frozenset[_Thread], kind: int) -> frozenset[_Thread]:
        return frozenset().union(*(after(thread, kind) for thread in threads))

    def is_final(threads: frozenset[_Thread]) -> bool:
        return any(not rest for rest, _ in threads)

    _, kinds, kind_of = np.unique(
        members[sorted(set(_sets_in(nodes)))], axis=1, return_index=True, return_inverse=True
    )
    states = [frozenset[_Thread](), expanded(nodes, frozenset())]
    numbers, rows = {state: number for number, state in enumerate(states)}, []
    for state in states:
        targets = [step(state, kind) for kind in kinds.tolist()]
        for target in (target for target in targets if target not in numbers):
            numbers[target] = len(states)
            states.append(target)
        rows.append([numbers[target] for target in targets])
    following = np.array(rows, np.uint16)[:, kind_of.ravel()]
    return np.ascontiguousarray(following), np.array(list(map(is_final, states)))


def _sets_in(nodes: Nodes) -> Iterator[int]:
    for kind, value, *_ in nodes:
        if kind == "set":
            yield value
        else:
            for inner in value if kind == "either" else [value]:
                yield from _sets_in(inner)
