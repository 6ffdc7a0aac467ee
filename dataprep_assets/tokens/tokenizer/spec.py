"""A resolved tokenizer: all that a worker needs to load it, and all that its ids depend on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import xxhash

from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.location import Location

TokenizerKind = Literal["tokenizers", "sentencepiece", "tekken"]


@dataclass(frozen=True)
class Vocabulary:
    kind: TokenizerKind
    fingerprint: str
    size: int
    """The largest token id plus one."""
    bos: int | None
    eos: int
    pad: int | None

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger]:
        return np.dtype("<u2" if self.size <= 1 << 16 else "<u4")


@dataclass(frozen=True)
class Tokenizer:
    vocabulary: Vocabulary
    file: Location
    fast: bool
    """Whether a faster engine may be used instead of the reference library."""
    control_tokens: str = field(default="", compare=False)
    """The spellings and ids of BOS, end-of-text and pad, as a build's summary shows them."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What the user should know, such as where the tokenizer's files disagree."""
    commit: str | None = field(default=None, compare=False)
    """The revision on the hub that it came from, if that is known."""
    reads_control_tokens: bool = False
    """Whether a control token's spelling becomes its id, as it must in a rendered chat template."""
    markers: Mapping[str, int] = field(default_factory=dict, compare=False)
    """The ids of the markers for `repository` and `fim` that it has, if they were asked for."""

    def definition(self) -> bytes:
        data = self.file.read()
        if xxhash.xxh3_128_hexdigest(data) != self.vocabulary.fingerprint:
            raise DamagedError(self.file.url, "its content is not what its name says")
        return data
