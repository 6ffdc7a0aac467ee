"""Texts that can be found in any output, and a search for them."""

import random
import string

import pyarrow.parquet as pq

from dataprep_assets_tests.support.project import jsonl

MARK = "xqzmark"
"""Every sixth word of a marked text starts with this, so that no excerpt lacks it."""


def words(seed, count=200, mark=""):
    rng = random.Random(seed)
    each = ("".join(rng.choices(string.ascii_lowercase[:16], k=5)) for _ in range(count))
    return " ".join(word if n % 6 else mark + word for n, word in enumerate(each))


SECRET = words("secret", mark=MARK)


def edited(text, every=100):
    return " ".join("other" if n % every == 50 else w for n, w in enumerate(text.split(" ")))


def put_pages(project, name, **texts):
    """Write records whose ids are the keywords, and whose URLs end with those."""
    records = [{"id": n, "url": f"https://a.example/{n}", "text": t} for n, t in texts.items()]
    project.put(name, jsonl(records))


def others(count=30):
    return {f"page{n}": words(n) for n in range(count)}


def files_with_mark(folder):
    def content(file):
        is_table = file.suffix == ".parquet"
        return str(pq.read_table(file).to_pylist()).encode() if is_table else file.read_bytes()

    files = (file for file in folder.rglob("*") if file.is_file())
    return sorted(str(f.relative_to(folder)) for f in files if MARK.encode() in content(f))
