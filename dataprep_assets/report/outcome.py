"""What a build's summary says of one asset."""

from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Outcome:
    """One asset's part of a build's summary.

    The outcomes of an entry's assets make one paragraph, headed by the last one's `what`.
    """

    what: str
    """What the user gets, in a few words."""
    where: Location | None = None
    details: Sequence[str] = ()
    """Further lines or tables, such as what was left out."""
    for_trainers: str = ""
