"""Reads files as a corpus with given settings would."""

from dataclasses import dataclass, field

from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.listing.corpora import list_corpus
from dataprep_assets.project.corpora import CorpusSettings
from dataprep_assets.storage.locate import locate


@dataclass
class Read:
    records: dict = field(default_factory=dict)
    rejects: dict = field(default_factory=dict)
    skipped: dict = field(default_factory=dict)

    @property
    def texts(self):
        return [record["text"] for record in self.records.values()]


def put(folder, files):
    for name, data in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)


def listing(folder, **settings):
    corpus = CorpusSettings.model_validate(settings)
    return list_corpus("web", corpus, str(folder), locate(str(folder / "out")))


def read(folder, name, data, **settings):
    """Write one file, and read it. Its parts are given by their lines."""
    put(folder, {name: data})
    (file,), found = listing(folder, files=name, **settings).files, Read()
    for block in read_blocks(file, Reading(["text", "content"])):
        found.records |= dict(zip(block.lines, block.records, strict=True))
        found.rejects |= {one.line: one.reason for one in block.rejects}
        found.skipped |= {one.line: one.reason for one in block.skipped}
    return found
