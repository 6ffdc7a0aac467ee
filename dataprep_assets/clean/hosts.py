"""Loads the public suffix list, which distinguishes host names from other words with dots."""

from functools import cache
from typing import Any


@cache
def host_splitter() -> Any:
    from tldextract import TLDExtract

    # The package's own copy of the list, since a download would change with time.
    return TLDExtract(cache_dir=None, suffix_list_urls=())


@cache
def top_level_domains() -> frozenset[str]:
    return frozenset(suffix.rpartition(".")[2] for suffix in host_splitter().tlds)
