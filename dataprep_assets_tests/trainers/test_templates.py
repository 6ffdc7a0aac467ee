"""Every template that TRL ships: ids against transformers, and masks against TRL's tagged twins.

Run with `-s` to see how many conversations are equal, declined and different.
"""

import re
from collections import defaultdict
from importlib.metadata import distribution
from itertools import product
from unittest.mock import Mock, patch

import numpy as np
import pytest
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, Trainer, TrainingArguments

from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.templates.chat import ChatTemplate
from dataprep_assets.instruct.templates.export import tokenizer_files
from dataprep_assets.instruct.templates.jinja.limits import Deadline
from dataprep_assets.instruct.templates.jinja.sandbox import JinjaTemplate, RenderError
from dataprep_assets.instruct.templates.source import chat_model
from dataprep_assets.project.instruct import DEFAULT_DATE, TemplateSettings
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.chats import (
    TOOLS,
    assistant,
    calling,
    dialogue,
    result,
    save_model,
    user,
)

FOLDER = distribution("trl").locate_file("trl/chat_templates")
ORIGINALS = sorted(f.stem for f in FOLDER.glob("*.jinja") if not f.stem.endswith("_training"))
FAMILIES = ("qwen", "llama3", "gemma", "mistral", "phi", "deepseek", "gptoss", "smollm")
CONTROL = r"<\|[\w .-]+\|?>|<[\w]+\|>|<｜[^｜<>]+｜>|</?s>|<\w+_of_\w+>|\[/?[A-Z_]{3,}\]"  # noqa: RUF001
SYSTEM = {"role": "system", "content": "Be brief."}
PLAIN = {
    "one turn": dialogue("When is high water?", "At six, in Brest."),
    "three turns": dialogue("Hi", "Hello.", "Où est 東京?", "Loin d'ici 🙂", "Thanks", "Any time."),
}
CONVERSATIONS = PLAIN | {
    "system": {"messages": [SYSTEM, *PLAIN["one turn"]["messages"]]},
    "spaces": dialogue(" Padded ", " so am I \n"),
    "reasoning": {"messages": [user("2+2?"), assistant("Four.", reasoning_content="Two and two.")]},
    "reasoning twice": {
        "messages": [
            *(user("2+2?"), assistant("Four.", reasoning_content="Two and two.")),
            *(user("3+3?"), assistant("Six.", reasoning_content="Three and three.")),
        ]
    },
    "last call": {"tools": TOOLS, "messages": [user("Tide?"), calling("Brest")]},
    "call": {
        "tools": TOOLS,
        "messages": [user("Tide?"), calling("Brest"), result("Ebbing"), assistant("Low.")],
    },
    "two calls": {
        "tools": TOOLS,
        "messages": [
            *(user("Tides?"), calling("Brest", "Cork", text="I will look.")),
            *(
                result("Ebbing"),
                result("Rising", 1),
                assistant("Low, high."),
                user("Ok"),
                assistant("Bye."),
            ),
        ],
    },
}


def spelled_out(tokenizer, ids, mask):
    """Return the trained tokens with their places, except those that are only whitespace."""
    return [
        (at, tokenizer.decode([ids[at]]))
        for at in np.flatnonzero(mask)
        if tokenizer.decode([ids[at]]).strip()
    ]


def exported(model, folder):
    for path, content in tokenizer_files(model).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(content)
    return AutoTokenizer.from_pretrained(folder)


@patch("transformers.utils.chat_template_utils.datetime", Mock(now=lambda: DEFAULT_DATE))
def outcomes_of(name, folder, base):
    return list(compared(name, folder, base))


def compared(name, folder, base):
    """Yield each conversation's outcome, with what tells it apart."""
    source, twin = (FOLDER / f"{name}.jinja").read_text(), FOLDER / f"{name}_training.jinja"
    special = ["<s>", "</s>", *sorted(set(re.findall(CONTROL, source)))]
    save_model(folder, base, source, special, bos_token="<s>", eos_token="</s>")
    theirs, tagged = (
        AutoTokenizer.from_pretrained(folder),
        twin.read_text() if twin.exists() else source,
    )
    try:
        model = chat_model(str(folder), TemplateSettings(), ".", locate(str(folder / "cache")))
        template = ChatTemplate(model)
    except SettingsError as error:
        yield from ((case, "declined", str(error)) for case in CONVERSATIONS)
        return
    loaded = exported(model, folder / "exported")
    # A tokenizer that lacks the template's stop token is given control tokens.
    theirs.add_tokens(model.control.added, special_tokens=True)
    for case, record in CONVERSATIONS.items():
        try:
            laid_out = template.lay_out(record)
        except FaultError as fault:
            yield case, "declined", str(fault)
            continue
        answers = [n + 1 for n, one in enumerate(laid_out.messages) if one["role"] == "assistant"]
        expected, options = {}, {"tools": record.get("tools")}
        for count in answers:
            text = theirs.apply_chat_template(laid_out.messages[:count], tokenize=False, **options)
            expected[count] = text, theirs.encode(text, add_special_tokens=False)
            again = loaded.apply_chat_template(laid_out.messages[:count], **options)["input_ids"]
            assert again == expected[count][1], (name, case)
        rows = template.encode(laid_out.rows, [1] * len(laid_out.rows), True)
        rows = [
            (np.frombuffer(r.ids, "<i4").tolist(), np.frombuffer(r.mask, np.uint8)) for r in rows
        ]
        is_restored = "reasoning_restored" in laid_out.warnings
        for ids, mask in rows:
            # Where the next role's marker ends a turn, a row has that one token more.
            is_equal = any(own in (ids, ids[:-1]) for _, own in expected.values())
            assert is_equal or is_restored, (name, case)
            if "call" not in case:
                assert loaded.eos_token_id in np.array(ids)[mask == 1][-4:], (name, case)
        trained = "".join(theirs.decode(np.array(ids)[mask == 1]) for ids, mask in rows)
        for message in record["messages"]:
            said = [message["content"].strip()] * (
                "text_omitted" not in laid_out.warnings or "tool_calls" not in message
            )
            said += [
                call["function"]["arguments"]["port"] for call in message.get("tool_calls", ())
            ]
            wanted = int(message["role"] == "assistant")
            assert all((trained.count(text) > 0) == wanted for text in said if text), (name, case)
        if is_restored:
            prompt = theirs.apply_chat_template(
                laid_out.messages[:-1], add_generation_prompt=True, tokenize=False
            )
            thought = record["messages"][-1]["reasoning_content"]
            assert theirs.decode(rows[-1][0]).startswith(prompt + thought), (name, case)
            yield case, "restored", ""
            continue
        options |= {"chat_template": tagged}
        try:
            same_text = theirs.apply_chat_template(laid_out.messages, tokenize=False, **options)
        except Exception:
            same_text = None
        ids, mask = rows[-1]
        if "endgeneration" not in tagged or same_text != expected[answers[-1]][0]:
            yield case, "no twin", ""
            continue
        found = theirs.apply_chat_template(
            laid_out.messages, return_assistant_tokens_mask=True, **options
        )
        twins = np.zeros(len(ids), np.uint8)
        twins[: len(found["assistant_masks"])] = found["assistant_masks"]
        # Answers that have rows of their own are only context in the last row.
        twins[: np.flatnonzero(mask)[0] if rows[1:] else 0] = 0
        ours, wanted = spelled_out(theirs, ids, mask), spelled_out(theirs, ids, twins)
        difference = "".join(
            f"{'+' if one in ours else '-'}{one[1]}" for one in sorted({*ours} ^ {*wanted})
        )
        reported = laid_out.warnings.keys() & {"prompt_mismatch", "tags_disagree"}
        yield (
            case,
            "equal" if not difference else "reported" if reported else "different",
            difference,
        )


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, small_tokenizer):
    found = defaultdict(list)
    for name in ORIGINALS:
        for case, outcome, detail in outcomes_of(
            name, tmp_path_factory.mktemp(name), small_tokenizer
        ):
            found[outcome].append((name, case, detail))
    print(len(ORIGINALS), "templates:", {outcome: len(some) for outcome, some in found.items()})
    return found


def test_no_mask_differs_silently(outcomes):
    assert outcomes["different"] == []


def test_a_base_model_stops_after_it_is_trained(tmp_path):
    settings, record = TemplateSettings(chat_template="chatml"), dialogue("Tide?", "Low.")
    chat = chat_model("openai-community/gpt2", settings, ".", locate(str(tmp_path / "cache")))
    tokenizer, template = exported(chat, tmp_path / "tokenizer"), ChatTemplate(chat)
    (row,) = template.encode(template.lay_out(record).rows, [1], True)
    ids = np.frombuffer(row.ids, "<i4").tolist()
    labels = [token if trained else -100 for token, trained in zip(ids, row.mask, strict=True)]
    model = AutoModelForCausalLM.from_config(GPT2Config(n_layer=1, n_embd=32, n_head=2))
    assert chat.must_grow
    model.resize_token_embeddings(len(tokenizer))
    arguments = TrainingArguments(tmp_path / "run", max_steps=60, learning_rate=0.02, use_cpu=True)
    data = Dataset.from_dict({"input_ids": [ids], "labels": [labels]})
    trainer = Trainer(model, arguments, train_dataset=data, processing_class=tokenizer)
    trainer.train()
    trainer.save_model(saved := tmp_path / "saved")
    tokenizer = AutoTokenizer.from_pretrained(saved)
    prompt = tokenizer.apply_chat_template(
        record["messages"][:1], add_generation_prompt=True, return_tensors="pt"
    )
    written = AutoModelForCausalLM.from_pretrained(saved).generate(**prompt, max_new_tokens=20)
    assert tokenizer.decode(written[0, prompt["input_ids"].shape[1] :]) == "Low.<|im_end|>"


@pytest.mark.parametrize("name", ORIGINALS)
def test_a_rendering_that_is_cut_equals_one_that_is_made(name):
    template = JinjaTemplate((FOLDER / f"{name}.jinja").read_text(), DEFAULT_DATE)
    for record in CONVERSATIONS.values():
        messages = record["messages"]
        variables = {"tools": record.get("tools"), "bos_token": "<s>", "eos_token": "</s>"}
        try:
            whole = template.render(messages, False, variables, Deadline())
        except RenderError:
            continue
        for count, prompt in product(range(len(messages) + 1), (False, True)):
            if cut := template.cut(whole, count, prompt):
                made = template.render(messages[:count], prompt, variables, Deadline())
                assert (cut.text, cut.range_of(count - 1)) == (made.text, made.range_of(count - 1))


def test_the_common_families_work(outcomes):
    declined = [one for one in outcomes["declined"] if one[0].startswith(FAMILIES)]
    assert [one for one in declined if one[1] in PLAIN] == []
