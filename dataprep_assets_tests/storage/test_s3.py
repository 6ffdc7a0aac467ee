from collections import Counter

import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.engine.model.step import State
from dataprep_assets.errors import DataprepError
from dataprep_assets.loader import TokenLoader
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.s3 import error


@pytest.fixture
def remote(project, s3):
    project.configure(output="s3://bucket/out", corpus={"files": "s3://bucket/raw"})
    project.configure(dataset={"sequences_per_shard": 10**6})

    def upload(*given, **options):
        project.fill(*given, **options)
        s3.put(f"{project.raw}/", "bucket/raw/", recursive=True)
        s3.log.clear()

    project.upload = upload
    with ProcessPool(2) as project.pool:
        yield project


def sequences():
    loader = TokenLoader("s3://bucket/out/datasets/pretrain", 1)
    loader = TokenLoader("s3://bucket/out/datasets/pretrain", loader.num_samples)
    return sorted(next(iter(loader)).tolist())


@pytest.mark.slow
def test_requests_grow_with_files_not_documents_and_an_idle_look_only_lists(remote, s3):
    counts = {}
    for files, documents in (("a", 1), ("ab", 10), ("ab", 1000), ("abcdef", 10)):
        remote.upload(files, documents + 5)
        assert remote.build().failed == []
        built = len(s3.log)
        s3.log.clear()
        assert {item.state for item in remote.survey()} == {State.CURRENT}
        assert not any(request.path.startswith("/bucket/raw/") for request in s3.log)
        counts[len(files), documents] = built, len(s3.log)
    # The data card reads a few more rows of a longer table.
    assert counts[2, 1000][0] <= counts[2, 10][0] + 15
    assert (counts[6, 10][0] - counts[2, 10][0]) / 4 < 20
    assert counts[6, 10][1] == counts[2, 10][1] < 25
    remote.upload("abcdef", 15)
    assert remote.build().built == []
    collect(remote.graph(), keep=1, dry_run=False)
    assert len(s3.glob("bucket/out/datasets/pretrain/*/*.tar")) == 1
    assert len(s3.glob("bucket/out/cache/tokens/*.tokens")) == 6
    assert sequences() == remote.expected()


@pytest.mark.slow
def test_throttling_server_errors_and_dropped_connections_are_retried(remote, s3_server):
    remote.upload()
    faults = [error(503, "SlowDown"), "drop", error(500, "InternalError"), "cut"]
    seen, dealt = Counter(), []

    def fault(request):
        """Fails the first try of each kind of request, on each kind of file."""
        kind = (request.method, request.path.rpartition(".")[2][-7:])
        seen[kind] += 1
        if seen[kind] == 1 and kind[1] in ("jsonl", "tokens", "tar", "/bucket"):
            dealt.append("cut" if kind == ("GET", "jsonl") else faults[len(dealt) % 3])
            return dealt[-1]
        return None

    s3_server.fault = fault
    assert remote.build().failed == []
    assert all(answer in dealt for answer in faults)
    assert sequences() == remote.expected()


@pytest.mark.slow
def test_a_failed_upload_leaves_no_object_and_the_last_build(remote, s3, s3_server):
    remote.upload()
    remote.build()
    before, tars = remote.expected(), s3.glob("bucket/**/*.tar")
    remote.upload("abc")
    s3_server.fault = lambda r: (
        r.method == "PUT" and ".tar" in r.path and error(400, "InvalidArgument")
    )
    (failure,) = remote.build().failed
    assert (failure.step.name, s3.glob("bucket/**/*.tar")) == ("pretrain/shards", tars)
    assert sequences() == before
    s3_server.fault = lambda r: "partNumber=2" in r.query and error(400, "InvalidArgument")
    with pytest.raises(DataprepError), locate("s3://bucket/large").create() as stream:
        stream.truncate(101 << 20)
    assert not s3.exists("bucket/large")
    assert not s3.call_s3("list_multipart_uploads", Bucket="bucket").get("Uploads")


def test_a_wrong_bucket_or_denied_access_fails_at_once_in_a_line(remote, s3_server, call):
    remote.upload()
    remote.configure(output="s3://mistyped/out")
    status, messages, _ = call("build")
    asked = [request for request in s3_server.log if "mistyped" in request.path]
    assert (status, messages.count("\n"), len(asked)) == (1, 1, 1)
    assert 'there is no bucket "mistyped"' in messages
    remote.configure(output="out")
    s3_server.fault = lambda request: error(403, "AccessDenied")
    status, messages, output = call("status")
    assert "s3://bucket/raw: access is denied" in output["failed"][0]["reason"]
    s3_server.fault = lambda r: (
        r.method == "GET" and "/raw/" in r.path and error(403, "AccessDenied")
    )
    status, messages, output = call("build")
    assert (status, messages.count("access is denied"), list(output)) == (1, 1, ["error"])
    remote.configure(output="s3://AKIAKEY:se/cret@bucket/out")
    status, messages, _ = call("build")
    assert (status, "cret" in messages, "AKIA" in messages) == (2, False, False)


def test_a_profile_gives_the_endpoint_and_the_credentials(s3, s3_server, tmp_path, monkeypatch):
    (tmp_path / "config").write_text(
        f"[profile work]\nendpoint_url = {s3_server.url}\n"
        "aws_access_key_id = a\naws_secret_access_key = b\n"
    )
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    locate("s3://bucket/a").write(b"data")
    assert s3.cat("bucket/a") == b"data"
    monkeypatch.setenv("AWS_PROFILE", "wrok")
    with pytest.raises(DataprepError, match=r"profile \(wrok\) could not be found"):
        locate("s3://bucket/a").read()


def test_odd_keys_are_read(s3):
    names = ["/a.jsonl", "b +%20#?[1] é.jsonl"]
    for name in names:
        s3.call_s3("put_object", Bucket="bucket", Key=f"raw/{name}", Body=name.encode())
    folder = locate("s3://bucket/raw")
    assert [(folder / path).open().read().decode() for path in folder.walk()] == names


def test_listings_are_fresh_and_complete_past_1000_keys(s3):
    folder = locate("s3://bucket/many")
    assert folder.names() == []
    for number in range(1003):
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object("bucket", f"many/{number}", b"x")
    assert len(folder.names()) == len(folder.walk()) == 1003
    assert folder.walk()["7"] == (folder / "7").stat()
    folder.remove_tree()
    assert folder.walk() == {}
