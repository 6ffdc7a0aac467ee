"""Tells which indexes of the first release are sound. It lost samples with dots in their names.

Manifests name indexes by their cache keys, and saved loader states name manifests. So a sound
index keeps its key, and every other index gets a key that the first release never used. An empty
file under that key records that the tar's headers were read, and that the old index stands.
"""

from dataprep_assets.corpus.formats.image_records import has_dotted_samples
from dataprep_assets.corpus.formats.tar_members import scan
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile

STANDS = "stands"
"""The suffix of the empty file."""


def current_key(released_key: str) -> str:
    return fingerprint(released_key, "dotted samples")


def lost_samples(tar: InputFile) -> bool:
    """Return whether the first release grouped a tar's members wrongly, going by the headers."""
    with tar.open() as stream:
        members = scan(stream).members
    return has_dotted_samples(members)
