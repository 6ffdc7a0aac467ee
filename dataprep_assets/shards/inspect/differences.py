"""Shows where a dropped document differs from the copy that was kept."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher

from dataprep_assets.corpus.words import RANGES

_UNSPACED = "".join(f"{chr(first)}-{chr(last)}" for first, last, _ in RANGES)
_TERM = re.compile(rf"(?:[{_UNSPACED}]|[^\s{_UNSPACED}]+)\s*|\s+")
_COMPARED, _CONTEXT, _SHOWN = 3000, 6, 300


@dataclass(frozen=True)
class Difference:
    before: str
    kept: str
    dropped: str
    """What the dropped document has in place of `kept`."""
    after: str


def differences(kept: str, dropped: str) -> list[Difference]:
    """Compare two texts from where they first differ, for a few thousand words."""
    old, new = _TERM.findall(kept), _TERM.findall(dropped)
    pairs = enumerate(zip(old, new, strict=False))
    same = next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))
    start = max(0, same - _CONTEXT)
    is_cut = min(len(old), len(new)) > start + _COMPARED
    old, new = old[start : start + _COMPARED], new[start : start + _COMPARED]
    matcher = SequenceMatcher(None, [t.rstrip() for t in old], [t.rstrip() for t in new])
    found = list[Difference]()
    for group in matcher.get_grouped_opcodes(_CONTEXT // 2):
        changes = [change for change in group if change[0] != "equal"]
        (_, first, _, new_first, _), (_, _, stop, _, new_stop) = changes[0], changes[-1]
        if not (is_cut and stop == len(old) and found):
            before, after = old[max(0, first - _CONTEXT) : first], old[stop : stop + _CONTEXT]
            parts = before, old[first:stop], new[new_first:new_stop], after
            found.append(Difference(*(shortened("".join(part), _SHOWN) for part in parts)))
    return found


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]} …"
