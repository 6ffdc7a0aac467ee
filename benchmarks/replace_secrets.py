"""The speed, the changes and the recall of `secrets` on folders of real files.

Usage: python benchmarks/replace_secrets.py FOLDER...

A file that ends in .jsonl.zst counts as its records' texts. This script cannot be named secrets.py,
which would hide the standard library's module from numpy in every benchmark.
"""

import ast
import json
import random
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml
import zstandard
from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

from dataprep_assets.clean.rewrite.pii import without_pii
from dataprep_assets.clean.rewrite.secrets.replace import find_secrets, without_secrets
from dataprep_assets.project.cleaning import PiiSettings
from dataprep_assets_tests.support import secret_cases as cases

MAX_BYTES, ORDINARY, PEER_FILES = 3_000_000, range(3000, 10_001), 300
SAMPLES, PLANTINGS = 40, 100
PARSERS: dict[str, Callable[[bytes], object]] = {".py": ast.parse, ".json": json.loads}
PARSERS |= dict.fromkeys((".yml", ".yaml"), lambda data: list(yaml.parse(data)))


def texts_in(folder: Path) -> Iterator[tuple[str, str]]:
    for file in sorted(folder.rglob("*")):
        if file.name.endswith(".jsonl.zst"):
            lines = zstandard.decompress(file.read_bytes()).splitlines()
            yield from ((file.name, json.loads(line)["text"]) for line in lines)
        elif file.is_file() and not file.is_symlink() and file.stat().st_size <= MAX_BYTES:
            try:
                yield str(file.relative_to(folder)), file.read_bytes().decode()
            except UnicodeDecodeError:
                continue


def parses(text: str, suffix: str) -> bool:
    try:
        PARSERS[suffix](text.encode())
    except (SyntaxError, ValueError, yaml.YAMLError):
        return False
    return True


def speed(work: Callable[[str], object], texts: list[str]) -> float:
    started = time.process_time()
    for text in texts:
        work(text)
    return sum(len(text.encode()) for text in texts) / 1e6 / (time.process_time() - started)


def show_speed(texts: list[str]) -> None:
    # Only the plugins' search runs. Their checks against a network are another method.
    kinds = get_mapping_from_secret_type_to_class().values()
    plugins = [kind() for kind in kinds if "Entropy" not in kind.__name__]

    def library(text: str) -> object:
        lines = text.splitlines()
        return [list(plugin.analyze_string(line)) for line in lines for plugin in plugins]

    some, pii = texts[:PEER_FILES], PiiSettings()
    print(f"{len(texts):,} files of 3 to 10 KB: {speed(without_secrets, texts):.0f} MB/s")
    print(f"  with pii: {speed(lambda t: without_pii(without_secrets(t)[0], pii), texts):.0f} MB/s")
    ours, theirs = speed(without_secrets, some), speed(library, some)
    print(f"  {len(some)} of them: {ours:.0f} MB/s, and the library's plugins {theirs:.2f} MB/s")


def planted(choose: random.Random) -> Iterator[tuple[str, str, list[str]]]:
    """Yield a kind of secret, a text that holds one, and the parts of it that must vanish."""
    for prefix, rest in cases.tokens(choose).values():
        yield "tokens", f'client = Client("{prefix}{rest}")', [rest[-12:]]
    body = cases.key_lines(choose)
    for text in cases.key_spellings(body).values():
        yield "private keys", text, [line for line in body if len(line) > 4] + [body[-1] + "\n"]
    for kind, places, marks in (
        ("passwords in quotes", cases.QUOTED, "!@#$%^&*()-_+=?"),
        ("passwords without quotes", cases.BARE, "!*-_"),
    ):
        for place in places:
            password = cases.password(choose, marks)
            yield kind, place.replace("§", password), [password[:6], password[-6:]]
    for place in cases.KEYED:
        yield "keys in settings", place.replace("§", key := cases.drawn(choose, 40)), [key]


def show_recall(texts: list[str], choose: random.Random) -> None:
    tried, replaced = Counter[str](), Counter[str]()
    for _ in range(PLANTINGS):
        for kind, text, parts in planted(choose):
            lines = choose.choice(texts).splitlines(keepends=True)
            parts = [part for part in parts if part not in "".join(lines)]
            lines.insert(choose.randrange(len(lines) + 1), f"\n{text}\n")
            after = without_secrets("".join(lines))[0]
            tried[kind] += 1
            replaced[kind] += not any(part in after for part in parts)
    for kind, count in tried.items():
        print(f"Planted {kind}: {replaced[kind]:,} of {count:,} ({replaced[kind] / count:.1%})")


def main(folders: list[Path]) -> None:
    warnings.simplefilter("ignore")
    ordinary, changes, kinds = list[str](), dict[str, str](), Counter[str]()
    for folder in folders:
        counts = Counter[str]()
        for name, text in texts_in(folder):
            secrets = find_secrets(text)
            kinds.update(secret.kind for secret in secrets)
            counts.update(texts=1, bytes=len(text.encode()), secrets=len(secrets))
            counts["texts with secrets"] += bool(secrets)
            for secret in secrets:
                start, end = secret.spans[0]
                before = text[max(0, start - 50) : start].rpartition("\n")[2].lstrip()
                changes.setdefault(secret.value, f"{name}: {before}«{text[start:end][:40]}»")
            if len(text) in ORDINARY:
                ordinary.append(text)
            if (suffix := Path(name).suffix) in PARSERS:
                after = without_pii(without_secrets(text)[0], PiiSettings()).text
                counts["Python, JSON and YAML files"] += 1
                if after != text and parses(text, suffix):
                    counts["changed by secrets or pii"] += 1
                    counts["no longer parse"] += not parses(after, suffix)
        print(f"{folder}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items()))
    print("By kind: " + ", ".join(f"{kind} {count:,}" for kind, count in kinds.most_common()))
    choose = random.Random(0)
    if ordinary:
        choose.shuffle(ordinary)
        show_speed(ordinary)
        show_recall(ordinary, choose)
    print(f"A sample of the {len(changes):,} different secrets:")
    print("\n".join(random.Random(0).sample(list(changes.values()), min(SAMPLES, len(changes)))))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(list(map(Path, sys.argv[1:])))
