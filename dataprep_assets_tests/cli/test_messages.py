import sys
from functools import partial

import pytest

from dataprep_assets.compute.pool import Pool
from dataprep_assets_tests.support.dagster import Sensor, instance_of
from dataprep_assets_tests.support.project import jsonl

FORGED = "x\nEverything is up to date.\n\u202e"


@pytest.mark.parametrize("command", [["build"], ["status"], ["validate", "raw"], ["estimate"]])
def test_a_files_name_cannot_pass_for_a_line_of_ours(project, call, command):
    project.put(f"{FORGED}.jsonl", jsonl([{FORGED: FORGED}]))
    project.put(f"{FORGED}.txt", b"")
    project.build()
    messages = call(*command)[1]
    assert "\u202e" not in messages
    assert "Everything is up to date." not in [line.strip() for line in messages.splitlines()]


def test_the_same_rejection_in_many_files_is_one_line(project, call):
    for number in range(12):
        project.put(f"{number:02}.jsonl", jsonl([{"body": "text"}] * (1 + number)))
    project.put("other.jsonl", b"broken\n")
    lines = [line for line in call("build")[1].splitlines() if line.startswith("failed")]
    assert len(lines) == 2
    assert lines[0].endswith("The same in 11 more files: 01.jsonl, 02.jsonl, 03.jsonl and 8 more")


@pytest.fixture
def crashing(project, monkeypatch):
    """Makes every task in a worker raise an error that is not dataprep's own."""
    project.fill("a")
    project.configure(sensors={"settle_seconds": 0})
    submit = Pool.submit

    def crash(pool, task, *rest):
        return submit(pool, partial(int, "crash"), *rest)

    monkeypatch.setattr(Pool, "submit", crash)


def test_a_workers_traceback_is_shown_when_debugging(crashing, call, monkeypatch):
    assert "Traceback" not in call("build")[1]
    monkeypatch.setenv("DATAPREP_DEBUG", "1")
    assert "Traceback (most recent call last)" in call("build")[1]


def test_a_workers_traceback_is_in_the_runs_log(project, crashing):
    with instance_of(project) as instance:
        run = Sensor(project, instance).step()
        messages = [entry.user_message for entry in instance.all_logs(run.run_id)]
    assert any(text.startswith("web/") and "Traceback" in text for text in messages)


SWALLOWS_CTRL_C = """
import signal
from pydantic import BaseModel
from dataprep_assets.cli.main import run

def interrupted(*arguments):
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise RuntimeError("a library's own error") from None

signal.signal(signal.SIGINT, signal.default_int_handler)
BaseModel.model_validate = interrupted
run()
"""


def test_ctrl_c_is_an_interrupt_even_if_a_library_turns_it_into_another_error(project):
    ended = project.run("-c", SWALLOWS_CTRL_C, "status", program=sys.executable, status=130)
    assert ended.stderr.strip() == "Interrupted. Finished work is kept."
