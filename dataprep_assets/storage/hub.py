"""The Hugging Face hub: files behind hf:// URLs, and downloads of a model's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, BinaryIO, cast

import huggingface_hub as hub
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils.tqdm import disable_progress_bars

from dataprep_assets.errors import DataprepError, SettingsError, explain
from dataprep_assets.storage.location import Stat
from dataprep_assets.storage.remote import BLOCK_BYTES, RemoteLocation

_LOG_IN = "run `hf auth login` or set HF_TOKEN"


class HubLocation(RemoteLocation):
    @contextmanager
    def _filesystem(self) -> Iterator[tuple[Any, str]]:
        path = self.url.removeprefix("hf://")
        parts = path.split("/")
        kind = parts.pop(0).removesuffix("s") if parts[0] in ("datasets", "spaces") else "model"
        if len(parts) < 2:
            raise SettingsError(f"{self} names no repository. Write hf://datasets/OWNER/NAME/…")
        name = "/".join(parts[:2]).partition("@")[0]
        try:
            _require_access(name, kind)
            yield hub.HfFileSystem(), path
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
        except DataprepError:
            raise
        except Exception as error:  # The hub library's errors share no base class.
            if isinstance(error.__cause__, RevisionNotFoundError):
                raise DataprepError(f"{self}: the {kind} has no such revision.") from None
            if isinstance(error, FileNotFoundError):
                raise
            raise DataprepError(
                f"the Hugging Face hub did not give the {kind} {name} ({explain(error)[:160]}). "
                "Check the connection, or read a local copy."
            ) from None

    def open(self) -> BinaryIO:
        if not (stat := self.stat()):
            raise FileNotFoundError(self.url)
        with self._filesystem() as (filesystem, path):
            # Without the size, the library would list the file's folder to find the size.
            stream = filesystem.open(path, "rb", block_size=BLOCK_BYTES, size=stat.size)
            return cast(BinaryIO, stream)

    def stat(self) -> Stat | None:
        with self._filesystem() as (filesystem, path):
            at = filesystem.resolve_path(path)
            if not at.path_in_repo:
                return None
            found = hub.get_paths_info(
                at.repo_id, at.path_in_repo, revision=at.revision, repo_type=at.repo_type
            )
        files = [one for one in found if isinstance(one, hub.RepoFile)]
        return self._stat(vars(files[0])) if files else None

    def _stat(self, info: dict[str, Any]) -> Stat:
        return Stat(info["size"], info["blob_id"], 0, names_content=True)


@cache
def _require_access(name: str, kind: str) -> None:
    """Check access first, since a gated repository can be listed but would fail for each file."""
    hub.auth_check(name, repo_type=kind)


def download(name: str, wanted: list[str], revision: str | None = None) -> str:
    """Download a model's wanted top-level files, never its code, and return their local folder."""
    disable_progress_bars()
    try:
        return hub.snapshot_download(
            name, revision=revision, allow_patterns=wanted, ignore_patterns=["*/*", "*.py"]
        )
    except Exception as error:  # The hub library's errors share no base class.
        raise SettingsError(
            f"the Hugging Face hub did not give it ({explain(error)[:160]})"
        ) from None
