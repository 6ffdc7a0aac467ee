"""Tokenizes one input file into a token file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.engine.cache.entries import Reject
from dataprep_assets.tokens.code_layout import MEMBER, MEMBERS, CodeLayout
from dataprep_assets.tokens.engines import exactness
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.engines.libraries import Encoded, Ids
from dataprep_assets.tokens.pieces import Piece, encode_texts
from dataprep_assets.tokens.token_file import DOCUMENT, TokenBatch, write_token_file
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

SAMPLE_TOKENS = 200


@dataclass(frozen=True)
class TokenizedFile:
    digest: str
    documents: int
    tokens: int
    empty: int
    text_bytes: int
    absent: dict[str, int]
    """For each text field, the number of documents that lacked it but had other text fields."""
    lengths: dict[int, int]
    """The number of documents of each length in tokens, rounded down to a power of two."""
    sample: str
    engine: str


@dataclass(frozen=True)
class _Tokenized:
    documents: TokenBatch
    text_bytes: int
    empty: int
    absent: Counter[str]
    members: bytes
    """A MEMBER row for each document, if the corpus has repositories."""
    fields: set[str]


@dataclass(frozen=True)
class TokenizeJob:
    tokenizer: Tokenizer
    rule: TextRule
    code: CodeLayout | None = None

    @property
    def reading(self) -> Reading:
        return replace(
            reading_of(self.rule, ID_FIELD), optional=self.code.checked_fields if self.code else ()
        )

    def convert(self, block: Block, first: bool) -> _Tokenized:
        with_empty = documents_of(block, self.rule)
        documents = [document for document in with_empty if document.text]
        empty = len(with_empty) - len(documents)
        encoded, members, rejected = self._encode(documents, first)
        if rejected:
            reason = "the text spells a control token that this tokenizer cannot keep as text"
            block.rejects += [Reject(documents[index].line, reason) for index in rejected]
            documents = [doc for index, doc in enumerate(documents) if index not in rejected]
            encoded, members, _ = self._encode(documents, first)
        text_bytes = sum(len(document.utf8) for document in documents)
        absent = Counter(name for document in with_empty for name in document.absent_fields)
        fields = self.code.fields_in(with_empty) if self.code else set()
        return _Tokenized(
            self._batch(documents, encoded), text_bytes, empty, absent, members, fields
        )

    def _encode(self, documents: list[Document], first: bool) -> tuple[Encoded, bytes, set[int]]:
        """Return the ids, the MEMBER rows, and the documents that got a control token's id."""
        control_ids = engines.reference(self.tokenizer).control_ids
        if not self.code:
            texts, lines = [doc.text for doc in documents], [doc.line for doc in documents]
            encoded = exactness.encode_checked(self.tokenizer, texts, lines, first)
            return encoded, b"", _texts_with(encoded, control_ids)
        markers, transform = self.tokenizer.markers, self.rule.transform
        files = [self.code.lay_out(document, markers, transform) for document in documents]
        # A file with no marker starts a document, and so gets any space that the tokenizer adds.
        plain, marked = dict[str, int](), dict[str, int]()
        for document, file in zip(documents, files, strict=True):
            own = (piece for piece in file.pieces if isinstance(piece, str))
            (marked if file.markers else plain).update(dict.fromkeys(own, document.line))
        alone = encode_texts(self.tokenizer, plain, first)
        ids: dict[Piece, Ids] = {id: np.array([id], np.uint32) for id in markers.values()}
        ids |= encode_texts(self.tokenizer, marked, first, exactly=True).items()
        each = [
            np.concatenate([ids[piece] for piece in file.pieces])
            if file.markers
            else alone[doc.text]
            for doc, file in zip(documents, files, strict=True)
        ]
        encoded, bos = engines.joined(each), self.tokenizer.vocabulary.bos is not None
        rows = [(f.repository, f.path, bos + sum(len(ids[p]) for p in f.head)) for f in files]
        rejected = _texts_with(encoded, control_ids, [file.markers for file in files])
        return encoded, np.array(rows, MEMBER).tobytes(), rejected

    def _batch(self, documents: list[Document], encoded: Encoded) -> TokenBatch:
        """Add BOS and end-of-text to each document's ids, and make its row of the table."""
        vocabulary = self.tokenizer.vocabulary
        if encoded.ids.max(initial=0) >= vocabulary.size:
            raise ValueError(f"the tokenizer gave an id beyond its {vocabulary.size} tokens")
        extra = 1 if vocabulary.bos is None else 2
        bounds = encoded.offsets + extra * np.arange(len(encoded.offsets))
        ids = np.empty(bounds[-1], vocabulary.dtype)
        is_text = np.ones(len(ids), np.bool_)
        for places, token in ((bounds[:-1], vocabulary.bos), (bounds[1:] - 1, vocabulary.eos)):
            if token is not None:
                ids[places], is_text[places] = token, False
        ids[is_text] = encoded.ids.astype(ids.dtype, copy=False)
        record_ids = [document.id.encode() for document in documents]
        hashes = b"".join([xxhash.xxh3_128_digest(document.utf8) for document in documents])
        table = np.empty(len(documents), DOCUMENT)
        table["end"] = bounds[1:]
        table["line"] = [document.line for document in documents]
        table["id_end"] = np.cumsum(list(map(len, record_ids)))
        table["text_hash"] = np.frombuffer(hashes, "V16")
        return TokenBatch(ids, table, b"".join(record_ids))

    def write(self, converted: Iterator[_Tokenized], output: Output) -> TokenizedFile:
        absent: Counter[str] = Counter()
        lengths = np.zeros(64, np.int64)
        sample: list[int] = []
        empty = text_bytes = 0
        fields = set[str]()
        has_members = self.code and self.code.repository

        def tallied() -> Iterator[TokenBatch]:
            nonlocal empty, text_bytes
            for block in converted:
                sizes = np.diff(block.documents.table["end"].astype(np.int64), prepend=0)
                lengths[:] += np.bincount(np.log2(sizes).astype(np.int64), minlength=64)
                if len(sizes) and not sample:
                    sample.extend(block.documents.ids[: min(sizes[0], SAMPLE_TOKENS)].tolist())
                absent.update(block.absent)
                empty += block.empty
                text_bytes += block.text_bytes
                if members:
                    members.write(block.members)
                fields.update(block.fields)
                yield block.documents

        width = self.tokenizer.vocabulary.dtype.itemsize
        with output(MEMBERS).create() if has_members else nullcontext() as members:
            written = write_token_file(output("tokens"), width, tallied())
        if self.code and written.documents:
            self.code.require_fields(fields)
        return TokenizedFile(
            digest=written.digest,
            documents=written.documents,
            tokens=written.tokens,
            empty=empty,
            text_bytes=text_bytes,
            absent=dict(absent),
            lengths={1 << power: count for power, count in enumerate(lengths.tolist()) if count},
            sample=engines.reference(self.tokenizer).decode(sample),
            engine=exactness.engine_name(self.tokenizer),
        )


def _texts_with(encoded: Encoded, tokens: Sequence[int], allowed: Sequence[int] = ()) -> set[int]:
    """Return the indices of the texts that hold any of these tokens, or more than `allowed`."""
    if not tokens:
        return set()
    # Control tokens lie close together, so a range test spares nearly all ids the lookup.
    near = np.flatnonzero(encoded.ids - np.uint32(min(tokens)) <= max(tokens) - min(tokens))
    places = near[np.isin(encoded.ids[near], tokens)]
    counts = np.diff(places.searchsorted(encoded.offsets))
    return set(np.flatnonzero(counts > np.array(allowed or 0)).tolist())
