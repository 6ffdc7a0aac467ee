"""Reads the config files in a tokenizer's folder, with the same precedence as transformers."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dataprep_assets.tokens.tokenizer.definition import added_token

CONFIG, MAP, ADDED = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
ROLES = ("bos_token", "eos_token", "pad_token")


@dataclass(frozen=True)
class Configs:
    config: dict[str, Any]
    special_tokens_map: dict[str, Any]
    added_tokens: dict[str, int]

    @property
    def lists_tokens(self) -> bool:
        """Return whether the config lists the added tokens, and so overrules the other files."""
        return "added_tokens_decoder" in self.config

    @property
    def merged(self) -> dict[str, Any]:
        if self.lists_tokens:
            return self.special_tokens_map | self.config
        return self.config | self.special_tokens_map

    @property
    def named(self) -> dict[str, str]:
        """Return the spelling of each control token that a file names, by its role."""
        return named_in(self.merged)

    def disagreement(self, role: str) -> str | None:
        """Describe how the two files that name control tokens differ on a role, if they do."""
        first, second = named_in(self.config), named_in(self.special_tokens_map)
        if role not in first or role not in second or first[role] == second[role]:
            return None
        return (
            f'{CONFIG} and {MAP} disagree on {role} ("{first[role]}" and "{second[role]}"). '
            f'"{self.named[role]}" is used, as in transformers'
        )

    def listed_tokens(self) -> list[dict[str, Any]]:
        """Return the added tokens that transformers reads, as a tokenizer.json lists them."""
        if self.lists_tokens:
            listed = self.config["added_tokens_decoder"].items()
            tokens = [added_token(int(index), token) for index, token in listed]
        else:
            special = self._special_spellings()
            tokens = [
                added_token(index, {"content": content, "special": content in special})
                for content, index in self.added_tokens.items()
            ]
        return sorted(tokens, key=lambda token: token["id"])

    def _special_spellings(self) -> set[str]:
        merged = self.merged
        roles = (*ROLES, "unk_token", "sep_token", "cls_token", "mask_token")
        tokens = [merged[role] for role in roles if role in merged]
        for key in ("additional_special_tokens", "extra_special_tokens"):
            more = merged.get(key, [])
            tokens += more.values() if isinstance(more, dict) else more
        return set(map(_spelling, tokens))


def read_configs(files: Mapping[str, bytes]) -> Configs:
    def read(name: str) -> dict[str, Any]:
        try:
            values = json.loads(files.get(name, b"{}")).items()
        except (ValueError, AttributeError):
            raise ValueError(f"its {name} is no JSON object") from None
        return {key: value for key, value in values if value is not None}

    return Configs(read(CONFIG), read(MAP), read(ADDED))


def named_in(values: Mapping[str, Any]) -> dict[str, str]:
    return {role: _spelling(values[role]) for role in ROLES if role in values}


def _spelling(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else str(token["content"])
