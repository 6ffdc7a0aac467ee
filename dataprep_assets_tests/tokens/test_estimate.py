import gzip
import random
import signal
from concurrent.futures import Future
from dataclasses import replace

import pytest

from dataprep_assets.corpus.listing.files import list_inputs
from dataprep_assets.storage.inputs import Format, InputFile
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Stat
from dataprep_assets.tokens.estimate.statistics import CorpusSampler
from dataprep_assets.tokens.sampling import FileEstimate, SampleJob
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import PARAGRAPHS, documents


def skewed(count):
    """Sorted by length, with a heavy tail. The longer a text, the more of it is costly digits."""
    rng, texts = random.Random(0), []
    for _ in range(count):
        parts = int(min(60, rng.paretovariate(1.3)))
        digits = (f"{rng.getrandbits(600)} é" for _ in range(parts // 2))
        texts.append(" ".join([*rng.choices(PARAGRAPHS, k=parts), *digits]))
    return sorted(texts, key=len)


def count(project, texts):
    return sum(len(encoding.ids) + 1 for encoding in project.tokenizer.encode_batch(texts))


def estimated(files, read, seed, precision=0.02):
    def start(file):
        (future := Future()).set_result(read(file))
        return future

    sampler = CorpusSampler(files, [], seed)
    while sampler.step(start, 1, precision):
        pass
    return sampler.estimate()


@pytest.mark.parametrize(("files", "precision"), [(1, 0.05), (60, 0.08)])
@pytest.mark.slow
def test_the_interval_holds_the_true_count_for_90_of_100_seeds(project, files, precision):
    texts = skewed(1500)
    for number in range(files):
        project.write(f"{number:02}.jsonl", texts[number * 1500 // files :][: 1500 // files])
    truth = count(project, texts)
    listed = list_inputs(["raw"], str(project.folder), locate(str(project.out))).files
    (tokens,) = project.graph().named(["web/tokens"])
    job = SampleJob(tokens.tokenizer(), tokens.rule)
    estimates = [
        estimated(listed, replace(job, precision=precision, seed=seed).of_file, seed, precision)
        for seed in range(100)
    ]
    assert sum(abs(estimate.tokens - truth) <= estimate.margin for estimate in estimates) >= 90
    assert all(0 < estimate.margin <= precision * estimate.tokens for estimate in estimates)
    assert sum(estimate.tokens for estimate in estimates) / 100 == pytest.approx(truth, rel=0.005)
    assert max(estimate.sampled for estimate in estimates) <= (files + 1) // 2


@pytest.mark.parametrize("kind", ["alike", "small files differ", "a run differs", "few giants"])
@pytest.mark.slow
def test_the_interval_holds_however_files_differ(kind):
    rng = random.Random(1)
    sizes = [int(rng.lognormvariate(10, 1.5)) for _ in range(300)]
    sizes[:3] = [10**8] * 3 if kind == "few giants" else sizes[:3]
    rates = {
        "small files differ": [3 / size**0.1 for size in sizes],
        "a run differs": [1 + 0.5 * (100 <= n < 150) for n in range(300)],
    }.get(kind, [1] * 300)
    tokens = [size * rate * rng.gauss(1, 0.04) for size, rate in zip(sizes, rates, strict=True)]
    files = [
        InputFile(f"{n:03}", None, Stat(size, "", 0), Format("json"))
        for n, size in enumerate(sizes)
    ]
    read = {file: FileEstimate(1, 1, tokens[int(file.key)], 0, 0, []) for file in files}
    estimates = [estimated(files, read.get, seed, 0.05) for seed in range(100)]
    assert (
        sum(abs(estimate.tokens - sum(tokens)) <= estimate.margin for estimate in estimates) >= 90
    )


@pytest.mark.slow
def test_the_command_estimates_then_is_exact_and_knows_the_shards_size(project, call):
    texts = skewed(4000)
    project.put("a.jsonl.gz", gzip.compress(jsonl({"text": text} for text in ["", *texts])))
    project.configure(dataset={"seq_len": 1023, "sequences_per_shard": 8192})
    truth = count(project, texts)
    _, messages, estimates = call("estimate")
    guess = estimates["web"]
    assert (guess["documents"], guess["exact"]) == (4000, False)
    assert guess["bytes"] == sum(len(text.encode()) for text in texts)
    assert 0.98 * guess["tokens"] < guess["low"] < truth < guess["high"] < 1.02 * guess["tokens"]
    assert "total" in messages
    project.build()
    _, messages, estimates = call("estimate", "pretrain")
    assert [estimates["web"][key] for key in ("tokens", "low", "high", "exact")] == [truth] * 3 + [
        True
    ]
    size = sum(path.stat().st_size for path in shards.shard_paths(project.dataset))
    assert guess["shard_bytes"] == pytest.approx(size, rel=0.05)
    assert estimates["web"]["shard_bytes"] == pytest.approx(size, rel=0.05)
    assert call("estimate", "wbe")[0] == 2
    project.put("b.jsonl.gz", b"broken")
    status, messages, _ = call("estimate")
    assert (status, "b.jsonl.gz: the " in messages) == (1, True)


def test_the_asset_samples_until_the_file_is_tokenized(project):
    project.fill("a")
    tokens = count(project, project.texts["a.jsonl"])
    for request, exact in (["web/token_estimate"], False), ([], True):
        (item,) = (i for i in project.build(*request).built if i.step.kind.name == "token_estimate")
        facts = item.step.metadata(item)
        assert (facts["documents"], facts["tokens"], facts["exact"]) == (20, tokens, exact)
    assert project.build("web/token_estimate").built == []


@pytest.mark.slow
def test_ctrl_c_gives_the_estimate_so_far(project):
    for number in range(60):
        project.write(f"{number}.jsonl", documents(1500, number))
    project.configure(tokenizer={"name": "tokenizer.json", "engine": "reference"})
    process = project.start(
        *["estimate", "--precision", "0.0001%"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert "web: about" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    messages = process.communicate()[1]
    row = next(line for line in messages.splitlines() if line.startswith("total")).split()
    assert (process.returncode, int(row[1]) < 60) == (130, True)
    assert int(row[4].replace(",", "")) == pytest.approx(90_000, rel=0.15)
