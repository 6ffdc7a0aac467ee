"""Writes small fastText classifiers with random weights, in fastText's own format."""

import struct

import numpy as np

LOSSES = {"hs": 1, "ns": 2, "softmax": 3, "ova": 4}
WORDS = ["</s>", "the", "river", "café", "東京", "a", "spam"]


def model_bytes(
    loss="softmax",
    labels=("hq", "cc"),
    width=6,
    ngrams=2,
    subwords=(0, 0),
    quantized=False,
    version=12,
    kind=3,
    buckets=50,
    inputs=None,
    outputs=None,
):
    random = np.random.default_rng(0)
    data = struct.pack("<2i", 793712314, version)
    data += struct.pack(
        "<12id", width, 5, 5, 1, 5, ngrams, LOSSES[loss], kind, buckets, *subwords, 100, 1e-4
    )
    kept = random.permutation(buckets)[:20] if quantized else None
    data += struct.pack(
        "<3i2q", len(WORDS) + len(labels), len(WORDS), len(labels), 999, 20 if quantized else -1
    )
    data += b"".join(word.encode() + struct.pack("<xqb", 9, 0) for word in WORDS)
    for number, label in enumerate(labels):
        data += f"__label__{label}".encode() + struct.pack("<xqb", 120 // (1 + number), 1)
    if quantized:
        data += np.column_stack([kept, np.arange(20)]).astype("<i4").tobytes()

    def quantizer(columns, part):
        parts = -(-columns // part)
        centroids = random.normal(size=256 * columns).astype("<f4").tobytes()
        return struct.pack("<4i", columns, parts, part, columns - (parts - 1) * part) + centroids

    def matrix(height, given):
        if not quantized:
            weights = random.normal(size=(height, width)) * 2 if given is None else given
            return struct.pack("<?2q", False, height, width) + np.array(weights, "<f4").tobytes()
        codes = random.bytes(height * -(-width // 4))
        head = struct.pack("<??2qi", True, True, height, width, len(codes))
        return head + codes + quantizer(width, 4) + random.bytes(height) + quantizer(1, 1)

    height = len(WORDS) + (20 if quantized else buckets)
    return data + matrix(height, inputs) + matrix(len(labels), outputs)


def spam_classifier():
    """Gives `hq` a probability of 1 / (1 + e^(8 × the share of "spam" among the known words))."""
    inputs = [[float(word == "spam")] for word in WORDS]
    return model_bytes(width=1, ngrams=1, buckets=0, inputs=inputs, outputs=[[0], [8]])
