"""Loads a tokenizer's files with transformers, to get its tokenizer.json and control tokens."""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import xxhash

from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.machine_cache import made_once
from dataprep_assets.tokens.tokenizer.configs import ROLES
from dataprep_assets.tokens.tokenizer.definition import Definition


@dataclass(frozen=True)
class Conversion:
    definition: Definition
    named: dict[str, str]
    """The spelling of each control token, by its role."""


def convert(files: Mapping[str, bytes]) -> Conversion:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers import AutoTokenizer

    with tempfile.TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        loaded = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    backend = getattr(loaded, "backend_tokenizer", None)
    if backend is None:
        raise ValueError("it cannot be expressed as a tokenizer.json; name its .model file")
    named = {role: str(getattr(loaded, role)) for role in ROLES if getattr(loaded, role)}
    return Conversion(json.loads(backend.to_str()), named)


def convert_once(files: Mapping[str, bytes]) -> Conversion:
    """Convert once on each machine, since importing transformers takes seconds."""
    contents = {name: xxhash.xxh3_128_hexdigest(data) for name, data in files.items()}
    name = f"tokenizer-{fingerprint(contents, version('transformers'))}"
    folder = made_once(
        name, lambda new: (new / "converted").write_text(json.dumps(vars(convert(files))))
    )
    return Conversion(**json.loads((folder / "converted").read_bytes()))
