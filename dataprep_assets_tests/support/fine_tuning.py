"""Builds fine-tuning datasets, and reads their rows."""

from collections import Counter
from itertools import accumulate, pairwise

import pyarrow.parquet as pq

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.chats import THINKING, assistant, chat_set, user
from dataprep_assets_tests.support.cleaning import prose

SEQ_LEN = 400


def talk(seed):
    """Two answers with reasoning, which the THINKING template trains in a row each."""
    first, second = (
        assistant(prose(seed, 1 + seed % 3), thinking="x"),
        assistant(f"{seed}", thinking="y"),
    )
    return {"id": f"n{seed}", "messages": [user(f"Q{seed}"), first, user("And?"), second]}


def sft(project, records, template=THINKING, own=(), **dataset):
    """`own` has the settings of the instruct set."""
    chat_set(project, records, template, **dict(own))
    del project.settings["corpora"]
    project.settings["corpora"] = {}
    project.configure(
        dataset={"sources": ["chat"], "seq_len": SEQ_LEN, "sequences_per_shard": 7} | dataset
    )
    return project


def rows_of(folder):
    files = (path.with_suffix(".parquet") for path in shards.shard_paths(folder))
    return [row for file in files for row in pq.read_table(file).to_pylist()]


def sizes_in(row):
    return row.get("seq_lengths", [len(row["input_ids"])])


def samples_of(folder):
    return [
        (source, line, row["input_ids"][start:end], row["labels"][start:end])
        for row in rows_of(folder)
        for source, line, (start, end) in zip(
            row["source"],
            row["line"],
            pairwise(accumulate(sizes_in(row), initial=0)),
            strict=True,
        )
    ]


def lines_of(folder):
    return Counter(line for _, line, _, _ in samples_of(folder))


def left_out(project, reason):
    return project.info()["mixture"]["chat"]["left_out"][reason]["documents"]


def card_of(folder):
    return shards.shard_paths(folder)[0].with_name("report.html").read_text()
