"""Trains a small byte model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dataprep_assets.compute import progress
from dataprep_assets.entropy.checkpoint import Checkpoint
from dataprep_assets.entropy.model import ByteModel, weight_shapes
from dataprep_assets.entropy.scoring import chunks_of, positions_in
from dataprep_assets.entropy.shape import Shape, feed_forward_width

HEAD_DIM = 32
# This exceeds the attention window that BLT forces at load, so training sees a full window slide.
SEQ_LEN = 640
BATCH_SIZE = 4


@dataclass(frozen=True)
class TrainingSettings:
    dim: int
    layers: int
    steps: int
    seed: int


def train(recipe: TrainingSettings, texts: Sequence[bytes], device: torch.device) -> Checkpoint:
    dim, heads = recipe.dim, recipe.dim // HEAD_DIM
    shape = Shape(dim, recipe.layers, heads, heads, HEAD_DIM, feed_forward_width(dim))
    generator = torch.Generator().manual_seed(recipe.seed)
    weights = {
        name: _initial_weight(name, size, generator).to(device).requires_grad_()
        for name, size in weight_shapes(shape).items()
    }
    inner = {name for name in weights if name.startswith("layers.") and weights[name].ndim == 2}
    optimizers = [
        torch.optim.Muon([w for n, w in weights.items() if n in inner], lr=0.02, weight_decay=0.05),
        torch.optim.Adam([w for n, w in weights.items() if n not in inner], 0.01, (0.9, 0.95)),
    ]

    def lr_scale(step: int) -> float:
        return min(1, (step + 1) / 20, (recipe.steps - step) / (0.6 * recipe.steps))

    schedules = [torch.optim.lr_scheduler.LambdaLR(opt, lr_scale) for opt in optimizers]
    stream = np.concatenate([chunk for text in texts for chunk in chunks_of(text)])
    length = min(SEQ_LEN + 1, len(stream))
    model = ByteModel(shape, weights)
    for _ in range(recipe.steps):
        starts = torch.randint(len(stream) - length + 1, [BATCH_SIZE], generator=generator)
        _loss(model, [stream[at : at + length] for at in starts.tolist()]).mean().backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        progress.advance(1)
    return Checkpoint(shape, {name: weight.detach().cpu() for name, weight in weights.items()})


def _initial_weight(name: str, size: tuple[int, ...], generator: torch.Generator) -> Tensor:
    if len(size) == 1:
        return torch.ones(size)
    # Each layer starts by adding little to the residual.
    scale = 0.1 if name.endswith(("wo.weight", "w2.weight")) else 1.0
    deviation = 1.0 if name.startswith("tok_") else scale / math.sqrt(size[1])
    return torch.randn(size, generator=generator) * deviation


def _loss(model: ByteModel, sequences: Sequence[np.ndarray]) -> Tensor:
    """Return the loss, in nats, of each token after the first of its sequence."""
    lengths = [len(sequence) - 1 for sequence in sequences]
    columns = [
        np.concatenate([sequence[part] for sequence in sequences]) for part in np.s_[:-1, 1:]
    ]
    batch = torch.from_numpy(np.stack([*columns, positions_in(lengths)]))
    tokens, targets, positions = batch.to(model.weights["norm.weight"].device)
    logits = model.logits(tokens, positions, lengths)
    return cross_entropy(logits.float(), targets, reduction="none")


@torch.no_grad()
def bits_per_byte(trained: Checkpoint, texts: Sequence[bytes], device: torch.device) -> float:
    """Return the bits per byte of texts that each fit one chunk, without the loss of EOS."""
    weights = {name: weight.to(device, torch.float32) for name, weight in trained.weights.items()}
    model = ByteModel(trained.shape, weights)
    nats = sum(_loss(model, [next(chunks_of(text))[:-1]]).sum().item() for text in texts)
    return nats / math.log(2) / sum(map(len, texts))
