"""The values of a dataset's `format`. Each format writes, reads back and sizes its own shards."""

from dataprep_assets.shards.formats.base import ShardFormat
from dataprep_assets.shards.formats.documents import DocumentFormat
from dataprep_assets.shards.formats.megatron import MegatronFormat
from dataprep_assets.shards.formats.sequences import TokenFormat
from dataprep_assets.shards.formats.tar import MEMBER_CODECS, TarFormat

TOKEN_FORMATS: dict[str, TokenFormat] = {
    **{suffix: TarFormat(suffix) for suffix in MEMBER_CODECS},
    "megatron": MegatronFormat(),
}
FORMATS: dict[str, ShardFormat] = {**TOKEN_FORMATS, "documents": DocumentFormat()}
