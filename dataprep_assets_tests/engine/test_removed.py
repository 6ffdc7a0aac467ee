"""`gc` removes what dataprep wrote, and none of the user's files beside it."""

from pathlib import Path

from dataprep_assets_tests.support.chats import chat_set, dialogue
from dataprep_assets_tests.support.cleaning import built


def test_removing_entries_leaves_the_users_own_files(project, call):
    project.fill("a")
    chat_set(project, [dialogue("a", "b")])
    model = Path(__file__).parents[1] / "golden" / "entropy" / "hub"
    project.configure(entropies={"web": {"model": str(model), "threshold": 1.5}})
    built(project)
    build = next(project.dataset.glob("?" * 16))
    arrow = next(project.out.glob("entropies/**/*.arrow"))
    own = [
        project.out / "instruct/chat/conversations/mine.jsonl",
        project.out / "instruct/chat/tokens/below/mine.parquet",
        project.out / "entropy_sources/web/web.chunk.07.jsonl",
        project.out / "entropy_sources/web/notes.txt",
        arrow.with_name("web.chunk.00.jsonl.shard_99.arrow"),
        build / "shard-0000000.idx",
        build / "copy/dataset.json",
    ]
    for file in own:
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine")
    built(project)
    project.settings["datasets"] = {}
    project.put("../dataprep.yaml", b"tokenizer: tokenizer.json")
    assert call("gc", "--removed", "chat", "--removed", "web", "--removed", "pretrain")[0] == 0
    assert call("gc")[0] == 0
    left = [
        file for file in project.out.rglob("*") if file.is_file() and "/cache/" not in str(file)
    ]
    assert {file: file.read_text() for file in left} == dict.fromkeys(own, "mine")
