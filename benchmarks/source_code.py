"""A tree of 50,000 files with the code recipe, repositories and fill-in-the-middle, and without.

Usage: python benchmarks/source_code.py CORPUS

CORPUS is a folder from benchmarks/make-bench-corpus. The first tree is that corpus. The second has
the source files of this Python and of the packages in its environment.
"""

import shutil
import sys
import sysconfig
from pathlib import Path

from huggingface_hub import hf_hub_download
from inputs import TREE_FILES, corpus_as_tree, fresh
from main_job import TOKENIZER, new_project
from measure import DATAPREP, WORK, measure, median
from tokenizers import Tokenizer

RUNS = 3
MARKERS = ["<repo_name>", "<file_sep>", "<fim_prefix>", "<fim_suffix>", "<fim_middle>"]
ALL_FOUR = {"clean": {"recipe": "code"}, "repository": "folder", "fim": 0.5}
SOURCE_SUFFIXES = {".py", ".pyi", ".pyx", ".h", ".hpp", ".c", ".cpp", ".js", ".md", ".yaml"}


def installed_sources(name: str, every: int = 1) -> Path:
    folder, sources = fresh(name), []
    for root in (Path(sysconfig.get_path(kind)) for kind in ("purelib", "stdlib")):
        paths = (path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file())
        wanted = (p for p in paths if p.suffix in SOURCE_SUFFIXES and p.parts[0] != "site-packages")
        sources += [(root, path) for path in wanted]
    for root, path in sources[:TREE_FILES:every]:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / path, folder / path)
    return folder


def compare(tree: Path, tokenizer: Path) -> None:
    sizes = [path.stat().st_size for path in tree.rglob("*") if path.is_file()]
    runs = {"none": [], "all four": []}
    for _ in range(RUNS):
        for label, settings in (("none", {}), ("all four", ALL_FOUR)):
            project = new_project(tree, {"read_as": "text", **settings}, str(tokenizer))
            runs[label].append(measure([DATAPREP, "build"], project))
    none, all_four = map(median, runs.values())
    print(f"{tree.name}: {len(sizes):,} files, {sum(sizes) / 1e6:.0f} MB")
    for label, run in zip(runs, (none, all_four), strict=True):
        print(f"  {label}: {run.seconds:.1f} s, {run.peak_bytes / 1e6:.0f} MB")
    print(f"  {all_four.seconds / none.seconds:.2f} times as long")


def main(corpus: Path) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json"))
    tokenizer.add_special_tokens(MARKERS)
    tokenizer.save(str(file := WORK / "with_markers.json"))
    for tree in (
        corpus_as_tree(corpus),
        installed_sources("source"),
        installed_sources("quarter", 4),
    ):
        compare(tree, file)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
