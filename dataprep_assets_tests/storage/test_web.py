"""The hub and plain web servers, as stand-ins on loopback."""

import os
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.errors import FileChangedError
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.dagster import Sensor, instance_of
from dataprep_assets_tests.support.hub import serving
from dataprep_assets_tests.support.project import jsonl


@pytest.fixture
def hub_server(tmp_path, monkeypatch):
    (tmp_path / "hub/someone/data").mkdir(parents=True)
    with serving(tmp_path / "hub") as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        yield server


def on_the_hub(server, count):
    for number in range(count):
        (server.root / f"someone/data/{number:04}.jsonl").write_bytes(
            jsonl([{"text": f"text {number}"}])
        )
    return "hf://datasets/someone/data"


def api_calls(server):
    return [call for call in server.calls if call.startswith("/api/")]


def test_listing_5000_files_takes_a_few_calls_of_the_hubs_api(project, hub_server):
    files = list_inputs([on_the_hub(hub_server, 5000)], ".", locate(str(project.out))).files
    assert len(files) == 5000
    assert len(api_calls(hub_server)) <= 10


@pytest.mark.slow
def test_workers_make_no_call_of_the_hubs_api(project, hub_server):
    project.configure(corpus={"files": on_the_hub(hub_server, 40)}, dataset={"seq_len": 3})
    project.run("status")
    listing = len(api_calls(hub_server))
    project.run("build", "--workers", "3")
    assert len(api_calls(hub_server)) == 2 * listing
    assert len(hub_server.calls) == 2 * listing + 40


def test_a_read_from_the_hub_waits_as_long_as_the_hub_says(project, hub_server):
    (file,) = list_inputs([on_the_hub(hub_server, 1)], ".", locate(str(project.out))).files
    hub_server.calls.clear()
    hub_server.busy_until = time.monotonic() + 2.5
    assert next(read_blocks(file, Reading(["text"]))).records == [{"text": "text 0"}]
    assert hub_server.calls == [f"/datasets/someone/data/resolve/{'c' * 40}/0000.jsonl"] * 2


@pytest.mark.slow
def test_the_sensor_seldom_lists_the_hub_and_still_follows_local_files(project, hub_server):
    project.fill("a")
    project.settings["corpora"]["far"] = {"files": on_the_hub(hub_server, 2)}
    project.configure(sensors={"settle_seconds": 0})
    with instance_of(project) as instance:
        sensor = Sensor(project, instance)
        assert sensor.step().success
        on_the_hub(hub_server, 3)
        hub_server.calls.clear()
        assert sensor.step() is None
        project.fill("ab")
        assert sensor.tick().run_requests
        assert hub_server.calls == []
        project.configure(sensors={"settle_seconds": 0, "remote_interval_seconds": 1})
        time.sleep(1)
        sensor.tick()
        assert len(instance.get_dynamic_partitions("far_files")) == 3


@contextmanager
def web_server(folder, failures=0):
    """Python's own server, which lists folders without sizes and takes no ranges."""
    gets = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            gets.append(self.path)
            if gets.count(self.path) > failures:
                return super().do_GET()
            self.send_response(503)
            self.send_header("Retry-After", "0")
            self.send_header("Content-Length", "0")
            return self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("pattern", ["**/*.jsonl", ""])
def test_a_web_server_that_fails_at_first_and_takes_no_ranges_is_read(project, pattern):
    project.fill("ab")
    project.write("below/c d.jsonl", ["third"])
    with web_server(project.raw, failures=1) as url:
        project.configure(corpus={"files": f"{url}/{pattern}"})
        assert [task.reason for task in project.build().failed] == []
    assert project.published() == project.expected()


@pytest.mark.slow
def test_a_web_server_that_keeps_failing_is_given_up_on(project):
    project.fill("a")
    with web_server(project.raw, failures=1000) as url:
        (file,) = list_inputs([f"{url}/a.jsonl"], ".", locate(str(project.out))).files
        with pytest.raises(Exception, match="503"):
            next(read_blocks(file, Reading(["text"])))


def test_a_file_that_changed_on_a_web_server_is_not_read_as_the_listed_one(project):
    path = project.write("a.jsonl", ["ours"])
    with web_server(project.raw) as url:
        (file,) = list_inputs([f"{url}/a.jsonl"], ".", locate(str(project.out))).files
        project.write("a.jsonl", ["else"])
        os.utime(path, (0, 0))
        with pytest.raises(FileChangedError):
            next(read_blocks(file, Reading(["text"])))
