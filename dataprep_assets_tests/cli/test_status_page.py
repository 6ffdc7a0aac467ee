import html
import re
from urllib.error import HTTPError

import pytest

from dataprep_assets.cli.card_server import serving_cards
from dataprep_assets.cli.status_page import add_status_page
from dataprep_assets_tests.support.ui import fetch

UI = "http://127.0.0.1:3000"


@pytest.fixture
def url(project):
    project.fill()
    project.build()
    with serving_cards(project.graph().layout.root, project.folder) as server:
        yield add_status_page(server, project.folder / "dataprep.yaml", UI)


def text_of(url):
    body = fetch(url).decode().partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def test_the_page_lists_what_is_stale_and_links_to_it(project, url):
    assert "everything is up to date" in text_of(url)
    project.configure(dataset={"seq_len": 15})
    project.put("more.csv", b"text\n")
    text = text_of(url)
    assert "Asset State Why pretrain/shards stale seq_len changed from 31 to 15 Notes" in text
    assert "raw/more.csv" in text
    assert f'href="{UI}/assets/pretrain/shards"'.encode() in fetch(url)


def test_the_page_has_a_files_first_fault_and_keeps_its_name_as_text(project, url):
    project.put("<b>.jsonl", b"broken\n")
    project.build()
    assert "raw/<b>.jsonl:1: invalid JSON" in text_of(url)
    assert "pretrain/shards blocked" in text_of(url)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"dataset": {"seq_len": "long"}}, "datasets.pretrain.seq_len: expected a whole number"),
        ({"schedule": "0 2 * * never"}, "not a valid cron line"),
        ({"tokenizer": "./missing.json"}, "missing.json"),
    ],
)
def test_the_page_names_a_mistake_in_the_project_file(project, url, mistake, message):
    project.configure(**mistake)
    assert message in text_of(url)


def test_the_page_is_only_for_this_machine_and_the_cards_are_still_served(project, url):
    with pytest.raises(HTTPError, match="403"):
        fetch(url, Host="elsewhere.example")
    assert b"data card" in fetch(f"{url}datasets/pretrain/{project.info()['build']}/report.html")


def test_the_page_gives_real_names_that_cannot_reverse_its_text(project, url):
    project.put("news [2024], 100%.jsonl", b'{"text": "new"}\n')
    project.put("a\u202e.jsonl", b"broken\n")
    assert "news [2024], 100%.jsonl" in text_of(url)
    project.build()
    assert "\u202e" not in text_of(url)
    assert "a\\u202e.jsonl" in text_of(url)


def test_an_empty_project_is_not_called_up_to_date(project, url):
    project.put("../dataprep.yaml", b"")
    assert "has nothing to build" in text_of(url)
