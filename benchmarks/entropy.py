"""The entropy scorer beside one padded document at a time, and the default model beside an n-gram.

Usage: python benchmarks/entropy.py speed|quality PQAL_JSONL [DEVICE]     (PubMedQA's labelled set)
       python benchmarks/entropy.py release PQAL_JSONL     (beside the first release, on a CPU)
"""

import json
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch
from measure import WORK

from dataprep_assets.entropy.model import weight_shapes
from dataprep_assets.entropy.scoring import Scorer, choose_device, chunks_of
from dataprep_assets.entropy.shape import CHUNK, Shape

RELEASE, ROUNDS = "89e0987", 5
# With the documents that the scorer and the baseline get on a CPU. The baseline's time is the same
# for every document, so a few tell it. A GPU gets all of them.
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
    """The same model and the same windowed attention, on each text padded to 8,192 tokens."""
    positions = torch.arange(CHUNK, device=scorer.device)
    for text in texts:
        tokens = np.pad(next(chunks_of(text)), (0, CHUNK - len(text) - 2))
        logits = scorer.model.logits(torch.tensor(tokens, device=scorer.device), positions, [CHUNK])
        logs = logits.float().log_softmax(-1)
        (logs.exp() * logs).sum(-1).cpu()


def flops(shape: Shape, texts: list[bytes]) -> float:
    """Of the matrix products, and of attention within the window."""
    matrices = sum(
        math.prod(size)
        for name, size in weight_shapes(shape).items()
        if len(size) == 2 and "tok_" not in name
    )
    keys = sum(np.minimum(np.arange(1, len(text) + 3), shape.window).sum() for text in texts)
    return 2 * matrices * sum(
        len(text) + 2 for text in texts
    ) + 4 * shape.layers * shape.dim * float(keys)


def random_scorer(shape: Shape, device: torch.device, **options: str) -> Scorer:
    weights = {key: torch.randn(size) * 0.02 for key, size in weight_shapes(shape).items()}
    return Scorer.on(device, shape, weights, **options)


def share(shape: Shape, texts: list[bytes], **options: str) -> float:
    torch.set_num_threads(1)
    scorer = random_scorer(shape, torch.device("cpu"), **options)
    scorer.score(texts[:1])
    return seconds(lambda: scorer.score(texts), scorer.device)


def compare(name: str, texts: list[bytes], device: torch.device) -> None:
    shape, many, few = SHAPES[name] if device.type == "cpu" else (SHAPES[name][0], len(texts), 200)
    scorer, some = random_scorer(shape, device), texts[:: len(texts) // many][:many]
    if device.type == "cpu":
        # As a build does it: one single-threaded process a core. The slowest one counts.
        cores = torch.get_num_threads()
        with multiprocessing.get_context("spawn").Pool(cores) as pool:
            ours = max(pool.starmap(share, [(shape, some[n::cores]) for n in range(cores)]))
        scorer.score(some[:1])
    else:
        scorer.score(some)
        ours = seconds(lambda: scorer.score(some), device)
    baseline = seconds(lambda: padded(scorer, some[:few]), device) / few * many
    side = 2048 if device.type == "cpu" else 8192
    square = torch.randn(side, side).to(device, torch.bfloat16 if device.type == "cuda" else None)
    peak = 2 * side**3 / min(seconds(lambda: square @ square, device) for _ in range(10))
    size = sum(map(len, some))
    print(
        f"{name}: {size / ours:,.0f} B/s, baseline {size / baseline:,.0f} B/s, "
        f"{baseline / ours:.1f}×; "
        f"{flops(shape, some) / ours / peak:.0%} of a matmul's {peak / 1e9:,.0f} GFLOP/s; "
        f"{size / many:,.0f} bytes a document"
    )


def beside_release(name: str, file: str) -> None:
    """Score the same texts on one core with each version in turn, each in a new process."""
    (old := WORK / RELEASE).mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE, "dataprep_assets"])
    subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)

    def timed(*precision: str, **environment: str) -> float:
        command = [sys.executable, __file__, "once", file, name, *precision]
        return float(subprocess.check_output(command, env=os.environ | environment))

    # The first release's code runs this script too, and lacks that module.
    from dataprep_assets.entropy.cpu_model import has_bfloat16

    precisions = ["float32", "bfloat16"] if has_bfloat16() else ["float32"]
    rounds = [(timed(PYTHONPATH=str(old)), *map(timed, precisions)) for _ in range(ROUNDS)]
    for number, precision in enumerate(precisions, 1):
        ratio = statistics.median(one[0] / one[number] for one in rounds)
        print(f"{name}: {ratio:.2f}× the first release in {precision}", flush=True)


def once(texts: list[bytes], name: str, precision: str | None = None) -> None:
    shape, many, _ = SHAPES[name]
    some = texts[:: len(texts) // many][: many // 2 if many > 100 else 2]
    print(share(shape, some, **{"precision": precision} if precision else {}))


def ngram_bits(training: list[bytes], held_out: list[bytes], context: int) -> float:
    """Bits per byte, with Witten-Bell interpolation down to a uniform distribution."""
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
    if sys.argv[1] == "once":
        once(documents, *sys.argv[3:])
    elif sys.argv[1] == "release":
        for size_name in SHAPES:
            beside_release(size_name, sys.argv[2])
    elif sys.argv[1] == "quality":
        quality(documents, choose_device(sys.argv[3] if len(sys.argv) > 3 else "auto"))
    else:
        for size_name in SHAPES:
            compare(
                size_name, documents, choose_device(sys.argv[3] if len(sys.argv) > 3 else "auto")
            )
