"""Random projects whose corpora share texts, with every setting that selects documents."""

import random

from dataprep_assets_tests.support.cleaning import prose
from dataprep_assets_tests.support.project import jsonl


def fill_at_random(project, seed):
    rng = random.Random(seed)

    def text():
        base = prose(rng.randrange(60), rng.choice([1, 12]))
        return base + rng.choice(["", "", " The end.", f" {rng.random()}"])

    def maybe(**settings):
        return {name: value for name, value in settings.items() if rng.random() < 0.5}

    clean = {"gopher_quality": {"min_words": 20}}
    corpora = {name: {"files": name, **maybe(clean=clean)} for name in ("a", "b", "c")}
    for name in corpora:
        for file, count in enumerate([rng.randrange(30, 70), *rng.choices([0, 3, 40], k=2)]):
            records = [{"text": text(), "score": rng.randrange(5)} for _ in range(count)]
            project.put(f"../{name}/{file}.jsonl", jsonl(records))
    project.put("../evals.jsonl", jsonl([{"text": prose(3, 2)}, {"text": prose(4, 2)}]))

    def dataset(**fixed):
        names = rng.sample(sorted(corpora), rng.choice([2, 3]))
        weighted = {name: {"weight": rng.choice([1, 2, 5])} for name in names}
        weighted |= maybe(**{names[-1]: {"priority": True}})
        keep = rng.choice([{"tokens": rng.randrange(500, 9000)}, {"fraction": 0.3}])
        return {
            "sources": rng.choice([names, weighted]),
            "seq_len": 31,
            "max_epochs": 40,
            "seed": rng.randrange(9),
            "dedup": rng.choice(["none", "exact", "near", "near"]),
            **maybe(keep=keep, validation=0.2, where="score > 0"),
            **maybe(decontaminate={"files": "evals.jsonl"}),
            **fixed,
        }

    datasets = {"pretrain": dataset(keep={"documents": 25}), "other": dataset()}
    project.configure(corpora=corpora, datasets=datasets | {"later": dataset(after="pretrain")})


def published(project):
    """Return the bytes of every file of every dataset."""
    files = (file for file in (project.out / "datasets").rglob("*") if file.is_file())
    return {str(file.relative_to(project.out)): file.read_bytes() for file in files}
