import struct
from itertools import accumulate, chain

import numpy as np
import xxhash

from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets_tests.support.project import jsonl, names
from dataprep_assets_tests.support.texts import documents


def token_file(project):
    (path,) = (project.out / "cache" / "tokens").glob("*.tokens")
    return path


def test_the_table_has_each_documents_end_line_id_and_hash(project):
    texts = documents(3)
    records = [{"id": "é", "text": texts[0]}, {"text": ""}, {"text": texts[1]}]
    project.put("a.jsonl", jsonl(records) + b"\n" + jsonl([{"id": 42, "text": texts[2]}]))
    project.build("web")
    data = token_file(project).read_bytes()
    ids = [project.ids(text) for text in texts]
    count = sum(map(len, ids))
    checksum = xxhash.xxh3_64_intdigest(data[2 * count + 8 : -56])
    assert struct.unpack("<8s6Q", data[-56:]) == (b"DPTOKENS", 1, 2, count, 3, 4, checksum)
    assert np.frombuffer(data, "<u2", count).tolist() == list(chain(*ids))
    hashes = [xxhash.xxh3_128_digest(text.encode()) for text in texts]
    rows = list(zip(accumulate(map(len, ids)), [1, 3, 5], [2, 2, 4], hashes, strict=True))
    assert list(struct.iter_unpack("<3Q16s", data[2 * count + 8 : -60])) == rows
    assert data[-60:-56] == "é42".encode()


def test_a_big_file_gives_the_same_bytes_with_any_number_of_workers(project):
    project.put("big.jsonl", jsonl({"text": t} for t in documents(20_000)) + b"broken\n")
    with ProcessPool(1) as one_worker:
        project.build("web/tokens", pool=one_worker)
    alone = token_file(project).read_bytes()
    token_file(project).unlink()
    (item,) = project.build("web/tokens").built
    assert token_file(project).read_bytes() == alone
    assert item.cache.receipt().first_reject.line == 20_001


def test_a_damaged_token_file_is_never_shuffled_and_is_made_again(project):
    project.fill("a")
    project.build("web")
    data = bytearray(token_file(project).read_bytes())
    data[10:12], data[12:14] = data[12:14], data[10:12]
    token_file(project).write_bytes(data)
    result = project.build()
    assert names(result.built) == ["pretrain/mixture", "pretrain/shards", "web/tokens a.jsonl"]
    assert "is damaged" in result.mended[0]
    assert project.published() == project.expected()
