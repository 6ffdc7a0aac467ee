"""Text to test with, and a tokenizer that loads in no time."""

import random
from pydoc_data.topics import topics

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

PARAGRAPHS = [
    part for name in sorted(topics) for part in topics[name].split("\n\n") if part.strip()
]

AWKWARD = [
    "<|endoftext|> and <|padding|>, spelled out",
    "<s>[INST] control tokens [/INST]</s> <unk> <pad>",
    "line\u2028separator, nul \x00, CR\r\nLF",
    "caf\u00e9 cafe\u0301 日本語 Привет \U0001f468\u200d\U0001f469",
    " " * 100 + "indented\t\n",
    " ",
]


def documents(count, seed=0):
    rng = random.Random(seed)
    return [f"{seed}.{number}: {rng.choice(PARAGRAPHS)}" for number in range(count)]


def train_small_tokenizer():
    """Id 0 is "!", as in Llama 3, and the control tokens come last."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(PARAGRAPHS[:300], trainer)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|padding|>"])
    tokenizer.encode_special_tokens = True
    return tokenizer
