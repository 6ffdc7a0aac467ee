"""Makes the files of a folder that transformers loads as the tokenizer that a build used."""

import json
import re
from collections.abc import Mapping
from typing import Any

from dataprep_assets.instruct.templates.control_tokens import pad_token
from dataprep_assets.instruct.templates.mistral import mistral_template
from dataprep_assets.instruct.templates.source import JINJA_FILES, ChatModel, packaged_template
from dataprep_assets.tokens.tokenizer.configs import CONFIG
from dataprep_assets.tokens.tokenizer.definition import read_added_tokens
from dataprep_assets.tokens.tokenizer.translation import as_tokenizer_json

_STANDARD_ROLES = {f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")}


def tokenizer_files(model: ChatModel, *others: ChatModel) -> dict[str, bytes]:
    """Return the content of each file of the folder, by its relative path.

    `others` are the models of a dataset's other sets. The `template_args` that all of them share
    become the template's defaults.
    """
    definition = as_tokenizer_json(model.tokenizer)
    special = [token.content for token in read_added_tokens(definition) if token.special]
    if model.control:
        # transformers would add a named token that is not special, and that would change ids.
        roles = {role: token for role, token in model.tokens.items() if token in special}
        roles |= {"eos_token": model.control.stop, "pad_token": model.control.pad}
        defaults = {
            name: value
            for name, value in model.settings.template_args.items()
            if all((name, value) in other.settings.template_args.items() for other in others)
        }
        changed = {role: token for role, token in model.tokens.items() if roles.get(role) != token}
        changed |= dict.fromkeys(roles.keys() - model.tokens.keys(), "")
        sources = [
            _preamble(source, changed, defaults, model.tokens) + source if source else ""
            for source in (model.source, model.tool_source)
        ]
    else:
        pad = pad_token(special, [], [], "</s>")
        roles = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": pad}
        is_v7 = mistral_template(model.tokenizer).is_v7
        sources = [_assignment("is_v7", repr(is_v7)) + packaged_template("mistral"), ""]
    config: dict[str, Any] = {
        # With any other class, transformers may rebuild the tokenizer and split text differently.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
        **{role: token for role, token in roles.items() if role in _STANDARD_ROLES},
    }
    if extra := {role: token for role, token in roles.items() if role not in _STANDARD_ROLES}:
        config["extra_special_tokens"] = extra
    templates = zip(JINJA_FILES.values(), sources, strict=True)
    return {
        "tokenizer.json": definition,
        CONFIG: f"{json.dumps(config, ensure_ascii=False, indent=2, sort_keys=True)}\n".encode(),
        **{path: source.encode() for path, source in templates if source},
    }


def _preamble(
    source: str, changed: Mapping[str, str], defaults: Mapping[str, Any], tokens: Mapping[str, str]
) -> str:
    """Return the lines that give a template's variables the values that they had in the build."""
    values = {role: repr(token) for role, token in changed.items()}
    for name, value in defaults.items():
        # transformers always defines the tokens and `documents`, so those take no default.
        is_given = name in tokens or name == "documents"
        values[name] = repr(value) if is_given else f"{name} if {name} is defined else {value!r}"
    read = set(re.findall(r"[^\W\d]\w*", source))
    return "".join(_assignment(name, values[name]) for name in sorted(values.keys() & read))


def _assignment(name: str, expression: str) -> str:
    return f"{{% set {name} = {expression} %}}\n"
