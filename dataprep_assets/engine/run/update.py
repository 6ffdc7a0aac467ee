"""Brings a project up to date, and plans again whenever a damaged file turns up."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.maintain.garbage import remove_old_builds
from dataprep_assets.engine.maintain.verification import verify_tasks
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Begin, RunContext, Task, no_display
from dataprep_assets.engine.plan.repair import Repair
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import Event, Repairing
from dataprep_assets.engine.run.scheduler import Scheduler
from dataprep_assets.errors import DamagedError, DataprepError
from dataprep_assets.storage.leases import clear_abandoned, lease, lease_file
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

_MAX_THREADS = 4096


@contextmanager
def build_lease(graph: Graph) -> Iterator[Location]:
    """Hold the lease that keeps `gc` away from the cache, and yield a scratch folder.

    Afterwards, remove the builds that `keep_builds` lets go.
    """
    # This comes first because it may free a full disk.
    clear_abandoned(graph.layout.runs)
    with lease(graph.layout.runs, "build") as scratch:
        yield scratch
    # If there is no telling what is needed, all stays until a later build or `gc`.
    with suppress(DataprepError, FileNotFoundError):
        remove_old_builds(graph)


def update(
    graph: Graph,
    request: Request,
    pool: Pool,
    begin: Begin = no_display,
    interrupt: Callable[[], None] = lambda: None,
    scratch: Location | None = None,
) -> Generator[Event, None, None]:
    """Yield each requested task when it has settled, and again if it had to be made again.

    After an error, the update calls `interrupt` and then waits for the tasks that are running.
    A caller that holds the `build_lease` for longer passes its `scratch` folder.
    """
    leased = nullcontext(scratch) if scratch else build_lease(graph)
    with leased as scratch, ThreadPoolExecutor(_MAX_THREADS) as threads:
        pool.require_visible(lease_file(scratch).stat, graph.layout.root.url)
        repair, settled = Repair(graph), dict[str, Task]()
        try:
            while True:
                run = RunContext(pool, scratch, begin)
                scheduler = Scheduler(graph, request, run, threads, settled)
                try:
                    graph.upgrade(graph)
                    yield from scheduler.events()
                    return
                except DamagedError as error:
                    yield from scheduler.last_events()
                    yield from _mend(error, repair, scheduler.current_tasks(), pool)
        except BaseException:
            interrupt()
            raise


def _mend(
    error: DamagedError, repair: Repair, tasks: list[Task], pool: Pool
) -> Iterator[Repairing]:
    """Make the task of a damaged file stale, and those of all damaged files like it."""
    folder = locate(error.url).parent
    if not repair.is_cached(error):
        repair.remember(error)
        if not verify_tasks([task for task in tasks if not task.step.partitioned], pool).damaged:
            raise error
    elif repair.discard(error):
        # Damage seldom comes alone, and finding each file by a failed shuffle would be slow.
        others = (task for task in tasks if task.cache_entry and task.cache.key not in error.url)
        verify_tasks([task for task in others if task.cache.folder == folder], pool)
    else:
        yield Repairing(f"{locate(error.url).shown()} is damaged: {error.problem}")
