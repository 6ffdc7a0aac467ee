"""The labelled cases of PII replacement. `pii_cases.txt` says how they are marked."""

import re
from pathlib import Path

_LINES = Path(__file__).with_suffix(".txt").read_text("utf-8").splitlines()
CASES = [line.replace("⏎", "\n") for line in _LINES if not line.startswith("## ")]
STAND_IN = (
    r"(?:(?:email|firstname\.lastname)\S{1,6}?example\.(?:com|org)|2001:db8::\d|22\.214\.171\.124"
    r"|126\.96\.36\.199|188\.8\.131\.52|184\.108\.40\.206|220\.127\.116\.11|18\.104\.22\.168)"
)


def unmarked(case):
    return re.sub("[⟦⟧]", "", case)


def has_address(case):
    return "⟦" in case


def is_right(case, result):
    """Return whether each marked part became a stand-in, and nothing else changed."""
    return bool(re.fullmatch(STAND_IN.join(map(re.escape, re.split("⟦.*?⟧", case))), result))
