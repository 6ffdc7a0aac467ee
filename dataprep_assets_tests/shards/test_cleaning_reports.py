"""What the summary, the UI, the data card and `trace` say of cleaning and near-dedup."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.dagster import running_ui
from dataprep_assets_tests.support.project import jsonl

LONG = prose(0, 30)
# These have 11 to 88 words, and the threshold of 50 lies between the fourth and the fifth.
TEXTS = [*(prose(n, n) for n in range(1, 9)), LONG, f"{LONG} More.", f"{LONG} More."]
ONLY_LENGTH = {"gopher_quality": {"min_stop_words": False}, "pii": True}


@pytest.fixture
def crawl(project):
    project.write("a.jsonl", TEXTS[:5])
    project.write("b.jsonl", TEXTS[5:])
    project.configure(corpus={"clean": ONLY_LENGTH}, dataset={"dedup": "near"})
    return project


def card_of(project):
    return shards.shard_paths(project.dataset)[0].with_name("report.html")


def test_the_summary_has_the_funnel(crawl, call):
    tokens = sum(len(crawl.ids(text)) for text in TEXTS[:4])
    messages = call("build")[1]
    assert re.search(rf"gopher_quality +words < 50 +4 +36.4% +{tokens:,}\n +kept +7 ", messages)


@pytest.mark.slow
def test_the_ui_has_the_funnel(crawl):
    (mixture,) = (task for task in built(crawl).built if task.step.name == "pretrain/mixture")
    shown = mixture.step.metadata(mixture)
    assert [row["documents"] for row in shown["cleaning of web"].rows] == ["4 (36.4%)", "7 (63.6%)"]
    assert shown["largest cluster"] == 3


@pytest.mark.slow
def test_trace_explains_a_build_after_its_settings_changed(crawl, call):
    built(crawl)
    crawl.configure(corpus={"clean": {"gopher_quality": {"min_words": 5}}})

    def why(document):
        return call("trace", "pretrain", "--document", document)[1]

    assert "gopher_short_doc (gopher_quality.min_words is 50), and its words is 44" in why(
        "a.jsonl:4"
    )
    assert "(near_duplicate). The copy that was kept is web/b.jsonl:4." in why("b.jsonl:5")
    assert "(duplicate). The copy that was kept is web/b.jsonl:4." in why("b.jsonl:6")
    assert re.search(
        r"Left out: web/b.jsonl:5.*Kept: web/b.jsonl:4.*\{\+More\.\+\}", why("b.jsonl:5"), re.S
    )


@pytest.mark.slow
def test_the_card_in_a_browser(crawl):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    crawl.write("c.jsonl", [f"<script>document.title = 'run'</script> {prose(9, 4)}"[:250]])
    built(crawl)
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.goto(card_of(crawl).as_uri())
        chart = page.locator(".threshold", has_text="min_words: 50")
        line = float(chart.locator("line").get_attribute("x1"))
        counts = {True: 0, False: 0}
        for bar in chart.locator("rect").all():
            fails = bar.get_attribute("class") == "fails"
            assert fails == (float(bar.get_attribute("x")) < line)
            counts[fails] += int(bar.text_content().rpartition(": ")[2])
        assert counts == {True: 5, False: 7}
        assert chart.locator(".part:not(.fails) small").all_text_contents() == [
            "Passes with 55 · web/a.jsonl:5",
            "Passes with 66 · web/b.jsonl:1",
            "Passes with 77 · web/b.jsonl:2",
        ]
        failing = chart.locator(".part.fails pre").all_text_contents()
        assert failing[0].startswith(TEXTS[3][:100])
        assert failing[1].startswith("<script>")
        (summary,) = page.locator(".cluster summary").all_text_contents()
        assert summary.startswith("3 documents like web/b.jsonl:4, with an overlap from 0.9")
        assert page.locator(".cluster ins").all_text_contents() == ["More."] * 2


def test_no_file_of_a_build_shows_what_pii_replacement_removed(crawl):
    secret = "ann@example.net 8.8.4.4"
    texts = [f"{secret} {text}" for text in [*TEXTS, "{ " + LONG, "drop me. " + LONG]]
    crawl.put("a.jsonl", jsonl({"text": text} for text in texts))
    rule = "from dataprep_assets.plugins import Drop\n"
    rule += "def f(d): return Drop(d.text[:23]) if 'drop me' in d.text else d"
    crawl.put("../rules.py", rule.encode())
    crawl.configure(corpus={"clean": ONLY_LENGTH | {"c4": True, "python": "rules.py:f"}})
    built(crawl)
    assert "email@example.com" in card_of(crawl).read_text()
    for file in card_of(crawl).parent.iterdir():
        assert not re.search(rb"ann@|8\.8\.4", file.read_bytes()), file


@pytest.mark.slow
def test_the_uis_funnel_is_in_view_at_1280_px(crawl):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    crawl.configure(corpus={"clean": {"recipe": "fineweb", "language": False}}, sensors=False)
    crawl.run("build")
    with running_ui(crawl) as url, sync_playwright() as driver:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
        browser = driver.chromium.launch(executable_path=chromium, args=[only_loopback])
        page = browser.new_page(viewport={"width": 1280, "height": 3000})
        page.set_default_timeout(90_000)
        page.goto(f"{url}/assets/pretrain/mixture")
        funnel = page.locator("table table", has_text="dropped if")
        funnel.wait_for()
        is_in_view = """cell => {
            const box = cell.getBoundingClientRect();
            return cell.contains(document.elementFromPoint(box.right - 4, box.top + 4));
        }"""
        cells = funnel.locator("td").all()
        assert len(cells) >= 6
        assert all(cell.evaluate(is_in_view) for cell in cells)
