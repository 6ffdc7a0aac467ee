"""`Project`, in this process and in a real Jupyter kernel."""

import dataclasses
import pickle
import subprocess
import sys

import psutil
import pytest
from jupyter_client.manager import KernelManager

from dataprep_assets import BuildError, DataprepError, Project, SettingsError
from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import wait_for


def test_importing_the_package_imports_nothing_else():
    code = "import sys, dataprep_assets; print([m for m in sys.modules if '_assets.' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.slow
def test_a_failed_build_raises_with_what_failed(project, call, capsys):
    project.fill()
    project.put("bad.jsonl", b"\x1b[2J not JSON\n")
    with pytest.raises(BuildError, match=r"bad\.jsonl:1") as raised:
        Project(project.folder, progress=False).build()
    error = pickle.loads(pickle.dumps(raised.value))
    assert ("web/tokens", "bad.jsonl") in [(task.asset, task.partition) for task in error.failed]
    assert "pretrain/shards" in [task.asset for task in error.report.blocked]
    assert Project(project.folder).status().failed[0].partition == "bad.jsonl"
    assert capsys.readouterr() == ("", "")


def test_wrong_arguments_raise(project, call, tmp_path):
    project.fill()
    own = Project(project.folder / "dataprep.yaml")
    for wrong in (
        lambda: Project(tmp_path / "nowhere"),
        lambda: own.build("pretrian"),
        lambda: own.status("pretrian"),
        lambda: own.build(["pretrain"]),
        lambda: own.find(None),
        lambda: own.trace(None, 0),
        lambda: own.find(" "),
        lambda: own.find("a", limit=0),
        lambda: own.find("a", state={"no": "state"}),
        lambda: own.trace("pretrain"),
        lambda: own.trace("pretrain", step=-1, seed=0, global_batch_size=1),
    ):
        with pytest.raises(SettingsError):
            wrong()
    with pytest.raises(DataprepError, match="nothing is built"):
        own.trace("pretrain", 0)


def test_a_search_that_could_not_read_a_file_does_not_answer_no(project, call):
    with pytest.raises(DataprepError, match="incomplete"):
        Project(project.folder).find("anything")


def test_a_state_dict_gives_the_next_batch(project, call):
    project.fill()
    project.build()
    loader = TokenLoader(project.dataset, 4, seed=2)
    batches = iter(loader)
    next(batches)
    spans = Project(project.folder).trace("pretrain", state={"loader": loader.state_dict()})
    sequences = shards.sequences(project.dataset)
    keys = dict.fromkeys(span.key for span in spans)
    assert [list(sequences[int(key)]) for key in keys] == next(batches).tolist()
    with pytest.raises(dataclasses.FrozenInstanceError):
        spans[0].line = 0


class Notebook:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def finish(self):
        """Return what the running cell shows, by the name of the stream or the kind of output."""
        shown = {}
        while True:
            content = self.client.get_iopub_msg(timeout=120)["content"]
            if content.get("execution_state") == "idle" and "code" in shown:
                del shown["code"]
                return shown
            if "text" in content:
                shown[content["name"]] = shown.get(content["name"], "") + content["text"]
            shown |= {
                name: content[name] for name in ("code", "ename", "evalue") if name in content
            }
            shown |= {"result": content["data"]["text/plain"]} if "data" in content else {}

    def run(self, code):
        self.client.execute(code)
        return self.finish()

    def value(self, code):
        shown = self.run(code)
        assert shown.keys() - {"stderr"} == {"result"}, shown
        return shown["result"]

    def children(self):
        return psutil.Process(self.manager.provisioner.pid).children(recursive=True)


@pytest.fixture
def notebook(project, tmp_path, monkeypatch):
    """A kernel in another folder than the project, which is its variable `project`."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    manager = KernelManager(connection_file=str(tmp_path / "kernel.json"), ip="127.0.0.1")
    manager.start_kernel(cwd=str(tmp_path))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        notebook = Notebook(manager, client)
        start = (
            "import asyncio, os\nfrom dataprep_assets import Project\nproject = Project('project')"
        )
        assert notebook.run(start) == {}
        yield notebook
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_a_notebook_builds_and_inspects_a_project(project, notebook):
    project.fill()
    project.write("c.jsonl", ["Quixotic zebras vex. " * 20])
    surroundings = "os.getcwd(), {k: v for k, v in os.environ.items() if 'DAGSTER' in k}"
    before = notebook.value(surroundings)
    shown = notebook.run("project.build()")
    assert shown.keys() == {"result", "stderr"}, shown
    assert f"pretrain: {len(project.expected())} sequences" in shown["result"]
    # The only other output is one line of progress, which is erased in the end.
    assert "%" in shown["stderr"] and "\n" not in shown["stderr"] and "\x1b" not in shown["stderr"]
    assert not shown["stderr"].split("\r")[-2].strip()
    assert project.published() == project.expected()
    assert notebook.value("project.status().up_to_date") == "True"
    assert notebook.value("len(project.documents('web'))") == str(len(project.all_texts()))
    assert "web/c.jsonl:1" in notebook.value("hits = project.find('QUIXOTIC zebras'); hits")
    key = "hits[0].datasets['pretrain'].keys[1]"
    assert "zebras" in notebook.value(f"project.trace('pretrain', {key})")

    project.configure(dataset={"seq_len": 15})
    assert notebook.value("[t.asset for t in project.status().stale]") == "['pretrain/shards']"
    assert "BuildReport" in notebook.value("await asyncio.to_thread(project.build, 'pretrain')")
    assert project.published() == project.expected()
    project.put("bad.jsonl", b"not JSON\n")
    shown = notebook.run("project.build()")
    assert shown["ename"] == "BuildError" and "bad.jsonl:1" in shown["evalue"]
    assert notebook.value(f"await asyncio.sleep(0); {surroundings}") == before
    assert notebook.children() == []


@pytest.mark.slow
@pytest.mark.parametrize("code", ["project.build()", "project.find('anything')"])
def test_interrupting_a_cell_ends_the_workers_and_keeps_the_kernel(
    project, notebook, tmp_path, code
):
    started = tmp_path / "started"
    slow = (
        f"import time\ndef f(doc):\n    open({str(started)!r}, 'w').close()\n    time.sleep(600)\n"
    )
    project.put("../rules.py", slow.encode())
    project.fill()
    project.configure({"clean": {"python": ["rules.py:f"]}})
    notebook.client.execute(code)
    wait_for(started.exists)
    if "build" in code:
        wait_for(lambda: list((project.folder / ".dagster/history/runs").glob("*-*.db")))
    workers = notebook.children()
    notebook.manager.interrupt_kernel()
    assert notebook.finish()["ename"] == "KeyboardInterrupt"
    assert workers and notebook.children() == [] and not psutil.wait_procs(workers, 5)[1]
    project.put("../rules.py", b"def f(doc):\n    return doc\n")
    assert "BuildReport" in notebook.value("project.build()")
    assert project.published() == project.expected()
