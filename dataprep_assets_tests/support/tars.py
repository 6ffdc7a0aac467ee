"""Tars as other tools write them."""

import io
import json
import tarfile

from PIL import Image


def write_tar(path, members):
    """With PAX headers, as webdataset's writer makes them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1.5
            tar.addfile(info, io.BytesIO(data))
    return path


def numbered_shards(folder, sizes):
    """An open_lm dataset whose sequence n is [n, n + 1]."""
    lines, start = [], 0
    for shard, size in enumerate(sizes):
        numbers = range(start, start := start + size)
        write_tar(
            folder / f"{shard}.tar", [(f"{n}.txt", b"[%d, %d]" % (n, n + 1)) for n in numbers]
        )
        lines.append(json.dumps({"shard": str(shard), "num_sequences": size}))
    (folder / "manifest.jsonl").write_text("\n".join(lines))
    return folder


def picture(number, kind="PNG", mode="RGB"):
    """Its width says its number."""
    Image.new(mode, (number + 1, 2)).save(data := io.BytesIO(), kind)
    return data.getvalue()


def pairs(numbers):
    return [
        member
        for n in numbers
        for member in [(f"{n}.png", picture(n)), (f"{n}.txt", f"number {n}".encode())]
    ]
