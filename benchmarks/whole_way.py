"""From gzipped WARC files of real pages to shuffled binary tokens, beside datatrove's FineWeb job.

Usage: python benchmarks/whole_way.py CLONES

CLONES is a folder with clones of the GitHub repositories in PAGES, whose tests have saved pages.
"""

import gzip
import json
import shutil
import sys
import zlib
from pathlib import Path

from cleaning import CLEAN, PEER, build, show
from huggingface_hub import hf_hub_download
from inputs import write_archive
from main_job import CORES, RUNS, TOKENIZER, new_project, peer_python
from measure import WORK, measure, median

PAGES = {
    "adbar/trafilatura": "tests/[ce]*/*.html",
    "scrapinghub/article-extraction-benchmark": "html/*.html.gz",
    "flairNLP/fundus": "tests/resources/parser/test_data/*/*.html.gz",
    "hhursev/recipe-scrapers": "tests/test_data/*/*.testhtml",
}
FILES = 4
FOR_PAGES = ["warcio", "faust-cchardet", "python-magic", "trafilatura", "lxml_html_clean"]
SETTINGS = {"read_as": "warc", **CLEAN}
DATASET = {"dedup": "near", "format": "megatron"}


def crawl(clones: Path) -> Path:
    """Return a folder of WARC files that have each distinct page once, in a fixed, mixed order."""
    folder = WORK / "crawl"
    if len(list(folder.glob("*.warc.gz"))) == FILES:
        return folder
    distinct = {
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for repository, pattern in PAGES.items()
        for file in (clones / Path(repository).name).glob(pattern)
    }
    pages = sorted(distinct, key=zlib.crc32)
    print(f"{len(pages):,} pages, {sum(map(len, pages)) / 1e6:.0f} MB")
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(FILES):
        write_archive(folder / f"{number}.warc.gz", "response", pages[number::FILES], f"{number}/")
    return folder


def main(clones: Path) -> None:
    folder = crawl(clones)
    # The first build on a machine compiles, which cleaning.py measures.
    runs = [build(new_project(folder, SETTINGS, **DATASET)) for _ in range(RUNS + 1)][1:]
    show("dataprep", ours := median(runs))
    (info,) = (WORK / "main_job").glob("out/datasets/pretrain/*/dataset.json")
    print(json.loads(info.read_text())["accounts"], flush=True)
    out, script = WORK / "datatrove_out", Path(__file__).with_name("datatrove_cleaning.py")
    shutil.rmtree(out, ignore_errors=True)
    tokenizer, model = hf_hub_download(TOKENIZER, "tokenizer.json"), CLEAN["clean"]["language"]
    python = peer_python(*PEER, *FOR_PAGES)
    command = [python, script, folder, tokenizer, model["model"], out, CORES]
    show("datatrove", theirs := measure(list(map(str, command)), WORK))
    tokens = sum(file.stat().st_size for file in out.glob("tokens/*.ds")) // 2
    print(f"{tokens:,} tokens. CPU seconds by stage: {theirs.output.strip()}")
    print(f"{theirs.seconds / ours.seconds:.1f}× datatrove")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
