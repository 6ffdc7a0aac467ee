"""The three extractors in one run: how true their text is, and their rates on one core.

Usage: python benchmarks/pages.py TRAFILATURA [ARTICLES]

TRAFILATURA is a clone of github.com/adbar/trafilatura, and ARTICLES one of
github.com/scrapinghub/article-extraction-benchmark. The manuals need apt-get and dpkg-deb.
"""

import gzip
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import harmonic_mean, mean

import lxml.html
import trafilatura
from measure import WORK
from resiliparse.extract.html2text import extract_plain_text

from dataprep_assets.corpus.pages.charsets import page_html
from dataprep_assets.corpus.pages.extract import page_text

# The peers are called directly, without our checks of the page.
EXTRACTORS = {
    "faithful": partial(page_text, extractor="faithful"),
    "trafilatura, as FineWeb": partial(
        trafilatura.extract, favor_precision=True, include_comments=False
    ),
    "trafilatura, its defaults": partial(trafilatura.extract, include_comments=False),
    "resiliparse": partial(
        extract_plain_text, main_content=True, alt_texts=False, list_bullets=False
    ),
}
MANUALS = {
    "debian-reference-en": "usr/share/debian-reference/*.en.html",
    "debian-reference-ja": "usr/share/debian-reference/*.ja.html",
    "debian-reference-zh-cn": "usr/share/debian-reference/*.zh-cn.html",
    "python3.11-doc": "usr/share/doc/python3.11/html/**/*.html",
}
# What DocBook and Sphinx themselves mark as navigation.
NAVIGATION = "|".join(
    f'//*[contains(concat(" ", @class, " "), " {name} ")]'
    for name in ("navheader", "navfooter", "toc", "list-of-tables", "headerlink")
)


def extract_all(name: str, pages: list[bytes]) -> dict[str, list[str]]:
    """Give each page to every extractor in turn, so that all meet the same machine."""
    texts, seconds = {extractor: [] for extractor in EXTRACTORS}, Counter()
    for html in map(page_html, pages):
        for extractor, extract in EXTRACTORS.items():
            started = time.process_time()
            texts[extractor].append(extract(html) or "")
            seconds[extractor] += time.process_time() - started
    megabytes = sum(map(len, pages)) / 1e6
    print(f"\n{name}: {len(pages):,} pages, {megabytes:.0f} MB")
    for extractor, spent in seconds.items():
        ratio = seconds["trafilatura, as FineWeb"] / spent
        print(f"  {extractor}: {megabytes / spent:.1f} MB/s, {ratio:.1f}×")
    return texts


def spaced(text: str) -> str:
    return " ".join(text.split())


def report(extractor: str, precision: float, recall: float) -> None:
    f1 = harmonic_mean([precision, recall])
    print(f"  {extractor}: F1 {f1:.3f}, precision {precision:.3f}, recall {recall:.3f}")


def snippets(clone: Path) -> None:
    """Count the strings that must and must not come out, as trafilatura's evaluation does."""
    items = list(json.loads((clone / "tests/evaldata.json").read_bytes()).values())
    files = {
        path.name: path for name in ("eval", "cache") for path in clone.glob(f"tests/{name}/*")
    }
    pages = [files[item["file"]].read_bytes() for item in items]
    for extractor, texts in extract_all("trafilatura's pages", pages).items():
        right, wrong = (
            sum(
                spaced(snippet) in text
                for item, text in zip(items, map(spaced, texts), strict=True)
                for snippet in item[key]
            )
            for key in ("with", "without")
        )
        report(extractor, right / (right + wrong), right / sum(len(i["with"]) for i in items))


def shingles(text: str) -> Counter[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[at : at + 4]) for at in range(max(len(words) - 3, bool(words))))


def articles(clone: Path) -> None:
    """Compare word 4-grams with those of each article's body, as that benchmark does."""
    truths = json.loads((clone / "ground-truth.json").read_bytes())
    pages = [gzip.decompress((clone / f"html/{key}.html.gz").read_bytes()) for key in truths]
    bodies = [shingles(truth["articleBody"]) for truth in truths.values()]
    for extractor, texts in extract_all("articles", pages).items():
        pairs = list(zip(map(shingles, texts), bodies, strict=True))
        precision = mean((got & body).total() / got.total() for got, body in pairs if got)
        recall = mean((got & body).total() / body.total() for got, body in pairs if body)
        report(extractor, precision, recall)


def blocks_of(page: bytes) -> Iterator[tuple[str, list[str]]]:
    """Yield the tag and the texts of each paragraph, code block and table row, by libxml2."""
    root = lxml.html.fromstring(page, parser=lxml.html.HTMLParser(encoding="utf-8"))
    for element in root.xpath(NAVIGATION):
        element.drop_tree()
    for line_break in root.iter("br"):
        line_break.tail = f"\n{line_break.tail or ''}"
    main = [*root.xpath('//*[@role="main"]'), root][0]
    for element in main.iter("p", "pre", "tr"):
        parts = element if element.tag == "tr" else [element]
        if element.text_content().strip():
            yield element.tag, [part.text_content().replace("\xa0", " ").strip() for part in parts]


def is_whole(tag: str, parts: list[str], text: str, lines: list[str], flat: str) -> bool:
    """Code must keep every space, and a row must have its cells in order on one line."""
    if tag == "pre":
        return parts[0] in text
    if tag == "p":
        return spaced(parts[0]) in flat
    cells = [spaced(part) for part in parts]
    longest, row = max(cells, key=len), ".*".join(map(re.escape, cells))
    return any(re.search(row, line) for line in lines if longest in line)


def manual(package: str, pattern: str) -> None:
    if not (folder := WORK / "manuals" / package).exists():
        folder.mkdir(parents=True)
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)
    pages = [path.read_bytes() for path in sorted(folder.glob(pattern))]
    blocks = [list(blocks_of(page)) for page in pages]
    counts = Counter(tag for of_page in blocks for tag, _ in of_page)
    for extractor, texts in extract_all(package, pages).items():
        whole = Counter()
        for text, of_page in zip(texts, blocks, strict=True):
            lines, flat = [spaced(line) for line in text.split("\n")], spaced(text)
            whole.update(tag for tag, parts in of_page if is_whole(tag, parts, text, lines, flat))
        shares = ", ".join(f"{whole[tag] / n:.2%} of {n:,} {tag}" for tag, n in counts.items())
        print(f"  {extractor}: {whole.total() / counts.total():.2%} whole ({shares})")


if __name__ == "__main__":
    snippets(Path(sys.argv[1]))
    if sys.argv[2:]:
        articles(Path(sys.argv[2]))
    for package, pattern in MANUALS.items():
        manual(package, pattern)
