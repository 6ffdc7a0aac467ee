"""End to end, under `dataprep ui`: the real daemon, Dagster's command line and a browser."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from dataprep_assets_tests.support.dagster import instance_of, running_ui, statuses
from dataprep_assets_tests.support.project import DAGSTER, wait_for
from dataprep_assets_tests.support.texts import documents


@pytest.mark.slow
def test_dagster_job_backfill(project):
    project.fill("ab")
    project.write("c, d é.jsonl", documents(5))
    project.configure(sensors=False)
    project.run("init")
    backfill = ["job", "backfill", "-j", "web_files", "--noprompt"]

    with running_ui(project), instance_of(project) as instance:

        def done():
            by_file = statuses(instance, "web/tokens")
            return [name for name in by_file if by_file[name] == "MATERIALIZED"]

        project.run(*backfill, "--partitions", "a.jsonl,c%2C d é.jsonl", program=DAGSTER)
        wait_for(lambda: done() == ["a.jsonl", "c%2C d é.jsonl"])
        project.run(*backfill, "--all", program=DAGSTER)
        wait_for(lambda: len(done()) == 3)
        project.run("job", "launch", "-j", "pretrain_build", program=DAGSTER)
        wait_for(project.published)
    assert project.published() == project.expected()


@pytest.mark.slow
def test_a_partition_is_materialized_in_the_browser(project):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    project.fill()
    project.write("b.jsonl", ["**not bold** <b>nor this</b>", *documents(6)])
    project.configure(sensors=False)
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
    with running_ui(project) as url, instance_of(project) as instance, sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium, args=[only_loopback]).new_page()
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        page.goto(f"{url}/asset-groups?expanded=global@global:web,global@global:pretrain")
        for name in ("raw", "tokens", "mixture", "shards"):
            expect(page.get_by_text(name, exact=True).last).to_be_visible()
        partition = f"{url}/assets/web/tokens?view=partitions&partition=b.jsonl"
        page.goto(partition)
        page.get_by_role("button", name="Materialize…").click()
        # Dagster warns that web/raw is not materialized yet; the run sees to that.
        page.get_by_role("button", name="Confirm").click()
        page.get_by_role("button", name="Launch 1 run").click()
        wait_for(lambda: statuses(instance, "web/tokens")["b.jsonl"] == "MATERIALIZED")
        assert statuses(instance, "web/tokens")["a.jsonl"] is None
        page.goto(partition)
        expect(page.get_by_text("**not bold** <b>nor this</b>")).to_be_visible()
        expect(page.get_by_role("row", name=re.compile(r"^documents 7$"))).to_be_visible()
