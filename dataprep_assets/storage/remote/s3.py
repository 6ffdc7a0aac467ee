"""Locations on S3, and on servers that speak its protocol.

An object appears whole when its upload ends, so nothing is renamed. botocore and s3fs retry
dropped connections, and `retry_while_busy` outlasts a busy server. Listings and HEAD go to the API
directly: s3fs's own take a missing bucket for an empty one, and ask twice for a missing key.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

import s3fs
from fsspec.asyn import sync

from dataprep_assets.errors import (
    AccessError,
    BusyError,
    DataprepError,
    FileChangedError,
    StorageError,
    explain,
)
from dataprep_assets.storage.location import Location, Stat
from dataprep_assets.storage.remote.base import RemoteLocation, read_by_ranges
from dataprep_assets.storage.retries import BUSY_STATUSES, retry_while_busy

_CREDENTIALS_HINT = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
_MAX_DELETE_KEYS = 1000


@lru_cache(maxsize=1)
def _client(process: int, settings: tuple[tuple[str, str], ...]) -> Any:
    """Return the client that all threads share. A forked child or new settings get a new client."""
    # Each part of an upload is held in memory.
    return s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True, max_concurrency=2)


def _error_code(error: BaseException) -> str:
    response = getattr(error.__cause__ or error, "response", None) or {}
    return str(response.get("Error", {}).get("Code", ""))


def _status(error: BaseException) -> int:
    response = getattr(error.__cause__ or error, "response", None) or {}
    return int(response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


class S3Location(RemoteLocation):
    @property
    def _bucket(self) -> str:
        return self.url.split("/")[2]

    @property
    def _key(self) -> str:
        return "/".join(self.url.split("/")[3:])

    @contextmanager
    def _filesystem(self) -> Iterator[tuple[Any, str]]:
        settings = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
        if "?versionId=" in self._key:
            raise StorageError(f"{self}: s3fs takes ?versionId= for a version. Rename the object.")
        try:
            yield _client(os.getpid(), settings), f"{self._bucket}/{self._key}"
        except DataprepError:
            raise
        except Exception as error:  # botocore, aiohttp and s3fs share no base exception.
            if isinstance(error, FileNotFoundError) and _error_code(error) != "NoSuchBucket":
                raise
            raise self._storage_error(error) from None

    def _storage_error(self, error: Exception) -> StorageError:
        if (code := _error_code(error)) == "NoSuchBucket":
            cause = f'there is no bucket "{self._bucket}". Check its name, and AWS_ENDPOINT_URL.'
        elif code == "InvalidObjectState":
            return StorageError(
                f"{self}: it is archived, as in Glacier. Restore it, and build again."
            )
        elif (status := _status(error)) in BUSY_STATUSES:
            return BusyError(f"{self}: the server answers {status} ({code})", status)
        elif isinstance(error, PermissionError):
            cause = f"access is denied ({code}). Check the credentials and their rights."
        elif type(error).__name__ == "NoCredentialsError":
            cause = f"there are no AWS credentials. {_CREDENTIALS_HINT}"
        else:
            return StorageError(f"{self}: {explain(error)}")
        return AccessError(f"{self}: {cause}")

    def open(self) -> BinaryIO:
        if not (stat := self.stat()):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url)
        return read_by_ranges(self.url, stat.size, self.read_range)

    @contextmanager
    def open_version(self, listed: Stat) -> Iterator[BinaryIO]:
        def fetch(start: int, size: int) -> bytes:
            return self._get(Range=f"bytes={start}-{start + size - 1}", IfMatch=listed.stamp)

        with read_by_ranges(self.url, listed.size, fetch) as stream:
            yield stream

    def read_from(self, start: int) -> bytes:
        return self._get(Range=f"bytes={start}-") if start else self._get()

    def read_range(self, start: int, size: int) -> bytes:
        return self._get(Range=f"bytes={start}-{start + size - 1}") if size else b""

    @retry_while_busy
    def _get(self, **arguments: str) -> bytes:
        """Send one GET. s3fs's `cat_file` takes no If-Match, and in some versions asks twice."""
        with self._filesystem() as (filesystem, _):
            arguments |= {"Bucket": self._bucket, "Key": self._key, **filesystem.req_kw}
            try:
                response = filesystem.call_s3("get_object", **arguments)
            except OSError as error:
                if _error_code(error) == "InvalidRange":
                    return b""
                if _error_code(error) == "PreconditionFailed":
                    raise FileChangedError from None
                raise
            return bytes(sync(filesystem.loop, self._read_body, response["Body"]))

    async def _read_body(self, body: Any) -> bytes:
        try:
            return bytes(await body.read())
        except Exception as error:  # botocore and aiohttp share no base exception.
            raise BusyError(f"{self}: {explain(error)}") from None
        finally:
            body.close()

    @retry_while_busy
    def write(self, data: bytes, *, durable: bool = True) -> None:
        with self._filesystem() as (filesystem, path):
            filesystem.pipe_file(path, data)

    @retry_while_busy
    def copy_to(self, target: Location) -> None:
        if not isinstance(target, S3Location):
            return super().copy_to(target)
        with self._filesystem() as (filesystem, path):
            filesystem.cp_file(path, target.url)
        return None

    def link_to(self, target: Location) -> None:
        self.copy_to(target)

    @retry_while_busy
    def _call(self, method: str, **arguments: Any) -> dict[str, Any]:
        with self._filesystem() as (filesystem, _):
            arguments |= filesystem.req_kw
            return dict(filesystem.call_s3(method, Bucket=self._bucket, **arguments))

    def stat(self) -> Stat | None:
        try:
            head = self._call("head_object", Key=self._key) if self._key else None
        except FileNotFoundError:
            return None
        return self._stat(head | {"size": head["ContentLength"]}) if head else None

    @property
    def _prefix(self) -> str:
        return self._key.rstrip("/") + "/" if self._key else ""

    def _pages(self, **arguments: Any) -> Iterator[dict[str, Any]]:
        while True:
            yield (page := self._call("list_objects_v2", Prefix=self._prefix, **arguments))
            if not page.get("IsTruncated"):
                return
            arguments["ContinuationToken"] = page["NextContinuationToken"]

    def is_folder(self) -> bool:
        # After many deletions a page may be empty, though it is not the last.
        return not self._key or any(page.get("Contents") for page in self._pages(MaxKeys=1))

    def names(self) -> list[str]:
        paths = [
            entry.get("Key") or entry["Prefix"]
            for page in self._pages(Delimiter="/")
            for entry in page.get("Contents", []) + page.get("CommonPrefixes", [])
        ]
        return [name for path in paths if (name := path.removeprefix(self._prefix).rstrip("/"))]

    def walk(self, depth: int | None = None) -> dict[str, Stat]:
        pages = self._pages(Delimiter="/") if depth == 1 else self._pages()
        objects = ((o["Key"][len(self._prefix) :], o) for p in pages for o in p.get("Contents", []))
        # A key that ends in a slash stands for a folder.
        return {
            path: self._stat(entry | {"size": entry["Size"]})
            for path, entry in objects
            if path and not path.endswith("/") and (not depth or path.count("/") < depth)
        }

    def remove(self) -> None:
        self._call("delete_object", Key=self._key)

    def remove_tree(self) -> None:
        keys = [{"Key": self._prefix + path} for path in self.walk()]
        for start in range(0, len(keys), _MAX_DELETE_KEYS):
            batch = {"Objects": keys[start : start + _MAX_DELETE_KEYS], "Quiet": True}
            for failure in self._call("delete_objects", Delete=batch).get("Errors", []):
                raise StorageError(f"{self}: cannot delete {failure['Key']} ({failure['Code']}).")
