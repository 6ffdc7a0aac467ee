"""Models without a template, their stop and pad tokens, and the tokenizer that is exported."""

import json
from pathlib import Path

import numpy as np
import pytest
from tokenizers import AddedToken, Tokenizer, processors
from transformers import AutoTokenizer

from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.export import tokenizer_files
from dataprep_assets.instruct.templates.source import chat_model
from dataprep_assets.project.instruct import TemplateSettings
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.chats import (
    CHATML,
    TOOLS,
    assistant,
    calling,
    chat_set,
    dialogue,
    result,
    table_of,
    trained_texts,
    user,
)
from dataprep_assets_tests.support.cleaning import built
from dataprep_assets_tests.support.fuzz_texts import awkward_text

SYSTEM = {"role": "system", "content": "Be brief."}
TWO_TURNS = dialogue("Hi", "Hello.", "2+2?", "Four.")
EVERYTHING = {
    "tools": TOOLS,
    "messages": [
        *(SYSTEM, user("Tides?"), calling("Brest", "Cork", text="I look.")),
        *(result("Ebbing"), result("Rising", 1), assistant("Low.", reasoning_content="It ebbs.")),
    ],
}


def turns(ending, last=""):
    """Return a template that writes `ending` after each message, and `last` after all of them."""
    return (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}" + ending + "{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% else %}" + last + "{% endif %}"
    )


@pytest.fixture
def base(tmp_path, small_tokenizer):
    """Writes a model's folder, and gives its ChatModel."""

    def model(template=None, special=(), added=(), bos=None, files=None, config=None, **settings):
        (folder := tmp_path / "model").mkdir(exist_ok=True)
        tokenizer = Tokenizer.from_str(small_tokenizer.to_str())
        tokenizer.add_special_tokens([*special, *filter(None, [bos])])
        tokenizer.add_tokens(list(added))
        if bos:
            tokenizer.post_processor = processors.TemplateProcessing(
                f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
            )
        tokenizer.save(str(folder / "tokenizer.json"))
        named = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|endoftext|>"}
        named |= {"chat_template": template, "bos_token": bos} | (config or {})
        for name, content in {"tokenizer_config.json": named, **(files or {})}.items():
            (folder / name).write_text(json.dumps(content))
        return resolved(folder, tmp_path, **settings)

    return model


def resolved(name, folder, **settings):
    settings = TemplateSettings(**settings)
    return chat_model(str(name), settings, str(folder), locate(str(folder / "cache")))


@pytest.fixture
def exported(tmp_path_factory):
    def load(*models):
        folder = tmp_path_factory.mktemp("exported")
        for path, content in tokenizer_files(*models).items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(content)
        return AutoTokenizer.from_pretrained(folder)

    return load


def last_row(model, theirs, record):
    """Check that transformers gives our ids, and return them with the trained texts."""
    template = template_of(model)
    laid_out = template.lay_out(record)
    (row,) = template.encode(laid_out.rows[-1:], [1], True)
    ids = np.frombuffer(row.ids, "<i4").tolist()
    assert ids == theirs.apply_chat_template(laid_out.messages, tools=laid_out.tools)["input_ids"]
    return ids, trained_texts(theirs.decode, ids, [0 if flag else -100 for flag in row.mask])


def test_the_refusal_of_a_base_model_names_the_setting(base):
    with pytest.raises(SettingsError, match="chat_template: chatml"):
        base()


def test_chatml_writes_every_kind_of_message(base, exported):
    theirs = exported(model := base(chat_template="chatml"))
    ids, trained = last_row(model, theirs, EVERYTHING)
    call = '\n<tool_call>\n{"name": "tide", "arguments": {"port": "%s"}}\n</tool_call>'
    assert trained == [
        f"I look.{call % 'Brest'}{call % 'Cork'}<|im_end|>\n",
        "<think>\nIt ebbs.\n</think>\n\nLow.<|im_end|>\n",
    ]
    text = theirs.decode(ids)
    assert text.startswith("<|im_start|>system\nBe brief.\n\n")
    assert f"<tools>\n{json.dumps(TOOLS[0])}\n</tools>" in text
    assert "<|im_start|>tool\n<tool_response>\nRising\n</tool_response><|im_end|>\n" in text
    assert template_of(model).lay_out(EVERYTHING).warnings == {}


@pytest.mark.parametrize("bos", [None, "<s>"])
def test_chatml_starts_with_a_bos_only_if_the_tokenizer_adds_one(base, exported, bos):
    model = base(bos=bos, config={"bos_token": bos or "<|endoftext|>"}, chat_template="chatml")
    ids, _ = last_row(model, theirs := exported(model), dialogue("Hi", "Yo"))
    text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nYo<|im_end|>\n"
    assert theirs.decode(ids) == (bos or "") + text


def test_gpt2_gets_two_tokens_and_stops(project, hub, exported):
    original = AutoTokenizer.from_pretrained(hub(name := "openai-community/gpt2"))
    original.add_special_tokens({"additional_special_tokens": ["<|im_start|>", "<|im_end|>"]})
    chat_set(project, [dialogue("Hi", "Yo")], tokenizer=name, chat_template="chatml")
    built(project, "chat")
    text = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nYo<|im_end|>\n"
    assert table_of(project)[0]["input_ids"] == original.encode(text)
    theirs = exported(model := resolved(name, project.folder, chat_template="chatml"))
    assert (theirs.eos_token_id, theirs.pad_token_id, len(theirs)) == (50258, 50256, 50259)
    assert (model.embedding_rows, model.must_grow) == (50257, True)


@pytest.mark.parametrize("kind", ["special", "added", "none"])
@pytest.mark.parametrize("place", ["model", "file"])
def test_the_token_that_ends_a_turn_is_the_eos(base, exported, tmp_path, kind, place):
    (tmp_path / "mine.jinja").write_text(CHATML)
    given = {"template": CHATML} if place == "model" else {"chat_template": "mine.jinja"}
    model = base(**given, **({} if kind == "none" else {kind: ["<|im_start|>", "<|im_end|>"]}))
    ids, _ = last_row(model, theirs := exported(model), TWO_TURNS)
    assert (theirs.eos_token, theirs.pad_token) == ("<|im_end|>", "<|padding|>")
    assert ids.count(theirs.eos_token_id) == 4
    assert theirs.decode(ids, skip_special_tokens=True).startswith("user\nHi\nassistant\nHello.\n")
    assert model.must_grow == (kind == "none")


def test_a_stop_token_that_would_not_match_after_a_word_is_mended(base, exported):
    model = base(turns("<|end|>"), [AddedToken("<|end|>", single_word=True)])
    ids, _ = last_row(model, theirs := exported(model), dialogue("Hi", "Hello"))
    assert (ids[-1], model.must_grow) == (theirs.eos_token_id, False)


def test_a_stop_token_that_is_not_special_changes_no_id(base, exported, tmp_path):
    model = base(turns("<|end|> "), added=[AddedToken("<|end|>", rstrip=True)])
    ids, _ = last_row(model, exported(model), TWO_TURNS)
    original = AutoTokenizer.from_pretrained(tmp_path / "model")
    assert ids == original.apply_chat_template(TWO_TURNS["messages"])["input_ids"]


def test_role_markers_stay_text_if_the_model_has_its_stop_token(base, exported, small_tokenizer):
    theirs = exported(model := base(turns("{{ eos_token }}")))
    last_row(model, theirs, TWO_TURNS)
    assert (len(theirs), theirs.eos_token) == (small_tokenizer.get_vocab_size(), "<|endoftext|>")
    assert (model.embedding_rows, model.must_grow) == (None, False)


def test_a_template_keeps_its_eos_token_when_another_token_stops(base, exported):
    model = base(turns("<|end|>", "{{ eos_token }}"), ["<|end|>"])
    _, trained = last_row(model, theirs := exported(model), TWO_TURNS)
    assert trained == ["Hello.<|end|>", "Four.<|end|><|endoftext|>"]
    assert (theirs.eos_token, theirs.pad_token) == ("<|end|>", "<|padding|>")


def test_the_next_roles_marker_can_be_the_stop_token(base, exported):
    assert exported(base(turns(""), ["<|user|>", "<|assistant|>"])).eos_token == "<|user|>"


def test_every_answer_trains_the_stop_token_if_only_the_last_turn_writes_it(base):
    rows = template_of(base(turns("\n", "{{ eos_token }}"))).lay_out(TWO_TURNS).rows
    trained = [["".join(part.pieces) for part in row if part.trained] for row in rows]
    assert trained == [["Hello.\n<|endoftext|>"], ["Four.\n<|endoftext|>"]]


def test_a_pad_token_that_only_the_export_has_changes_no_id(hub, tmp_path, exported):
    (tmp_path / "own.jinja").write_text(turns("{{ pad_token }}{{ eos_token }}"))
    model = resolved(hub("openai-community/gpt2"), tmp_path, chat_template="own.jinja")
    assert last_row(model, exported(model), TWO_TURNS)[1][-1] == "Four.<|endoftext|>"


@pytest.mark.parametrize("is_listed", [False, True])
def test_a_note_names_an_end_of_calls_at_which_the_model_does_not_stop(
    base, small_tokenizer, is_listed
):
    ending = "{{ (m.tool_calls | tojson) + '<|call|>' if m.tool_calls else '<|return|>' }}"
    ids = [small_tokenizer.get_vocab_size() + n for n in range(1 + is_listed)]
    files = {"generation_config.json": {"eos_token_id": ids}}
    notes = template_of(base(turns(ending), ["<|return|>", "<|call|>"], files=files)).notes
    assert any("<|call|>" in note for note in notes) != is_listed


def test_a_template_that_ends_no_turn_is_refused(base):
    with pytest.raises(SettingsError, match=r"could never stop.*chat_template: chatml"):
        base("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}")


def test_a_model_that_pads_with_its_stop_token_gets_another_pad(hub, tmp_path, exported):
    original = AutoTokenizer.from_pretrained(hub(name := "HuggingFaceTB/SmolLM2-135M-Instruct"))
    theirs = exported(model := resolved(name, tmp_path))
    ids, _ = last_row(model, theirs, record := dialogue("a\n\n1.  2", "Yes."))
    assert ids == original.apply_chat_template(record["messages"])["input_ids"]
    assert (theirs.eos_token, theirs.pad_token) == ("<|im_end|>", "<|endoftext|>")
    assert (theirs.chat_template, model.must_grow) == (original.chat_template, False)


@pytest.mark.parametrize(("spare", "must_grow"), [(1, True), (2, False)])
@pytest.mark.parametrize("nested", [False, True])
def test_spare_rows_of_the_embeddings_are_used(base, small_tokenizer, spare, must_grow, nested):
    config = {"vocab_size": (rows := small_tokenizer.get_vocab_size() + spare)}
    files = {"config.json": {"text_config": config} if nested else config}
    model = base(chat_template="chatml", files=files)
    assert (model.embedding_rows, model.must_grow) == (rows, must_grow)


def test_the_export_has_the_template_for_tools_and_other_named_tokens(base, exported):
    named = [
        {"name": "default", "template": "{{ boi_token }}" + turns("<|im_end|>")},
        {"name": "tool_use", "template": CHATML},
    ]
    model = base(named, ["<|im_end|>", "<boi>"], config={"boi_token": "<boi>"})
    theirs = exported(model)
    assert theirs.decode(last_row(model, theirs, TWO_TURNS)[0]).startswith("<boi><|user|>")
    assert theirs.decode(last_row(model, theirs, EVERYTHING)[0]).startswith("<|im_start|>system")


def test_template_args_are_the_exported_defaults_if_all_sets_share_them(base, exported):
    glad = base(template := "{{ mood }}" + CHATML, template_args={"mood": "it's fine"})
    sad = base(template, template_args={"mood": "sad"})
    last_row(glad, theirs := exported(glad), TWO_TURNS)
    messages = TWO_TURNS["messages"]
    assert theirs.apply_chat_template(messages, tokenize=False, mood="sad").startswith("sad<")
    assert exported(glad, sad).chat_template == template
    assert glad.named_values()["chat_template"] == sad.named_values()["chat_template"]


def test_the_export_is_the_same_in_another_folder(base, tmp_path, tmp_path_factory):
    first = tokenizer_files(base(chat_template="chatml"))
    moved = Path(tmp_path / "model").rename(tmp_path_factory.mktemp("other") / "renamed")
    assert tokenizer_files(resolved(moved, moved.parent, chat_template="chatml")) == first


def test_a_fitted_tokenizer_that_was_deleted_is_made_again(base, tmp_path):
    first = tokenizer_files(model := base(chat_template="chatml"))
    Path(model.tokenizer.file.url).unlink()
    assert tokenizer_files(resolved(tmp_path / "model", tmp_path, chat_template="chatml")) == first


@pytest.mark.parametrize("name", ["mistral-v3", "mistral-v7", "mistral-tekken"])
def test_transformers_gives_the_ids_of_mistrals_templates(name, tokenizer_folder, exported):
    theirs = exported(model := chat_model(name, TemplateSettings(), ".", tokenizer_folder))
    texts = [f" a{awkward_text(seed)[:300]}z ".replace("<", "(") for seed in range(80)]
    records = [dialogue(*texts[at : at + 4]) for at in range(0, len(texts), 4)]
    call = calling("Brest", "Cork")
    for each in call["tool_calls"]:
        each["function"]["arguments"] = json.dumps(each["function"]["arguments"])
    call.pop("content")
    records.append({"tools": TOOLS, "messages": [SYSTEM, user("Tides?"), call]})
    for text in ("Ebbing", '{"metres": [1.5, 2]}', "12", "1.5", "[1, 2]", "[a]", "nan"):
        answers = [result(text), result('It is "high".', 1), assistant("Low."), user("Ok")]
        messages = [SYSTEM, user("Tides?"), call, *answers, assistant("Bye.")]
        records.append({"tools": TOOLS, "messages": messages})
    for record in records:
        last_row(model, theirs, record)
    padded = theirs(["a", "a b c"], padding=True)["input_ids"][0]
    assert (padded[0], padded[-1], theirs.eos_token_id) == (1, theirs.pad_token_id, 2)
    assert theirs.pad_token_id != 2
    assert len(theirs) == model.tokenizer.vocabulary.size
