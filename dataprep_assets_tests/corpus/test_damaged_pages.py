"""Pages and tables that are a little wrong, as real ones are."""

import gzip
import zlib

import pytest

from dataprep_assets.corpus.pages.extract import page_text
from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets_tests.support.cleaning import built, written
from dataprep_assets_tests.support.crawls import Crawl
from dataprep_assets_tests.support.reading import read

URL = "http://example.test/a"
PAGE = "<p>Grüße aus Köln</p>"


@pytest.mark.parametrize(
    ("content", "charset", "expected"),
    [
        ("<p>Grüße aus Kö".encode()[:-1], "utf-8", "Grüße aus K\ufffd"),
        ("<p>日本語①</p>".encode("cp932"), "shift_jis", "日本語①"),
        (b"<p>\xad\xa1" + "日本語</p>".encode("euc_jp"), "euc_jp", "①日本語"),
        (PAGE.encode("utf-8-sig"), "cp1252", "Grüße aus Köln"),
        (f'<meta charset="utf-16">{PAGE}'.encode(), None, "Grüße aus Köln"),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(content, charset, expected):
    assert page_text(content, charset, "resiliparse") == expected


@pytest.mark.parametrize(
    "page",
    [
        b"</div>" * 3000 + b"<div>" * 3000,
        b"<div><!--</div>-->" * 3000,
        b"<div><style></div></style>" * 3000,
        b"<div></dir>" * 20_000,
        b"<svg><title/></svg>" + b"<div>" * 3000,
    ],
    ids=["before", "in comments", "in styles", "of another name", "after a title"],
)
def test_closing_tags_that_close_nothing_hide_no_nesting(page):
    with pytest.raises(BadRecordError, match="nested"):
        page_text(page, "utf-8", "resiliparse")


@pytest.mark.parametrize(
    ("coding", "pack"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("deflate", lambda b: zlib.compress(b)[2:-4]),
    ],
)
def test_a_compressed_body_is_whole_or_rejected(tmp_path, coding, pack):
    text = " ".join(map(str, range(2000)))
    body, crawl = pack(f"<p>{text}</p>".encode()), Crawl()
    for sent in (body, body[:2000]):
        crawl.response(URL, sent, Content_Encoding=coding)
    result = read(tmp_path, "a.warc.gz", crawl.data)
    assert result.texts == [text]
    assert "cut short" in result.rejects[3]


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
