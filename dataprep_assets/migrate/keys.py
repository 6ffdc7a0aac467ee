"""Computes the cache keys under which versions 0.1 and 0.2 stored what is worth keeping.

Each kind hashed some settings in a fixed order. Its function here removes those with `pop`, and
any settings that remain are hashed by name.
"""

from collections.abc import Callable
from typing import Any

from dataprep_assets.engine.cache.keys import NamedValues, format_values
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile

PopSetting = Callable[[str], Any]


def _text(pop: PopSetting) -> dict[str, Any]:
    return {"choices": pop("text"), "separator": pop("separator")}


def _tokens(pop: PopSetting) -> str:
    words = map(pop, ["tokenizer", "bos_token", "eos_token"])
    return fingerprint(*words, pop("engine") == "auto", _text(pop))


def _entropy_model(pop: PopSetting) -> str:
    seed, text = pop("seed"), _text(pop)
    trained = fingerprint(*map(pop, ["dim", "layers", "steps"]), seed, text)[:16]
    rule = list(map(pop, ["threshold", "monotonicity", "threshold_add", "max_patch_length"]))
    patches = map(pop, ["patch_size", "patch_lengths"])
    return fingerprint(pop("model") or trained, rule, *patches, seed, text)


_DIGESTS: dict[str, Callable[[PopSetting], str]] = {
    "tokens": _tokens,
    "entropy_model": _entropy_model,
    "entropies": lambda pop: fingerprint("entropies", pop("model"), _text(pop), pop("patches")),
    "index": lambda pop: "index",
}


def old_digest(kind: str, settings: NamedValues) -> str:
    rest = dict(settings)
    digest = _DIGESTS[kind](rest.pop)
    rest = {name: value for name, value in rest.items() if value is not None}
    return fingerprint(digest, rest) if rest else digest


def old_file_key(digest: str, file: InputFile, content_hash: str, uses_file_name: bool) -> str:
    read_as = format_values(file.format)
    return fingerprint(1, digest, (read_as, file.key) if uses_file_name else read_as, content_hash)


def old_model_key(digest: str, asset: str) -> str:
    return fingerprint(1, asset, digest, [])


def corrected_key(key: str) -> str:
    """Return the key under which version 0.2 stored a result in place of a wrong one of 0.1."""
    return fingerprint(key, "corrected")
