"""Datasets in segments, and readers of them."""

import json
from pathlib import Path

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import prose


def texts(seed, count=12):
    return [prose(1000 * seed + n, 1 + n % 3) for n in range(count)]


def segmented(project, files=40, segment_tokens=6000, **dataset):
    for number in range(files):
        project.write(f"{number}.jsonl", texts(number))
    project.configure(dataset={"segment_tokens": segment_tokens} | dataset)
    return project


def build_folder(dataset):
    first = shards.manifest(dataset)[0]
    return Path(dataset, first.get("build") or first["shard"].partition("/")[0])


def info_of(dataset):
    return json.loads((build_folder(dataset) / "dataset.json").read_text())


def stored_bytes(dataset):
    """Every file that the current build consists of, by its path."""
    folders = {build_folder(dataset), *(path.parent for path in shards.shard_paths(dataset))}
    files = [dataset / "manifest.jsonl", *(file for own in folders for file in own.iterdir())]
    return {str(file.relative_to(dataset)): file.read_bytes() for file in files}


def shard_sizes(dataset):
    rows = shards.manifest(dataset)
    return {row["shard"]: sum(file["bytes"] for file in row["files"].values()) for row in rows}
