"""A large compressed file that several workers share, against the same file in one worker."""

import csv
import gzip
import io
import json
import os
import random
import shutil
from dataclasses import dataclass

import pytest

from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes import runner
from dataprep_assets.corpus.passes.jobs import FileConversion
from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.storage.inputs import Format, InputFile
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents

TEXTS = [" ".join(text.split()) for text in documents(16_000)]


def as_csv():
    csv.writer(text := io.StringIO()).writerows([["text", "n"], *([one, 1] for one in TEXTS)])
    return text.getvalue().encode()


def as_wet():
    head = "WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Record-ID: <{}>\r\nContent-Length: {}\r\n\r\n"
    bodies = enumerate(map(str.encode, TEXTS))
    return b"".join(head.format(n, len(one)).encode() + one + b"\r\n\r\n" for n, one in bodies)


CONTENTS = {
    "a.jsonl.gz": lambda: jsonl({"text": text} for text in TEXTS) + b"broken\n",
    "a.json.gz": lambda: json.dumps({"text": dict(enumerate(TEXTS))}).encode(),
    "a.txt.gz": lambda: "\n".join(TEXTS).encode(),
    "a.csv.gz": as_csv,
    "a.warc.wet.gz": as_wet,
}


@pytest.fixture(autouse=True)
def small_files_are_shared(monkeypatch):
    monkeypatch.setattr(runner, "MIN_STRIPE_BYTES", 1000)


@pytest.mark.parametrize("name", CONTENTS)
def test_the_token_file_is_that_of_one_worker(project, name):
    project.put(name, gzip.compress(CONTENTS[name](), 1))
    how = {"a.txt.gz": {"read_as": "lines"}, "a.json.gz": {"json_layout": "columns"}}.get(name, {})
    project.configure(corpus={"files": f"raw/{name}", **how})
    with ProcessPool(1) as one:
        alone = project.build("web/tokens", pool=one).built[-1].cache.receipt()
    shutil.rmtree(project.out)
    shared = project.build("web/tokens").built[-1].cache.receipt()
    assert shared.result["documents"] == len(TEXTS)
    assert shared.outputs == alone.outputs


def test_a_truncated_file_fails_by_name(project):
    project.put("a.jsonl.gz", gzip.compress(CONTENTS["a.jsonl.gz"](), 1)[:-5000])
    (failed,) = project.build("web/tokens").failed
    assert "a.jsonl.gz: the gzip data is truncated" in failed.reason


class Watched(LocalLocation):
    def open_version(self, listed):
        with open(f"{self.url}.opened", "a") as log:
            log.write("x")
        return super().open_version(listed)


@dataclass(frozen=True)
class Lines:
    """A job that lists the lines. The worker that first meets `deadly` dies."""

    mark: str
    deadly: int = 0
    reading = Reading(["text"])

    def convert(self, block, first):
        if self.deadly in block.lines and not os.path.exists(self.mark):
            open(self.mark, "w").close()
            os._exit(9)
        return block.lines

    def write(self, converted, output):
        return [line for lines in converted for line in lines]


def lines_of(folder, deadly=0):
    file = Watched(str(folder / "a.jsonl.gz"))
    file.write(gzip.compress(jsonl({"text": text} for text in TEXTS * 2), 1))
    source = InputFile("a", file, file.stat(), Format("json", "gzip", True))
    conversion = FileConversion(
        Lines(str(folder / "died"), deadly), source, CacheEntry(file.parent, "k")
    )
    with ProcessPool(3) as pool:
        return runner.convert(conversion, pool, file.parent / "scratch", int, 1).result


@pytest.mark.slow
def test_the_file_is_opened_once(tmp_path):
    assert lines_of(tmp_path) == list(range(1, 2 * len(TEXTS) + 1))
    assert (tmp_path / "a.jsonl.gz.opened").read_text() == "x"


@pytest.mark.parametrize("deadly", random.Random(0).sample(range(1, 32_000), 3))
@pytest.mark.slow
def test_no_line_is_lost_or_repeated_when_a_worker_dies(tmp_path, deadly):
    assert lines_of(tmp_path, deadly) == list(range(1, 2 * len(TEXTS) + 1))
    assert (tmp_path / "died").exists()
