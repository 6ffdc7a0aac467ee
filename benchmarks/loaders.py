"""The loaders beside the webdataset library, on the same shards and cores.

Usage: python benchmarks/loaders.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import io
import json
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
import webdataset
from main_job import CORES, new_project
from measure import DATAPREP, WORK, measure
from PIL import Image

from dataprep_assets.loader import ImageTextLoader, TokenLoader

RUNS = 5
TARS, IMAGES_A_TAR = 8, 1000


def image_tars() -> list[str]:
    """As img2dataset writes them: 256 by 256 JPEGs, here of smooth noise, with .txt and .json."""
    paths = [WORK / "images" / f"{number:05}.tar" for number in range(TARS)]
    random = np.random.default_rng(0)
    for path in (path for path in paths if not path.exists()):
        path.parent.mkdir(parents=True, exist_ok=True)
        with webdataset.TarWriter(str(path)) as tar:
            for row in range(IMAGES_A_TAR):
                noise = Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8))
                noise.resize((256, 256)).save(jpeg := io.BytesIO(), "JPEG", quality=90)
                key, caption = f"{path.stem}{row:04}", f"picture number {row}"
                fields = json.dumps({"caption": caption, "key": key}).encode()
                tar.write({"__key__": key, "jpg": jpeg.getvalue(), "txt": caption, "json": fields})
    return list(map(str, paths))


def transform(image: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.array(image.crop((16, 16, 240, 240))))


def tokenize(texts: list[str]) -> torch.Tensor:
    return torch.tensor([list(text.encode().ljust(32)) for text in texts])


def peer(paths: list[str]) -> webdataset.WebDataset:
    return webdataset.WebDataset(paths, shardshuffle=100, seed=0).shuffle(1000)


def token_peer(paths: list[str], workers: int) -> Iterable[torch.Tensor]:
    samples = peer(paths).decode().map(lambda sample: torch.tensor(sample["json"]))
    return torch.utils.data.DataLoader(samples, batch_size=8, num_workers=workers)


def masked(dataset: Path, workers: int) -> Iterable[torch.Tensor]:
    return (batch["labels"] for batch in TokenLoader(dataset, 8, masks=True, workers=workers))


def image_peer(paths: list[str], workers: int) -> Iterable[torch.Tensor]:
    pairs = peer(paths).decode("pilrgb").to_tuple("jpg", "txt")
    samples = pairs.map_tuple(transform, lambda text: tokenize([text])[0])
    batches = torch.utils.data.DataLoader(samples, batch_size=64, num_workers=workers)
    return (images for images, _ in batches)


def ours_on_images(paths: list[str], workers: int) -> Iterable[torch.Tensor]:
    loader = ImageTextLoader(paths, 64, transform=transform, tokenize=tokenize, workers=workers)
    return (images for images, _ in loader)


def rate(make: Callable[[], Iterable[torch.Tensor]]) -> float:
    """Samples a second over one epoch, with opening the shards and starting the workers."""
    started = time.perf_counter()
    return sum(map(len, make())) / (time.perf_counter() - started)


def compare(name: str, *loaders: Callable[[int], Iterable[torch.Tensor]]) -> None:
    for workers in (0, CORES):
        runs = [[rate(lambda: one(workers)) for one in loaders] for _ in range(RUNS)]  # noqa: B023
        ours, theirs = map(statistics.median, zip(*runs, strict=True))
        print(f"{name}, {workers} workers: {ours:,.0f}/s against {theirs:,.0f}/s, ", end="")
        print(f"{ours / theirs:.2f}× (our first run: {runs[0][0]:,.0f}/s)", flush=True)


def main(corpus: Path) -> None:
    project = new_project(corpus, sequences_per_shard=1024)
    measure([DATAPREP, "build"], project)
    dataset = project / "out/datasets/pretrain"
    shards, tars = sorted(map(str, dataset.glob("*/*.tar"))), image_tars()
    compare("Tokens", lambda n: TokenLoader(dataset, 8, workers=n), lambda n: token_peer(shards, n))
    compare("Masks", lambda n: masked(dataset, n), lambda n: token_peer(shards, n))
    compare("Images", lambda n: ours_on_images(tars, n), lambda n: image_peer(tars, n))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
