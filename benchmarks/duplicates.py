"""Near-dedup against a comparison of all pairs, a huge template, and `clean.repeated`.

Usage: python benchmarks/duplicates.py CORPUS [quality|template|repeated]...

`quality` needs apt-get and dpkg-deb.
"""

import gzip
import json
import random
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import zstandard
from cleaning import PEER, build, rows_in, show
from inputs import fresh, records
from main_job import CORES, new_project, peer_python
from measure import DATAPREP, WORK, Measured, measure, median

from dataprep_assets import tables

# The reference knows nothing of our splitter: a term is a word, or one Chinese or Japanese letter.
TERM = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")
NEAR_JACCARD, TRUE_OVERLAP = 0.85, 0.7


def write_corpus(name: str, texts: list[str], files: int) -> Path:
    folder, step = fresh(name), -(-len(texts) // files)
    for first in range(0, len(texts), step):
        some = enumerate(texts[first : first + step], first)
        lines = "".join(json.dumps({"id": str(n), "text": text}) + "\n" for n, text in some)
        (folder / f"{first:09}.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))
    return folder


def datatrove(job: str, corpus: Path) -> tuple[Measured, Path]:
    out, script = WORK / "datatrove_out", Path(__file__).with_name("datatrove_dedup.py")
    shutil.rmtree(out, ignore_errors=True)
    command = [peer_python(*PEER, "nltk"), script, job, corpus, out, CORES]
    return measure(list(map(str, command)), WORK), out


def our_copies(corpus: Path) -> dict[int, int]:
    """Return the number of the kept document for each dropped one."""
    build(project := new_project(corpus, dedup="near"))
    table = tables.documents(project, "bench", "pretrain")
    ids = {(row.file, row.line): int(row.id) for row in table.itertuples()}
    copies = table.dropna(subset="kept_line").itertuples()
    return {int(row.id): ids[row.kept_file, int(row.kept_line)] for row in copies}


def their_copies(corpus: Path) -> dict[int, int]:
    _, out = datatrove("minhash", corpus)
    kept = {row.get("minhash_cluster_id"): int(row["id"]) for row in rows_in(out / "kept")}
    return {int(row["id"]): kept[row["minhash_cluster_id"]] for row in rows_in(out / "copies")}


def grams(text: str) -> set[int]:
    terms = TERM.findall(text.lower())
    return set(map(hash, zip(*(terms[start:] for start in range(5)), strict=False)))


def near_pairs(sets: list[set[int]]) -> list[tuple[int, int]]:
    """Return every pair above the Jaccard. Such sets share one of their rarest 15% of elements."""
    counts, holders, pairs = Counter(g for own in sets for g in own), defaultdict(list), []
    for number, own in enumerate(sets):
        rarest = sorted(own, key=lambda gram: (counts[gram], gram))
        prefix = [g for g in rarest[: int(len(own) * (1 - NEAR_JACCARD)) + 2] if counts[g] > 1]
        for other in {other for gram in prefix for other in holders[gram]}:
            if len(own & sets[other]) >= NEAR_JACCARD * len(own | sets[other]):
                pairs.append((other, number))
        for gram in prefix:
            holders[gram].append(number)
    return pairs


def judge(name: str, texts: list[str], titles: Sequence[str] = ()) -> None:
    """Print each tool's figures and, for texts with titles, its largest cluster."""
    # datatrove names no clusters in a file from which it drops nothing.
    corpus = write_corpus("duplicates", texts, 1 if len(texts) < 10_000 else 2)
    sets = list(map(grams, texts))
    pairs = near_pairs(sets)
    print(f"{name}: {len(texts):,} documents")
    for tool, copies in (("dataprep", our_copies(corpus)), ("datatrove", their_copies(corpus))):
        overlaps = [len(sets[a] & sets[b]) / len(sets[a]) for a, b in copies.items() if sets[a]]
        # Of two kept documents, only the later one should have been dropped.
        due = {b for a, b in pairs if a not in copies}
        due |= {a for a, b in pairs if a in copies and b not in copies}
        print(
            f"  {tool}: drops {len(copies):,}, of which "
            f"{sum(overlap < TRUE_OVERLAP for overlap in overlaps):,} falsely "
            f"(lowest overlap {min(overlaps, default=1):.2f}); "
            f"finds {len(due & copies.keys()):,} of {len(due):,}"
        )
        if titles:
            ((kept, _),) = Counter(copies.values()).most_common(1)
            print(f"    As {titles[kept]}:", *(titles[a] for a, b in copies.items() if b == kept))


def man_pages(package: str) -> dict[str, str]:
    folder = fresh(package)
    subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)
    files = (f for f in sorted(folder.glob("usr/share/man/**/*.gz")) if not f.is_symlink())
    return {
        "/".join(f.parts[-3:]): gzip.decompress(f.read_bytes()).decode(errors="ignore")
        for f in files
    }


def licensed_files() -> Iterator[str]:
    for file in sorted(Path(sysconfig.get_path("purelib")).rglob("*.py")):
        if file.stat().st_size < 3000 and "Licensed under" in (text := file.read_text("latin1")):
            yield text


def with_edited_copies(texts: Iterable[str]) -> list[str]:
    """Add a copy of each text in which up to one term in fifty is changed."""
    rng, texts = random.Random(0), list(texts)

    def edited(text: str) -> str:
        rate = rng.random() / 50
        return TERM.sub(lambda term: "换" if rng.random() < rate else term[0], text)

    return texts + list(map(edited, texts))


def quality(corpus: Path) -> None:
    texts = {row["id"]: row["text"] for f in sorted(corpus.glob("*.zst")) for row in records(f)}
    judge("The corpus", list(texts.values()))
    pages = man_pages("manpages-de")
    judge("German man pages", list(pages.values()), list(pages))
    judge("Small Python files with a licence", list(licensed_files()))
    english = [text for text in texts.values() if text.isascii()][::20]
    judge("English, with edited copies", with_edited_copies(english))
    chinese = (re.sub(r"[ -~]+", " ", text) for text in man_pages("manpages-zh").values())
    judge("Chinese, with edited copies", with_edited_copies(t for t in chinese if len(t) > 500))


def template(corpus: Path) -> None:
    """Pages share 70 of their 100 words, so none is a copy and many share a band."""
    rng, shared = random.Random(0), " ".join(f"t{number}" for number in range(70))
    vocabulary = [f"w{number}" for number in range(5000)]
    for count in (100_000, 1_000_000):
        texts = [f"{shared} {' '.join(rng.choices(vocabulary, k=30))}" for _ in range(count)]
        project = new_project(write_corpus("template", texts, 10), dedup="near")
        show(f"{count:,} pages", run := build(project))
        kept = tables.documents(project, "bench", "pretrain")["left_out"].isna().sum()
        print(f"  {kept:,} kept; the largest process took {run.largest_bytes / 1e6:,.0f} MB")


def repeated(corpus: Path) -> None:
    """Both tools read the files, and write the trimmed text. The corpus itself repeats no line."""
    rng, texts = (
        random.Random(0),
        [r["text"] for f in sorted(corpus.glob("*.zst")) for r in records(f)],
    )
    notices = [text[: text.find("\n", 800)] for text in texts if text.find("\n", 800) > 0][:100]
    texts = [
        f"Home\nContact\n{t}\n{rng.choice(notices)}" if rng.random() < 0.5 else t for t in texts
    ]
    folder = write_corpus("repeated", texts, 4)
    command = [DATAPREP, "build", "bench/trimmed", "--workers", str(CORES)]
    how = {"clean": {"repeated": True}}
    ours = median([measure(command, new_project(folder, how)) for _ in range(3)])
    theirs, _ = datatrove("sentences", folder)
    show("clean.repeated", ours)
    show("datatrove's sentence dedup", theirs)
    print(f"{theirs.seconds / ours.seconds:.1f}×")


if __name__ == "__main__":
    parts = {"quality": quality, "template": template, "repeated": repeated}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]).resolve())
