"""The entropy scorer beside one padded document at a time, and the default model beside an n-gram.

Usage: python benchmarks/entropy.py speed|quality PQAL_JSONL [DEVICE]     (PubMedQA's labelled set)
       python benchmarks/entropy.py precision PQAL_JSONL     (needs a CPU with bfloat16)
"""

import json
import math
import multiprocessing
import sys
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch

from dataprep_assets.entropy.model import weight_shapes
from dataprep_assets.entropy.scoring import Scorer, choose_device, chunks_of
from dataprep_assets.entropy.shape import CHUNK, Shape

ROUNDS = 5
PRECISIONS = ("float32", "bfloat16")
# Each shape comes with the number of documents that the scorer and the baseline get on a CPU. The
# baseline takes the same time for every document, so a few are enough. A GPU scores all of them.
SHAPES = {
    "published": (Shape(768, 14, 12, 12, 64, 2048), 16, 2),
    "dim 128, 2 layers": (Shape(128, 2, 4, 4, 32, 512), 250, 25),
}


def seconds(work: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


@torch.inference_mode()
def padded(scorer: Scorer, texts: list[bytes]) -> None:
    """Score each text alone and padded to 8,192 tokens, with the same model and attention."""
    positions = torch.arange(CHUNK, device=scorer.device)
    for text in texts:
        tokens = np.pad(next(chunks_of(text)), (0, CHUNK - len(text) - 2))
        logits = scorer.model.logits(torch.tensor(tokens, device=scorer.device), positions, [CHUNK])
        logs = logits.float().log_softmax(-1)
        (logs.exp() * logs).sum(-1).cpu()


def flops(shape: Shape, texts: list[bytes]) -> float:
    """Return the operations of the matrix products, and of attention within the window."""
    matrices = sum(
        math.prod(size)
        for name, size in weight_shapes(shape).items()
        if len(size) == 2 and "tok_" not in name
    )
    keys = sum(np.minimum(np.arange(1, len(text) + 3), shape.window).sum() for text in texts)
    return 2 * matrices * sum(
        len(text) + 2 for text in texts
    ) + 4 * shape.layers * shape.dim * float(keys)


def random_weights(shape: Shape) -> dict[str, torch.Tensor]:
    return {
        key: torch.randn(size) * 0.02 if len(size) == 2 else torch.ones(size)
        for key, size in weight_shapes(shape).items()
    }


def seconds_on_one_core(shape: Shape, texts: list[bytes]) -> float:
    torch.set_num_threads(1)
    scorer = Scorer.on(torch.device("cpu"), shape, random_weights(shape))
    scorer.score(texts[:1])
    return seconds(lambda: scorer.score(texts), scorer.device)


def compare(name: str, texts: list[bytes], device: torch.device) -> None:
    shape, many, few = SHAPES[name] if device.type == "cpu" else (SHAPES[name][0], len(texts), 200)
    scorer = Scorer.on(device, shape, random_weights(shape))
    sample = texts[:: len(texts) // many][:many]
    if device.type == "cpu":
        # As a build does it: one single-threaded process a core. The slowest one counts.
        cores = torch.get_num_threads()
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            shares = [(shape, sample[n::cores]) for n in range(cores)]
            ours = max(pool.starmap(seconds_on_one_core, shares))
        scorer.score(sample[:1])
    else:
        scorer.score(sample)
        ours = seconds(lambda: scorer.score(sample), device)
    baseline = seconds(lambda: padded(scorer, sample[:few]), device) / few * many
    side = 2048 if device.type == "cpu" else 8192
    square = torch.randn(side, side).to(device, torch.bfloat16 if device.type == "cuda" else None)
    peak = 2 * side**3 / min(seconds(lambda: square @ square, device) for _ in range(10))
    size = sum(map(len, sample))
    print(
        f"{name}: {size / ours:,.0f} B/s, baseline {size / baseline:,.0f} B/s, "
        f"{baseline / ours:.1f}×; "
        f"{flops(shape, sample) / ours / peak:.0%} of a matmul's {peak / 1e9:,.0f} GFLOP/s; "
        f"{size / many:,.0f} bytes a document"
    )


def compare_precisions(name: str, texts: list[bytes]) -> None:
    """Score the same texts on one core in float32 and in bfloat16, in turn."""
    torch.set_num_threads(1)
    shape, documents, _ = SHAPES[name]
    weights, count = random_weights(shape), documents // 16
    scorers = [Scorer.on(torch.device("cpu"), shape, weights, dtype) for dtype in PRECISIONS]
    # Each round takes new texts, since PyTorch generates code for each size of batch.
    samples = [texts[start : start + count] for start in range(0, ROUNDS * count, count)]
    rates = [[bytes_per_cpu_second(scorer, sample) for scorer in scorers] for sample in samples]
    in_float32, in_bfloat16 = np.median(rates, axis=0)
    print(
        f"{name}: {in_float32:,.0f} B/s in float32, {in_bfloat16:,.0f} B/s in bfloat16, "
        f"{in_bfloat16 / in_float32:.2f}×"
    )


def bytes_per_cpu_second(scorer: Scorer, texts: list[bytes]) -> float:
    started = time.process_time()
    scorer.score(texts)
    return sum(map(len, texts)) / (time.process_time() - started)


def ngram_bits(training: list[bytes], held_out: list[bytes], context: int) -> float:
    """Return the bits per byte, with Witten-Bell interpolation down to a uniform distribution."""
    grams = Counter(
        t[i - n : i + 1]
        for t in training
        for i in range(len(t))
        for n in range(min(i, context) + 1)
    )
    seen, kinds = Counter(), Counter()
    for gram, count in grams.items():
        seen[gram[:-1]] += count
        kinds[gram[:-1]] += 1
    bits = 0.0
    for text in held_out:
        for i in range(len(text)):
            chance = 1 / 256
            for before in (text[i - n : i] for n in range(min(i, context) + 1)):
                if seen[before]:
                    chance = (grams[before + text[i : i + 1]] + kinds[before] * chance) / (
                        seen[before] + kinds[before]
                    )
            bits -= math.log2(chance)
    return bits / sum(map(len, held_out))


def quality(texts: list[bytes], device: torch.device) -> None:
    from dataprep_assets.entropy.training import TrainingSettings, bits_per_byte, train
    from dataprep_assets.project.settings import EntropySettings

    given, held_out = EntropySettings(), texts[::5]
    training = [text for number, text in enumerate(texts) if number % 5]
    started = time.perf_counter()
    trained = train(
        TrainingSettings(given.dim, given.layers, given.steps, given.seed), training, device
    )
    print(f"Trained in {time.perf_counter() - started:.0f} s.")
    print(f"The default model: {bits_per_byte(trained, held_out, device):.3f} bits per byte")
    for context in (2, 3):
        print(f"{context} bytes of context: {ngram_bits(training, held_out, context):.3f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with open(sys.argv[2], "rb") as lines:
        fields = ([r["QUESTION"], *r["CONTEXTS"], r["LONG_ANSWER"]] for r in map(json.loads, lines))
        documents = ["\n\n".join(parts).encode() for parts in fields]
    if sys.argv[1] == "precision":
        for size_name in SHAPES:
            compare_precisions(size_name, documents)
    elif sys.argv[1] == "quality":
        quality(documents, choose_device(sys.argv[3] if len(sys.argv) > 3 else "auto"))
    else:
        for size_name in SHAPES:
            compare(
                size_name, documents, choose_device(sys.argv[3] if len(sys.argv) > 3 else "auto")
            )
