"""WET files and a source tree beside datatrove, WARC beside its extractor, and a changed `where`.

Usage: python benchmarks/inputs.py CORPUS [wet|tree|html|where ...]

CORPUS is a folder from benchmarks/make-bench-corpus. `html` needs apt-get and dpkg-deb.
"""

import heapq
import io
import json
import shutil
import subprocess
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import zstandard
from huggingface_hub import hf_hub_download
from main_job import CORES, RUNS, TOKENIZER, datatrove, new_project, ours
from measure import DATAPREP, WORK, measure, median
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.storage.inputs import Format, InputFile
from dataprep_assets.storage.locate import locate

TREE_FILES = 50_000
HTML_PACKAGES = ["python3.11-doc", "debian-handbook", "linux-doc-6.1"]


def records(file: Path) -> Iterator[dict[str, str]]:
    return map(json.loads, zstandard.decompress(file.read_bytes()).splitlines())


def fresh(name: str) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name


def write_archive(path: Path, kind: str, bodies: Iterable[bytes], folder: str = "") -> None:
    """Write a record a gzip member, as Common Crawl does."""
    is_page = kind == "response"
    http = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
    # With the type given, datatrove need not ask libmagic about each record.
    named = {"WARC-Identified-Payload-Type": "text/html" if is_page else "text/plain"}
    options = {"http_headers": http} if is_page else {"warc_content_type": "text/plain"}
    with path.open("wb") as stream:
        writer = WARCWriter(stream, gzip=True)
        for number, body in enumerate(bodies):
            url, payload = f"https://example.org/{folder}{number}", io.BytesIO(body)
            writer.write_record(
                writer.create_warc_record(
                    url, kind, payload, len(body), warc_headers_dict=named, **options
                )
            )


def beside_datatrove(folder: Path, kind: str, read_as: str) -> None:
    runs = [ours(folder, {"read_as": read_as}) for _ in range(RUNS)]
    mine = median([run for run, _ in runs])
    peer, tokens = datatrove(folder, hf_hub_download(TOKENIZER, "tokenizer.json"), kind)
    print(
        f"{kind}: {mine.seconds:.2f} s and {mine.peak_bytes / 1e6:.0f} MB for {runs[0][1]:,} "
        f"tokens; datatrove {peer.seconds:.1f} s and {peer.peak_bytes / 1e6:.0f} MB for "
        f"{tokens:,}: {peer.seconds / mine.seconds:.1f}×"
    )


def wet(corpus: Path) -> None:
    folder = fresh("wet")
    for number, file in enumerate(sorted(corpus.glob("*.zst"))):
        texts = (record["text"].encode() for record in records(file))
        write_archive(folder / f"{number}.warc.wet.gz", "conversion", texts)
    beside_datatrove(folder, "wet", "warc")


def corpus_as_tree(corpus: Path) -> Path:
    """Halve the longest documents until there are enough, and put a hundred in a folder."""
    folder, files = fresh("tree"), sorted(corpus.glob("*.zst"))
    heap = sorted((-len(one["text"]), one["text"]) for file in files for one in records(file))
    while len(heap) < TREE_FILES:
        text = heapq.heappop(heap)[1]
        for half in (text[: len(text) // 2], text[len(text) // 2 :]):
            heapq.heappush(heap, (-len(half), half))
    for number, text in enumerate(sorted((t.encode() for _, t in heap), key=zlib.crc32)):
        path = folder / f"{number // 2000}/{number // 100}/{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text)
    return folder


def tree(corpus: Path) -> None:
    beside_datatrove(corpus_as_tree(corpus), "tree", "text")


def html_pages(folder: Path) -> list[bytes]:
    """Return the pages of Debian's HTML manuals, which are unpacked in this folder."""
    subprocess.run(["apt-get", "download", "-qq", *HTML_PACKAGES], cwd=folder, check=True)
    for archive in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", archive, folder], check=True)
    return [path.read_bytes() for path in sorted(folder.rglob("*.html")) if path.is_file()]


def html(corpus: Path) -> None:
    """Time the reader from a gzipped WARC, and the extractor on pages in memory, on one core."""
    folder = fresh("html")
    pages = html_pages(folder)
    write_archive(path := folder / "pages.warc.gz", "response", pages)
    location, megabytes = locate(str(path)), sum(map(len, pages)) / 1e6
    file = InputFile("", location, location.stat(), Format("warc", "gzip", extractor="resiliparse"))
    options, ratios = {"main_content": True, "alt_texts": False, "list_bullets": False}, []
    for _ in range(RUNS):
        started = time.perf_counter()
        alone = [extract_plain_text(bytes_to_str(page, "utf-8"), **options) for page in pages]
        between = time.perf_counter()
        read = [one["text"] for b in read_blocks(file, Reading(["text"])) for one in b.records]
        assert read == alone
        ratios.append(((between - started) / (time.perf_counter() - between), between - started))
    ratio, seconds = sorted(ratios)[RUNS // 2]
    rate = megabytes / seconds
    print(
        f"html: {len(pages):,} pages, {megabytes:.0f} MB. {rate * ratio:.1f} MB/s from WARC, "
        f"{rate:.1f} MB/s for resiliparse alone: {ratio:.0%}"
    )


def where(corpus: Path) -> None:
    """Change a threshold and a weight in turn, by steps that give datasets of the same size."""
    folder = fresh("scored")
    for number, file in enumerate(sorted(corpus.glob("*.zst"))):
        scored = (one | {"score": zlib.crc32(one["text"].encode()) % 1000} for one in records(file))
        lines = "".join(json.dumps(one) + "\n" for one in scored).encode()
        (folder / f"{number}.jsonl.zst").write_bytes(zstandard.compress(lines))
    project = new_project(folder)
    settings = json.loads((project / "dataprep.yaml").read_text())
    halves = {"a": "[01]", "b": "[23]"}
    settings["corpora"] = {name: {"files": f"{folder}/{n}.*"} for name, n in halves.items()}

    def build(name: str, **dataset: object) -> float:
        settings["datasets"][name] = dataset
        (project / "dataprep.yaml").write_text(json.dumps(settings))
        return measure([DATAPREP, "build", name, "--workers", str(CORES)], project).seconds

    settings["datasets"], seconds = {}, []
    for step in range(2 * RUNS):
        weights = {"a": 1, "b": 1 + step / 100}
        by_weight = build("weighted", sources=weights, keep={"fraction": 0.5})
        by_where = build("selected", sources=["a", "b"], where=f"score >= {500 + step}")
        seconds.append((by_weight, by_where))
    # The first round is the cold build.
    weight, condition = (sorted(each)[RUNS - 1] for each in zip(*seconds[1:], strict=True))
    print(f"where: {condition:.2f} s, a weight {weight:.2f} s: {condition / weight:.2f}×")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wet, tree, html, where)}
    if len(sys.argv) < 2 or not parts.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]).resolve())
