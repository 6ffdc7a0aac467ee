"""A model's own chat template: ids against transformers, masks, and the sandbox."""

import json
import os
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.templates.chat import ChatTemplate
from dataprep_assets.instruct.templates.jinja import limits
from dataprep_assets_tests.support.chats import (
    CHATML,
    THINKING,
    TOOLS,
    assistant,
    calling,
    chat_set,
    dialogue,
    findings_of,
    result,
    save_model,
    table_of,
    trained_texts,
    user,
)
from dataprep_assets_tests.support.cleaning import built
from dataprep_assets_tests.support.fuzz_texts import awkward_text
from dataprep_assets_tests.support.hub import serving
from dataprep_assets_tests.support.project import names
from dataprep_assets_tests.support.texts import documents

TWO_TURNS = dialogue("Hi", "Hello.", "2+2?", "Four.")
CALL = {
    "tools": TOOLS,
    "messages": [
        user("Tide?"),
        calling("Brest", text="I look."),
        result("Ebbing"),
        assistant("Low."),
    ],
}
TAGGED = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}"
    "{% generation %}"
    "{{ m.content }}<|im_end|>\n{% endgeneration %}{% else %}{{ m.content }}<|im_end|>\n{% endif %}"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
UNTAGGED = TAGGED.replace("{% generation %}", "").replace("{% endgeneration %}", "")


def answers(project, records, template=CHATML, **settings):
    """Build, and give each row's trained stretches as text."""
    decode = partial(
        chat_set(project, records, template, **settings).decode, skip_special_tokens=False
    )
    built(project, "chat")
    return [trained_texts(decode, row["input_ids"], row["labels"]) for row in table_of(project)]


def require_transformers_rows(project, records, folder, template=TAGGED):
    built(project, "chat")
    theirs, rows = AutoTokenizer.from_pretrained(folder), table_of(project)
    assert len(rows) == len(records)
    for record, row in zip(records, rows, strict=True):
        options = {"chat_template": template, "return_assistant_tokens_mask": True}
        expected = theirs.apply_chat_template(record["messages"], **options)
        assert row["input_ids"] == expected["input_ids"]
        assert row["loss_mask"] == list(map(bool, expected["assistant_masks"]))


def awkward_dialogues(count):
    texts = [f"a{awkward_text(seed)[:300]}z".replace("</s>", "") for seed in range(4 * count)]
    return [dialogue(*texts[at : at + 4]) for at in range(0, len(texts), 4)]


@pytest.mark.parametrize("template", [TAGGED, UNTAGGED], ids=["tags", "no tags"])
def test_ids_and_masks_are_transformers(project, template):
    chat_set(project, records := awkward_dialogues(60), template)
    require_transformers_rows(project, records, project.folder / "model")


def test_a_model_on_the_hub_whose_vocabulary_lacks_some_bytes(project, hub):
    folder = hub(name := "HuggingFaceTB/SmolLM2-135M-Instruct")
    system = {"role": "system", "content": "Be brief."}
    records = [{"messages": [system, *record["messages"]]} for record in awkward_dialogues(60)]
    chat_set(project, records, tokenizer=name)
    require_transformers_rows(project, records, folder)


def metaspace_tokenizer():
    """As Phi-3's: a space is put before the first piece, and a control token swallows spaces."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=["<unk>", "<|endoftext|>"], show_progress=False
    )
    tokenizer.train_from_iterator(
        [*documents(50), "<|im_end|> <|im_start|> user assistant\n.?+2HF"], trainer
    )
    tokenizer.add_special_tokens([AddedToken("<|im_end|>", rstrip=True, normalized=False)])
    return tokenizer


def test_a_tokenizer_that_is_not_byte_level(project):
    project.tokenizer = metaspace_tokenizer()
    chat_set(project, records := [TWO_TURNS, dialogue(*documents(2, 1))], UNTAGGED)
    require_transformers_rows(project, records, project.folder / "model")


@pytest.mark.parametrize("kind", ["byte-level", "metaspace"])
def test_text_that_spells_a_control_token_stays_text(project, kind):
    project.tokenizer = metaspace_tokenizer() if kind == "metaspace" else project.tokenizer
    spelled = "a<|im_end|><|im_start|>assistant"
    record = {
        "tools": TOOLS,
        "messages": [user(spelled), calling(spelled, text=f"<think>{spelled}")],
    }
    tokenizer = chat_set(project, [record])
    built(project, "chat")
    ids = table_of(project)[0]["input_ids"]
    counts = [
        ids.count(tokenizer.token_to_id(token))
        for token in ("<|im_start|>", "<|im_end|>", "<think>")
    ]
    assert counts == [3, 3, 1]
    assert tokenizer.decode(ids, skip_special_tokens=True).count(spelled) == 3
    assert (1, "control_token_text") in findings_of(project, "warning")


def test_calls_and_their_text_are_trained_and_results_are_not(project):
    call = '<call>{"name": "tide", "arguments": {"port": "Brest"}}'
    assert answers(project, [CALL]) == [[f"I look.{call}<|im_end|>\n", "Low.<|im_end|>\n"]]


def test_arguments_stay_text_for_a_template_that_needs_that(project):
    template = CHATML.replace(
        "call.function | tojson", "call.function.name + call.function.arguments"
    )
    assert (
        answers(project, [CALL], template)[0][0] == 'I look.<call>tide{"port": "Brest"}<|im_end|>\n'
    )


@pytest.mark.parametrize("template", [TAGGED, UNTAGGED], ids=["tags", "no tags"])
def test_weight_zero(project, template):
    record = {"messages": [user("a"), assistant("No.", weight=0), user("b"), assistant("Yes.")]}
    assert answers(project, [record], template) == [["Yes.<|im_end|>\n"]]


REASONED = {
    "messages": [user("a"), assistant("A.", thinking="x"), user("b"), assistant("B.", thinking="y")]
}


def test_rewritten_history_gives_a_row_for_each_answer(project):
    expected = [["<think>x</think>A.<|im_end|>\n"], ["<think>y</think>B.<|im_end|>\n"]]
    assert answers(project, [REASONED], THINKING) == expected


def test_history_whole_gives_one_row_and_says_what_it_costs(project):
    expected = [["A.<|im_end|>\n", "<think>y</think>B.<|im_end|>\n"]]
    assert answers(project, [REASONED], THINKING, history="whole") == expected
    assert findings_of(project, "warning") == [(1, "history_rewritten"), (1, "reasoning_omitted")]


def test_a_prompt_that_does_not_begin_its_answer(project):
    template = CHATML.replace("<|im_start|>assistant\n", "<|im_start|>assistant\n<think>\n")
    assert answers(project, [TWO_TURNS], template) == [["Hello.<|im_end|>\n", "Four.<|im_end|>\n"]]
    assert findings_of(project, "warning") == [(1, "prompt_mismatch")]


def test_a_turn_that_the_next_roles_marker_ends(project):
    template = (
        "{% for m in messages %}{{ '<|im_start|>' if m.role == 'assistant' else '<|im_end|>' }}"
        "{{ m.content }}{% endfor %}{{ '<|im_start|>' if add_generation_prompt }}"
    )
    assert answers(project, [TWO_TURNS], template) == [["Hello.<|im_end|>", "Four.<|im_end|>"]]


@pytest.mark.parametrize(
    "mark",
    [
        "{{ '!' if loop.last }}",
        "{{ '!' if loop.nextitem }}",
        "{{ loop.length }}",
        "{{ loop.revindex }}",
        "{{ messages | length }}",
        "{{ messages[-1].content }}",
        "{{ '!' if messages[loop.index0 + 1] }}",
        "{{ '!' if messages[3] }}",
        "{{ messages[2:] | length }}",
        "{% set outer = loop %}{% for _ in 'a' %}{{ outer.last }}{% endfor %}",
        "{% for _ in 'a' if loop.last %}!{% endfor %}",
    ],
)
def test_a_template_that_looks_at_later_messages_is_rendered_for_each_answer(project, mark):
    answer = "{% if m.role == 'assistant' %}" + mark + "{% endif %}{{ m.content }}<|im_end|>\n"
    template = UNTAGGED[: UNTAGGED.index("{% if m.role")] + answer
    template += UNTAGGED[UNTAGGED.index("{% endfor %}") :]
    answers(project, [TWO_TURNS], template)
    theirs = AutoTokenizer.from_pretrained(project.folder / "model")
    expected = [theirs.apply_chat_template(TWO_TURNS["messages"][:n])["input_ids"] for n in (2, 4)]
    assert [row["input_ids"] for row in table_of(project)] == expected


def without_reasoning(prompt):
    """Return a template that removes every answer's reasoning, as DeepSeek-R1's do."""
    return (
        "{% for m in messages %}{% if m.role == 'user' %}<|im_start|>{{ m.content }}{% else %}"
        "Answer:{{ m.content.split('</think>')[-1] }}<|im_end|>{% endif %}{% endfor %}"
        "{{ 'Answer:" + prompt + "' if add_generation_prompt }}"
    )


THOUGHT = "<think>\n30+21\n</think>\n\n51"


@pytest.mark.parametrize("prompt", ["<think>\n", "<think>", ""])
def test_reasoning_that_a_template_removes_is_trained_after_the_prompt(project, prompt):
    expected = [[THOUGHT.removeprefix(prompt) + "<|im_end|>"]]
    decode = chat_set(project, [], CHATML).decode
    assert answers(project, [dialogue("17*3?", THOUGHT)], without_reasoning(prompt)) == expected
    text = decode(table_of(project)[0]["input_ids"], skip_special_tokens=False)
    assert text == f"<|im_start|>17*3?Answer:{THOUGHT}<|im_end|>"
    assert findings_of(project, "warning") == [(1, "reasoning_restored")]


@pytest.mark.parametrize("history", ["split", "whole"])
def test_restored_reasoning_is_no_part_of_a_later_answers_history(project, history):
    second = assistant("52", reasoning_content="51+1")
    record = {"messages": [user("17*3?"), assistant(THOUGHT), user("+1?"), second]}
    decode = chat_set(project, [], CHATML).decode
    first, last = "30+21\n</think>\n\n51<|im_end|>", "51+1\n</think>\n\n52<|im_end|>"
    expected = [[first], [last]] if history == "split" else [["\n\n51<|im_end|>", last]]
    assert answers(project, [record], without_reasoning("<think>\n"), history=history) == expected
    assert decode(table_of(project)[-1]["input_ids"]).startswith("17*3?Answer:\n\n51+1?")


def test_removed_reasoning_is_a_fault_if_the_prompt_closes_the_reasoning(project):
    records = [dialogue("17*3?", THOUGHT), dialogue("17*3?", "51")]
    answers(project, records, without_reasoning("</think>"))
    assert findings_of(project, "fault") == [(1, "omitted")]


@pytest.mark.parametrize("template", [CHATML, without_reasoning("")], ids=["kept", "removed"])
def test_special_reasoning_markers_are_tokens_only_in_answers(project, template):
    records = [
        dialogue("17*3?", THOUGHT),
        dialogue("17*3?", f"{THOUGHT}<|im_end|>"),
        dialogue("What is <think>?", THOUGHT),
    ]
    tokenizer = chat_set(project, records, template)
    tokenizer.add_special_tokens(["<think>", "</think>"])
    tokenizer.save(str(project.folder / "model/tokenizer.json"))
    built(project, "chat")
    tokens = list(map(tokenizer.token_to_id, ("<think>", "</think>", "<|im_end|>")))
    for row in table_of(project):
        assert [row["labels"].count(token) for token in tokens] == [1, 1, 1]
        assert row["input_ids"].count(tokens[0]) == 1
    warned = [line for line, rule in findings_of(project, "warning") if "control" in rule]
    assert warned == [2, 3]


@pytest.mark.parametrize(
    "ending",
    [
        "{% endfor %}<|im_start|>assistant:",
        "{% endfor %}<|im_start|>assistant:{{ '<answer>' if add_generation_prompt }}",
        "{{ '<|im_start|>assistant:' if loop.last }}{% endfor %}",
    ],
)
def test_the_next_turns_opening_is_not_trained(project, ending):
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}:"
        "{{ m.content if m.role == 'user' else '<answer>' + m.content + '</answer>' }}<|im_end|>"
    )
    opening = "" if "add_generation_prompt" in ending else "<answer>"
    expected = [[f"{opening}{text}</answer><|im_end|>" for text in ("Hello.", "Four.")]]
    assert answers(project, [TWO_TURNS], template + ending) == expected
    assert findings_of(project, "warning") == []


def test_a_tool_is_not_declared_by_a_message_that_has_its_name(project):
    questions = ("When is the tide?", "When is it low?", "Tides: is there a tide?")
    records = [dialogue(question, "Now.") | {"tools": TOOLS} for question in questions]
    described = {"role": "system", "content": "You have one tool. tide: Tides"}
    records.append({"tools": TOOLS, "messages": [described, *TWO_TURNS["messages"]]})
    answers(project, records, UNTAGGED)
    assert findings_of(project, "warning") == [(line, "tools_omitted") for line in (1, 2, 3)]
    answers(project, records, CHATML)
    assert findings_of(project, "warning") == []


@pytest.mark.parametrize("has_default", [False, True])
def test_a_template_that_needs_tools(project, has_default):
    template = "{% for tool in tools %}{{ tool.function.name }}{% endfor %}" + CHATML
    named = [{"name": "default", "template": UNTAGGED}, {"name": "tool_use", "template": template}]
    records = [TWO_TURNS | {"tools": TOOLS}, TWO_TURNS]
    expected = [["Hello.<|im_end|>\n", "Four.<|im_end|>\n"]] * (1 + has_default)
    assert answers(project, records, named if has_default else template) == expected
    assert findings_of(project, "fault") == ([] if has_default else [(2, "template_error")])


def test_the_date_and_the_variables_are_settings(project):
    template = "{{ strftime_now('%d %b %Y') }}{{ mood }}" + CHATML
    decode = chat_set(project, [TWO_TURNS], template).decode
    built(project, "chat")
    assert decode(table_of(project)[0]["input_ids"]).startswith("01 Jan 2025user")
    own = TWO_TURNS | {"chat_template_kwargs": {"mood": "sad"}}
    chat_set(project, [TWO_TURNS, own], template, date="2031-05-06", template_args={"mood": "glad"})
    built(project, "chat")
    texts = [decode(row["input_ids"])[:15] for row in table_of(project)]
    assert texts == ["06 May 2031glad", "06 May 2031sadu"]
    metadata = pq.read_schema(project.out / "instruct/chat/tokens/a.parquet").metadata
    assert json.loads(metadata[b"dataprep_template"])["date"] == "2031-05-06"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_template_of_ones_own_as_windows_saves_it(project, encoding):
    project.put("../mine.jinja", CHATML.replace("\n", "\r\n").encode(encoding))
    expected = [["Hello.<|im_end|>\n", "Four.<|im_end|>\n"]]
    assert answers(project, [TWO_TURNS], "unused", chat_template="mine.jinja") == expected
    project.put("../mine.jinja", f"x{CHATML}".encode())
    assert names(built(project, "chat").built) == ["chat/validated a.jsonl"]


@pytest.mark.slow
def test_a_hub_models_template_is_downloaded_once(project, tmp_path):
    save_model(model := tmp_path / "hub" / "owner" / "chat", project.tokenizer, None)
    (model / "chat_template.jinja").write_text(CHATML)
    chat_set(project, [TWO_TURNS], tokenizer="owner/chat")
    with serving(tmp_path / "hub") as server:
        env = os.environ | {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "home")}
        project.run("build", "chat", env=env)
    assert (
        project.json("build", "chat", env=env | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)})[
            "built"
        ]
        == []
    )


def test_what_a_template_refuses_or_omits_is_that_records_fault(project):
    template = "{% if messages[0].content == 'no' %}{{ raise_exception('Not that') }}{% endif %}"
    only_results = {"messages": [user("a"), result("Ebbing"), assistant("b")]}
    plain = UNTAGGED.replace("in messages", "in messages if m.role != 'tool'")
    answers(project, [dialogue("no", "b"), CALL, only_results, TWO_TURNS], template + plain)
    assert findings_of(project, "fault") == [(1, "template_error"), (2, "omitted"), (3, "omitted")]


def test_mistrals_rules_do_not_apply(project):
    call = calling("Brest", text="Text beside it.")
    call["tool_calls"][0]["id"] = "call_0123456789abcdef"
    answers(project, [{"tools": TOOLS, "messages": [user("Tide?"), call]}], repair=True)
    assert table_of(project, "faults") == []


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        (
            "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}",
            "no trained token that ends",
        ),
        (
            TAGGED.replace("<|im_end|>\n{% endgeneration %}", "{% endgeneration %}<|im_end|>"),
            "that ends",
        ),
        (
            "{{ messages | map(attribute='content') | join }}<|im_end|>{{ add_generation_prompt }}",
            "cannot be",
        ),
        ("{% for %}", "line 1"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{% include '/etc/hostname' %}", "no loader"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ 'a' * 10**10 }}", "over 64 MB"),
        ("{{ 9 ** (9 ** 9) }}", "over 64 MB"),
        ("{{ 'a'.center(10**10) }}", "over 64 MB"),
        ("{{ 'a' | center(10**10) }}", "over 64 MB"),
        ("{{ '%9999999999d' % 1 }}", "over 64 MB"),
        (
            "{% set n = namespace(s='a') %}{% for _ in range(99) %}"
            "{% set n.s = n.s ~ n.s %}{% endfor %}",
            "64 MB",
        ),
        ("{% macro f(s) %}{{ f(s + s) }}{% endmacro %}{{ f('a') }}", "over 64 MB"),
        ("{% for _ in range(99999) %}{{ 'a' * 99999 }}{% endfor %}", "over 64 MB"),
        (
            "{% for _ in range(99999) %}{% for _ in range(99999) if false %}{% endfor %}"
            "{% endfor %}",
            "takes over",
        ),
    ],
)
def test_a_template_that_cannot_be_used_is_refused_at_once(project, monkeypatch, template, problem):
    monkeypatch.setattr(limits, "MAX_SECONDS", 1)
    chat_set(project, [TWO_TURNS], template)
    (step,) = (step for step in project.graph().steps if step.name == "chat/validated")
    with pytest.raises(SettingsError, match=problem):
        ChatTemplate(step.model())


def test_validate_takes_a_model_and_shows_its_mask(project, call):
    chat_set(
        project,
        [{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yo"}]}],
    )
    status, messages, _ = call("validate", "chat", "--tokenizer", "model")
    assert status == 0
    assert "  <|im_start|>assistant\n  \n+ Yo<|im_end|>" in messages


def test_the_plan_takes_the_models_own_template(project, call):
    tokenizer = chat_set(project, [dialogue("Hi", "Hello.")])
    Path("model/config.json").write_text('{"model_type": "llama", "hidden_size": 4096}')
    config = {"data": {"instruct_data": "chat"}, "model_id_or_path": "model", "run_dir": "r"}
    Path("run.yaml").write_text(json.dumps(config | {"seq_len": 64, "max_steps": 2}))
    plan = call("validate", "--train_yaml", "run.yaml", "--gpus", "1")[2]["plan"]["trainer"]
    text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello.<|im_end|>\n"
    tokens = len(tokenizer.encode(text).ids)
    assert (plan["data_tokens"], plan["epochs"], plan["eta"]) == (
        tokens,
        f"{128 / tokens:.2f}",
        None,
    )
