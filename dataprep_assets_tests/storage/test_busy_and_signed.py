"""Servers that want a token, that are busy, or that break off."""

import base64
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.storage import retries
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support import s3 as s3_support
from dataprep_assets_tests.support.cleaning import built, texts_written
from dataprep_assets_tests.support.project import jsonl

SECRET = "s3cr3tT0ken"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, (path, _, query) = self.server, self.path.partition("?")
        user = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode()
        data, span = server.files.get(path), re.findall(r"\d+", self.headers.get("Range", ""))
        server.requests.append((self.command, bool(span)))
        status = 404 if data is None else 206 if span else 200
        if server.secret not in query + user:
            status = 403
        if server.busy:
            status, server.busy = 503, server.busy - 1
        body = data[int(span[0]) : int(span[1]) + 1] if status == 206 else data
        body = (body + query.encode() * ("part=" in query)) if status < 300 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        for name, value in server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: server.cuts.pop()] if server.cuts else body)

    do_HEAD = do_GET


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(retries, "_PAUSE_SECONDS", 0)
    with serving() as running:
        yield running


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cuts, server.busy = {}, [], [], 0
        server.secret, server.headers = "", {"ETag": '"1"'}
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    "url", ["http://{secret}@{host}/{name}", "http://{host}/{name}?sv=1&sig={secret}"]
)
def test_a_token_is_used_and_is_neither_stored_nor_shown(project, server, url):
    def named(name):
        return url.format(secret=SECRET, host=server.host, name=name)

    records = [{"text": "kept", "url": "http://a.test"}, {"text": "spam", "url": "http://b.test"}]
    server.secret = SECRET
    server.files = {"/a.jsonl": jsonl(records), "/list.txt": b"b.test", "/b.txt": b"whole"}
    server.files["/eval.jsonl"] = jsonl([{"text": "a b c d e f g h i"}])
    server.files["/tokenizer.json"] = project.tokenizer.to_str().encode()
    project.settings["corpora"]["texts"] = {"files": named("b.txt")}
    project.configure(
        corpus={"files": named("a.jsonl"), "clean": {"urls": {"domains": named("list.txt")}}},
        dataset={
            "format": "documents",
            "sources": ["web", "texts"],
            "decontaminate": {"files": named("eval.jsonl")},
        },
        tokenizer=named("tokenizer.json"),
    )
    said = project.run("build").stderr + project.run("status").stderr
    assert texts_written(project) == ["whole", "kept"]
    server.secret = "renewed"
    said += project.run("build", status=1).stderr
    assert "403" in said
    files = [f for f in project.folder.rglob("*") if f.is_file() and f.name != "dataprep.yaml"]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    assert SECRET not in said


@pytest.mark.parametrize("start", [f"http://{SECRET}@", f"HTTP://{SECRET}@"])
@pytest.mark.parametrize("excluding", [f"http://{SECRET}@", "http://"])
def test_exclude_holds_for_urls_with_a_token(project, server, start, excluding):
    server.secret = SECRET
    server.files = {f"/{name}.jsonl": jsonl([{"text": name}]) for name in "ab"}
    server.headers["Content-Type"] = "text/html"
    server.files["/"] = b'<a href="a.jsonl">a</a> <a href="b.jsonl">b</a>'
    files = f"{start}{server.host}/*.jsonl"
    corpus = {"files": files, "exclude": f"{excluding}{server.host}/b.jsonl"}
    project.configure(corpus, {"format": "documents"})
    built(project)
    assert texts_written(project) == ["a"]
    stored = (file.read_bytes() for file in project.out.rglob("*") if file.is_file())
    assert not any(SECRET.encode() in content for content in stored)


def test_a_renewed_signature_redoes_nothing(project, server):
    server.files = {"/a.jsonl": jsonl([{"text": "one"}])}
    for server.secret in ("first", "second"):
        signed = f"http://{server.host}/a.jsonl?X-Amz-Date={server.secret}&X-Amz-Signature={server.secret}"
        project.configure({"files": signed}, {"format": "documents"})
        report = built(project)
    assert report.built == []


def test_urls_that_differ_in_their_queries_are_different_files(project, server):
    server.files = {"/a.txt": b""}
    urls = [f"http://{server.host}/a.txt?part={number}" for number in (1, 2)]
    project.configure({"files": urls, "read_as": "lines"}, {"format": "documents"})
    built(project)
    assert sorted(texts_written(project)) == ["part=1", "part=2"]


@pytest.mark.parametrize(
    "url",
    [
        f"http://ann:{SECRET}@site.test/a",
        f"s3://{SECRET}@bucket/a",
        f"s3://b/a?X-Amz-Signature={SECRET}",
    ],
)
def test_other_credentials_in_a_url_are_refused_without_being_shown(project, url):
    project.configure(corpus={"files": url})
    with pytest.raises(SettingsError, match="holds a password or key") as raised:
        project.graph()
    assert SECRET not in str(raised.value)


def test_a_busy_server_is_outlasted_and_asked_for_the_whole_file(server):
    server.files, server.busy = {"/a.bin": (data := bytes(range(256)) * 100_000)}, 300
    with locate(f"http://{server.host}/a.bin").open() as stream:
        server.busy, server.requests = 300, []
        assert b"".join(iter(lambda: stream.read(1 << 20), b"")) == data
    assert server.requests == [("GET", False)] * 301


def test_a_download_that_breaks_off_goes_on_where_it_was(server):
    server.files = {"/a.bin": (data := bytes(range(256)) * 100_000)}
    server.cuts = [100, 12_000_000]
    with locate(f"http://{server.host}/a.bin").open() as stream:
        assert b"".join(iter(lambda: stream.read(1 << 20), b"")) == data
    assert server.requests[1:] == [("GET", False), ("GET", True), ("GET", True)]


def test_status_does_not_wait_long_for_a_busy_server(project, server):
    server.busy = 500
    project.configure(corpus={"files": f"http://{server.host}/a.jsonl"})
    assert "503" in project.survey()[0].reason
    assert len(server.requests) < 10


def test_an_edit_is_seen_on_a_server_that_tells_no_versions(project, server):
    server.headers = {}
    project.configure({"files": f"http://{server.host}/a.jsonl"}, {"format": "documents"})
    for text in ("one", "two"):
        server.files = {"/a.jsonl": jsonl([{"text": text}])}
        built(project)
        assert texts_written(project) == [text]


def test_a_busy_bucket_is_outlasted(s3, s3_server, server, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    s3.pipe("bucket/a.txt", b"text")
    answers = [s3_support.error(503, "ServiceUnavailable")] * 30
    s3_server.fault = lambda request: answers.pop() if answers else None
    assert locate("s3://bucket/a.txt").read() == b"text"


def test_an_object_gets_a_second_name_in_a_busy_bucket(s3, s3_server, server, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    s3.pipe("bucket/a.txt", b"text")
    answers = [s3_support.error(503, "ServiceUnavailable")] * 30
    s3_server.fault = lambda request: answers.pop() if answers else None
    locate("s3://bucket/a.txt").link_to(locate("s3://bucket/b.txt"))
    assert s3.cat("bucket/b.txt") == b"text"


def test_an_object_whose_download_breaks_off_is_fetched_again(s3, s3_server, server):
    s3.pipe("bucket/a.txt", data := b"text" * 1000)
    faults = ["cut"] * 3
    s3_server.fault = lambda request: faults.pop() if faults else None
    assert locate("s3://bucket/a.txt").read() == data
    assert faults == []
