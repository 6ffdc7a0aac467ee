"""Turns parsed regular expressions into deterministic automata, which read each character once.

A state is the list of all ways in which the expression may still match, in the order in which
Python would try them. Python's own matcher would need quadratic time for some URLs.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.splitter.patterns import AT_START, Nodes
from dataprep_assets.clean.kernels.texts import Array

DEAD, NO_MATCH = 0, -1
_DONE = 0


class Automaton(NamedTuple):
    """It starts in state 1, and no match is left in the state DEAD."""

    following: Array
    """The next state, by state and class."""
    match_ends: Array
    """For each state, how many characters ago a match ended, or NO_MATCH."""


class _Lookahead(NamedTuple):
    must_match: bool
    places: frozenset[int]


class _Thread(NamedTuple):
    """One way to match: its place in the program, and the lookaheads that are still undecided."""

    place: int
    lookaheads: frozenset[_Lookahead] = frozenset()
    overrun: int = 0
    """The characters that were read after its match ended, to decide the lookaheads."""


_State = tuple[tuple[_Thread, ...], int]


class _Program:
    """The steps of an expression: ("set", number, next), ("fork", places) and ("look", …, next)."""

    def __init__(self, nodes: Nodes, members: Array) -> None:
        self.steps: list[tuple[Any, ...]] = [("done",)]
        self.first, self._holds = self._compiled(nodes, _DONE), members.tolist()
        self.threads_at, self.after = cache(self._threads_at), cache(self._after)

    def _added(self, *step: Any) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _compiled(self, nodes: Nodes, place: int, in_lookahead: bool = False) -> int:
        """Add the steps for some nodes, which go on to `place`. Return where they start."""
        for node in reversed(nodes):
            match node:
                case ("set", number):
                    place = self._added("set", number, place)
                case ("either", options):
                    starts = [self._compiled(option, place, in_lookahead) for option in options]
                    place = self._added("fork", starts)
                case ("repeat", body, least, most):
                    end = place
                    if most is None:
                        place = self._added("fork", choices := [end])
                        choices.insert(0, self._compiled(body, place, in_lookahead))
                    for _ in range(least, most or 0):
                        again = self._compiled(body, place, in_lookahead)
                        place = self._added("fork", [again, end])
                    place = self._compiled(body * least, place, in_lookahead)
                case ("ahead", body) if in_lookahead and place == _DONE:
                    place = self._compiled(body, place, True)
                case ("ahead" | "not ahead" as kind, body) if not in_lookahead:
                    starts = [t.place for t in self._threads_at(self._compiled(body, _DONE, True))]
                    place = self._added(
                        "look", _Lookahead(kind == "ahead", frozenset(starts)), place
                    )
                case _ if node != AT_START:
                    raise NotImplementedError(f"spaCy's rules use {node[0]} in a new way")
        return place

    def _threads_at(
        self, place: int, lookaheads: frozenset[_Lookahead] = frozenset()
    ) -> list[_Thread]:
        """Return the threads that a place leads to without a character, in order."""
        match self.steps[place]:
            case ("fork", places):
                return [thread for to in places for thread in self._threads_at(to, lookaheads)]
            case ("look", lookahead, to):
                return self._threads_at(to, lookaheads | {lookahead})
        return [_Thread(place, lookaheads)]

    def _after(self, thread: _Thread, kind: int) -> list[_Thread]:
        """Return what becomes of a thread when it reads a character of some class."""
        if thread.place != _DONE and not self._holds[self.steps[thread.place][1]][kind]:
            return []
        undecided = set()
        for must_match, places in thread.lookaheads:
            left = frozenset(t.place for at in places for t in self.after(_Thread(at), kind))
            if left and _DONE not in left:
                undecided.add(_Lookahead(must_match, left))
            elif bool(left) != must_match:
                return []
        if thread.place == _DONE:
            return [_Thread(_DONE, frozenset(undecided), thread.overrun + 1)]
        return self.threads_at(self.steps[thread.place][2], frozenset(undecided))


def _state_of(threads: list[_Thread], longest: bool) -> _State:
    """Take out the threads that have matched. As in Python, the first ends all later ones."""
    running, ends = [], []
    for thread in dict.fromkeys(threads):
        if thread.place != _DONE or thread.lookaheads:
            running.append(thread)
        else:
            ends.append(thread.overrun)
            if not longest:
                break
    return tuple(running), min(ends, default=NO_MATCH)


def automaton(nodes: Nodes, members: Array, longest: bool = False) -> Automaton:
    """Return the automaton for the match that Python finds at one place, or for the longest."""
    program = _Program(nodes, members)
    used = sorted({step[1] for step in program.steps if step[0] == "set"})
    _, kinds, kind_of = np.unique(members[used], axis=1, return_index=True, return_inverse=True)
    states: list[_State] = [((), NO_MATCH), _state_of(program.threads_at(program.first), longest)]
    numbers, rows = {states[DEAD]: DEAD}, list[list[int]]()
    for threads, _ in states:
        rows.append(row := [])
        for kind in kinds.tolist():
            target = _state_of([t for own in threads for t in program.after(own, kind)], longest)
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            row.append(numbers[target])
    following = np.array(rows, np.int32)[:, kind_of.ravel()]
    return Automaton(following, np.array([end for _, end in states], np.int8))
