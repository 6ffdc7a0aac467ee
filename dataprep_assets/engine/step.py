"""A step is an asset without Dagster; an item is one of its partitions, or all of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import ClassVar

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.cache import CacheDir, CacheEntry, Receipt
from dataprep_assets.errors import FatalError, RefusedError, explain
from dataprep_assets.report.metadata import Check, Metadata
from dataprep_assets.storage.inputs import FileChangedError, InputFile
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.spec import Tokenizer

FAILURE_RECEIPTS = ("crashed-", "refused.")


class State(StrEnum):
    CURRENT = "current"
    STALE = "stale"
    """Out of date, and all that it needs is ready."""
    WAITING = "waiting"
    """Out of date, after something else that is."""
    CRASHED = "crashed"
    """Failed, in a way that another try might get past."""
    REFUSED = "refused"
    """Failed, until its input or the settings change."""
    BLOCKED = "blocked"
    """Needs something that failed."""
    REMOVED = "removed"
    """Its input is gone, and this run removed its output."""


@dataclass(frozen=True)
class Task:
    step: "Step"
    partition: str | None
    state: State
    reason: str = ""
    work: str = ""
    """Names its receipts. Empty until all that it depends on is known."""
    version: str = ""
    """What later steps depend on, once it is current."""
    marks: CacheEntry = field(default_factory=CacheEntry)
    file: InputFile | None = None
    changed: float = 0
    """When the files that it reads last changed, if it reads several."""
    tried: bool = False
    """Whether this run worked on it."""

    @property
    def failed(self) -> bool:
        return self.state in (State.CRASHED, State.REFUSED)

    @property
    def holds_back(self) -> bool:
        return self.failed or self.state is State.BLOCKED

    def receipt(self) -> Receipt:
        return self.step.shelf.receipt(self.work, self.marks)


def receipts_of(items: Sequence[Task]) -> list[Receipt]:
    """Several at a time, since an object store takes a while to answer each request."""
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(Task.receipt, items))


Known = Mapping["Step", Sequence[Task]]


@dataclass(frozen=True)
class RunContext:
    pool: Pool
    scratch: Location
    begin: Callable[[str, int, str], Advance]
    """Starts a progress display from a label, a total and a unit."""


class Step(ABC):
    kind: ClassVar[str]
    description: ClassVar[str]
    partitioned: ClassVar[bool]
    check_descriptions: ClassVar[Mapping[str, str]] = {}

    def __init__(self, entry: str, upstream: Sequence["Step"], shelf: CacheDir) -> None:
        self.entry = entry
        self.upstream = upstream
        self.shelf = shelf
        self.depth: int = max((step.depth + 1 for step in upstream), default=0)

    @property
    def name(self) -> str:
        return f"{self.entry}/{self.kind}"

    def prepare(self) -> None:  # noqa: B027
        """Raises for settings that cannot work, before anything is built."""

    def tokenizers(self) -> list[Tokenizer]:
        """Those that it keeps in the cache."""
        return []

    @abstractmethod
    def survey(self, known: Known) -> list[Task]:
        """The state of each item, from listings and receipts. `known` has the steps upstream."""

    def confirm(self, item: Task) -> Task:
        """A closer look at a stale item, which may read its file and find it current."""
        return item

    @abstractmethod
    def work(self, items: Sequence[Task], known: Known, run: RunContext) -> Iterator[Task]:
        """Yields each item as it is done or fails. Tasks may start before it is iterated."""

    def finish(self, items: Sequence[Task]) -> None:  # noqa: B027
        """Brings what lies outside the cache in line with all items, after a run."""

    @abstractmethod
    def facts(self, item: Task) -> Metadata:
        """About a current item."""

    def checks(self, items: Sequence[Task], pool: Pool | None = None) -> list[Check]:
        """Only when given a pool do they read the data itself."""
        return []

    def warnings(self, items: Sequence[Task]) -> list[str]:
        return []

    def outcome(self, items: Sequence[Task]) -> str | None:
        """A line on what users get from a current step, and where it is."""
        return None

    def _failed_before(self, item: Task) -> Task:
        """The item as its failure receipts show it; unchanged if it has none."""
        if not item.marks.refused and not item.marks.crashes:
            return item
        state = State.REFUSED if item.marks.refused else State.CRASHED
        return _failed(item, state, self.shelf.failure(item.work, item.marks))

    def _fail(self, item: Task, error: Exception) -> Task:
        if isinstance(error, CancelledError | FatalError):
            raise error
        if not isinstance(error, FileChangedError):
            # With the disk full, the failure cannot be filed, but must still be reported.
            with suppress(OSError):
                self.shelf.file_failure(item.work, item.marks, error)
        state = State.REFUSED if isinstance(error, RefusedError) else State.CRASHED
        return replace(_failed(item, state, explain(error)), tried=True)


def _failed(item: Task, state: State, reason: str) -> Task:
    # Receipts hold no path, since files with the same content share them.
    where = f"{item.file.location.shown()}: " if item.file else ""
    return replace(item, state=state, reason=where + reason.removeprefix(where))
