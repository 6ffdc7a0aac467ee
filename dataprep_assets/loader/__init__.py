"""PyTorch loaders for distributed training, with exact resume on any number of ranks."""

from dataprep_assets.loader.image_text import ImageTextLoader
from dataprep_assets.loader.tokens import TokenDataset, TokenLoader

__all__ = ["ImageTextLoader", "TokenDataset", "TokenLoader"]
