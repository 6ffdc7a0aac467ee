"""Links the token files of web pages that version 0.2 made to those that will replace them.

The pages are read again, and give other text. With the link, `after` still knows which pages a
build of that version has used.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from msgspec import structs

from dataprep_assets.clean.rewrite.rewriter import CORRECTIONS
from dataprep_assets.corpus.pages.extract import REVISION
from dataprep_assets.engine.cache.keys import settings_digest
from dataprep_assets.engine.model.aliases import Aliases
from dataprep_assets.engine.model.step import Task
from dataprep_assets.migrate.keys import old_digest, old_file_key
from dataprep_assets.migrate.old_cache import OldCache
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.step import Tokens


def link_pages(step: Tokens, tasks: Iterable[Task], old: OldCache, aliases: Aliases) -> None:
    """Note the hash of each old token file of pages under the keys of its replacements."""
    settings = step.settings([])
    digest = settings_digest(step.kind.name, settings)
    digest_before = old_digest(step.kind.name, {**settings, CORRECTIONS: None})
    old_extractor = cache(_old_extractor)
    for task in tasks:
        if not task.file or not task.file.format.extractor:
            continue
        extractor = old_extractor(task.file.format.extractor)
        file, content_hash = _with_extractor(task.file, extractor), task.inputs[0].data_version
        old_key = old_file_key(digest_before, file, content_hash, step.uses_file_name)
        if result := old.result(old_key):
            # The user may go back to the old default after the upgrade.
            as_before = _with_extractor(task.file, f"{extractor}, revision {REVISION}")
            for key in (task.cache.key, step.key_of(structs.replace(task, file=as_before), digest)):
                aliases.token_files[key] = result.receipt.result_as(TokenizedFile).digest


def _old_extractor(todays: str) -> str:
    """Return how version 0.2 named the extractor in its keys. Its default was resiliparse."""
    library = "trafilatura" if todays.startswith("trafilatura") else "resiliparse"
    return f"{library} {version(library)}"


def _with_extractor(file: InputFile, extractor: str) -> InputFile:
    return replace(file, format=replace(file.format, extractor=extractor))
