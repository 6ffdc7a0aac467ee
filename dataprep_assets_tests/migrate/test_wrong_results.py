"""What earlier versions got wrong is made again, and nothing else.

Version 0.1 built `v1_faults`. Version 0.2 then built that with one more corpus, as its users did.
"""

import shutil

import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets.loader import ImageTextLoader
from dataprep_assets_tests.support.cleaning import texts_written
from dataprep_assets_tests.support.stored import redone, restore

WEB = [
    "array.json",
    "json_meta.parquet",
    "json_text.parquet",
    "one.json",
    "plain.jsonl",
    "wrapped.json",
]
MISLED = ["web/entropy_model", *(f"web/entropies {name}" for name in WEB)]
WRONG = {
    "v1_faults": [
        *MISLED,
        "mongolian/tokens split.jsonl.gz",
        "pictures/index dotted.tar",
        "web/tokens json_text.parquet",
        "web/tokens wrapped.json",
    ],
    "v1_faults_release_0.2": [
        *MISLED,
        "mongolian/tokens split.jsonl.gz",
        "notes/tokens bundle@a.txt",
    ],
}


@pytest.mark.parametrize("name", WRONG)
def test_only_wrong_results_are_made_again_and_equal_those_of_a_new_project(project, name):
    restore(project, name)
    (model,) = project.out.glob("models/web/*/consolidated.pth")
    misled = model.read_bytes()
    collect(project.graph(), keep=None, dry_run=False)
    assert redone(project.build()) == sorted(WRONG[name])
    assert project.build().built == []
    assert model.read_bytes() != misled
    assert misled in [file.read_bytes() for file in project.out.glob("models/web/*/*.pth")]
    assert texts_written(project, project.out / "datasets/unspaced") == [
        "今天天气很好。",
        "a plain line",
    ]
    captions = [
        texts[0] for _, texts in ImageTextLoader(project.out / "image_text/pictures", strict=True)
    ]
    assert sorted(captions) == ["22", "22.05", "22.06", "number 1"]

    def results():
        tasks = (
            task for task in project.survey() if task.step.kind.name in ("tokens", "entropies")
        )
        return {t.label: t.cache.receipt().outputs for t in tasks if t.step.entry != "sound"}

    upgraded = results()
    shutil.rmtree(project.out)
    project.build("web", "mongolian", *(["notes"] if "0.2" in name else []))
    assert results() == upgraded


@pytest.mark.parametrize("name", WRONG)
def test_an_image_loaders_state_still_resumes(project, name):
    before = ImageTextLoader(restore(project, name).out / "image_text/pictures")
    state, samples = before.state_dict(), len(list(before))
    project.build("pictures")
    (loader := ImageTextLoader(state["path"])).load_state_dict(state)
    assert len(list(loader)) == samples


@pytest.mark.parametrize(
    ("dataset", "document", "kept"),
    [("pretrain", "plain.jsonl:3", "web/plain.jsonl:1"), ("noted", "b.txt", "notes/a.txt:1")],
)
def test_a_stored_build_names_the_copy_that_was_kept(project, call, dataset, document, kept):
    restore(project, "v1_faults_release_0.2").survey()
    assert f"The copy that was kept is {kept}." in call("trace", dataset, "--document", document)[1]
