"""Reads evaluation files into an index. Any fault in them is an error, or a leak could pass."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dataprep_assets.corpus.documents.text import DEFAULT_FIELDS, TextRule, texts_at
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.bundles import bundled
from dataprep_assets.corpus.listing.choice import FormatChoice
from dataprep_assets.corpus.listing.files import key_of, list_inputs
from dataprep_assets.corpus.listing.patterns import shared_folder
from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.decontaminate.item_runs import SHORTEST_LINE, EvaluationItem
from dataprep_assets.decontaminate.ngram_index import NgramIndex
from dataprep_assets.errors import RefusedError
from dataprep_assets.project.datasets import EvaluationSettings
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.storage.location import Location

_LOOKS_LIKE_DATA = re.compile(r"(?!\.|readme|licen[cs]e).*\.(csv|tsv|txt|xlsx?)(\.\w+)?", re.I)


@dataclass(frozen=True)
class Indexed:
    digest: str
    items: int
    too_short: int
    runs: int
    files: list[str]


def list_evaluations(
    sets: Sequence[EvaluationSettings], base: str, output: Location
) -> list[Listing]:
    """List each set's files. Keys start below the folder that all sets share."""
    listings = [
        list_inputs(
            config.files,
            base,
            output,
            config.exclude,
            FormatChoice(config, "decontaminate"),
            all_splits=True,
        )
        for config in sets
    ]
    for skipped in (file for listing in listings for file in listing.skipped):
        if _LOOKS_LIKE_DATA.fullmatch(skipped.name):
            raise RefusedError(
                f"{skipped.shown()} is among the evaluation files, and would not be read. Name it "
                "with a pattern of its own, such as *.csv, set read_as, or exclude it. A workbook "
                "must be saved as CSV."
            )
    # A file's name alone would be ambiguous, since many files are called test.jsonl.
    shared = shared_folder([file.location.parent for listing in listings for file in listing.files])

    def keyed(file: InputFile) -> InputFile:
        # Each text in a list is an item of its own, so no JSON object can be read in two ways.
        kind = replace(file.format, json_layout="document")
        return replace(file, key=key_of(file.location.url.removeprefix(shared), kind), format=kind)

    return [
        bundled(replace(listing, files=list(map(keyed, listing.files)))) for listing in listings
    ]


def index_evaluations(
    sets: Sequence[tuple[EvaluationSettings, Sequence[InputFile]]], target: Location
) -> Indexed:
    items = [item for settings, files in sets for file in files for item in _items(settings, file)]
    index = NgramIndex.of(items)
    if not (runs := len(index.runs) + len(index.lines)):
        raise RefusedError(
            "no evaluation item can be searched for. Each has fewer words than min_words and fewer "
            f"than {SHORTEST_LINE}, or is the text of many records. Name the field with the "
            "questions. In a script without spaces, a word is 2 to 4 letters."
        )
    keys = [file.key for _, files in sets for file in files]
    return Indexed(index.save(target), len(items), index.too_short, runs, keys)


def _items(settings: EvaluationSettings, file: InputFile) -> list[EvaluationItem]:
    """Return a file's items. Raise if it has none, or none in a field that the settings name."""
    try:
        items = list(_parse_items(settings, file))
        present = {item.field for item in items}
        unseen = [name for name in settings.text or () if name not in present]
        if unseen or not items:
            raise RefusedError(f'no record has any text in "{[*unseen, "text"][0]}".')
    except (RefusedError, BadRecordError) as error:
        raise RefusedError(f"{file.location.shown()}: {error}") from None
    return items


def _parse_items(settings: EvaluationSettings, file: InputFile) -> Iterator[EvaluationItem]:
    """Yield an item for each text field of each record, and for each text in a list."""
    rule = TextRule((settings.text,) if settings.text else DEFAULT_FIELDS)
    for block in read_blocks(file, Reading(rule.fields)):
        for reject in [*block.rejects, *(block.skipped if file.members else ())]:
            raise BadRecordError(f"{file.line_name(reject.line)}: {reject.reason}.")
        for line, record in zip(block.lines, block.records, strict=True):
            try:
                texts = [(name, text) for name in rule.fields for text in texts_at(record, name)]
                if not texts and not any(name in record for name in rule.fields):
                    raise rule.no_text_error(record)
            except BadRecordError as error:
                where = file.line_name(line)
                raise BadRecordError(f"{where}: {error}. Check decontaminate.text.") from None
            named, at = file.place_of(line)
            for name, text in texts:
                clean = text.encode(errors="replace").decode()
                yield EvaluationItem(named.key, at, name, clean, settings.words, settings.shortest)
