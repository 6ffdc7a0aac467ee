"""Makes cache keys from named values."""

from collections.abc import Mapping
from typing import Any

import orjson

from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import Format

NamedValues = Mapping[str, Any]
"""Plain JSON values, under the names that `status` shows when they change.

A name that starts with an underscore is not shown.
"""


def settings_digest(kind: str, settings: NamedValues) -> str:
    """Return a hash of the settings of a step of this kind.

    A setting that is None is left out, so a new setting changes no key until someone uses it.
    """
    # This raises for a dataclass, whose next field would silently change every key.
    orjson.dumps(settings, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    given = {name: value for name, value in settings.items() if value is not None}
    return fingerprint(kind, given) if given else kind


def format_values(of: Format) -> NamedValues:
    """Return what a key needs of a file's format. An option counts only where it is set."""
    basic = {"container": of.container, "compression": of.compression, "lines": of.lines}
    options = ("json_layout", "json_field", "encoding", "csv_separator", "csv_quotes", "extractor")
    return basic | {name: value for name in options if (value := getattr(of, name)) is not None}


def partition_hash(partition: str) -> str:
    """Return the first half of the key of an entry that belongs to one partition."""
    return fingerprint(partition)[:16]
