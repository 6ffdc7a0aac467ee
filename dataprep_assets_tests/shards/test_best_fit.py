import random
from collections import Counter
from itertools import pairwise

import pytest

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.texts import documents


@pytest.mark.parametrize("window", [700, 1 << 24])
def test_only_long_documents_are_cut_and_every_token_is_kept(project, monkeypatch, window):
    monkeypatch.setattr("dataprep_assets.shards.pack.best_fit._WINDOW_IDS", window)
    monkeypatch.setattr("dataprep_assets.shards.pack.best_fit._WINDOW_SEQUENCES", 1)
    rng = random.Random(0)
    for seed, name in enumerate("ab"):
        project.write(f"{name}.jsonl", [t[: rng.randint(6, 200)] for t in documents(300, seed)])
    project.write("long.jsonl", ["word " * 900])
    chosen = {"packing": "best_fit", "seq_len": 63, "keep": {"documents": 1202}, "max_epochs": 2}
    project.configure(dataset=chosen)
    assert project.build().failed == []
    document_ids = [project.ids(text) for texts in project.texts.values() for text in texts] * 2
    expected = Counter(
        tuple(ids[at : at + 64]) for ids in document_ids for at in range(0, len(ids), 64)
    )
    end, pad = (project.tokenizer.token_to_id(t) for t in ("<|endoftext|>", "<|padding|>"))
    packed, padding = Counter(), 0
    for sequence in shards.sequences(project.dataset):
        used = sequence.index(pad) if pad in sequence else 64
        assert set(sequence[used:]) <= {pad}
        cuts = sorted({0, used, *(at + 1 for at, token in enumerate(sequence) if token == end)})
        pieces = [tuple(sequence[start:stop]) for start, stop in pairwise(cuts)]
        whole = [piece for piece in pieces if list(piece) in document_ids]
        assert len(set(whole)) == len(whole)
        packed.update(pieces)
        padding += 64 - used
    assert packed == expected
    info = project.info()
    assert (info["padding_tokens"], info["dropped_tokens"]) == (padding, 0)
    assert info["cut_documents"] == sum(len(ids) > 64 for ids in document_ids)
    assert info["cuts"] == sum(expected.values()) - len(document_ids)
    assert window < 1000 or padding < 0.02 * sum(map(len, document_ids))
