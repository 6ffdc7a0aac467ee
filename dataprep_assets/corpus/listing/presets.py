"""Public datasets by name: where their files are, and how their documents are tagged."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from dataprep_assets.corpus.listing.names import format_of
from dataprep_assets.engine.model.partition_keys import partition_key
from dataprep_assets.errors import DataprepError
from dataprep_assets.project.corpora import CorpusSettings
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.storage.credentials import hidden
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location, Stat
from dataprep_assets.storage.reads import read_at_once

REPOSITORIES = {
    "starcoder": "bigcode/starcoderdata",
    "redpajama": "togethercomputer/RedPajama-Data-1T",
    "falcon": "tiiuae/falcon-refinedweb",
}
_LLAMA2_PARTS = ("arxiv", "stackexchange", "wikipedia")
_OTHER_PARTS = ("c4", "common_crawl", "github")
_WITHDRAWN = "book"
_FALCON_FIELDS = ("timestamp",)
_PARTS = (*_LLAMA2_PARTS, *_OTHER_PARTS, _WITHDRAWN)

_Files = Iterator[tuple[str, Location, Stat]]


@dataclass(frozen=True)
class _PresetLister:
    settings: CorpusSettings
    notes: list[str]

    def _named_subsets(self, wanted: Callable[[str], bool]) -> list[str]:
        """Return the subsets named for one dataset. llama2's `subsets` cover several datasets."""
        shared = self.settings.preset == "llama2"
        return [name for name in self.settings.subsets or () if not shared or wanted(name)]

    def starcoder(self, root: Location) -> _Files:
        pattern = r"[^./][^/]*/[^./][^/]*\.parquet"
        files = {path: stat for path, stat in root.walk().items() if re.fullmatch(pattern, path)}
        folders = {path.partition("/")[0] for path in files}
        named = self._named_subsets(lambda name: name not in _PARTS)
        _require_known(named, sorted(folders))
        taken = set(named) or folders
        if self.settings.ignore_git:
            # Matching any name with "git" in it would drop DIGITAL Command Language too.
            git_folders = ("git-commits", "github-issues")
            taken = {name for name in taken if not name.startswith(git_folders)}
        if self.settings.jupyter_only:
            taken = {name for name in taken if "jupyter" in name}
        if dropped := set(named) - taken:
            raise DataprepError(f"subsets names {min(dropped)}, which another option leaves out.")
        return ((p, root / p, stat) for p, stat in files.items() if p.partition("/")[0] in taken)

    def falcon(self, root: Location) -> _Files:
        for path, stat in root.walk().items():
            if re.fullmatch(r"(data/)?[^./][^/]*\.parquet", path):
                yield path, root / path, stat

    def redpajama(self, root: Location) -> _Files:
        named = self._named_subsets(lambda name: name in _PARTS)
        _require_known(named, _PARTS)
        llama2_only = self.settings.llama2_subset or self.settings.preset == "llama2"
        present = root.walk()
        for part in named or (_LLAMA2_PARTS if llama2_only else _LLAMA2_PARTS + _OTHER_PARTS):
            copied = [p for p in present if p.startswith(f"{part}/") and "/." not in p]
            if copied := [path for path in copied if format_of(path.rpartition("/")[2])]:
                yield from ((path, root / path, present[path]) for path in copied)
            elif part == _WITHDRAWN:
                raise DataprepError(
                    "RedPajama's book part was withdrawn. It is read only from a local copy, in "
                    "the folder book below root."
                )
            elif f"urls/{part}.txt" in present:
                yield from _files_at_urls(root / f"urls/{part}.txt", part)
            elif named or not self.settings.root:
                raise DataprepError(f"{root.shown()} has no {part}/ and no urls/{part}.txt.")
            else:
                self.notes.append(f"{root.shown()} has no {part}, so that part is left out")


def list_preset(settings: CorpusSettings, base: str) -> Listing:
    """List a preset's files. A key is the path in the dataset, after its name if under llama2."""
    lister, files = _PresetLister(settings, []), []
    is_llama2 = settings.preset == "llama2"
    for name in REPOSITORIES if is_llama2 else [str(settings.preset)]:
        root = locate(settings.root or f"hf://datasets/{REPOSITORIES[name]}", base)
        if settings.root:
            below = [root / name, root / REPOSITORIES[name].partition("/")[2]]
            root = next(
                (folder for folder in below if folder.is_folder()), below[1] if is_llama2 else root
            )
        if settings.root and not root.is_folder():
            raise DataprepError(f"the local copy of {name}, {root.shown()}, does not exist.")
        dataset_files = [
            InputFile(partition_key(f"{name}/{path}" if is_llama2 else path), location, stat, kind)
            for path, location, stat in getattr(lister, name)(root)
            if (kind := format_of(location.name))
        ]
        if not dataset_files:
            raise DataprepError(f"{root.shown()} holds no file of {name} that the options allow.")
        files += dataset_files
    return Listing(sorted(files, key=lambda file: file.key), [], lister.notes)


def _require_known(names: list[str], valid: Collection[str]) -> None:
    for name in names:
        if name not in valid:
            raise DataprepError(f'there is no subset "{name}". {did_you_mean(name, valid)}')


def _files_at_urls(index: Location, part: str) -> _Files:
    """Yield the files whose URLs a RedPajama part's index lists."""
    urls = list(map(hidden, dict.fromkeys(index.read().decode("utf-8-sig", "replace").split())))
    for url in urls:
        if not url.startswith(("https://", "http://")) or not format_of(url.rpartition("/")[2]):
            raise DataprepError(f"{index.shown()} lists {url[:200]}, which is no data file's URL.")
    stats = read_at_once(lambda url: locate(url).stat(), urls)
    for url, stat in zip(urls, stats, strict=True):
        if not stat:
            raise DataprepError(
                f"{url}, which {index.shown()} lists, cannot be reached. Try again, or name a "
                "local copy in root."
            )
        yield f"{part}/{url.partition('://')[2].split(f'/{part}/', 1)[-1]}", locate(url), stat


def tags_of(corpus: str, preset: str | None, key: str) -> tuple[dict[str, str], tuple[str, ...]]:
    """Return the tags of a file's documents, and the record fields that become tags too."""
    if preset == "llama2":
        preset, _, key = key.partition("/")
    tags, part = {"source": preset or corpus, "corpus": corpus}, key.partition("/")[0]
    if preset == "falcon":
        return tags | {"source": "falcon-web"}, _FALCON_FIELDS
    name = {"starcoder": "starcoder-lang", "redpajama": "pajama-block"}.get(preset or "")
    return tags | ({name: part} if name else {}), ()


def tag_fields(preset: str | None) -> list[str]:
    """Return the record fields that become tags in any of a preset's files."""
    return list(_FALCON_FIELDS) if preset in ("falcon", "llama2") else []


def preset_places(settings: CorpusSettings, base: str) -> list[str]:
    """Return where a preset's files lie. A local copy of RedPajama may only list their URLs."""
    if not settings.root or "://" in settings.root:
        return [settings.root or "hf://"]
    root = locate(settings.root, base)
    copies = [root, root / "redpajama", root / REPOSITORIES["redpajama"].partition("/")[2]]
    return ["https://"] if any((copy / "urls").is_folder() for copy in copies) else [root.url]
