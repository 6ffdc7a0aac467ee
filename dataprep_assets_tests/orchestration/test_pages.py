"""What the pages show under `dataprep ui`, with the real daemon and webserver.

Starting those takes a quarter of a minute, so each test is a story of several steps.
"""

import re
import shutil
import urllib.error

import pytest
from playwright.sync_api import expect, sync_playwright

from dataprep_assets.orchestration.home import dagster_home
from dataprep_assets.storage.leases import lease
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cluster import Cluster
from dataprep_assets_tests.support.dagster import running_ui
from dataprep_assets_tests.support.postgres import running_postgres
from dataprep_assets_tests.support.project import jsonl, wait_for
from dataprep_assets_tests.support.texts import documents
from dataprep_assets_tests.support.ui import Ui, fetch

QUICK = {"interval_seconds": 1, "settle_seconds": 0}


def token_count(project):
    return sum(len(project.ids(text)) for texts in project.texts.values() for text in texts)


def breaks(ui, name):
    """Waits for the run that a broken file fails, and checks what blocked assets then show."""
    failed = wait_for(lambda: ui.runs()[0]["status"] == "FAILURE" and ui.runs()[0], pause=0.5)["id"]
    for blocked in ("pretrain/mixture", "pretrain/shards"):
        result, shown = ui.checks(blocked)["up_to_date"]
        assert result == "fails"
        assert f"needs web/tokens {name}, which failed" in shown["result"]
    return failed


@pytest.mark.slow
def test_a_broken_file_is_red_until_it_is_mended_or_deleted(project):
    project.configure(sensors=QUICK)
    project.fill("ab")
    project.run("build")
    with running_ui(project) as url:
        ui = Ui(url)
        ui.wait_until_green()

        project.put("b.jsonl", jsonl([{"text": "fine"}]) + b"broken\n")
        failed = breaks(ui, "b.jsonl")
        for shown in (ui.failure(failed), ui.checks("web/tokens")["rejects"][1]):
            (bad,) = shown["first bad lines"]
            assert (bad["file"], bad["line"]) == ("b.jsonl", 2)
            assert bad["reason"].startswith("invalid JSON")
            assert "corpora.web.max_rejected" in shown["what to do"]
        again = ui.execute_again(failed)
        assert ui.ended(again) == "FAILURE"
        assert ui.failure(again)["failures"][0]["file"] == "b.jsonl"

        project.write("c.jsonl", documents(5))
        later = wait_for(lambda: (run := ui.runs()[0]["id"]) != again and run, pause=0.5)
        assert ui.ended(later) == "SUCCESS"
        warning = (
            "WARNING pretrain/shards was not built: it needs web/tokens b.jsonl, which failed."
        )
        assert warning in ui.log(later)

        project.write("b.jsonl", documents(7))
        ui.wait_until_green()

        project.put("d.jsonl", b"broken\n")
        breaks(ui, "d.jsonl")
        project.delete("d.jsonl")
        ui.wait_until_green()
        assert project.published() == project.expected()
        assert ui.overview("web/tokens")["total files"] == 3
        assert ui.overview("web/tokens")["total tokens"] == token_count(project)

        file = project.folder / "dataprep.yaml"
        project.put("../dataprep.yaml", file.read_bytes() + b"tokenizer: again\n")
        assert "tokenizer" in wait_for(ui.load_error, pause=0.5)
        assert b"is given twice" in fetch(url.status_page)
        project.delete("c.jsonl")
        project.settings["datasets"]["added"] = {"sources": ["web"], "seq_len": 7}
        project.configure()
        wait_for(lambda: project.published() == project.expected())
        wait_for(lambda: "added/shards" in ui.assets(), pause=0.5)
        ui.wait_until_green()
        assert ui.overview("web/tokens")["total tokens"] == token_count(project)


@pytest.mark.slow
def test_long_work_shows_its_progress_and_waits_after_it_is_terminated(project):
    project.fill("a")
    project.configure(sensors=QUICK, entropies={"web": {"dim": 32, "layers": 1, "steps": 100_000}})
    with running_ui(project) as url:
        ui = Ui(url)
        (run,) = wait_for(lambda: ui.latest("web/entropy_model")["inProgressRunIds"], pause=0.5)
        reports = re.compile(r"INFO web/entropy_model: (working for|\d+% after) \d+ s")
        wait_for(lambda: len(list(filter(reports.match, ui.log(run)))) >= 2, pause=1)
        assert "INFO web/entropy_model: started." in ui.log(run)

        ui.terminate(run)
        assert ui.ended(run) == "CANCELED"
        wait_for(lambda: f"Run {run[:8]} was canceled" in ui.tick(), pause=0.5)
        assert len(ui.runs()) == 1
        for stale in ("web/entropy_model", "web/entropies"):
            assert ui.checks(stale)["up_to_date"][0] == "warns"
        assert ui.flaws("pretrain/shards") == []

        project.configure(entropies={"web": {"dim": 32, "layers": 1, "steps": 2}})
        wait_for(lambda: len(ui.runs()) == 2, pause=0.5)
        ui.wait_until_green()
        project.write("b.jsonl", documents(2))
        wait_for(lambda: ui.overview("web/entropies").get("total files") == 2, pause=1)
        ui.wait_until_green()


@pytest.mark.slow
def test_the_pages_follow_clicks_with_the_sensor_off(project):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    project.fill()
    project.configure(sensors=False, dataset={"validation": 0.2})
    project.run("build")
    shard = shards.shard_paths(project.dataset)[0]
    sound = shard.read_bytes()
    with running_ui(project) as url, sync_playwright() as driver:
        ui = Ui(url)
        again = ui.execute_again(ui.runs()[0]["id"])
        assert ui.ended(again) == "SUCCESS"
        assert "INFO Nothing to redo: it was all up to date." in ui.log(again)

        shard.write_bytes(sound[:600] + b"XXXXXXXX" + sound[608:])
        ui.ended(ui.launch("pretrain/shards", only_checks=True))
        result, shown = ui.checks("pretrain/shards")["shard_integrity"]
        assert result == "fails"
        assert shard.name in shown["result"]
        assert ui.ended(ui.launch("pretrain/shards")) == "SUCCESS"
        assert shard.read_bytes() == sound
        assert ui.flaws("pretrain/shards") == []

        project.write("a.jsonl", documents(30))
        assert ui.ended(ui.launch("web/tokens", partition="a.jsonl")) == "SUCCESS"
        result, shown = ui.checks("pretrain/shards")["up_to_date"]
        assert result == "warns"
        assert "a.jsonl changed" in shown["result"]

        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
        page = driver.chromium.launch(executable_path=chromium, args=[only_loopback]).new_page()
        page.set_default_timeout(90_000)
        page.goto(f"{url}/assets/pretrain/shards")
        with page.expect_popup() as opened:
            page.get_by_role("link", name=re.compile("validation.*report.html")).click()
        expect(opened.value).to_have_title("pretrain: validation set: data card")


@pytest.mark.slow
def test_materialize_all_follows_deleted_and_added_files_with_the_sensor_off(project):
    project.fill("abc")
    project.configure(sensors=False)
    project.run("build")
    with running_ui(project) as url:
        ui = Ui(url)
        project.delete("c.jsonl")
        project.write("d.jsonl", documents(9, seed=7))
        assert ui.materialize_all() == "COMPLETED_SUCCESS"
        assert project.published() == project.expected()
        files = ["a.jsonl", "b.jsonl", "d.jsonl"]
        wait_for(lambda: ui.node("web/raw", "partitionKeys")["partitionKeys"] == files, pause=1)
        ui.wait_until_green()

        # This lease stands for a build that another command has started.
        with lease(project.graph().layout.runs, "build"):
            project.add_dataset("added")
            project.configure(dataset={"seq_len": 15})
            wait_for(lambda: "added/shards" in ui.assets(), pause=0.5)
        wait_for(lambda: ui.checks("pretrain/shards")["up_to_date"][0] == "warns", pause=0.5)
        assert b"seq_len changed from 31 to 15" in fetch(url.status_page)


@pytest.mark.slow
def test_the_pages_are_right_on_s3_dask_and_postgresql(project, s3, tmp_path):
    project.fill()
    s3.put(str(project.raw), "bucket/raw", recursive=True)
    cluster = Cluster(tmp_path)
    try:
        cluster.add_workers(([], {}))
        project.configure(
            corpus={"files": "s3://bucket/raw"},
            output="s3://bucket/out",
            compute={"dask": cluster.address},
            sensors=QUICK,
        )
        with running_postgres() as database:
            with (dagster_home(project.folder) / "dagster.yaml").open("a") as file:
                file.write(f"storage: {{postgres: {{postgres_url: '{database}'}}}}\n")
            with running_ui(project) as url:
                ui = Ui(url)
                ui.wait_until_green()
                s3.pipe("bucket/raw/c.jsonl", b"broken\n")
                breaks(ui, "c.jsonl")
                s3.rm("bucket/raw/c.jsonl")
                ui.wait_until_green()
                shown = ui.overview("pretrain/shards")
                card = fetch(shown["data card"])
                with pytest.raises(urllib.error.HTTPError, match="404"):
                    fetch(shown["data card"].replace("report.html", "dataset.json"))
    finally:
        cluster.close()
    assert card == s3.cat(f"bucket/out/datasets/pretrain/{shown['build']}/report.html")
    assert shown["mix"][0]["selected tokens"] == token_count(project)
    assert not (project.folder / ".dagster" / "history").exists()
    assert "Receive client" in (tmp_path / "0.log").read_text()
