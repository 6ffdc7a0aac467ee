"""Tells a fastText file from a transformers model, and finds their files. No torch is imported."""

import os
from fnmatch import fnmatchcase
from typing import Literal

from dataprep_assets.clean.named_files import list_named
from dataprep_assets.errors import DataprepError, shown_path
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.locate import is_on_hub, locate

_TOKENIZER = ["*.json", "*.txt", "*.model"]
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
"""The second kind is taken only if there is none of the first."""


def kind_of(name: str, base: str) -> Literal["file", "folder", "hub"]:
    if "://" in name:
        return "file"
    if locate(name, base).is_folder():
        return "folder"
    return "hub" if not name.endswith((".bin", ".ftz")) and is_on_hub(name, base) else "file"


def list_model(setting: str, name: str, base: str) -> Listing:
    """List the files of a model that is not on the hub."""
    if "://" not in name and not os.path.exists(place := locate(name, base).url):
        raise DataprepError(f"{setting}: there is no file or folder {shown_path(place)}.")
    if kind_of(name, base) == "file":
        return list_named(setting, [name], base)
    names = sorted(locate(name, base).names())
    if "config.json" not in names:
        raise DataprepError(f"{setting}: {name} is a folder without transformers' config.json.")
    wanted = [n for n in names if any(fnmatchcase(n, glob) for glob in (*_TOKENIZER, *_WEIGHTS))]
    return list_named(setting, [os.path.join(name, file) for file in wanted], base)


def download_classifier(name: str, commit: str | None = None) -> str:
    """Return the local folder of a model on the hub. The folder's name is the model's commit."""
    from dataprep_assets.storage.remote.hub import download

    folder = download(name, [*_TOKENIZER, _WEIGHTS[0]], commit)
    has_weights = any(fnmatchcase(file, _WEIGHTS[0]) for file in os.listdir(folder))
    return folder if has_weights else download(name, [_WEIGHTS[1]], os.path.basename(folder))
