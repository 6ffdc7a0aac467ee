import socket
from urllib.error import HTTPError

import pytest

from dataprep_assets.cli.card_server import serving_cards
from dataprep_assets.orchestration.instance import refresh_pages
from dataprep_assets_tests.support.dagster import Sensor, instance_of, key
from dataprep_assets_tests.support.s3 import error
from dataprep_assets_tests.support.ui import fetch


@pytest.fixture
def instance(project):
    project.fill()
    project.configure(sensors={"settle_seconds": 0})
    with instance_of(project) as opened:
        Sensor(project, opened).step()
        yield opened


def serving(project):
    return serving_cards(project.graph().layout.root, project.folder / ".dagster")


def link(instance):
    event = instance.get_latest_materialization_event(key("pretrain/shards"))
    return event.asset_materialization.metadata["data card"].value


def test_only_cards_are_served_and_only_to_this_machine(project, instance):
    url, build = link(instance), project.info()["build"]
    with serving(project) as server:
        assert server.server_address[0] == "127.0.0.1"
        assert fetch(url) == (project.dataset / build / "report.html").read_bytes()
        for other in ("", "dataset.json", "../../../../dataprep.yaml", "report.html/../files.json"):
            with pytest.raises(HTTPError, match="404"):
                fetch(url.replace("report.html", other))
        with pytest.raises(HTTPError, match="404"):
            fetch(url.replace(build, "0" * 16))
        with pytest.raises(HTTPError, match="403"):
            fetch(url, Host="elsewhere.example")


def test_the_link_moves_when_its_port_is_taken(project, instance):
    port = int(link(instance).split("/")[2].partition(":")[2])
    with socket.create_server(("127.0.0.1", port)), serving(project):
        refresh_pages(instance, project.graph())
        assert b"pretrain: data card" in fetch(link(instance))
    tick = Sensor(project, instance).tick()
    assert (tick.run_requests, tick.asset_events) == ([], [])


def test_a_card_on_s3_is_served(project, s3, s3_server, call):
    project.fill()
    project.configure(output="s3://bucket/out", dataset={"validation": 0.3})
    assert call("build")[0] == 0
    cards = s3.glob("bucket/out/datasets/pretrain/**/report.html")
    assert len(cards) == 2
    (project.folder / ".dagster").mkdir(exist_ok=True)
    with serving(project) as server:
        urls = [
            card.replace("bucket/out", f"http://127.0.0.1:{server.server_port}") for card in cards
        ]
        assert list(map(fetch, urls)) == list(map(s3.cat, cards))
        with pytest.raises(HTTPError, match="404"):
            fetch(urls[0].replace("report.html", "dataset.json"))
        s3.rm(cards[0])
        with pytest.raises(HTTPError, match="404"):
            fetch(urls[0])
        s3_server.fault = lambda request: error(403, "AccessDenied")
        with pytest.raises(HTTPError, match="502"):
            fetch(urls[1])
