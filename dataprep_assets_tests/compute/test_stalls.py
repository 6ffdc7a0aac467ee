"""A wait that does not end is named, and no worker outlives its driver."""

import os
import signal
import subprocess
import sys
from functools import partial
from queue import SimpleQueue

import psutil
import pytest

from dataprep_assets.compute import waiting
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets_tests.support.project import wait_for

STUCK = "import re\n\ndef rule(document):\n    return re.match('(a+)+$', 'a' * 99 + 'b')\n"


@pytest.fixture
def notes(monkeypatch):
    monkeypatch.setattr(waiting, "REPORT_AFTER_SECONDS", 0.5)
    token = waiting.waiter.set(waiting.Waiter("web/tokens a.jsonl", (heard := SimpleQueue()).put))
    yield heard
    waiting.waiter.reset(token)


@pytest.mark.parametrize(
    ("whose", "role"), [(os.getpid, "a worker"), (os.getppid, "starts the workers")]
)
def test_a_stopped_process_is_named_and_the_pool_still_closes(notes, whose, role):
    with ProcessPool(1) as pool:
        family = [
            psutil.Process(pool.submit(get_pid).result()) for get_pid in (os.getpid, os.getppid)
        ]
        os.kill(stopped := pool.submit(whose).result(), signal.SIGSTOP)
        pool.release_memory()
        if whose is os.getppid:
            family[0].kill()
        pool.submit(partial(len, bytes(10**7)))
        while "stopped" not in (note := notes.get(timeout=60)):
            pass
    assert note.startswith("web/tokens a.jsonl has waited")
    assert f"{role} (process {stopped}), which is stopped" in note
    wait_for(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_stuck_worker_ends_with_a_killed_driver_and_leaves_no_files(tmp_path):
    stuck = f"open('{tmp_path}/stuck', 'w').close(); import re; re.match('(a+)+$', 'a' * 99 + 'b')"
    script = (
        "from functools import partial\nfrom dataprep_assets.compute.processes import ProcessPool\n"
        f"ProcessPool(1).submit(partial(exec, {stuck!r})).result()"
    )
    (temporary := tmp_path / "temporary").mkdir()
    driver = subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(temporary)}
    )
    wait_for((tmp_path / "stuck").exists)
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    driver.wait()
    wait_for(lambda: not any(map(is_alive, family)), 20)
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
def test_a_stuck_rule_is_named_and_ctrl_c_calls_nothing_done(project):
    project.fill("a")
    project.put("../rules.py", STUCK.encode())
    project.configure(corpus={"clean": {"python": "rules.py:rule"}})
    build = project.start("build")
    line = next(line for line in build.stderr if "has waited" in line)
    build.send_signal(signal.SIGINT)
    rest = build.communicate(timeout=60)[1]
    assert "a.jsonl has waited" in line
    assert "in rule, at rules.py:4" in line
    assert (build.returncode, "done" in rest) == (130, False)
