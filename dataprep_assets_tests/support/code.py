"""Source trees, tokenizers with markers, and a reader of the documents that they give."""

import random
import re

from tokenizers import Tokenizer

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cleaning import prose

NAMES = ("repo_name", "file_sep", "fim_prefix", "fim_suffix", "fim_middle")
STARCODER, QWEN = [f"<{name}>" for name in NAMES], [f"<|{name}|>" for name in NAMES]


def with_markers(project, spellings=STARCODER, special=True):
    tokenizer = project.tokenizer = Tokenizer.from_str(project.tokenizer.to_str())
    (tokenizer.add_special_tokens if special else tokenizer.add_tokens)(spellings)
    tokenizer.save(str(project.folder / "tokenizer.json"))
    return project


def source(seed, functions=2):
    return "".join(
        f"def f{seed}_{n}():\n    return {prose(seed + n, 1)!r}\n" for n in range(functions)
    )


def repositories(count, seed=0, most=6):
    """Return the text of each file by its path, for this many repositories."""
    pick = random.Random(seed).randint
    return {
        f"r{repo}/src/m{n}.py": source(1000 * repo + 10 * n, pick(1, 3))
        for repo in range(count)
        for n in range(pick(1, most))
    }


def tree(project, files, corpus=(), **dataset):
    for path, text in files.items():
        project.put(path, text.encode())
    corpus = {"read_as": "text", "repository": "folder"} | dict(corpus)
    project.configure(corpus, {"format": "megatron", "sequences_per_shard": None} | dataset)
    return with_markers(project)


def decoded(project, ids):
    return project.tokenizer.decode(ids, skip_special_tokens=False)


def parsed(text):
    """Return a document's repository or None, and the path or None and the text of each file."""
    head, *files = text.removesuffix("<|endoftext|>").split("<file_sep>")
    assert text.count("<|endoftext|>") == 1
    assert re.fullmatch("(<repo_name>[^<]+)?", head)
    whole = [
        re.sub(r"(?s)<fim_prefix>(.*)<fim_suffix>(.*)<fim_middle>(.*)", r"\1\3\2", f) for f in files
    ]
    name = head.removeprefix("<repo_name>") or None
    return name, [tuple(file.split("\n", 1)) if name else (None, file) for file in whole]


def documents_of(project, folder=None):
    documents = shards.megatron_documents(folder or project.dataset)
    return [parsed(decoded(project, ids)) for ids in documents]


def paths_of(project, files, folder=None):
    """Return each document's files by their paths in the tree."""
    path_of = {text: path for path, text in files.items()}
    return [[path_of[text] for _, text in own] for _, own in documents_of(project, folder)]
