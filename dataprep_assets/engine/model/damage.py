"""What reading stored files back has found, and the notes that remember it until it is mended.

Planning looks only at names and sizes. Without these notes it would call such a file sound.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DamagedError
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class _Note:
    problems: dict[str, str]


def _note_file(layout: Layout, folder: Location) -> Location:
    return layout.damage / f"{fingerprint(folder.url.removeprefix(layout.root.url))}.json"


def note_damage(layout: Layout, folder: Location, problems: Mapping[str, str]) -> None:
    """Record what is wrong with each of a folder's files, in place of what was known before."""
    if problems:
        stored.save(_note_file(layout, folder), _Note(dict(problems)))
    elif known_damage(layout, folder):
        _note_file(layout, folder).remove()


def known_damage(layout: Layout, folder: Location) -> Mapping[str, str]:
    """Return what was last found wrong in a folder, by the file's name."""
    try:
        return stored.load(_note_file(layout, folder), _Note).problems
    except FileNotFoundError:
        return {}
    except DamagedError:
        return {"a file": "the note that names it is damaged too"}


@dataclass(frozen=True)
class Findings:
    files: int = 0
    """How many files were read."""
    damaged: Sequence[DamagedError] = ()
    unchecked: list[str] = field(default_factory=list)
    """The steps that have tasks without a result for today's inputs and settings."""

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(self.files + other.files, [*self.damaged, *other.damaged])
