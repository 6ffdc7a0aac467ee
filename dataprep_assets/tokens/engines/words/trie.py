"""Finds a vocabulary's pieces at many places of a text at once."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.intp]

SPACE = ord(" ")
_CODE_POINT_BITS = 21
_FREE = -1
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def code_points(text: str) -> Numbers:
    return np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.intp)


def text_of(characters: Numbers) -> str:
    return characters.astype("<u4").tobytes().decode("utf-32-le")


class Trie:
    """A trie in a hash table. A node is a slot, and its key holds its parent and its character.

    Pieces with a space are left out, so no match crosses a space.
    """

    def __init__(self, ids: Mapping[str, int]) -> None:
        pieces = [piece for piece in ids if piece and " " not in piece]
        characters = code_points(" ".join([*pieces, ""]))
        # Pieces share prefixes, so most slots stay free and few look-ups need a second one.
        bits = (2 * len(characters)).bit_length()
        self.root = 1 << bits
        self._shift, self._mask = np.uint64(64 - bits), self.root - 1
        self._keys = np.full(self.root, _FREE, np.intp)
        self._ids = np.full(self.root, -1, np.int32)
        places = np.flatnonzero(np.roll(characters, 1) == SPACE)[: len(pieces)]
        piece_ids = np.array([ids[piece] for piece in pieces])
        nodes = np.full(len(pieces), self.root)
        while len(nodes):
            nodes = self._insert(nodes << _CODE_POINT_BITS | characters[places])
            places += 1
            goes_on = characters[places] != SPACE
            self._ids[nodes[~goes_on]] = piece_ids[~goes_on]
            nodes, places, piece_ids = nodes[goes_on], places[goes_on], piece_ids[goes_on]

    def node_of(self, prefix: str) -> int:
        """Return the node of a prefix, or raise ValueError if no piece starts with it."""
        nodes = np.array([self.root])
        for character in prefix:
            nodes, exists = self._find(nodes << _CODE_POINT_BITS | ord(character))
            if not exists[0]:
                raise ValueError(f"no piece starts with {prefix}")
        return int(nodes[0])

    def matches(
        self, characters: Numbers, places: Numbers, nodes: Numbers
    ) -> Iterator[tuple[int, Numbers, NDArray[np.int32]]]:
        """Yield each length from 1 up, the places where a piece of it starts, and the pieces' ids.

        The search at each of the `places` starts from its node. `characters` must end in a space.
        """
        length = 0
        while len(places):
            keys = nodes << _CODE_POINT_BITS
            keys |= characters[length:].take(places)
            slots, exists = self._find(keys)
            kept = np.flatnonzero(exists)
            nodes, places = slots.take(kept), places.take(kept)
            ids = self._ids.take(nodes)
            whole = np.flatnonzero(ids >= 0)
            length += 1
            yield length, places.take(whole), ids.take(whole)

    def _first_slots(self, keys: Numbers) -> Numbers:
        hashes = keys.view(np.uint64) * _MULTIPLIER
        hashes >>= self._shift
        return hashes.view(np.intp)

    def _insert(self, keys: Numbers) -> Numbers:
        slots, waiting = self._first_slots(keys), np.arange(len(keys))
        while len(waiting):
            # Of the keys that want the same free slot, one gets it, and the others move on.
            free = waiting[self._keys[slots[waiting]] == _FREE]
            self._keys[slots[free]] = keys[free]
            waiting = waiting[self._keys[slots[waiting]] != keys[waiting]]
            slots[waiting] = (slots[waiting] + 1) & self._mask
        return slots

    def _find(self, keys: Numbers) -> tuple[Numbers, NDArray[np.bool_]]:
        """Return each key's slot, and whether the key exists."""
        slots = self._first_slots(keys)
        stored = self._keys.take(slots)
        exists = stored == keys
        waiting = np.flatnonzero(~exists & (stored != _FREE))
        while len(waiting):
            slots[waiting] = tried = (slots[waiting] + 1) & self._mask
            stored = self._keys.take(tried)
            exists[waiting] = is_found = stored == keys[waiting]
            waiting = waiting[~is_found & (stored != _FREE)]
        return slots, exists
