"""The interface that Mistral's built-in template and a model's Jinja template share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from dataprep_assets.errors import SettingsError
from dataprep_assets.tokens.pieces import Piece


class NoTemplateError(SettingsError):
    """A tokenizer has no chat template."""


class RowPart(msgspec.Struct, frozen=True):
    pieces: list[Piece]
    trained: bool


Row = list[RowPart]
"""One sample for a trainer."""


@dataclass
class LaidOut:
    """A conversation after a template has been applied to it, and before it is tokenized."""

    rows: list[Row]
    """The last row is the longest. Other rows train the answers that are rewritten in it."""
    messages: list[dict[str, Any]] = field(default_factory=list)
    """The messages as transformers takes them."""
    tools: list[Any] | None = None
    warnings: dict[str, str] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    """The template variables that the set and the record give."""
    prefix_rows: list[Row] = field(default_factory=list)
    """The shorter samples that mistral-finetune adds, and that its validator does not count."""
    prefixes: list[tuple[Row, int]] = field(default_factory=list)
    """For a training plan: each part of those samples, with the number of times that it occurs."""


class EncodedRow(msgspec.Struct, frozen=True):
    ids: bytes
    """Little-endian int32."""
    mask: bytes
    """A byte for each id: 1 if it is trained."""


class Template(Protocol):
    @property
    def is_mistral(self) -> bool:
        """Return whether mistral-finetune's rules apply."""

    @property
    def notes(self) -> Sequence[str]: ...

    def check(self, record: dict[str, Any]) -> None:
        """Raise FaultError if a record breaks a rule."""

    def lay_out(self, record: dict[str, Any], with_prefixes: bool = False) -> LaidOut:
        """Check a conversation, and return its rows. This raises FaultError."""

    def document(self, text: str) -> Row: ...

    def reads(self, key: str) -> bool:
        """Return whether the template may use a key that dataprep itself gives no meaning."""

    def encode(self, rows: Sequence[Row], lines: Sequence[int], first: bool) -> list[EncodedRow]:
        """Encode a block's rows. `lines` has each row's line, and `first` marks a first block."""

    def spelled(self, piece: Piece) -> str: ...
