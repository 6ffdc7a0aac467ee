"""Looks a document's URL up in the user's lists."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import idna
import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.clean.hosts import host_splitter
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.corpus.documents.text import texts_at
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.records import TEXT_FIELD, BadRecordError
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.machine_cache import made_once

MISSING = "no URL"
_HASHES_VERSION = 4
_MAX_HOST_LABELS = 127
_NOT_ALPHANUMERIC = re.compile("[^A-Za-z0-9]+")

Lists = Mapping[str, tuple[NamedFile, ...]]
"""The files of each kind of list, by the kind's setting."""


def url_of(record: dict[str, Any], fields: Sequence[str]) -> str:
    """Return the record's URL, or an empty string if it has none."""
    try:
        first_url = next((url for field in fields for url in texts_at(record, field)), "")
    except BadRecordError:
        return ""
    return first_url.encode(errors="replace").decode()


def url_matches(lists: Lists, urls: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Return the first list that each URL is on, by its reason, and its number of soft words."""
    listed = np.full(len(urls), "", object)
    words = [set(_NOT_ALPHANUMERIC.split(url)) for url in urls]
    banned, soft = (_words(lists.get(kind, ())) for kind in ("words", "soft_words"))
    # A later match here overrules an earlier one.
    if subwords := _automaton(lists.get("subwords", ())):
        listed[[any(subwords.iter(_normalized(url))) for url in urls]] = "blacklisted_subword"
    listed[[not banned.isdisjoint(url_words) for url_words in words]] = "hard_blacklisted"
    for spelled in (urls, [url.partition("://")[2] for url in urls]):
        listed[_are_listed(lists.get("urls", ()), spelled)] = "url"
    if domains := lists.get("domains"):
        hosts = [host_splitter()(url.lower()) for url in urls]
        names = [
            _names_for(_in_ascii(".".join(filter(None, (h.subdomain, h.domain, h.suffix)))))
            for h in hosts
        ]
        owners = np.repeat(np.arange(len(urls)), list(map(len, names)))
        listed[owners[_are_listed(domains, list(chain.from_iterable(names)))]] = "subdomain"
        registered = [_in_ascii(host.top_domain_under_public_suffix) for host in hosts]
        listed[_are_listed(domains, registered)] = "domain"
    listed[[not url for url in urls]] = MISSING
    return {
        "url_list": listed,
        "url_soft_words": np.array([len(soft & url_words) for url_words in words]),
    }


def _names_for(host: str) -> list[str]:
    """Return the entries that would list a host: itself, and each domain above it."""
    labels = host.split(".")[-_MAX_HOST_LABELS:]
    above = [".".join(labels[at:]) for at in range(1, len(labels)) if not labels[-1].isdigit()]
    return [host, *above, *(f"*.{domain}" for domain in above)]


def _in_ascii(host: str) -> str:
    """Return a host's name as browsers send it, so that both of its spellings match."""
    with suppress(UnicodeError):
        return host if host.isascii() else idna.encode(host, uts46=True).decode()
    return host


def _normalized(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text).lower()


def _entries(named: NamedFile) -> Iterator[tuple[int, str]]:
    """Yield a list's lines with their numbers, except blank lines and comments."""
    for block in read_blocks(named.file, Reading([TEXT_FIELD])):
        for reject in block.rejects:
            raise RefusedError(f"{named}:{reject.line}: {reject.reason}.")
        for line, record in zip(block.lines, block.records, strict=True):
            if (entry := record[TEXT_FIELD].strip()) and not entry.startswith("#"):
                yield line, entry


@lru_cache(maxsize=8)
def _words(files: tuple[NamedFile, ...]) -> frozenset[str]:
    entries = set()
    for named in files:
        for line, entry in _entries(named):
            # Without its other letters, a word would match URLs that do not have it.
            if any(c.isalnum() and not c.isascii() for c in entry) or not _normalized(entry):
                raise RefusedError(
                    f'{named}:{line}: a URL\'s words have only a-z and 0-9, unlike "{entry[:60]}".'
                )
            entries.add(_normalized(entry))
    return frozenset(entries)


@lru_cache(maxsize=4)
def _automaton(files: tuple[NamedFile, ...]) -> Any:
    import ahocorasick

    automaton = ahocorasick.Automaton(ahocorasick.STORE_LENGTH)
    for word in _words(files):
        automaton.add_word(word)
    automaton.make_automaton()
    return automaton


def _hashed(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode())


def _are_listed(files: tuple[NamedFile, ...], texts: Sequence[str]) -> NDArray[np.bool_]:
    is_listed = np.zeros(len(texts), np.bool_)
    hashes = np.fromiter(map(_hashed, texts), np.uint64, len(texts))
    for listed in filter(len, map(_sorted_hashes, files)):
        is_listed |= listed[listed.searchsorted(hashes).clip(max=len(listed) - 1)] == hashes
    return is_listed


@lru_cache(maxsize=64)
def _sorted_hashes(named: NamedFile) -> NDArray[np.uint64]:
    """Return a list as 64-bit hashes, since millions of strings would take a gigabyte a worker."""
    are_domains = named.setting.endswith("domains")
    name = f"{'domains' if are_domains else 'urls'}-{_HASHES_VERSION}-{named.digest}"
    folder = made_once(name, partial(_save_hashes, named, are_domains))
    return np.asarray(np.load(folder / "hashes.npy", "r"))


def _save_hashes(named: NamedFile, are_domains: bool, folder: Path) -> None:
    def entries() -> Iterator[str]:
        for line, entry in _entries(named):
            wildcard = "*." if entry.startswith("*.") else ""
            domain = entry.removeprefix(wildcard).lower().strip(".")
            if are_domains and (not domain or re.search(r"[\s/*,;|^]", domain)):
                raise RefusedError(
                    f'{named}:{line}: expected one domain, such as example.com, not "{entry[:60]}".'
                )
            yield wildcard + _in_ascii(domain) if are_domains else entry

    np.save(folder / "hashes", np.sort(np.fromiter(map(_hashed, entries()), np.uint64)))
