"""Archives as crawlers really write them. These are put together byte by byte."""

import gzip
import random

import pytest

from dataprep_assets.errors import RefusedError
from dataprep_assets_tests.support.reading import read

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n"
CHUNKED = HEAD[:-2] + b"Transfer-Encoding: chunked\r\n\r\n"


def record(block, kind="response", media="application/http", more=(), end="\r\n", error=0):
    lines = ["WARC/1.0", f"WARC-Type: {kind}", f"Content-Type: {media}", *more]
    lines += [f"Content-Length: {len(block) + error}", "", ""]
    return end.join(lines).encode() + block + 2 * end.encode()


def page(number, **options):
    return record(HEAD + b"<p>Page %d of the log of the tides.</p>" % number, **options)


def texts(*numbers):
    return [f"Page {number} of the log of the tides." for number in numbers]


@pytest.mark.parametrize(
    "data",
    [
        record(HEAD.replace(b"\r", b"") + b"<p>Tide"),
        record(HEAD + b"<p>Tide", end="\n"),
        record(HEAD + b"<p>Tide", error=2),
        record(b"HTTP/2 200\r\ncontent-type:\r\n text/html\r\nno colon\r\n\r\n<p>Tide"),
        record(b"HTTP/1.1 100 Continue\r\n\r\n" + HEAD + b"<p>Tide"),
        record(b"<html><p>Tide"),
        record(b"HTTP/1.1 200 Connection established\r\n\r\n" + HEAD + b"<p>Tide"),
        record(HEAD[:-2] + b"<p>Tide"),
        record(CHUNKED + b"5\n<p>Ti\n2\nde\n0\n"),
        record(HEAD + b"5\r\n<p>Ti\r\n2\r\nde\r\n0\r\n\r\n"),
        record(HEAD + b"<html><p>Tide", more=["WARC-Identified-Payload-Type: text/x-php"]),
        record(HEAD + b"<p>Tide", media="text/html"),
        record(b"<p>Tide", "resource", "text/html"),
        record(b"<p>Tide", "conversion", "application/xhtml+xml"),
        record(HEAD + b"<p>Tide", more=["WARC-Identified-Payload-Type: text/plain"]),
    ],
    ids=range(15),
)
def test_a_page_is_read_however_it_was_stored(tmp_path, data):
    assert read(tmp_path, "a.warc", data * 2).texts == ["Tide"] * 2


NOISE = random.Random(1).randbytes(500)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (record(HEAD + b"%PDF-1.5\n1 0 obj"), "non-HTML response"),
        (record(HEAD + b"\xff\xd8\xff\xe0\0\x10JFIF\0" + NOISE), "non-HTML response"),
        (record(HEAD + b'{"error": "none"}'), "non-HTML response"),
        (record(HEAD + b'<?xml version="1.0"?><rss><title>Tide'), "non-HTML response"),
        (record(b"20240101\nport.test. 60 IN A 192.0.2.1", media="text/dns"), "DNS response"),
        (record(b"Done.", "resource", "text/plain"), "resource record"),
        (record(b""), "empty response"),
        (record(HEAD), "empty response"),
        (page(1, more=["WARC-Truncated: length"]), "truncated page"),
        (page(1, more=["WARC-Segment-Number: 1"]), "truncated page"),
        (record(b"Ti", "conversion", "text/plain", ["WARC-Truncated: time"]), "truncated page"),
        (record(HEAD[:-2] + b"Content-Length: 900\r\n\r\n<p>Ti"), "truncated page"),
        (record(HEAD.replace(b"200", b"206") + b"<p>Ti"), "truncated page"),
        (record(CHUNKED + b"ff\r\n<p>Ti"), "truncated page"),
    ],
    ids=range(14),
)
def test_what_is_no_whole_page_is_counted_under_its_cause(tmp_path, data, kind):
    result = read(tmp_path, "a.warc", data + page(2))
    assert (result.skipped, result.rejects, result.texts) == ({1: kind}, {}, texts(2))


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


GOOD = gzip.compress(page(9))
BAD_MEMBERS = {
    "too long": gzip.compress(page(9, error=-20)),
    "too short": gzip.compress(page(9, error=50)),
    "no length": gzip.compress(page(9).replace(b"Content-Length", b"Length")),
    "no record": gzip.compress(b"Segmentation fault"),
    "wrong checksum": flipped(GOOD, -6),
    "corrupt data": flipped(GOOD, 12),
    "large and corrupt": flipped(
        gzip.compress(record(random.Random(1).randbytes(3 << 20))), 1 << 21
    ),
}


@pytest.mark.parametrize("damage", BAD_MEMBERS)
@pytest.mark.parametrize("place", [0, 1, 4])
def test_a_bad_record_in_its_own_member_is_one_reject(tmp_path, damage, place):
    members = [gzip.compress(page(number)) for number in range(4)]
    members.insert(place, BAD_MEMBERS[damage])
    result = read(tmp_path, "a.warc.gz", b"".join(members))
    assert (list(result.rejects), result.texts) == ([place + 1], texts(0, 1, 2, 3))


@pytest.mark.parametrize(("before", "bad", "after"), [(1, 2, 2), (1, 1, 0)])
def test_each_corrupt_member_is_counted(tmp_path, before, bad, after):
    data = GOOD * before + flipped(GOOD, -6) * bad + GOOD * after + b"\n"
    result = read(tmp_path, "a.warc.gz", data)
    assert (list(result.rejects), len(result.texts)) == ([2, 3][:bad], before + after)


def test_a_record_may_have_its_header_in_a_member_of_its_own(tmp_path):
    halves = [half for n in range(4) for half in (page(n)[:90], page(n)[90:])]
    assert read(tmp_path, "a.warc.gz", b"".join(map(gzip.compress, halves))).texts == texts(
        0, 1, 2, 3
    )


def test_a_crawler_may_stop_inside_a_member_and_go_on_with_the_next(tmp_path):
    result = read(tmp_path, "a.warc.gz", GOOD + GOOD[:60] + GOOD * 2)
    assert (list(result.rejects), result.texts) == ([2], texts(9, 9, 9))


@pytest.mark.parametrize(
    "data",
    [
        GOOD * 3 + GOOD[:60],
        GOOD * 3 + GOOD[:60] + bytes(5000),
        gzip.compress(page(1) + page(2, error=-20) + page(3)),
        GOOD * 2 + gzip.compress(page(1, error=-20) + page(2) + page(3)) + GOOD,
        GOOD * 2 + bytes(len(GOOD) * 3 + 9) + GOOD[9:] + GOOD,
    ],
    ids=["cut", "cut and padded", "one member", "several records in a member", "a hole"],
)
def test_damage_that_may_hide_more_than_one_record_fails_the_file(tmp_path, data):
    with pytest.raises(RefusedError, match=r"corrupt|truncated"):
        read(tmp_path, "a.warc.gz", data)


@pytest.mark.parametrize("size", [7, 100, 1000])
def test_members_may_end_anywhere(tmp_path, size):
    data = b"".join(map(page, range(20)))
    members = [gzip.compress(data[at : at + size]) for at in range(0, len(data), size)]
    assert read(tmp_path, "a.warc.gz", b"".join(members) + bytes(9)).texts == texts(*range(20))


def test_an_arc_file_is_refused_with_the_cure(tmp_path):
    with pytest.raises(RefusedError, match="warcio recompress"):
        read(tmp_path, "a.warc", b"filedesc://a.arc 0.0.0.0 20140216050221 text/plain 75\n")


def test_a_build_counts_a_bad_record_and_a_cut_page_apart(project):
    cut = gzip.compress(page(1, more=["WARC-Truncated: length"]))
    project.put("a.warc.gz", GOOD * 150 + BAD_MEMBERS["too long"] + cut)
    project.configure({"read_as": "warc"}, {"seq_len": 3})
    assert project.build().failed == []
    assert project.info()["accounts"]["rejected"] == 1
    assert project.info()["skipped"] == {"truncated page": 1}


@pytest.mark.parametrize("data", [bytes(10), bytes(100_000), b"\r\n"], ids=["few", "many", "crlf"])
def test_an_archive_of_nothing_but_padding_is_refused(tmp_path, data):
    with pytest.raises(RefusedError, match="corrupt, or is not gzip"):
        read(tmp_path, "a.warc.gz", data)
