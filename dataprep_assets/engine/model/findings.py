"""What reading stored files back has found."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dataprep_assets.errors import DamagedError


@dataclass(frozen=True)
class Findings:
    files: int = 0
    """How many files were read."""
    damaged: Sequence[DamagedError] = ()
    unchecked: list[str] = field(default_factory=list)
    """The steps that have tasks without a result for today's inputs and settings."""

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(self.files + other.files, [*self.damaged, *other.damaged])
