"""What Mistral's own template and a model's Jinja template have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from dataprep_assets.errors import SettingsError

Piece = int | str
"""A control token's id, or a text."""


class NoTemplateError(SettingsError):
    """A tokenizer has no chat template."""


class Part(msgspec.Struct, frozen=True):
    pieces: list[Piece]
    trained: bool


Row = list[Part]
"""One sample for a trainer."""


@dataclass
class LaidOut:
    rows: list[Row]
    """The last is the longest. Any others train answers that the template rewrites there."""
    messages: list[dict[str, Any]] = field(default_factory=list)
    """The messages as transformers takes them."""
    tools: list[Any] | None = None
    warnings: dict[str, str] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    """What the set and the record give the template besides."""
    prefix_rows: list[Row] = field(default_factory=list)
    """The shorter samples that mistral-finetune adds, and that its validator does not count."""
    prefixes: list[tuple[Row, int]] = field(default_factory=list)
    """The parts of all the samples that it adds, each with its count, for a plan."""


class Encoded(msgspec.Struct, frozen=True):
    ids: bytes
    """Little-endian int32."""
    mask: bytes
    """A byte for each id: 1 if it is trained."""


class Template(Protocol):
    @property
    def is_mistrals(self) -> bool:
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

    def encode(self, rows: Sequence[Row], lines: Sequence[int], first: bool) -> list[Encoded]:
        """Encode a block's rows, given each one's line, and whether the block is a file's first."""

    def spelled(self, piece: Piece) -> str: ...
