"""The results that the entropy assets keep in their receipts. Nothing here imports torch."""

from dataclasses import dataclass

from dataprep_assets.entropy.patches import PatchRule
from dataprep_assets.entropy.shape import Precision

BIN_NATS = 0.5
BINS = 12


@dataclass(frozen=True)
class PreparedModel:
    digest: str
    parameters: int
    rule: PatchRule
    mean_patch_size: float
    bits_per_byte: float | None
    """The loss on held-out text, or None for a model that we did not train."""
    sample: str
    precision: Precision = "auto"
    """What `precision: auto` stands for in every file. If "auto", each worker decides."""


@dataclass
class ScoredFile:
    documents: int
    tokens: int
    patches: int
    threshold: float
    histogram: list[int]
    sample: str
    device: str
