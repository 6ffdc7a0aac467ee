import os
import sys
from functools import partial

import psutil
import pytest

from dataprep_assets.compute import progress
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.errors import DataprepError

DIE_ONCE = (
    "import os\nif not os.path.exists(mark): open(mark, 'w').close(); os.kill(os.getpid(), 9)"
)


def test_results_come_in_order_and_progress_is_heard(pool):
    heard = []
    assert pool.map([partial(pow, n, 2) for n in range(5)]) == [0, 1, 4, 9, 16]
    pool.map([partial(progress.advance, 7), partial(progress.advance, 5)], heard.append)
    assert sorted(heard) == [5, 7]


def test_a_killed_workers_task_runs_again(tmp_path):
    with ProcessPool(1) as pool:
        first = pool.submit(os.getpid).result()
        pool.submit(partial(exec, DIE_ONCE, {"mark": str(tmp_path / "died")})).result()
        assert pool.submit(os.getpid).result() != first


def test_a_task_that_always_kills_its_worker_fails_alone():
    with ProcessPool(2) as pool:
        deadly, other = pool.submit(partial(os._exit, 3)), pool.submit(partial(pow, 2, 3))
        with pytest.raises(DataprepError, match=r"died 3 times on this task \(exit status 3\)"):
            deadly.result()
        assert other.result() == 8


def test_an_error_in_a_task_is_raised_and_the_pool_goes_on(pool):
    with pytest.raises(DataprepError, match="SystemExit: 4"):
        pool.map([partial(sys.exit, 4), partial(pow, 1, 1)])
    assert pool.map([partial(pow, 3, 2)]) == [9]


def test_a_task_that_runs_alone_leaves_no_process():
    with ProcessPool(2) as pool:
        assert not psutil.pid_exists(pool.run_alone(os.getpid, print))


def test_workers_start_with_what_was_preloaded():
    with ProcessPool(2) as pool:
        pool.preload(exec, "import os; os.environ['PRELOADED_IN'] = str(os.getpid())")
        loader = int(pool.submit(partial(os.getenv, "PRELOADED_IN")).result())
        assert loader == pool.submit(os.getppid).result()


@pytest.mark.parametrize(("held_mb", "left"), [(200, False), (1, True)])
def test_releasing_memory_replaces_only_workers_that_hold_much(held_mb, left):
    with ProcessPool(1) as pool:
        pool.submit(partial(exec, f"import os; os.held = b'x' * ({held_mb} << 20)")).result()
        pool.release_memory()
        assert pool.submit(partial(eval, "hasattr(__import__('os'), 'held')")).result() is left


def test_a_mapped_file_is_no_reason_to_replace_a_worker(tmp_path):
    (model := tmp_path / "model").write_bytes(bytes(200 << 20))
    read = "import numpy, os; os.held = numpy.memmap(model, mode='r'); os.held.sum()"
    with ProcessPool(1) as pool:
        pool.submit(partial(exec, read, {"model": model})).result()
        first = pool.submit(os.getpid).result()
        pool.release_memory()
        assert pool.submit(os.getpid).result() == first


def test_the_pool_goes_on_after_its_fork_server_was_killed():
    with ProcessPool(1) as pool:
        server = pool.submit(os.getppid).result()
        os.kill(server, 9)
        assert pool.run_alone(os.getppid, print) != server


def test_importing_the_steps_starts_no_thread_that_a_fork_would_lose(project):
    modules = sorted({type(step).__module__ for step in project.graph().steps})
    with ProcessPool(1, modules) as pool:
        assert psutil.Process(pool.submit(os.getppid).result()).num_threads() == 1
