"""Pages and tables that are a little wrong, as real ones are."""

import gzip
import zlib

import pytest

from dataprep_assets_tests.support.cleaning import built, written
from dataprep_assets_tests.support.crawls import Crawl
from dataprep_assets_tests.support.reading import read

URL = "http://example.test/a"


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda b: zlib.compress(b)[2:-4]),
    ],
)
def test_a_compressed_body_is_whole_or_counted_as_truncated(tmp_path, coding, pack):
    text = " ".join(map(str, range(2000)))
    body, crawl = pack(f"<p>{text}</p>".encode()), Crawl()
    for sent in (body, body[:2000]):
        crawl.response(URL, sent, Content_Encoding=coding)
    result = read(tmp_path, "a.warc.gz", crawl.data)
    assert result.texts == [text]
    assert result.skipped[3] == "truncated page"


def test_a_gzip_body_may_have_several_members_and_stray_bytes(tmp_path):
    body = gzip.compress(b"<p>a") + gzip.compress(b"b") + b"\r\n"
    crawl = Crawl().response(URL, body, Content_Encoding="gzip")
    assert read(tmp_path, "a.warc.gz", crawl.data).texts == ["ab"]


def test_one_bad_large_file_is_rejected_like_a_small_one(project):
    for number in range(120):
        project.put(f"{number}.c", b"int x;")
    project.put("large.c", b"x" * (1 << 20) + b"caf\xe9")
    project.configure(corpus={"read_as": "text"})
    built(project)
    assert project.info()["accounts"]["rejected"] == 1


def test_a_row_is_not_taken_for_the_header_below_an_unnamed_index(project):
    project.put("a.csv", b",type,body\n0,text,Hello\n1,image,Third\n")
    project.configure(corpus={"read_as": "csv"})
    assert "type, body" in project.build().failed[0].reason


def test_carried_cells_keep_their_spelling(project):
    project.put("a.csv", b"text,version,phone,score\na,3.10,+4915,2.5\nb,3.9,+4916,0.00001\n")
    fields = ["version", "phone", "score"]
    project.configure(corpus={"read_as": "csv"}, dataset={"format": "documents", "fields": fields})
    built(project)
    assert [written(project)[0][name] for name in fields] == ["3.10", "+4915", 2.5]
