"""What reaches the template is what the user wrote, and the template is the user's model's."""

import io
import json
import time

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from dataprep_assets.engine.model.step import State
from dataprep_assets.errors import RefusedError, SettingsError
from dataprep_assets.instruct.templates.chat import ChatTemplate
from dataprep_assets.instruct.templates.jinja import limits
from dataprep_assets.project.load import load_project
from dataprep_assets_tests.support.chats import (
    CHATML,
    assistant,
    chat_set,
    dialogue,
    save_model,
    table_of,
    user,
)
from dataprep_assets_tests.support.cleaning import built
from dataprep_assets_tests.support.project import jsonl


def test_template_args_have_their_yaml_types(project):
    (project.folder / "dataprep.yaml").write_text(
        """
instruct:
  chat:
    files: raw
    seq_len: &budget 512
    template_args:
      {enable_thinking: false, budget: *budget, quoted: "false", tagged: !!str 5, stream: Off,
       share: 0.5, big: 1_000, nested: {list: [1, true, null, low]}, day: 2025-03-01, agent: 007}
"""
    )
    arguments = load_project(project.folder).settings.instruct["chat"].template_args
    assert json.dumps(arguments) == json.dumps(
        {
            "enable_thinking": False,
            "budget": 512,
            "quoted": "false",
            "tagged": "5",
            "stream": False,
            "share": 0.5,
            "big": 1000,
            "nested": {"list": [1, True, None, "low"]},
            "day": "2025-03-01",
            "agent": "007",
        }
    )


def test_a_switch_in_the_project_file_switches_the_template(project):
    template = "{{ '/think' if enable_thinking else '/no_think' }} {{ budget + 1 }}" + CHATML
    given = {"enable_thinking": False, "budget": 512}
    tokenizer = chat_set(project, [dialogue("a", "b")], template, template_args=given)
    built(project, "chat")
    assert tokenizer.decode(table_of(project)[0]["input_ids"]).startswith("/no_think 513")


def calling(name, **arguments):
    schema = {"type": "object", "properties": {key: {"type": "string"} for key in arguments}}
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {
        "messages": [user("Go."), {"role": "assistant", "tool_calls": [call]}],
        "tools": [{"type": "function", "function": {"name": name, "parameters": schema}}],
    }


CALLS = [
    calling("tide", port="North", day="2025-03-01"),
    calling("wind", n=3, at="2025-03-01T06:30:00"),
    calling("rain", n=2.5, box={"a": 1}),
    calling("snow", box={"b": [1, 2]}),
]


def as_parquet(table):
    pq.write_table(table, stream := io.BytesIO())
    return stream.getvalue()


def ids_of(project, name, data):
    chat_set(project, [], files=f"raw/{name}", max_rejected=0)
    project.put(name, data)
    built(project, "chat")
    return [row["input_ids"] for row in table_of(project)]


@pytest.mark.parametrize("name", ["b.parquet", "b.jsonl"])
def test_calls_that_went_through_a_table_are_trained_as_they_were_written(project, name):
    parsed = pyarrow.json.read_json(io.BytesIO(jsonl(CALLS)))
    exported = jsonl(pa.Table.from_pylist(CALLS).to_pylist())
    data = as_parquet(parsed) if name == "b.parquet" else exported
    assert ids_of(project, name, data) == ids_of(project, "a.jsonl", jsonl(CALLS))


def test_a_null_that_was_written_stays(project):
    record = calling("tide", port="North", day=None)
    typed = {key: pa.array([json.dumps(value)], pa.json_()) for key, value in record.items()}
    decode = save_model(project.folder / "model", project.tokenizer).decode
    for name, data in {
        "a.jsonl": jsonl([record]),
        "b.parquet": as_parquet(pa.table(typed)),
    }.items():
        assert '"day": null' in decode(ids_of(project, name, data)[0])


def ids_under(project, tokenizer):
    project.put("a.jsonl", jsonl([dialogue("Hi", "Hello")]))
    project.configure(tokenizer=tokenizer, instruct={"chat": {"files": "raw"}})
    built(project, "chat")
    return table_of(project)[0]["input_ids"]


def test_a_set_without_a_tokenizer_takes_the_projects(project):
    tokenizer = save_model(project.folder / "model", project.tokenizer)
    text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello<|im_end|>\n"
    assert ids_under(project, "model") == tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("name", "is_tekken"), [("mistral-tekken", True), ("tokenizer.json", False)]
)
@pytest.mark.slow
def test_mistrals_template_is_for_its_own_tokenizers_and_those_without_one(
    project, name, is_tekken
):
    reference = MistralTokenizer.v3(is_tekken=is_tekken).instruct_tokenizer.tokenizer
    assert ids_under(project, name)[-2:] == reference.encode("Hello", bos=False, eos=True)


def test_a_pause_does_not_count_against_a_template(project, monkeypatch):
    chat_set(project, [])
    (step,) = (step for step in project.graph().steps if step.name == "chat/validated")
    template, minutes = ChatTemplate(step.model()), iter(range(0, 10**9, 60))
    with monkeypatch.context() as paused:
        paused.setattr(time, "monotonic", lambda: next(minutes))
        rows = template.lay_out({"messages": [user("a"), assistant("b")]}).rows
    assert len(rows) == 1


def test_running_out_of_time_is_not_held_against_the_file(project, monkeypatch):
    chat_set(project, [dialogue("a", "b")])
    built(project, "chat/raw")
    monkeypatch.setattr(limits, "MAX_SECONDS", -1)
    with pytest.raises(limits.LimitError, match="CPU time") as raised:
        limits.Deadline().check()
    monkeypatch.undo()
    assert not isinstance(raised.value, RefusedError)
    (task,) = (task for task in project.survey() if task.step.name == "chat/validated")
    task.cache.save_failure(raised.value)
    assert [task.state for task in built(project, "chat").built] == [State.CURRENT]


def test_a_mistyped_template_argument_is_refused(project):
    template = "{{ '/think' if enable_thinking }}" + CHATML
    chat_set(project, [dialogue("a", "b")], template, template_args={"enable_thinkng": False})
    with pytest.raises(SettingsError, match='Did you mean "enable_thinking"'):
        project.build("chat")
