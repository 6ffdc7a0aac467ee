"""Reads a PyTorch checkpoint, for the loader's state in it."""

import pickle

import torch

from dataprep_assets.errors import LoaderError
from dataprep_assets.storage.location import Location


def read_checkpoint(file: Location) -> object:
    """Return a checkpoint's content. Its tensors take no memory, and none of its code is run."""
    try:
        with file.open() as stream:
            return torch.load(stream, map_location="meta", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError):
        raise LoaderError(
            f"{file.shown()} is no checkpoint of tensors and plain values. Save the loader's "
            "state_dict() as JSON."
        ) from None
