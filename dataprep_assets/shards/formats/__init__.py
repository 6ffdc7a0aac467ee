"""The values of a dataset's `format`. Each format writes, reads back and sizes its own shards."""

from collections.abc import Sequence

from dataprep_assets.project.datasets import MESSAGE_COLUMNS
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import Shard
from dataprep_assets.shards.builds.stream import Stream
from dataprep_assets.shards.formats.base import ShardFormat, StoredFormat
from dataprep_assets.shards.formats.documents import DocumentFormat
from dataprep_assets.shards.formats.llmc import LlmcFormat
from dataprep_assets.shards.formats.megatron import MegatronFormat, MegatronRows
from dataprep_assets.shards.formats.messages import MessageFormat
from dataprep_assets.shards.formats.parquet import ParquetFormat
from dataprep_assets.shards.formats.tar import MEMBER_CODECS, TarFormat
from dataprep_assets.shards.formats.whole_documents import WholeDocuments
from dataprep_assets.storage.location import Location

_STREAMS: dict[str, WholeDocuments] = {"megatron": MegatronFormat(), "llmc": LlmcFormat()}
FORMATS: dict[str, ShardFormat] = {
    **{suffix: TarFormat(suffix) for suffix in MEMBER_CODECS},
    **_STREAMS,
    "documents": DocumentFormat(),
    "parquet": ParquetFormat(),
    **{name: MessageFormat(name) for name in MESSAGE_COLUMNS},
}


def format_of(info: DatasetInfo) -> StoredFormat:
    """Return the format that reads a build, which may be one that is no longer written."""
    return MegatronRows() if info.has_megatron_rows else FORMATS[info.format]


def open_stream(folder: Location, info: DatasetInfo, shards: Sequence[Shard]) -> Stream:
    """Open a build that holds whole documents."""
    return _STREAMS[info.format].stream(folder, info, shards)
