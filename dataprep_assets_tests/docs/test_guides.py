"""The guides, followed from the pages themselves. trainers/ has the one that needs TRL."""

import json

import pyarrow as pa
import pytest
import torch

from dataprep_assets.corpus.pages.extract import page_text
from dataprep_assets_tests.support.cleaning import prose
from dataprep_assets_tests.support.crawls import Crawl
from dataprep_assets_tests.support.guides import ROOT, assert_shows, code_blocks, follow
from dataprep_assets_tests.support.language_model import FINEWEB


@pytest.mark.slow
def test_the_pretraining_guide_ends_with_a_checkpoint(tmp_path, hub):
    hub("openai-community/gpt2")
    folder = follow("pretraining.md", tmp_path)
    assert torch.load(folder / "checkpoint.pt")["loader"]["position"] == 20 * 2


@pytest.mark.slow
def test_the_blt_guide_ends_with_an_arrow_file(tmp_path):
    folder = follow("blt.md", tmp_path)
    row = pa.ipc.open_file(folder / "http.arrow").read_all().slice(0, 1).to_pylist()[0]
    assert len(row["entropies"]) == len(row["text"].encode()) + 2


def test_a_guide_that_shows_other_words_than_a_command_prints_fails():
    assert_shows("Built in 3.1 s.\n…\n  Output: …/a", "Built in 14.0 s.\nmore\n Output: out/a")
    with pytest.raises(AssertionError, match="is missing"):
        assert_shows("Built in 3.1 s.", "Stopped after 3.1 s.")


@pytest.mark.slow
def test_the_readmes_project_file_takes_a_crawl_to_shards(project, hub):
    hub("openai-community/gpt2")
    (settings,) = (text for kind, _, text in code_blocks(ROOT / "README.md") if kind == "yaml")
    # The default language model is too large for a test, so a small one takes its place.
    assert "clean: {recipe: fineweb}" in settings
    small = json.dumps({"recipe": "fineweb", "language": FINEWEB["language"]})
    (project.folder / "dataprep.yaml").write_text(settings.replace("{recipe: fineweb}", small))
    crawl = Crawl()
    for number in range(300):
        crawl.conversion(f"https://example.com/{number}", prose(number))
    project.put("crawl/a.warc.wet.gz", crawl.data)
    assert "--data-path" in project.run("build").stderr
    assert "a.warc.wet.gz:" in project.run("trace", "pretrain", "0").stdout


def test_the_readmes_page_gives_the_texts_that_it_shows():
    (page,) = (text for kind, _, text in code_blocks(ROOT / "README.md") if kind == "html")
    lines = (ROOT / "README.md").read_text().splitlines()
    shown = [line.split(" | ")[1].removesuffix(" |") for line in lines if "| A 32-bit" in line]
    page = f"<html><body>{page}</body></html>"
    assert shown == [page_text(page, name) for name in ("faithful", "trafilatura", "resiliparse")]
