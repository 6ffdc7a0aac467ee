"""The example project's data: real text that every Python installation has."""

import builtins
import json
import sysconfig
from pathlib import Path
from pydoc_data.topics import topics

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

_PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "multiprocessing", "xml")


def write_example_data(raw: Path) -> None:
    (raw / "help").mkdir(parents=True)
    rows = [{"id": name, "title": name, "body": body} for name, body in sorted(topics.items())]
    pq.write_table(pa.Table.from_pylist(rows), raw / "help" / "topics.parquet")

    (raw / "code").mkdir()
    library = Path(sysconfig.get_path("stdlib"))
    sources = {name: sorted((library / name).rglob("*.py")) for name in _PACKAGES}
    for name, paths in (sources | {"modules": sorted(library.glob("*.py"))}).items():
        records = (
            {"id": path.relative_to(library).as_posix(), "text": path.read_text("utf-8")}
            for path in paths
        )
        lines = "".join(json.dumps(record) + "\n" for record in records)
        (raw / "code" / f"{name}.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))

    (raw / "chat").mkdir()
    functions, methods = _documented(builtins), _documented(str)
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


def _documented(owner: object) -> dict[str, str]:
    members = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    return {name: one.__doc__ for name, one in members.items() if callable(one) and one.__doc__}
