"""Writes the example project's data, mostly from real text that every Python installation has."""

import builtins
import gzip
import html
import io
import json
import re
import struct
import sysconfig
import tarfile
import uuid
import zlib
from collections.abc import Iterator
from importlib.resources import files as package_files
from pathlib import Path
from pydoc_data.topics import topics

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard
from PIL import Image, ImageDraw

_PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "multiprocessing", "xml")
_COMMON_WORDS = {
    "en": ("the", "and", "of", "to", "that", "is", "with", "it"),
    "de": ("der", "die", "das", "und", "den", "ist", "mit", "es"),
}


def write_example_data(raw: Path) -> None:
    (raw / "help").mkdir(parents=True)
    rows = [{"id": name, "title": name, "body": body} for name, body in sorted(topics.items())]
    pq.write_table(pa.Table.from_pylist(rows), raw / "help" / "topics.parquet")

    (raw / "code").mkdir()
    library = Path(sysconfig.get_path("stdlib"))
    sources = {name: sorted((library / name).rglob("*.py")) for name in _PACKAGES}
    sources["modules"] = sorted(library.glob("*.py"))
    files = [path for paths in sources.values() for path in paths]
    for name, paths in sources.items():
        records = (
            {"id": path.relative_to(library).as_posix(), "text": path.read_text("utf-8")}
            for path in paths
        )
        lines = "".join(json.dumps(record) + "\n" for record in records)
        (raw / "code" / f"{name}.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))

    (raw / "crawl").mkdir()
    pages = (_response(*page) for path in files for page in _pages(path, library))
    (raw / "crawl" / "docstrings.warc.gz").write_bytes(b"".join(pages))

    (raw / "chat").mkdir()
    functions, methods = _docstrings_of(builtins), _docstrings_of(str)
    sharegpt = [
        {
            "conversations": [
                {"from": "human", "value": f"What is {name}?"},
                {"from": "gpt", "value": doc},
            ]
        }
        for name, doc in functions.items()
    ]
    alpaca = [
        {"instruction": "Explain this method.", "input": f"str.{name}", "output": doc}
        for name, doc in methods.items()
    ]
    for name, conversations in (("builtins.json", sharegpt), ("strings.json", alpaca)):
        (raw / "chat" / name).write_text(json.dumps(conversations, indent=1))

    (raw / "pictures").mkdir()
    for name, captions in (("builtins", functions), ("strings", methods)):
        _write_pictures(raw / "pictures" / f"{name}.tar", captions)

    _write_two_languages(raw / "articles", raw.parent / "languages")


def _write_two_languages(corpus: Path, languages: Path) -> None:
    """Write model-written texts in English and German, with a model and thresholds for them."""
    templates = package_files("dataprep_assets.cli") / "templates"
    texts = (templates / "two_languages.txt").read_text("utf-8").strip().split("\n\n")
    corpus.mkdir()
    (corpus / "mixed.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in texts))
    languages.mkdir(exist_ok=True)
    (languages / "deu_Latn.yml").write_bytes((templates / "deu_Latn.yml").read_bytes())
    (languages / "model.bin").write_bytes(_language_model())


def _language_model() -> bytes:
    """Return a model in fastText's format, in which each common word votes for its language."""
    english, german = _COMMON_WORDS.values()
    words, labels = [*english, *german], [f"__label__{code}" for code in _COMMON_WORDS]
    # The magic number and version, and the arguments of a softmax classifier with one dimension.
    data = struct.pack("<14id", 793712314, 12, 1, 5, 5, 1, 5, 1, 3, 3, 0, 0, 0, 100, 1e-4)
    data += struct.pack("<3i2q", len(words) + len(labels), len(words), len(labels), 1, -1)
    for name in (*words, *labels):
        data += name.encode() + struct.pack("<xqb", 1, name in labels)
    for column in ([1.0] * len(english) + [-1.0] * len(german), [3.0, -3.0]):
        data += struct.pack(f"<?2q{len(column)}f", False, len(column), 1, *column)
    return data


def _pages(path: Path, library: Path) -> Iterator[tuple[str, str]]:
    """Yield the address and the HTML of a web page for each of a module's longer docstrings."""
    source, module = path.read_text("utf-8"), path.relative_to(library).as_posix()
    for number, docstring in enumerate(re.findall(r'(?s)(?:\A|:\n) *r?"""(.*?)"""', source), 1):
        paragraphs = [
            html.escape(paragraph) for paragraph in re.split(r"\n\s*\n", docstring.strip())
        ]
        if len(paragraphs) > 1:
            menu = '<nav><a href="/">Home</a> <a href="/index">Index</a></nav>'
            article = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
            page = f"<html><body>{menu}<article>{article}</article></body></html>"
            yield f"https://docs.example/{module}/{number}", page


def _response(url: str, page: str) -> bytes:
    """Return a page as one gzipped WARC record, as a crawler stores it."""
    http = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n{page}".encode()
    headers = [
        "WARC/1.0",
        "WARC-Type: response",
        f"WARC-Record-ID: <{uuid.uuid5(uuid.NAMESPACE_URL, url).urn}>",
        f"WARC-Target-URI: {url}",
        "WARC-Date: 2025-01-01T00:00:00Z",
        "Content-Type: application/http; msgtype=response",
        f"Content-Length: {len(http)}",
    ]
    record = "\r\n".join(headers).encode() + b"\r\n\r\n" + http + b"\r\n\r\n"
    return gzip.compress(record, mtime=0)


def _write_pictures(path: Path, captions: dict[str, str]) -> None:
    """Write a tar of pictures: each name on its own colour, with its docstring's first line."""
    with tarfile.open(path, "w") as tar:
        for name, doc in captions.items():
            hue = zlib.crc32(name.encode()) % 360
            image = Image.new("RGB", (160, 120), f"hsl({hue}, 60%, 80%)")
            ImageDraw.Draw(image).text((80, 60), name, "black", anchor="mm", font_size=24)
            image.save(jpeg := io.BytesIO(), "JPEG")
            caption = doc.strip().splitlines()[0].encode()
            for suffix, data in (("jpg", jpeg.getvalue()), ("txt", caption)):
                member = tarfile.TarInfo(f"{name}.{suffix}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))


def _docstrings_of(owner: object) -> dict[str, str]:
    members = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    return {
        name: member.__doc__
        for name, member in members.items()
        if callable(member) and member.__doc__
    }
