"""Files on a web server."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from html.parser import HTMLParser
from typing import BinaryIO, Self, cast
from urllib.parse import unquote, urldefrag, urljoin

import requests
import urllib3
import xxhash
from requests.adapters import HTTPAdapter

from dataprep_assets.errors import BusyError, FileChangedError, StorageError, explain
from dataprep_assets.storage.credentials import (
    Credentials,
    credentials_of,
    remember,
    without_handle,
)
from dataprep_assets.storage.location import FolderRole, Stat
from dataprep_assets.storage.reads import THREADS, read_at_once
from dataprep_assets.storage.remote.base import ReadOnlyLocation, read_by_ranges
from dataprep_assets.storage.retries import BUSY_STATUSES, retry_while_busy

_TIMEOUT_SECONDS = 60
_MAX_DEPTH = 20
_CHUNK = 1 << 20


@lru_cache(maxsize=1)
def _session(process: int) -> requests.Session:
    """Return the session that all threads share. A forked child gets its own."""
    session = requests.Session()
    # Sizes and ranges must be those of the file as it is stored.
    session.headers["Accept-Encoding"] = "identity"
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=THREADS))
    return session


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.targets += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


def _with_credentials(credentials: Credentials | None, url: str) -> "WebLocation":
    remember(url, credentials)
    return WebLocation(url)


class WebLocation(ReadOnlyLocation):
    @property
    def plain_url(self) -> str:
        return without_handle(self.url)

    def maker(self) -> Callable[[str], Self]:
        return cast(Callable[[str], Self], partial(_with_credentials, credentials_of(self.url)))

    def __reduce__(self) -> tuple[object, ...]:
        return self.maker(), (self.url,)

    @contextmanager
    def _translate_errors(self, was_reached: bool = False) -> Iterator[None]:
        """Raise our own errors. A broken connection is retried, unless none was ever made."""
        try:
            yield
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            is_unreachable = (
                isinstance(error.args[0], urllib3.exceptions.MaxRetryError) if error.args else False
            )
            is_broken = isinstance(
                error, requests.ConnectionError | requests.Timeout | urllib3.exceptions.HTTPError
            )
            kind = BusyError if is_broken and (was_reached or not is_unreachable) else StorageError
            raise kind(f"{self.shown()}: {explain(error)[:200]}") from None

    def _send(
        self, method: str, suffix: str = "", headers: Mapping[str, str] | None = None
    ) -> requests.Response:
        """Send one request, to the URL with `suffix` after it."""
        url, credentials = self.plain_url + suffix, credentials_of(self.url)
        response = _session(os.getpid()).request(
            method,
            f"{url}?{credentials.query}" if credentials and credentials.query else url,
            headers=headers,
            auth=(unquote(credentials.user), "") if credentials and credentials.user else None,
            stream=True,
            timeout=_TIMEOUT_SECONDS,
        )
        if response.status_code in BUSY_STATUSES:
            response.close()
            wait = response.headers.get("Retry-After", "")
            raise BusyError(self._status_message(response), response.status_code, wait)
        return response

    def _status_message(self, response: requests.Response) -> str:
        return f"{self.shown()}: the server answers {response.status_code} {response.reason}"

    def _require_ok(self, response: requests.Response) -> None:
        if not response.ok:
            is_denied = response.status_code in (401, 403) and self.url != self.plain_url
            hint = ". The URL's token or signature may have expired" if is_denied else ""
            raise StorageError(f"{self._status_message(response)}{hint}")

    def _stamp(self, response: requests.Response) -> str | None:
        # Two URLs may have the same ETag for different content, so the stamp includes the URL.
        tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
        return tag and f"{self.url} {tag}"

    @retry_while_busy
    def stat(self) -> Stat | None:
        # Some servers, and signed URLs, do not allow HEAD.
        for method in ("HEAD", "GET"):
            with self._translate_errors(), self._send(method) as response:
                is_page = response.headers.get("Content-Type", "").startswith("text/html")
                is_index = response.ok and is_page and response.url.partition("?")[0].endswith("/")
                if response.status_code in (404, 410) or is_index:
                    return None
                size, stamp = response.headers.get("Content-Length"), self._stamp(response)
                if response.ok and size and stamp:
                    return Stat(int(size), stamp, 0, names_content=True)
                if method == "GET":
                    # Only the content tells its size, or whether it has changed.
                    self._require_ok(response)
                    digest, total = xxhash.xxh3_128(), 0
                    for chunk in response.raw.stream(_CHUNK, False):
                        digest.update(chunk)
                        total += len(chunk)
                    return Stat(total, stamp or digest.hexdigest(), 0, names_content=bool(stamp))
        return None

    def _open(self, listed: Stat) -> BinaryIO:
        download = _Download(self, listed)
        return read_by_ranges(self.url, listed.size, download.read, download.close)

    def read_range(self, start: int, size: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return stream.read(size)

    @retry_while_busy
    def _links(self) -> list[str]:
        """Return what this folder's index page links to directly below the folder."""
        folder, links = f"{self.plain_url}/", _LinkParser()
        with self._translate_errors(), self._send("GET", "/") as response:
            if response.status_code in (401, 403, 404, 410):
                return []
            self._require_ok(response)
            links.feed(response.text if "html" in response.headers.get("Content-Type", "") else "")
        urls = (urldefrag(urljoin(folder, target)).url for target in links.targets)
        below = (url.removeprefix(folder) for url in urls if url.startswith(folder))
        return sorted({p for p in below if p and "?" not in p and "/" not in p.removesuffix("/")})

    def is_folder(self) -> bool:
        return bool(self._links())

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        return self.search(depth, lambda path: "")

    def search(self, depth: int | None, role_of: FolderRole) -> dict[str, Stat]:
        files, folders = dict[str, Stat](), [""]
        for prefix in folders:
            links = [prefix + link for link in (self / prefix[:-1] if prefix else self)._links()]
            paths = [link for link in links if not link.endswith("/")]
            stats = read_at_once(lambda path: (self / path).stat(), paths)
            files |= {path: stat for path, stat in zip(paths, stats, strict=True) if stat}
            if prefix.count("/") + 1 < (depth or _MAX_DEPTH):
                below = (link.rstrip("/") for link in links if link not in files)
                folders += [f"{path}/" for path in below if role_of(path) is not None]
        return files


class _Download:
    """Reads one version of a file.

    A file that is read from its start takes one request, which busy servers prefer to many ranges.
    After a seek, ranges are requested. If the server has no ranges, the whole file is downloaded.
    """

    def __init__(self, file: WebLocation, listed: Stat) -> None:
        self._file, self._listed = file, listed
        self._response: requests.Response | None = None
        self._next, self._has_jumped = 0, False
        self._copy: BinaryIO | None = None

    def close(self) -> None:
        for resource in (self._response, self._copy):
            if resource is not None:
                resource.close()

    @retry_while_busy
    def read(self, start: int, size: int) -> bytes:
        self._has_jumped |= start != self._next
        with self._file._translate_errors(was_reached=True), ExitStack() as cleanup:
            response, self._response = self._response, None
            if response is not None:
                cleanup.enter_context(response)
            if not self._copy and (response is None or self._has_jumped):
                response = cleanup.enter_context(self._request(start, size))
                if start and response.status_code != 206:
                    self._copy = self._copy_of(response)
            if self._copy:
                self._copy.seek(start)
                return self._copy.read(size)
            assert response is not None
            if len(data := bytes(response.raw.read(size, decode_content=False))) < size:
                raise BusyError(f"{self._file.shown()}: the connection ended early")
            self._next = start + size
            if not self._has_jumped:
                self._response = response
                cleanup.pop_all()
            return data

    def _request(self, start: int, size: int) -> requests.Response:
        # Some simple servers take only a range that says where it ends.
        last = start + size - 1 if self._has_jumped else self._listed.size - 1
        wanted = {"Range": f"bytes={start}-{last}"} if start or self._has_jumped else {}
        response = self._file._send("GET", headers=wanted)
        with ExitStack() as cleanup:
            cleanup.enter_context(response)
            self._file._require_ok(response)
            stamp, size_given = self._file._stamp(response), response.headers.get("Content-Length")
            has_other_stamp = stamp and self._listed.names_content and stamp != self._listed.stamp
            is_whole = response.status_code == 200 and size_given
            if has_other_stamp or (is_whole and size_given != str(self._listed.size)):
                raise FileChangedError
            cleanup.pop_all()
        return response

    def _copy_of(self, response: requests.Response) -> BinaryIO:
        copy = cast(BinaryIO, tempfile.TemporaryFile())  # noqa: SIM115
        copy.writelines(response.raw.stream(_CHUNK, False))
        if copy.tell() != self._listed.size:
            raise FileChangedError
        return copy
