import gzip
import zlib

import brotli
import pytest
import trafilatura

from dataprep_assets.errors import RefusedError
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.crawls import DATE, Crawl, page
from dataprep_assets_tests.support.reading import read

TEXT = "Ein schöner Tag für große Bären, sagte Jürgen."
URL = "http://example.test/a"


def mixed(gzip=True):
    crawl = Crawl(gzip).request(URL).response(URL, page(TEXT))
    crawl.response(URL, b"%PDF-1.4", Content_Type="application/pdf")
    crawl.response(URL, page("Not found"), "404 Not Found")
    return crawl.add("metadata", URL, b"a: b").conversion(f"{URL}/wet", "Plain\ntext é\n")


@pytest.mark.parametrize("name", ["a.warc.gz", "a.warc", "a.warc.wet.gz"])
def test_pages_and_conversions_are_records_with_their_fields(tmp_path, name):
    assert read(tmp_path, name, mixed(name.endswith("gz")).data).records == {
        3: {"text": TEXT, "id": "<urn:test:3>", "url": URL, "date": DATE},
        7: {"text": "Plain\ntext é\n", "id": "<urn:test:7>", "url": f"{URL}/wet", "date": DATE},
    }


def test_other_records_are_counted_by_kind_in_the_build(project, call):
    project.put("a.warc.gz", mixed().data)
    project.configure({"read_as": "warc"}, {"seq_len": 3})
    assert "1 request record (first a.warc.gz:2)" in call("build")[1]
    kinds = ["warcinfo record", "request record", "non-HTML response", "4xx response"]
    assert project.info()["skipped"] == dict.fromkeys([*kinds, "metadata record"], 1)


def test_the_lists_and_notes_beside_a_crawl_are_skipped(project):
    project.put("a.warc.gz", mixed().data)
    for name in ("SOURCES.md", "warc.paths.gz", "SHA256SUMS", "a.md5", "get.sh"):
        project.put(name, b"Not a crawl.")
    project.configure({"read_as": "warc"}, {"seq_len": 3})
    assert project.build().failed == []


def chunked(data):
    parts = [data[:20], data[20:], b""]
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts)


UTF8 = page(TEXT).encode()


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (page(TEXT).encode("latin-1"), {"Content_Type": 'Text/HTML; charset="ISO-8859-1"'}),
        (page(TEXT, '<meta charset="macintosh">').encode("mac-roman"), {}),
        (page(TEXT).encode("utf-16"), {}),
        (UTF8, {"Content_Type": "text/html; charset=nonsense"}),
        (UTF8, {"Content_Type": ""}),
        (UTF8, {"Content_Type": "text/html; charset=iso-8859-1"}),
        (UTF8, {"Content_Type": "application/xhtml+xml"}),
        (UTF8, {"Content_Type": "image/gif, text/html"}),
        (b'<?xml version="1.0"?>\n<!-- a -->' + UTF8, {"Content_Type": "text/xml"}),
        (gzip.compress(UTF8), {"Content_Type": "application/octet-stream"}),
        (UTF8, {"Content_Length": "9999"}),
        (gzip.compress(UTF8), {}),
        (gzip.compress(UTF8), {"Content_Encoding": "gzip", "content_encoding": "gzip"}),
        (gzip.compress(gzip.compress(UTF8)), {"Content_Encoding": "gzip"}),
        (gzip.compress(UTF8), {"Content_Encoding": "gzip"}),
        (zlib.compress(UTF8), {"Content_Encoding": "deflate"}),
        (brotli.compress(UTF8), {"Content_Encoding": "br"}),
        (
            chunked(gzip.compress(UTF8)),
            {"Content_Encoding": "gzip", "Transfer_Encoding": "chunked"},
        ),
        (UTF8, {"Content_Encoding": "gzip", "Transfer_Encoding": "chunked"}),
    ],
    ids=range(19),
)
def test_a_page_gives_the_same_text_however_it_was_sent(tmp_path, body, headers):
    assert read(tmp_path, "a.warc.gz", Crawl().response(URL, body, **headers).data).texts == [TEXT]


def test_trafilatura_gives_each_copy_of_a_page_the_same_text(tmp_path):
    html, crawl = page(f"{TEXT} " * 20), Crawl()
    for _ in range(5):
        crawl.response(URL, html)
    expected = trafilatura.extract(html, favor_precision=True, include_comments=False)
    assert TEXT in expected
    assert read(tmp_path, "a.warc.gz", crawl.data, extractor="trafilatura").texts == [expected] * 5


@pytest.mark.parametrize("name", ["a.warc", "a.warc.gz"])
def test_an_archive_that_is_cut_inside_any_record_fails(tmp_path, name):
    crawl = mixed(name.endswith("gz"))
    # The four bytes after a record hold nothing, so a cut among them loses nothing of it.
    whole = {end - back for end in crawl.ends for back in range(5)}
    for size in sorted(set(range(0, len(crawl.data), 3)) - whole):
        with pytest.raises(RefusedError, match=r"truncated|no WARC|corrupt"):
            read(tmp_path, name, crawl.data[:size])


BOMB = gzip.compress(b"<p>" + b"a" * (20 << 20), 1)


@pytest.mark.parametrize(
    ("body", "headers", "reason"),
    [
        ("<p>" + "a" * (17 << 20), {}, "over 16 MB"),
        (BOMB, {"Content_Encoding": "gzip"}, "over 16 MB"),
        ("<div>a" * 200_000, {}, "over 510 deep"),
        ("<p>a" * 600_000, {}, "over 500,000 tags"),
        (b"\x1f\x8b\x08\x00" + b"\xff" * 50, {"Content_Encoding": "gzip"}, "not gzip"),
    ],
    ids=range(5),
)
def test_a_bad_page_is_rejected_and_the_next_is_read(tmp_path, body, headers, reason):
    crawl = Crawl(gzip=False).response(URL, body, **headers).response(URL, UTF8)
    result = read(tmp_path, "a.warc", crawl.data)
    assert reason in result.rejects[2]
    assert result.texts == [TEXT]


def test_many_void_and_unclosed_tags_are_no_nesting(tmp_path):
    html = "<p>a<br><img src=x>" * 2000 + "<svg>" + "<path/>" * 2000 + "</svg>"
    html += "<script>" + "'<div>'" * 2000 + "</script>"
    assert read(tmp_path, "a.html", html).texts[0].split() == ["a"] * 2000


def test_a_shared_archive_gives_its_pages_in_the_shards(project):
    crawl, texts = Crawl(gzip=False), [f"Page {n} " + "word " * 4000 + "end" for n in range(120)]
    for number, text in enumerate(texts):
        crawl.request(URL).response(f"{URL}/{number}", page(text))
    project.put("a.warc", crawl.data)
    where = {"where": "url NOT LIKE '%/7' AND date >= '2025'"}
    project.configure({"files": "raw/*.warc"}, {"format": "documents", "fields": "url", **where})
    assert project.build().failed == []
    texts_by_url = {record["url"]: record["text"] for record in shards.records(project.dataset)}
    assert texts_by_url == {f"{URL}/{n}": text for n, text in enumerate(texts) if n != 7}
