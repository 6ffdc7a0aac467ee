"""How much room shards will take, judged by writing a sample as they would be."""

import numpy as np

from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.shards import megatron
from dataprep_assets.shards.tar import member_bytes
from dataprep_assets.tokens.estimate import Estimate
from dataprep_assets.tokens.spec import Vocabulary

# A member's header and, on average, its padding. A line's keys and tags, roughly.
_TAR_BYTES, _LINE_BYTES = 512 + 256, 90


def shard_bytes(
    size: Estimate, ids: list[int], settings: DatasetSettings, vocabulary: Vocabulary
) -> int:
    if settings.format == "documents":
        return round(1.03 * size.text_bytes + _LINE_BYTES * size.documents)
    if settings.format == "megatron" or not ids:
        return round(size.tokens * megatron.id_type(vocabulary.size).itemsize)
    length = settings.seq_len + 1
    sample = np.array(ids, vocabulary.dtype)
    members = np.array_split(sample, max(1, len(sample) // length))
    sizes = np.array([len(member_bytes(one, settings.format)) for one in members])
    if len(sample) < length:
        return round(size.tokens * (int(sizes.sum()) / len(sample) + _TAR_BYTES / length))
    sizes = sizes * length / [len(one) for one in members]
    return round(size.tokens / length * float((512 + 512 * np.ceil(sizes / 512)).mean()))
