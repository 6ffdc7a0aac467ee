"""PyTorch loaders for distributed training, with exact resume on any number of ranks."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataprep_assets.loader.image_text import ImageTextLoader
    from dataprep_assets.loader.tokens import TokenDataset, TokenLoader

__all__ = ["ImageTextLoader", "TokenDataset", "TokenLoader"]


def __getattr__(name: str) -> object:
    # `find` and `trace` need the order of an epoch, but not the seconds that importing torch takes.
    if name in __all__:
        module = "image_text" if name == "ImageTextLoader" else "tokens"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
