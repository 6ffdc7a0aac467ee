"""Applies a tokenizer's configs to its definition, and describes where the files disagree."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from dataprep_assets.tokens.tokenizer.configs import ADDED, CONFIG, Configs
from dataprep_assets.tokens.tokenizer.conversion import convert
from dataprep_assets.tokens.tokenizer.definition import (
    Definition,
    added_tokens,
    adds_prefix_space,
    load,
    same_ids,
    serialize,
    with_prefix_space,
)

# These classes add a BOS by default in transformers 4, and no longer in transformers 5.
_BOS_CLASSES = ("LlamaTokenizer", "CodeLlamaTokenizer", "GemmaTokenizer")


def with_listed_tokens(definition: Definition, configs: Configs) -> Definition:
    """Return the definition with the added tokens that the configs list, as transformers does."""
    tokens = {token["content"]: token for token in added_tokens(definition)}
    taken = {token["id"] for token in tokens.values()}
    new = []
    for listed in configs.listed_tokens():
        if existing := tokens.get(listed["content"]):
            # A special token is never matched in a text, so its flags make no difference.
            if configs.lists_tokens and not existing["special"]:
                tokens[existing["content"]] = existing | listed | {"id": existing["id"]}
        elif configs.lists_tokens or listed["id"] not in taken:
            new.append(listed)
    if new:
        # The library gives a new token the next free id, whichever id is listed.
        loaded = load(serialize(definition | {"added_tokens": [*tokens.values(), *new]}))
        new = [token | {"id": loaded.token_to_id(token["content"])} for token in new]
    return definition | {"added_tokens": [*tokens.values(), *new]} if tokens or new else definition


def misplaced_tokens(configs: Configs, id_of: Callable[[str], int | None]) -> list[str]:
    """Return a note on each file that lists a token with a different id from the tokenizer's."""
    decoder = configs.config.get("added_tokens_decoder", {})
    in_config = {token["content"]: int(index) for index, token in decoder.items()}
    notes = []
    for name, listed in ((CONFIG, in_config), (ADDED, configs.added_tokens)):
        if token := next(
            (spelling for spelling in listed if id_of(spelling) != listed[spelling]), None
        ):
            used = "no such token" if id_of(token) is None else id_of(token)
            notes.append(
                f'its files disagree: {name} gives "{token}" the id {listed[token]}, '
                f"but the tokenizer has {used}"
            )
    return notes


def with_configured_prefix(
    definition: Definition, configs: Configs, files: Mapping[str, bytes]
) -> tuple[Definition, list[str]]:
    """Return the definition with the config's `add_prefix_space`, if transformers obeys that."""
    wanted = configs.config.get("add_prefix_space")
    if wanted is None or bool(wanted) == adds_prefix_space(definition):
        return definition, []
    note = f"{CONFIG} and tokenizer.json disagree on add_prefix_space. "
    changed = with_prefix_space(definition, bool(wanted))
    if adds_prefix_space(changed) == bool(wanted):
        with suppress(Exception):  # If transformers cannot load the files, tokenizer.json decides.
            converted = convert(files)
            if same_ids(converted.definition, changed, converted.named.values()):
                return changed, [f"{note}{CONFIG} is followed, as in transformers"]
    return definition, [f"{note}tokenizer.json is followed"]


def choose_bos(
    in_template: int | None, named: int | None, configs: Configs
) -> tuple[int | None, list[str]]:
    """Return the BOS and notes, given the template's BOS and the id of the configs' `bos_token`."""
    wanted = configs.config.get("add_bos_token")
    if in_template is not None:
        if wanted is False or (wanted and named not in (None, in_template)):
            setting = "bos_token" if wanted else "add_bos_token"
            return in_template, [
                f"{CONFIG} and tokenizer.json disagree on {setting}. Each document starts with "
                "the BOS of tokenizer.json's post_processor, as in transformers 5"
            ]
        return in_template, []
    if wanted:
        if named is None:
            return None, [f"{CONFIG} sets add_bos_token, but names no bos_token that it has"]
        return named, []
    kind = str(configs.config.get("tokenizer_class")).removesuffix("Fast")
    if wanted is None and kind in _BOS_CLASSES:
        return None, [
            f"no BOS is added, though {kind} added one before transformers 5. "
            f"Set add_bos_token in {CONFIG} to say what the model expects"
        ]
    return None, []
