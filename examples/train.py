"""Trains a tiny language model on a dataset, and resumes exactly, on any number of processes.

    torchrun --nproc-per-node 2 examples/train.py out/datasets/pretrain run/

Kill it at any time, and start it again. Each rank prints a line for each step, with the loss on
each source. After each epoch, the first rank prints those losses for --validation too.
To stay quick on a CPU, the model learns from the first 64 ids of each sequence.
"""

import argparse
import json
import os
import zlib
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from dataprep_assets.loader import TokenLoader


def token_losses(
    model: nn.Module, batch: dict[str, torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the loss of each token that is trained on, and that token's source."""
    # Labels are unshifted, so the logits at one place are scored on the label at the next.
    ids, labels, sources = (batch[key][:, :65] for key in ("input_ids", "labels", "source_ids"))
    logits, trained = model(ids[:, :-1]), labels[:, 1:] != -100
    losses = nn.functional.cross_entropy(logits[trained], labels[:, 1:][trained], reduction="none")
    return losses, sources[:, 1:][trained]


def by_source(losses: torch.Tensor, sources: torch.Tensor, names: list[str]) -> dict[str, float]:
    return {names[n]: losses[sources == n].mean().item() for n in sources.unique().tolist()}


@torch.no_grad()
def validate(model: nn.Module, folder: str) -> dict[str, float]:
    loader = TokenLoader(folder, masks=True, sources=True, world_size=1)
    losses, sources = zip(*(token_losses(model, batch) for batch in loader), strict=True)
    return by_source(torch.cat(losses), torch.cat(sources), loader.sources)


def report(line: dict[str, object]) -> None:
    # One write keeps the lines of several ranks apart.
    os.write(1, f"{json.dumps(line)}\n".encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("run", type=Path, help="a folder for the checkpoint")
    parser.add_argument("--validation", help="such as out/datasets/pretrain/validation")
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--vocabulary", type=int, default=131_072)
    given = parser.parse_args()

    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(given.vocabulary, 8), nn.Linear(8, given.vocabulary))
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)

    file = given.run / "checkpoint.pt"
    saved = torch.load(file) if file.exists() else None
    # The state names its build, which stays in place when the pipeline publishes a newer one.
    dataset = saved["loader"]["path"] if saved else given.dataset
    loader = TokenLoader(dataset, given.batch_size, masks=True, sources=True, seed=0, workers=1)
    if saved:
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
    trained = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    is_first = not dist.is_initialized() or dist.get_rank() == 0

    for epoch in range(loader.state_dict()["epoch"], given.epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            losses, sources = token_losses(trained, batch)
            loss = losses.sum() / max(1, len(losses))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            state = loader.state_dict()
            report(
                {
                    "epoch": epoch,
                    "position": state["position"],
                    "loss": loss.item(),
                    "sources": by_source(losses, sources, loader.sources),
                    "seen": [zlib.crc32(row.numpy().tobytes()) for row in batch["input_ids"]],
                }
            )
            if dist.is_initialized():
                dist.barrier()
            if is_first:
                given.run.mkdir(parents=True, exist_ok=True)
                torch.save({"model": model.state_dict(), "loader": state}, f"{file}.new")
                os.replace(f"{file}.new", file)
        if given.validation and is_first:
            report({"epoch": epoch, "validation": validate(model, given.validation)})
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
