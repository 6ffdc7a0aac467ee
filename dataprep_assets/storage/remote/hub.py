"""The Hugging Face hub: files behind hf:// URLs, and downloads of a model's files.

The hub allows about 500 calls of its API in five minutes without a token. A listing takes three,
and one more for each 1,000 files. Reading takes none: it downloads from the commit that was listed.
The library's `http_backoff` retries a broken connection, and `retry_while_busy` a busy hub.
`HfApi`'s listing methods are not used, because they wait for a stalled hub without a timeout.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, BinaryIO, Literal
from urllib.parse import quote, unquote

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff  # type: ignore[attr-defined]
from huggingface_hub.utils.tqdm import disable_progress_bars

from dataprep_assets.errors import BusyError, DataprepError, SettingsError, explain
from dataprep_assets.storage.location import Stat
from dataprep_assets.storage.remote.base import ReadOnlyLocation, read_by_ranges
from dataprep_assets.storage.retries import BUSY_STATUSES, retry_while_busy

_LOG_IN = "run `hf auth login` or set HF_TOKEN"
_URL = re.compile(
    r"hf://(?:(?P<kind>dataset|space)s/|(?!datasets/|spaces/))(?P<name>[^/]+/[^/@]+)"
    r"(?:@(?P<revision>refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(?P<path>.*))?",
    re.DOTALL,
)
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class _Repository:
    kind: str
    name: str

    @retry_while_busy
    def request(self, method: Literal["GET", "POST"], url: str, **options: Any) -> Any:
        """Send a request, and raise our own errors. A missing path raises FileNotFoundError."""
        options["headers"] = build_hf_headers() | options.get("headers", {})
        with self.translate_errors(url):
            response = http_backoff(
                method, url, retry_on_status_codes=(), timeout=_TIMEOUT_SECONDS, **options
            )
            hf_raise_for_status(response)
        return response

    @contextmanager
    def translate_errors(self, url: str) -> Iterator[None]:
        kind, name = self.kind, self.name
        try:
            yield
        except GatedRepoError:
            raise DataprepError(
                f"the {kind} {name} is gated. Accept its terms on the Hugging Face hub, then "
                f"{_LOG_IN}. Or read a local copy."
            ) from None
        except RepositoryNotFoundError:
            hint = " A dataset's URL starts with hf://datasets/." if kind == "model" else ""
            raise DataprepError(
                f"the Hugging Face hub has no {kind} {name}, or it is private. Check the name, or "
                f"{_LOG_IN}.{hint}"
            ) from None
        except RevisionNotFoundError:
            raise DataprepError(f"the {kind} {name} has no such revision.") from None
        except EntryNotFoundError:
            raise FileNotFoundError(url) from None
        except Exception as error:  # The hub library's errors share no base class.
            if (response := _busy_response(error)) is not None:
                raise _busy_error(f"the {kind} {name}", response) from None
            raise DataprepError(
                f"the Hugging Face hub did not give the {kind} {name} ({explain(error)[:160]}). "
                "Check the connection, or read a local copy."
            ) from None

    def api(self, *parts: str) -> str:
        path = "".join(f"/{quote(part, safe='')}" for part in parts if part)
        return f"{constants.ENDPOINT}/api/{self.kind}s/{self.name}{path}"

    def commit(self, revision: str) -> str:
        _require_access(self)
        response = self.request("GET", self.api("revision", revision), params={"expand": "sha"})
        return str(response.json()["sha"])


def _busy_response(error: BaseException) -> Any:
    """Return the response behind one of the library's errors, if it says that the hub is busy."""
    response = getattr(error, "response", None)
    return response if response is not None and response.status_code in BUSY_STATUSES else None


def _busy_error(what: str, response: Any) -> BusyError:
    # The hub says when its limit ends in a header of its own, as in `"api";r=0;t=55`.
    reset = re.search(r"\br=0;\s*t=(\d+)", response.headers.get("RateLimit", ""))
    seconds = response.headers.get("Retry-After") or (reset[1] if reset else "")
    problem = f"{what}: the Hugging Face hub answers {response.status_code}"
    return BusyError(problem, response.status_code, seconds)


@cache
def _require_access(repository: _Repository) -> None:
    """Check access first, since a gated repository can be listed but would fail for each file."""
    repository.request("GET", repository.api("auth-check"))


def _stat(entry: dict[str, Any], commit: str) -> Stat:
    return Stat(entry["size"], entry["oid"], 0, names_content=True, revision=commit)


class HubLocation(ReadOnlyLocation):
    def _parts(self) -> tuple[_Repository, str, str]:
        """Return the repository, the revision and the path in it."""
        if not (match := _URL.fullmatch(self.url)):
            raise SettingsError(f"{self} names no repository. Write hf://datasets/OWNER/NAME/…")
        repository = _Repository(match["kind"] or "model", match["name"])
        return repository, unquote(match["revision"] or "main"), match["path"] or ""

    def _entry(self) -> tuple[dict[str, Any], str]:
        """Return the hub's entry for this path, and the commit that the entry belongs to."""
        repository, revision, path = self._parts()
        if not path:
            return {"type": "directory"}, ""
        commit = repository.commit(revision)
        response = repository.request(
            "POST", repository.api("paths-info", commit), data={"paths": path}
        )
        return next(iter(response.json()), {"type": None}), commit

    def stat(self) -> Stat | None:
        entry, commit = self._entry()
        return _stat(entry, commit) if entry["type"] == "file" else None

    @retry_while_busy
    def stat_for_download(self) -> Stat | None:
        """Ask the file's own URL. That costs no call of the API, which mirrors may not offer."""
        repository, revision, path = self._parts()
        url = self._file_url(revision)
        with suppress(FileNotFoundError), repository.translate_errors(url):
            metadata = hub.get_hf_file_metadata(url) if path else None
            if metadata and metadata.size is not None and metadata.etag:
                commit = metadata.commit_hash or revision
                return _stat({"size": metadata.size, "oid": metadata.etag}, commit)
        return None

    def is_folder(self) -> bool:
        return bool(self._entry()[0]["type"] == "directory")

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        repository, revision, path = self._parts()
        commit, files = repository.commit(revision), {}
        url = f"{repository.api('tree', commit, path)}?recursive={str(depth != 1).lower()}"
        with suppress(FileNotFoundError):
            while url:
                page = repository.request("GET", url)
                for entry in page.json():
                    below = entry["path"].removeprefix(path).lstrip("/")
                    if (
                        entry["type"] == "file"
                        and below
                        and (not depth or below.count("/") < depth)
                    ):
                        files[below] = _stat(entry, commit)
                url = page.links.get("next", {}).get("url")
        return files

    def _open(self, listed: Stat) -> BinaryIO:
        return read_by_ranges(self.url, listed.size, partial(self._fetch, listed.revision))

    def read_range(self, start: int, size: int) -> bytes:
        return self._fetch(self._parts()[1], start, size) if size else b""

    def _file_url(self, revision: str) -> str:
        repository, _, path = self._parts()
        section = "" if repository.kind == "model" else f"/{repository.kind}s"
        url = f"{constants.ENDPOINT}{section}/{repository.name}/resolve"
        return f"{url}/{quote(revision, safe='')}/{quote(path)}"

    def _fetch(self, revision: str, start: int, size: int) -> bytes:
        repository, url = self._parts()[0], self._file_url(revision)
        wanted = {"Range": f"bytes={start}-{start + size - 1}", "Accept-Encoding": "identity"}
        response = repository.request("GET", url, headers=wanted, follow_redirects=True)
        return bytes(
            response.content if response.status_code == 206 else response.content[start:][:size]
        )


def download(name: str, wanted: list[str], revision: str | None = None) -> str:
    """Download a model's wanted files, never its code, and return their local folder."""
    disable_progress_bars()
    fetch = partial(
        hub.snapshot_download,
        name,
        revision=revision,
        allow_patterns=wanted,
        ignore_patterns=["*.py", *([] if any("/" in pattern for pattern in wanted) else ["*/*"])],
    )
    try:
        try:
            return str(fetch())
        except Exception as error:
            if _busy_response(error.__cause__ or error) is None:
                raise
        # The library's first call does not retry, so wait until the hub answers.
        model = _Repository("model", name)
        model.request("GET", model.api("revision", revision or "main"))
        return str(fetch())
    except Exception as error:  # The hub library's errors share no base class.
        raise SettingsError(
            f"the Hugging Face hub did not give it ({explain(error)[:160]})"
        ) from None
