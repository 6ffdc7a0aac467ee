"""Toy steps that wait for each other, and so end only if the scheduler runs them at once."""

import threading
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import ClassVar

import pytest

from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import settings_digest
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import Plan
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.engine.plan.per_file import PerFileStep
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.engine.run.update import update
from dataprep_assets_tests.support.project import names
from dataprep_assets_tests.support.texts import documents

SECONDS = 60


@dataclass
class Nothing:
    pass


class Toy:
    def __init__(self, entry, upstream, work=lambda task: None):
        super().__init__(entry, [upstream], upstream.layout)
        self.work = work

    def settings(self, inputs):
        return {"entry": self.entry}

    def metadata(self, task):
        return {}


class ByFile(Toy, PerFileStep):
    kind: ClassVar = Kind("toy_by_file", 1, "", upstream=("raw", "tokens", "toy_by_file"))

    def make(self, task, run):
        self.work(task)
        task.cache.save_receipt(receipt := Receipt(None, 0))
        return receipt


class Whole(Toy, FanInStep):
    kind: ClassVar = Kind("toy_whole", 1, "", upstream=("raw", "shards"))

    def make(self, task, run):
        self.work(task)
        return Nothing()


def build(project, make_steps):
    graph, result = project.graph(), BuildResult()
    steps = make_steps({step.name: step for step in graph.steps})
    graph = replace(graph, steps=[*graph.steps, *steps])
    deque(result.watch(update(graph, Request(), project.pool)), 0)
    return result


def wait(event):
    assert event.wait(SECONDS), "the task that this one waits for never ran"


def test_shards_do_not_wait_for_an_unrelated_step(project):
    project.fill()
    published = threading.Event()

    def steps(named):
        slow = ByFile("slow", named["web/raw"], lambda task: wait(published))
        return [slow, Whole("after", named["pretrain/shards"], lambda task: published.set())]

    assert build(project, steps).failed == []


def test_a_slow_step_leaves_the_workers_to_the_shards_first(project):
    class Slow(ByFile):
        slow = True

    project.fill()
    published = []

    def look(task):
        published.append((project.dataset / "manifest.jsonl").exists())

    build(project, lambda named: [Slow("slow", named["web/raw"], look)])
    assert published == [True, True]


def test_steps_that_take_turns_are_not_mixed(project):
    class InTurn(ByFile):
        one_step_at_a_time = True

    for number in range(40):
        project.write(f"{number}.jsonl", documents(number + 1))
    project.build("web/raw")
    order = []

    def note(task):
        order.append(task.step.entry)
        time.sleep(0.02)

    build(project, lambda named: [InTurn(name, named["web/raw"], note) for name in "ab"])
    # Only the tasks that run at once, two for each worker, can overtake each other.
    assert set(order[: 40 - 2 * project.pool.workers]) == {"a"}


def test_a_step_without_tasks_ends(project):
    class Empty(ByFile):
        def plan(self, plans):
            return Plan(self, [])

    project.fill()
    assert build(project, lambda named: [Empty("empty", named["web/raw"])]).failed == []


def test_fan_ins_run_at_once(project):
    project.fill()
    both = threading.Barrier(2, timeout=SECONDS)

    def steps(named):
        return [Whole(name, named["web/raw"], lambda task: both.wait()) for name in "ab"]

    assert build(project, steps).failed == []


def test_a_file_goes_on_while_another_is_still_upstream(project):
    project.fill()
    a_is_through = threading.Event()

    def steps(named):
        first = ByFile(
            "first", named["web/raw"], lambda t: t.partition == "a.jsonl" or wait(a_is_through)
        )
        return [first, ByFile("second", first, lambda task: a_is_through.set())]

    assert build(project, steps).failed == []


def test_a_per_file_step_follows_the_tokens_of_its_own_file(project):
    def toys():
        built = build(project, lambda named: [ByFile("toy", named["web/tokens"])]).built
        return [name for name in names(built) if "toy" in name]

    project.fill()
    assert toys() == ["toy/toy_by_file a.jsonl", "toy/toy_by_file b.jsonl"]
    project.write("b.jsonl", documents(3))
    assert toys() == ["toy/toy_by_file b.jsonl"]
    project.configure(corpus={"separator": " "})
    assert len(toys()) == 2


def test_files_with_the_same_content_share_one_piece_of_work(project):
    for name in "abc":
        project.write(f"{name}.jsonl", documents(20))
    calls = []
    build(project, lambda named: [ByFile("toy", named["web/raw"], calls.append)])
    assert len(calls) == 1


def test_raising_a_kinds_version_redoes_it_and_what_follows(project, monkeypatch):
    project.fill("a")
    project.build()
    (tokens,) = project.graph().named(["web/tokens"])
    monkeypatch.setitem(vars(tokens.kind), "version", 2)
    assert names(project.build().built) == [
        "pretrain/mixture",
        "pretrain/shards",
        "web/tokens a.jsonl",
    ]


def test_a_step_cannot_follow_a_kind_that_it_does_not_declare(project):
    with pytest.raises(TypeError, match="toy_whole does not declare tokens"):
        Whole("toy", *project.graph().named(["web/tokens"]))


def test_a_dataclass_is_refused_as_a_setting():
    with pytest.raises(TypeError):
        settings_digest(Whole.kind, {"options": Nothing()})


def test_a_setting_that_is_not_used_changes_no_key():
    assert settings_digest(Whole.kind, {"a": 1, "b": None}) == settings_digest(Whole.kind, {"a": 1})
