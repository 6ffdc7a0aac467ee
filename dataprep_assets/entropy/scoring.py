"""Computes the entropies of documents, in batches of a set number of tokens."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dataprep_assets.entropy.model import ByteModel
from dataprep_assets.entropy.shape import BOS, CHUNK, EOS, FIRST_BYTE, Precision, Shape
from dataprep_assets.errors import SettingsError

# On a CPU, larger batches fall out of the cache. On a GPU, smaller ones leave it idle.
CPU_BATCH_TOKENS = 2048
GPU_BATCH_TOKENS = 131_072
# In bfloat16 on a CPU, PyTorch generates and keeps about 3 MB of code for each size of batch. So
# those batches are padded to a multiple of this many tokens.
_BFLOAT16_MULTIPLE = 128


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        device = torch.device("meta")
    if device.type not in ("cpu", "cuda"):
        raise SettingsError(f'The device "{name}" is not auto, cpu, cuda or cuda:N.')
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingsError(f'There is no device "{name}" here. Use auto or cpu.')
    return device


def default_precision(device: torch.device, shape: Shape) -> Precision:
    """Return bfloat16, which BLT uses, for a GPU that can score the model in it."""
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
    return "bfloat16" if has_bfloat16 and shape.head_dim % 8 == 0 else "float32"


def cpu_has_bfloat16() -> bool:
    """Return whether the processor has instructions for bfloat16. Emulating them is slow."""
    return torch.cpu._is_avx512_bf16_supported()


@dataclass(frozen=True)
class Scorer:
    model: ByteModel
    device: torch.device
    batch_tokens: int
    pad_to_multiple: int = 1

    @classmethod
    def on(
        cls,
        device: torch.device,
        shape: Shape,
        weights: Mapping[str, Tensor],
        precision: Precision = "auto",
    ) -> "Scorer":
        gpu, default = device.type == "cuda", default_precision(device, shape)
        precision = default if precision == "auto" else precision
        has_bfloat16 = default == "bfloat16" if gpu else cpu_has_bfloat16()
        if precision == "bfloat16" and not has_bfloat16:
            # Falling back would let a file's entropies depend on the worker that scores it.
            raise SettingsError(
                f"This {'GPU' if gpu else 'processor'} cannot score this model in bfloat16. "
                "Set precision to float32."
            )
        dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32

        def placed(name: str, weight: Tensor) -> Tensor:
            # On a CPU, only the layers' matrices gain from bfloat16. Keeping the residual stream
            # in float32 lowers the error by a quarter.
            is_layer_matrix = name.startswith("layers.") and weight.ndim == 2
            return weight.to(device, dtype if gpu or is_layer_matrix else torch.float32)

        model = ByteModel(shape, {name: placed(name, weight) for name, weight in weights.items()})
        if gpu:
            return cls(model, device, GPU_BATCH_TOKENS)
        multiple = _BFLOAT16_MULTIPLE if precision == "bfloat16" else 1
        return cls(model, device, CPU_BATCH_TOKENS, multiple)

    def score(self, documents: Sequence[bytes]) -> list[NDArray[np.float16]]:
        """Return each document's entropies in float16, as they are stored."""
        ends = np.cumsum([0, *(len(document) + 2 for document in documents)])
        flat, at = np.empty(ends[-1], np.float16), 0
        for batch in self.batches(documents):
            flat[at : at + len(batch)] = batch
            at += len(batch)
        return np.split(flat, ends[1:])[:-1]

    def batches(self, documents: Sequence[bytes]) -> Iterator[NDArray[np.float32]]:
        """Yield all documents' entropies in nats, end to end: N + 2 for a document of N bytes.

        Entry i of a document is the entropy of the prediction of its token i + 1.
        """
        # The next batch starts before the previous one is awaited, so a GPU never waits for Python.
        pending = None
        for chunks in _pack_batches(documents, self.batch_tokens):
            started = self._launch(chunks)
            if pending:
                yield _wait_for(*pending)
            pending = started
        if pending:
            yield _wait_for(*pending)

    @torch.inference_mode()
    def _launch(self, chunks: list[NDArray[np.int32]]) -> tuple[Tensor, torch.cuda.Event | None]:
        """Start scoring a batch. On a GPU, the entropies are valid only once the event is done."""
        tokens = sum(map(len, chunks))
        if padding := -tokens % self.pad_to_multiple:
            chunks = [*chunks, np.zeros(padding, np.int32)]
        lengths = [len(chunk) for chunk in chunks]
        inputs = torch.from_numpy(np.stack([np.concatenate(chunks), positions_in(lengths)]))
        if self.device.type == "cpu":
            return _entropies(self.model.logits(inputs[0], inputs[1], lengths)[:tokens]), None
        with torch.cuda.device(self.device):
            inputs = inputs.pin_memory().to(self.device, non_blocking=True)
            entropies = _entropies(self.model.logits(inputs[0], inputs[1], lengths))
            copy = entropies.to("cpu", non_blocking=True)
            return copy, torch.cuda.current_stream().record_event()


def positions_in(lengths: list[int]) -> NDArray[np.int64]:
    """Return each token's position in its chunk, for chunks packed end to end."""
    starts = np.cumsum(lengths) - lengths
    return np.asarray(np.arange(sum(lengths)) - np.repeat(starts, lengths))


def _wait_for(entropies: Tensor, done: torch.cuda.Event | None) -> NDArray[np.float32]:
    if done:
        done.synchronize()
    return entropies.numpy()


def _entropies(logits: Tensor) -> Tensor:
    log_probs = torch.log_softmax(logits, -1, dtype=torch.float32)
    return -(log_probs.exp() * log_probs).sum(-1)


def _pack_batches(documents: Sequence[bytes], max_tokens: int) -> Iterator[list[NDArray[np.int32]]]:
    batch: list[NDArray[np.int32]] = []
    size = 0
    for chunk in (chunk for document in documents for chunk in chunks_of(document)):
        if batch and size + len(chunk) > max_tokens:
            yield batch
            batch, size = [], 0
        batch.append(chunk)
        size += len(chunk)
    if batch:
        yield batch


def chunks_of(document: bytes) -> Iterator[NDArray[np.int32]]:
    """Yield the tokens (BOS, bytes, EOS) a chunk at a time, since a document may be very long."""
    data = np.frombuffer(document, np.uint8)
    for start in range(0, len(data) + 2, CHUNK):
        chunk = np.full(min(CHUNK, len(data) + 2 - start), EOS, np.int32)
        first = int(start == 0)
        content = data[start + first - 1 : start + CHUNK - 1]
        chunk[:first] = BOS
        chunk[first : first + len(content)] = content.astype(np.int32) + FIRST_BYTE
        yield chunk
