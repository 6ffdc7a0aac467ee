"""What the UI shows of a project that has every kind of asset."""

import pytest

from dataprep_assets.definitions import build_definitions
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets_tests.support.cleaning import prose
from dataprep_assets_tests.support.dagster import QUIET, instance_of
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.takedowns import put_pages
from dataprep_assets_tests.support.tars import pairs, write_tar

# Every per-file asset has these, so they say nothing about its own work.
GENERAL = {"path", "total files", "latest file"}


def add_every_kind(project):
    put_pages(project, "a.jsonl", **{f"page{n}": prose(n) for n in range(40)})
    project.add_corpus("books", [prose(n) for n in range(100, 140)])
    project.put("../evals.jsonl", jsonl([{"text": prose(1)}]))
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    project.put("../chat.jsonl", jsonl([{"messages": turns}]))
    project.put("../liked.jsonl", jsonl([{"prompt": "Hi", "chosen": "Hello", "rejected": "No"}]))
    train = "data: {instruct_data: chat.jsonl}\nmodel_id_or_path: open-mistral-7b\nrun_dir: run\n"
    project.put("../train.yaml", train.encode())
    project.put("../rules.py", b"def length(document):\n    return len(document.text)\n")
    write_tar(project.folder / "pictures.tar", pairs(range(3)))
    project.add_dataset("dpo", sources=["liked"], format="pairs")
    project.configure(
        corpus={"clean": {"pii": True, "repeated": True}},
        dataset={
            "where": "size > 0 AND url <> ''",
            "dedup": "near",
            "decontaminate": "evals.jsonl",
            "validation": 0.2,
        },
        scorers={"size": {"python": "rules.py:length"}},
        entropies={"books": {"dim": 32, "layers": 1, "steps": 2}},
        instruct={"chat": {"files": "chat.jsonl"}, "liked": {"files": "liked.jsonl"}},
        finetunes={"tune": {"train_yaml": "train.yaml"}},
        image_text={"pictures": {"files": "pictures.tar"}},
    )


@pytest.mark.slow
def test_every_asset_has_a_description_and_figures_of_its_own(project, call):
    add_every_kind(project)
    assert call("takedown", "page7")[0] == 0
    steps = project.graph().steps
    assert {step.kind.name for step in steps} == {n for n in KINDS if not n.startswith("toy")}
    defs = build_definitions(project.folder)
    with instance_of(project) as instance:
        defs.resolve_job_def("build_all").execute_in_process(QUIET, instance)
        for spec in defs.resolve_all_asset_specs():
            assert len(spec.description.split()) >= 8, spec.key
            assert spec.description.endswith("."), spec.key
            event = instance.get_latest_materialization_event(spec.key).asset_materialization
            own = event.metadata.keys() - GENERAL
            totals = {label for label in own if label.startswith("total ")}
            assert own - totals, spec.key
            assert totals or not spec.partitions_def, spec.key
    checks = [check for assets in defs.assets for check in assets.check_specs]
    assert len(checks) > len(steps)
    assert [check.key for check in checks if not check.description] == []
