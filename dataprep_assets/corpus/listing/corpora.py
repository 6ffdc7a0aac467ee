"""Lists a corpus's files from its settings: its patterns or preset, and `file_fraction`."""

from dataclasses import replace

import xxhash

from dataprep_assets.corpus.listing.bundles import bundled
from dataprep_assets.corpus.listing.choice import FormatChoice
from dataprep_assets.corpus.listing.exclusion import Exclusion
from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.corpus.listing.presets import list_preset
from dataprep_assets.project.corpora import CorpusSettings
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.location import Location


def list_corpus(name: str, settings: CorpusSettings, base: str, output: Location) -> Listing:
    if settings.files:
        choice = FormatChoice(settings, f"corpora.{name}")
        listing = list_inputs(settings.files, base, output, settings.exclude, choice)
        listing = _with_json_settings(listing, settings)
    else:
        listing = Exclusion(settings.exclude, base).applied_to(list_preset(settings, base))
    return bundled(_fraction_of(listing, settings))


def _fraction_of(listing: Listing, settings: CorpusSettings) -> Listing:
    count = max(1, round(settings.file_fraction * len(listing.files)))
    if count == len(listing.files):
        return listing
    # Files are ranked by a hash of their key, so a larger fraction keeps the files of a smaller
    # fraction, and a new file displaces at most one other.
    keys = [file.key for file in listing.files]
    keys.sort(key=lambda key: xxhash.xxh3_64_intdigest(key.encode(), settings.seed))
    taken = set(keys[:count])
    return replace(
        listing,
        files=[file for file in listing.files if file.key in taken],
        notes=[*listing.notes, f"file_fraction takes {count:,} of {len(keys):,} files"],
    )


def _with_json_settings(listing: Listing, settings: CorpusSettings) -> Listing:
    """Put the settings for `.json` files in those files' formats, where every reader finds them."""
    layout, field = settings.json_layout, settings.json_field
    if not layout and not field:
        return listing
    files = [
        replace(file, format=replace(file.format, json_layout=layout, json_field=field))
        if file.format.container == "json" and not file.format.lines
        else file
        for file in listing.files
    ]
    if files != listing.files:
        return replace(listing, files=files)
    unused = f"{'json_layout' if layout else 'json_field'} is not used: it is only for .json files"
    return replace(listing, notes=[*listing.notes, unused])


def has_pages(settings: CorpusSettings) -> bool:
    """Return whether a corpus's text is extracted from web pages, going by its settings alone."""
    choice, names = FormatChoice(settings, ""), (p.rpartition("/")[2] for p in settings.files or ())
    return any(choice.kind_for(name) in ("warc", "html") for name in names)
