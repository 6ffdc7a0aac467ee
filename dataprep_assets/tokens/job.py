"""Tokenizes one input file into a token file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import xxhash

from dataprep_assets.corpus.jobs import Output, Reading
from dataprep_assets.corpus.records import BadRecordError, Block
from dataprep_assets.corpus.text import ID_FIELD, TextRule, record_id, utf8
from dataprep_assets.engine.cache import Reject
from dataprep_assets.tokens import engines, exactness
from dataprep_assets.tokens.engines import Encoded
from dataprep_assets.tokens.spec import Tokenizer
from dataprep_assets.tokens.token_file import DOCUMENT, Documents, write_token_file

SAMPLE_TOKENS = 200


@dataclass(frozen=True)
class TokenizedFile:
    digest: str
    documents: int
    tokens: int
    empty: int
    text_bytes: int
    absent: dict[str, int]
    """For each text field, the documents that had others but not this one."""
    lengths: dict[int, int]
    """Documents by their length in tokens, rounded down to a power of two."""
    sample: str
    engine: str


@dataclass
class _Texts:
    texts: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    hashes: list[bytes] = field(default_factory=list)
    record_ids: list[bytes] = field(default_factory=list)
    size: int = 0
    empty: int = 0
    absent: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class _Tokenized:
    documents: Documents
    text_bytes: int
    empty: int
    absent: Counter[str]


@dataclass(frozen=True)
class TokenizeJob:
    tokenizer: Tokenizer
    rule: TextRule

    @property
    def reading(self) -> Reading:
        return Reading([*self.rule.fields, ID_FIELD])

    def convert(self, block: Block, first: bool) -> _Tokenized:
        found = self._texts(block, set())
        encoded = exactness.encode_checked(self.tokenizer, found.texts, found.lines, first)
        control_ids = engines.reference(self.tokenizer).control_ids
        if spoiled := {found.lines[i] for i in _holding(encoded, control_ids)}:
            reason = "the text spells a control token that this tokenizer cannot keep as text"
            block.rejects += [Reject(line, reason) for line in spoiled]
            found = self._texts(block, {reject.line for reject in block.rejects})
            encoded = exactness.encode_checked(self.tokenizer, found.texts, found.lines, first)
        return _Tokenized(self._documents(found, encoded), found.size, found.empty, found.absent)

    def _texts(self, block: Block, skip: set[int]) -> _Texts:
        found = _Texts()
        for line, record in zip(block.lines, block.records, strict=True):
            if line in skip:
                continue
            try:
                text = self.rule.text(record, found.absent)
                data = utf8(text)
            except BadRecordError as error:
                block.reject(line, error)
                continue
            if not text:
                found.empty += 1
                continue
            found.texts.append(text)
            found.lines.append(line)
            found.hashes.append(xxhash.xxh3_128_digest(data))
            found.record_ids.append(record_id(record))
            found.size += len(data)
        return found

    def _documents(self, found: _Texts, encoded: Encoded) -> Documents:
        vocabulary = self.tokenizer.vocabulary
        if encoded.ids.max(initial=0) >= vocabulary.size:
            raise ValueError(f"the tokenizer gave an id beyond its {vocabulary.size} tokens")
        extra = 1 + (vocabulary.bos is not None)
        bounds = encoded.offsets + extra * np.arange(len(encoded.offsets))
        ids = np.empty(bounds[-1], vocabulary.dtype)
        is_text = np.ones(len(ids), np.bool_)
        for places, token in ((bounds[:-1], vocabulary.bos), (bounds[1:] - 1, vocabulary.eos)):
            if token is not None:
                ids[places], is_text[places] = token, False
        ids[is_text] = encoded.ids.astype(ids.dtype, copy=False)
        table = np.empty(len(found.texts), DOCUMENT)
        table["end"] = bounds[1:]
        table["line"] = found.lines
        table["id_end"] = np.cumsum(list(map(len, found.record_ids)))
        table["text_hash"] = np.frombuffer(b"".join(found.hashes), "V16")
        return Documents(ids, table, b"".join(found.record_ids))

    def write(self, converted: Iterator[_Tokenized], output: Output) -> TokenizedFile:
        absent: Counter[str] = Counter()
        lengths = np.zeros(64, np.int64)
        sample: list[int] = []
        empty = text_bytes = 0

        def tallied() -> Iterator[Documents]:
            nonlocal empty, text_bytes
            for block in converted:
                sizes = np.diff(block.documents.table["end"].astype(np.int64), prepend=0)
                lengths[:] += np.bincount(np.log2(sizes).astype(np.int64), minlength=64)
                if len(sizes) and not sample:
                    sample.extend(block.documents.ids[: min(sizes[0], SAMPLE_TOKENS)].tolist())
                absent.update(block.absent)
                empty += block.empty
                text_bytes += block.text_bytes
                yield block.documents

        width = self.tokenizer.vocabulary.dtype.itemsize
        written = write_token_file(output("tokens"), width, tallied())
        return TokenizedFile(
            digest=written.digest,
            documents=written.documents,
            tokens=written.tokens,
            empty=empty,
            text_bytes=text_bytes,
            absent=dict(absent),
            lengths={1 << power: count for power, count in enumerate(lengths.tolist()) if count},
            sample=engines.reference(self.tokenizer).decode(sample),
            engine="fastokens" if exactness.fast_engine(self.tokenizer) else "reference",
        )


def _holding(encoded: Encoded, tokens: Sequence[int]) -> list[int]:
    """Which texts hold any of these tokens."""
    if not tokens:
        return []
    # Control tokens lie close together, so a range test spares nearly all ids the lookup.
    near = np.flatnonzero(encoded.ids - np.uint32(min(tokens)) <= max(tokens) - min(tokens))
    places = near[np.isin(encoded.ids[near], tokens)]
    return list(np.searchsorted(encoded.offsets, places, side="right") - 1)
