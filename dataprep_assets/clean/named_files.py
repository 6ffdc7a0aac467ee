"""Looks up the model files and block lists that a corpus's `clean` settings name."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dataprep_assets.corpus.listing.names import suffix_and_compression
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate


@dataclass(frozen=True)
class NamedFile:
    """A file with the hash of its content. Workers cache what they load from it by that hash."""

    setting: str
    digest: str
    file: InputFile = field(compare=False)

    def __str__(self) -> str:
        return f"{self.setting}: {self.file.location.shown()}"


def list_named(setting: str, paths: Sequence[str], base: str) -> Listing:
    """Look up a setting's files. A list may be compressed, and a model is read as it is."""
    files = []
    for path in paths:
        location = locate(path, base)
        try:
            stat = location.stat_for_download()
        except (DataprepError, OSError) as error:
            raise DataprepError(f"{setting}: {explain(error)}") from None
        if not stat or stat.is_broken_link:
            hint = "" if "://" in path else " A file on the hub is written hf://OWNER/NAME/FILE."
            raise DataprepError(f"{setting}: {location.shown()} is no file.{hint}")
        kind = Format("lines", suffix_and_compression(location.name)[1])
        files.append(InputFile(path, location, stat, kind))
    return Listing(files)
