"""The libraries that turn text into ids: each kind's reference, and fastokens.

Every engine encodes text alone, without BOS or end-of-text, and keeps a spelled-out control
token as text unless the tokenizer `reads_control_tokens`.
"""

import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.tokens.tokenizer.spec import Tokenizer

Ids = NDArray[np.unsignedinteger]


@dataclass(frozen=True)
class Encoded:
    """The ids of several texts. Text i has the ids from offsets[i] up to offsets[i + 1]."""

    ids: Ids
    offsets: NDArray[np.int64]

    def of(self, index: int) -> Ids:
        return self.ids[self.offsets[index] : self.offsets[index + 1]]


def joined(sequences: Sequence[Ids]) -> Encoded:
    return Encoded(
        np.concatenate([np.zeros(0, np.uint32), *sequences]), np.cumsum([0, *map(len, sequences)])
    )


Encode = Callable[[list[str]], Encoded]


def with_reference(
    encoded: Encoded, texts: list[str], indices: Collection[int], reference: Encode
) -> Encoded:
    """Return `encoded`, with the texts at the given indices encoded again by the reference."""
    if not indices:
        return encoded
    order, (ids, offsets) = sorted(indices), (encoded.ids, encoded.offsets)
    again, lengths = reference([texts[n] for n in order]), np.diff(offsets)
    lengths[order] = np.diff(again.offsets)
    parts, done = [], 0
    for place, n in enumerate(order):
        parts += [ids[done : offsets[n]], again.of(place)]
        done = offsets[n + 1]
    return Encoded(np.concatenate([*parts, ids[done:]]), np.concatenate([[0], lengths.cumsum()]))


@dataclass(frozen=True)
class Reference:
    encode: Encode
    decode: Callable[[list[int]], str]
    control_ids: Sequence[int] = ()
    """Ids that text must never produce, where the library cannot promise that."""
    spellings: Sequence[str] = ()
    """The spellings of tokens that are handled outside the model, where engines tend to differ."""
    model: Any = None
    """The `tokenizers.Tokenizer`, if that library is the reference."""


@lru_cache(maxsize=3)
def reference(tokenizer: Tokenizer) -> Reference:
    if tokenizer.vocabulary.kind == "tokenizers":
        return _tokenizers(tokenizer.definition(), tokenizer.reads_control_tokens)
    loaders = {"sentencepiece": _sentencepiece, "tekken": _tekken}
    return loaders[tokenizer.vocabulary.kind](tokenizer.definition())


def _one_by_one(encode: Callable[[str], Iterable[int]]) -> Encode:
    return lambda texts: joined([np.array(encode(text), np.uint32) for text in texts])


def _tokenizers(data: bytes, reads_control_tokens: bool) -> Reference:
    import tokenizers

    model: Any = tokenizers.Tokenizer.from_buffer(data)
    model.encode_special_tokens = not reads_control_tokens
    # The post-processor adds no token here, and might trim the offsets of tokens.
    model.post_processor = None
    added = model.get_added_tokens_decoder()
    options = msgspec.json.decode(data, type=_TokenizerJson).model
    unknown = model.token_to_id(options.unk_token) if options.unk_token else options.unk_id
    return Reference(
        _one_by_one(lambda text: model.encode_batch_fast([text], add_special_tokens=False)[0].ids),
        lambda ids: model.decode(ids, skip_special_tokens=False),
        # A Unigram or word-level model finds "</s>" in its own vocabulary, whatever we ask.
        [index for index, token in added.items() if token.special and index != unknown],
        [token.content for token in added.values()],
        model,
    )


class _ModelOptions(msgspec.Struct):
    unk_token: str | None = None
    unk_id: int | None = None
    byte_fallback: bool | None = None


class _TokenizerJson(msgspec.Struct):
    model: _ModelOptions


def _sentencepiece(data: bytes) -> Reference:
    from sentencepiece import SentencePieceProcessor

    model = SentencePieceProcessor(model_proto=data)
    return Reference(_one_by_one(model.encode), model.decode)


def _tekken(data: bytes) -> Reference:
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        file.write(data)
        file.flush()
        model = Tekkenizer.from_file(file.name)
    return Reference(
        _one_by_one(lambda text: model.encode(text, bos=False, eos=False)),
        model.decode,
        spellings=["<s>", "</s>", "[INST]"],
    )


def fastokens_engine(tokenizer: Tokenizer, **changed: Any) -> Encode:
    """Return a fastokens encoder, or raise ValueError if it does not support the tokenizer.

    `changed` replaces sections of a tokenizer.json.
    """
    import fastokens

    shift = 0
    if tokenizer.vocabulary.kind == "tekken":
        tekken = msgspec.json.decode(tokenizer.definition(), type=_TekkenJson)
        # Mistral's ids are the BPE ranks, moved up to make room for the control tokens.
        shift = tekken.config.default_num_special_tokens
        with tempfile.NamedTemporaryFile("w") as ranks:
            used = tekken.vocab[: tokenizer.vocabulary.size - shift]
            ranks.writelines(f"{token.token_bytes} {token.rank}\n" for token in used)
            ranks.flush()
            model = fastokens.Tokenizer.from_tiktoken(ranks.name, tekken.config.pattern, {})
    else:
        model = fastokens.Tokenizer.from_json_str(_for_fastokens(tokenizer.definition(), changed))

    def encode(texts: list[str]) -> Encoded:
        encoded = encode_flat(model, texts, tokenizer.reads_control_tokens)
        return Encoded(encoded.ids + np.uint32(shift), encoded.offsets) if shift else encoded

    return encode


def _for_fastokens(data: bytes, changed: dict[str, Any]) -> str:
    """Return a tokenizer.json that fastokens can load, with some of its sections changed."""
    sections: dict[str, Any] = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    # These change no id of a text, and fastokens does not know RoBERTa's.
    sections |= {"post_processor": None, "decoder": None}
    return msgspec.json.encode(sections | changed).decode()


def split_by(words: str) -> dict[str, Any]:
    """Return a pre-tokenizer that cuts text into a pattern's matches, and spells their bytes."""
    split = {"type": "Split", "pattern": {"Regex": words}, "behavior": "Isolated", "invert": False}
    as_bytes = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    return {"type": "Sequence", "pretokenizers": [split, as_bytes]}


def has_byte_fallback(data: bytes) -> bool:
    """Return whether a tokenizer.json's model works on characters, and falls back to bytes."""
    return bool(msgspec.json.decode(data, type=_TokenizerJson).model.byte_fallback)


def encode_flat(model: Any, texts: list[str], reads_control_tokens: bool = False) -> Encoded:
    ids, offsets = model.encode_batch_flat(texts, False, not reads_control_tokens)
    return Encoded(np.frombuffer(ids, "<u4"), np.frombuffer(offsets, "<i8"))


class _TekkenToken(msgspec.Struct):
    rank: int
    token_bytes: str


class _TekkenConfig(msgspec.Struct):
    pattern: str
    default_num_special_tokens: int


class _TekkenJson(msgspec.Struct):
    config: _TekkenConfig
    vocab: list[_TekkenToken]
