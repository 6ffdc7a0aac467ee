"""Trains a tiny language model on a dataset, and resumes exactly, on any number of processes.

    torchrun --nproc-per-node 2 examples/train.py out/datasets/pretrain run/

Kill it at any time, and start it again. Each rank prints a line for each step.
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("run", type=Path, help="a folder for the checkpoint")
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
    loader = TokenLoader(dataset, batch_size=given.batch_size, seed=0, workers=1)
    if saved:
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
    trained = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    for epoch in range(loader.state_dict()["epoch"], given.epochs):
        loader.set_epoch(epoch)
        for batch in loader:
            logits = trained(batch[:, :-1][:, :64])
            loss = nn.functional.cross_entropy(logits.transpose(1, 2), batch[:, 1:][:, :64])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            state = loader.state_dict()
            seen = [zlib.crc32(sequence.numpy().tobytes()) for sequence in batch]
            line = {
                "epoch": epoch,
                "position": state["position"],
                "loss": loss.item(),
                "seen": seen,
            }
            os.write(1, f"{json.dumps(line)}\n".encode())
            if dist.is_initialized():
                dist.barrier()
            if not dist.is_initialized() or dist.get_rank() == 0:
                given.run.mkdir(parents=True, exist_ok=True)
                torch.save({"model": model.state_dict(), "loader": state}, f"{file}.new")
                os.replace(f"{file}.new", file)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
