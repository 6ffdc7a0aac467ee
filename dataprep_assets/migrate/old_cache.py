"""Reads the cache entries of versions 0.1 and 0.2, and gives them new keys.

Version 0.1 named a receipt `<key>.done-<records>-<rejected>.json`, and took no checksums. Version
0.2 added a receipt with checksums beside each one that it had checked.
"""

import re
from dataclasses import dataclass, replace

from dataprep_assets.engine.cache.entries import REJECTS, CacheDir, CacheEntry, Receipt
from dataprep_assets.errors import DamagedError
from dataprep_assets.migrate.keys import corrected_key
from dataprep_assets.storage import stored
from dataprep_assets.storage.location import Location

_FIRST_RECEIPT = re.compile(r"([0-9a-f]{32})\.done-\d+-\d+\.json")


@dataclass(frozen=True)
class OldResult:
    entry: CacheEntry
    receipt: Receipt
    first_receipt: Location | None
    """The receipt of version 0.1, if that version made the result."""

    @property
    def is_unchecked(self) -> bool:
        """Return whether version 0.2 never looked at it."""
        return not self.entry.done

    def with_checksums(self, known: dict[str, str] | None = None) -> Receipt:
        """Return the receipt with checksums. Raise if an output does not agree with its counts."""
        if not self.is_unchecked:
            return self.receipt
        if self.receipt.rejected:
            _require_lines(self.entry.file(REJECTS), self.receipt.rejected)
        receipt = replace(self.receipt, outputs=known or {})
        return self.entry.with_checksums(receipt, self.entry.outputs)

    def copy_to(self, key: str, receipt: Receipt) -> None:
        """Store the result under another key too. The receipt comes last, and commits that."""
        target = CacheDir(self.entry.folder).entry(key)
        for suffix in receipt.outputs:
            self.entry.file(suffix).link_to(target.file(suffix))
        target.save_receipt(receipt)

    def remove(self, keep_outputs: bool = False) -> None:
        """Remove the receipts first, so that what an interruption leaves is garbage for `gc`."""
        self.entry.clear("done-")
        if self.first_receipt:
            self.first_receipt.remove()
        if not keep_outputs:
            self.entry.clear()


class OldCache:
    """One listing of a kind's folder."""

    def __init__(self, cache_dir: CacheDir) -> None:
        self.entries = cache_dir.entries()
        names = filter(None, map(_FIRST_RECEIPT.fullmatch, cache_dir.folder.names()))
        self.first_receipts = {name[1]: cache_dir.folder / name[0] for name in names}
        self._cache_dir = cache_dir

    def __bool__(self) -> bool:
        return bool(self.entries or self.first_receipts)

    def has(self, key: str) -> bool:
        return key in self.entries and self.entries[key].done

    def result(self, key: str) -> OldResult | None:
        """Return the result under a key, unless there is none or it is known to be damaged."""
        entry = self.entries.get(key) or self._cache_dir.entry(key)
        first = self.first_receipts.get(key)
        try:
            if entry.is_cut or entry.damage() or not (entry.done or first):
                return None
            receipt = stored.load(first, Receipt) if first and not entry.done else entry.receipt()
        except (DamagedError, FileNotFoundError):
            return None
        return OldResult(entry, receipt, first)

    def latest_result(self, key: str) -> OldResult | None:
        """Return the result that version 0.2 corrected, or else the one under the key itself."""
        return self.result(corrected_key(key)) or self.result(key)


def _require_lines(file: Location, count: int) -> None:
    if (whole := stored.count_json_lines(file)) != count:
        raise DamagedError(file.url, f"it has {whole:,} lines, not {count:,}")
