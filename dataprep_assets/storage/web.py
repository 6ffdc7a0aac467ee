"""Files on a web server. urllib3 retries each request, and waits as long as Retry-After says."""

import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from html.parser import HTMLParser
from typing import BinaryIO, cast
from urllib.parse import urldefrag, urljoin

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from dataprep_assets.errors import FileChangedError, StorageError, explain
from dataprep_assets.storage.location import Stat
from dataprep_assets.storage.read_only import ReadOnlyLocation
from dataprep_assets.storage.remote import read_by_ranges

_RETRY = Retry(
    total=6,
    connect=3,
    backoff_factor=0.5,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    retry_after_max=600,
)
_TIMEOUT_SECONDS = 60
_BODY_TRIES = 3
_THREADS = 16
_MOST_LEVELS = 20


@lru_cache(maxsize=1)
def _session(process: int) -> requests.Session:
    """Return the session that all threads share. A forked child gets its own."""
    session = requests.Session()
    # Sizes and ranges must be those of the file as it is stored.
    session.headers["Accept-Encoding"] = "identity"
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=_RETRY, pool_maxsize=_THREADS))
    return session


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.targets += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


class WebLocation(ReadOnlyLocation):
    @contextmanager
    def _request(
        self, method: str, url: str = "", headers: Mapping[str, str] | None = None
    ) -> Iterator[requests.Response]:
        try:
            with _session(os.getpid()).request(
                method, url or self.url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS
            ) as response:
                yield response
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise StorageError(f"{self}: {explain(error)[:200]}") from error

    def _stamp(self, response: requests.Response) -> str | None:
        # A server's tags tell apart only one URL's versions, so the stamp includes the URL.
        tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
        return tag and f"{self.url} {tag}"

    def stat(self) -> Stat | None:
        # Some servers, and signed URLs, take no HEAD. Some give a size only with the content.
        for method in ("HEAD", "GET"):
            with self._request(method) as response:
                is_page = response.headers.get("Content-Type", "").startswith("text/html")
                if response.status_code in (404, 410) or (
                    response.ok and is_page and response.url.endswith("/")
                ):
                    return None
                size = response.headers.get("Content-Length", "")
                if method == "GET":
                    response.raise_for_status()
                    size = size or str(sum(map(len, response.raw.stream(1 << 20, False))))
                if response.ok and size:
                    stamp = self._stamp(response)
                    return Stat(int(size), str(stamp), 0, names_content=bool(stamp))
        return None

    def _open(self, listed: Stat) -> BinaryIO:
        return read_by_ranges(self.url, listed.size, _Ranges(self, listed).read)

    def read_range(self, start: int, size: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(size)

    def _links(self) -> list[str]:
        """Return what this folder's index page links to directly below the folder."""
        folder, links = f"{self.url}/", _Links()
        with self._request("GET", folder) as response:
            if response.status_code in (401, 403, 404, 410):
                return []
            response.raise_for_status()
            links.feed(response.text if "html" in response.headers.get("Content-Type", "") else "")
        urls = (urldefrag(urljoin(folder, target)).url for target in links.targets)
        below = (url.removeprefix(folder) for url in urls if url.startswith(folder))
        return sorted({p for p in below if p and "?" not in p and "/" not in p.removesuffix("/")})

    def is_folder(self) -> bool:
        return bool(self._links())

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        links, depth = self._links(), depth or _MOST_LEVELS
        names = [link for link in links if not link.endswith("/")]
        with ThreadPoolExecutor(_THREADS) as threads:
            stats = threads.map(lambda name: (self / name).stat(), names)
            found = {name: stat for name, stat in zip(names, stats, strict=True) if stat}
        for folder in (link for link in links if link not in found and depth > 1):
            below = (self / (name := folder.rstrip("/"))).walk(depth - 1)
            found |= {f"{name}/{path}": stat for path, stat in below.items()}
        return found


class _Ranges:
    """Reads ranges of one version of a file, or all of it once if the server takes no ranges."""

    def __init__(self, file: WebLocation, listed: Stat) -> None:
        self._file, self._listed = file, listed
        self._whole: BinaryIO | None = None

    def read(self, start: int, size: int) -> bytes:
        # urllib3 does not retry a connection that drops in the middle of the content.
        for _ in range(_BODY_TRIES - 1):
            try:
                return self._read(start, size)
            except StorageError as error:
                if not isinstance(error.__cause__, urllib3.exceptions.HTTPError):
                    raise
        return self._read(start, size)

    def _read(self, start: int, size: int) -> bytes:
        if not self._whole:
            wanted = {"Range": f"bytes={start}-{start + size - 1}"}
            with self._file._request("GET", headers=wanted) as response:
                response.raise_for_status()
                stamp = self._file._stamp(response)
                if stamp and self._listed.names_content and stamp != self._listed.stamp:
                    raise FileChangedError
                if response.status_code == 206:
                    return bytes(response.raw.read(decode_content=False))
                whole = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115
                weakref.finalize(self, whole.close)
                whole.writelines(response.raw.stream(1 << 20, False))
                if whole.tell() != self._listed.size:
                    raise FileChangedError
                self._whole = whole
        self._whole.seek(start)
        return self._whole.read(size)
