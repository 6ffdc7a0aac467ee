"""Encodes rendered conversations, and turns their trained ranges into masks over tokens.

A rendering is encoded whole, as transformers does, so the template's control tokens become ids.
If the data spells a control token too, the template's own are written as aliases, and a second
tokenizer knows only those.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.templates.base import EncodedRow, Row
from dataprep_assets.instruct.templates.jinja.reasoning import REASONING_MARKER
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.engines.exactness import encode_checked
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

ALIAS = "\ufdd0"
"""Unicode reserves this code point for programs. An alias is an id between two of them."""
_ALIASES = re.compile(f"{ALIAS}(\\d+){ALIAS}")
_ESCAPES = "".join(map(chr, range(0xA640, 0xA66F)))
"""Rare letters to break up a control token's spelling. Only ASCII-only JSON rewrites them."""

Numbers = NDArray[np.int64]


class _Stages(msgspec.Struct):
    normalizer: dict[str, Any] | None = None
    decoder: dict[str, Any] | None = None


class RowEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = replace(tokenizer, reads_control_tokens=True)
        self._model = engines.reference(self._tokenizer).model
        self._added = self._model.get_added_tokens_decoder()
        self.added = [token.content for token in self._added.values()]
        self._special = {token.content: id for id, token in self._added.items() if token.special}
        ordered = sorted(self._special, key=len, reverse=True)
        self._spellings = re.compile("|".join(map(re.escape, ordered)) or "(?!)")
        markers = "|".join(map(re.escape, filter(REASONING_MARKER.fullmatch, ordered)))
        self._reasoning_markers = re.compile(f"({markers})") if markers else None
        in_json = (json.dumps(spelling, ensure_ascii=False)[1:-1] for spelling in ordered)
        self._in_json = re.compile("|".join(map(re.escape, in_json)) or "(?!)")
        stages = msgspec.json.decode(tokenizer.definition(), type=_Stages)
        normalizer = stages.normalizer or {}
        self._composes = normalizer.get("type") == "NFC"
        keeps_text = self._composes or normalizer.get("normalizers", normalizer) in ([], {})
        self._counts_bytes = keeps_text and (stages.decoder or {}).get("type") == "ByteLevel"

    def cut_at_reasoning(self, message: dict[str, Any]) -> list[str] | None:
        """Return an answer's text with its special reasoning markers at the odd indices, if any."""
        if not self._reasoning_markers or message["role"] != "assistant":
            return None
        pieces = self._reasoning_markers.split(message.get("content", ""))
        return pieces if len(pieces) > 1 else None

    def spelled_in(self, data: str) -> str | None:
        """Return the first control token whose spelling occurs in a JSON text, if any."""
        return match[0] if (match := self._in_json.search(data)) else None

    def escape_for(self, data: str) -> str:
        """Return an escape character that does not occur in a JSON text."""
        if ALIAS in data or not (free := [letter for letter in _ESCAPES if letter not in data]):
            raise FaultError("tokenization", "not_encodable", "it holds the reserved U+FDD0")
        return free[0]

    def escaped(self, value: Any, escape: str) -> Any:
        """Return a JSON value with the escape character inside each control token's spelling."""
        if isinstance(value, str):
            # Spellings may overlap, so that breaking one leaves another.
            while (match := self._spellings.search(value)) and len(match[0]) > 1:
                value = self._spellings.sub(lambda hit: hit[0][0] + escape + hit[0][1:], value)
            return value
        if isinstance(value, dict):
            return {self.escaped(k, escape): self.escaped(v, escape) for k, v in value.items()}
        return [self.escaped(item, escape) for item in value] if isinstance(value, list) else value

    def aliased(self, text: str, escape: str) -> str:
        """Replace a rendering's control tokens with aliases, and restore the data's spellings."""
        text = self._spellings.sub(lambda match: self.alias(self._special[match[0]]), text)
        return text.replace(escape, "").replace(json.dumps(escape)[1:-1], "")

    def alias(self, token: int | None) -> str:
        return "" if token is None else f"{ALIAS}{token}{ALIAS}"

    def spelled(self, text: str) -> str:
        return _ALIASES.sub(lambda match: str(self._added[int(match[1])].content), text)

    def require_text(self, text: str) -> None:
        """Raise if plain text would get a control token's id even though aliases are used."""
        ids = self._with_aliases[0].encode(text, add_special_tokens=False).ids
        if not set(ids).isdisjoint(engines.reference(self._tokenizer).control_ids):
            problem = "the text spells a control token that this tokenizer cannot keep as text"
            raise FaultError("tokenization", "not_encodable", problem)

    @cached_property
    def _with_aliases(self) -> tuple[Any, Numbers]:
        """Return a tokenizer that reads aliases, and the true id for each of its ids."""
        import tokenizers

        model: Any = tokenizers.Tokenizer.from_buffer(self._tokenizer.definition())
        model.encode_special_tokens, model.post_processor = True, None
        special = {self.alias(id): id for id in self._special.values()}
        model.add_tokens(
            [
                tokenizers.AddedToken(
                    alias, lstrip=token.lstrip, rstrip=token.rstrip, normalized=token.normalized
                )
                for alias, id in special.items()
                for token in [self._added[id]]
            ]
        )
        ids = np.arange(max(model.get_vocab().values()) + 1)
        ids[list(map(model.token_to_id, special))] = list(special.values())
        return model, ids

    @cached_property
    def _byte_lengths(self) -> Numbers:
        """Return each token's size in bytes. A byte-level token has one character per byte."""
        vocabulary = self._model.get_vocab()
        lengths = np.zeros(self._tokenizer.vocabulary.size, np.int64)
        lengths[list(vocabulary.values())] = list(map(len, vocabulary))
        lengths[list(self._added)] = [len(token.encode()) for token in self.added]
        return lengths

    def encode(self, rows: Sequence[Row], lines: Sequence[int], first: bool) -> list[EncodedRow]:
        parts = [[str(part.pieces[0]) for part in row] for row in rows]
        texts = list(map("".join, parts))
        quick = [n for n, text in enumerate(texts) if self._may_count_bytes(text)]
        given = [texts[n] for n in quick], [lines[n] for n in quick]
        encoded, done = encode_checked(self._tokenizer, *given, first), {}
        for place, n in enumerate(quick):
            ids, sizes = encoded.of(place), [_utf8_length(part) for part in parts[n]]
            ends = (lengths := self._byte_lengths[ids]).cumsum()
            # A vocabulary that lacks a byte, or a token that swallows spaces, breaks the sum.
            if len(ids) and ends[-1] == sum(sizes):
                done[n] = _masked(ids, ends - lengths, ends, rows[n], sizes)
        return [done.get(n) or self._by_offsets(row, parts[n]) for n, row in enumerate(rows)]

    def _may_count_bytes(self, text: str) -> bool:
        if text.isascii() or not self._counts_bytes:
            return self._counts_bytes
        return ALIAS not in text and (not self._composes or unicodedata.is_normalized("NFC", text))

    def _by_offsets(self, row: Row, parts: list[str]) -> EncodedRow:
        text = "".join(parts)
        model, true_ids = self._with_aliases if ALIAS in text else (self._model, None)
        encoding = model.encode(text, add_special_tokens=False)
        ids, offsets = np.array(encoding.ids, np.int64), np.array(encoding.offsets).reshape(-1, 2)
        ids = ids if true_ids is None else true_ids[ids]
        return _masked(ids, offsets[:, 0], offsets[:, 1], row, list(map(len, parts)))


def _utf8_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _masked(
    ids: NDArray[Any], starts: Numbers, ends: Numbers, row: Row, sizes: list[int]
) -> EncodedRow:
    """Return the ids with a mask that trains each token that overlaps a trained part."""
    mask = np.zeros(len(ids), np.uint8)
    for part, size, end in zip(row, sizes, accumulate(sizes), strict=True):
        if part.trained:
            mask[ends.searchsorted(end - size, "right") : starts.searchsorted(end)] = 1
    return EncodedRow(ids.astype("<i4").tobytes(), mask.tobytes())
