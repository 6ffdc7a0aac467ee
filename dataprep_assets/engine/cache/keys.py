"""Makes cache keys from named values."""

from collections.abc import Mapping
from typing import Any

import orjson

from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.released_keys import RELEASED
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import Format

NamedValues = Mapping[str, Any]
"""Plain JSON values, under the names that `status` shows when they change.

A name that starts with an underscore is not shown.
"""


def settings_digest(kind: Kind, settings: NamedValues) -> str:
    """Return a hash of a step's settings.

    A setting that is None is left out, so a new setting changes no key until someone uses it.
    """
    # This raises for a dataclass, whose next field would silently change every key.
    orjson.dumps(settings, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    rest = dict(settings)
    released = RELEASED[kind.name](rest.pop) if kind.name in RELEASED else kind.name
    rest = {name: value for name, value in rest.items() if value is not None}
    return fingerprint(released, rest) if rest else released


def format_values(of: Format) -> NamedValues:
    """Return what a key needs of a file's format. A later value counts only where it is set."""
    released = {"container": of.container, "compression": of.compression, "lines": of.lines}
    names = ("json_layout", "json_field", "encoding", "csv_separator", "csv_quotes", "extractor")
    # Version 0.2 misread such files, and stored that under the key without this.
    released |= {"utf-32": True} if str(of.encoding).startswith("utf-32") else {}
    return released | {name: value for name in names if (value := getattr(of, name)) is not None}


def partition_hash(partition: str) -> str:
    """Return the first half of the key of an entry that belongs to one partition."""
    return fingerprint(partition)[:16]
