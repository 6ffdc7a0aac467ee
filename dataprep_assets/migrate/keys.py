"""Computes the cache keys under which versions 0.1 and 0.2 stored what is worth keeping.

Each arrangement of settings gets `take`, which returns the setting of a name and uses it up.
"""

from collections.abc import Callable
from typing import Any

from dataprep_assets.engine.cache.keys import NamedValues, format_values
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile

Take = Callable[[str], Any]


def _text(take: Take) -> dict[str, Any]:
    return {"choices": take("text"), "separator": take("separator")}


def _tokens(take: Take) -> str:
    words = map(take, ["tokenizer", "bos_token", "eos_token"])
    return fingerprint(*words, take("engine") == "auto", _text(take))


def _entropy_model(take: Take) -> str:
    seed, text = take("seed"), _text(take)
    trained = fingerprint(*map(take, ["dim", "layers", "steps"]), seed, text)[:16]
    rule = list(map(take, ["threshold", "monotonicity", "threshold_add", "max_patch_length"]))
    patches = map(take, ["patch_size", "patch_lengths"])
    return fingerprint(take("model") or trained, rule, *patches, seed, text)


_ARRANGEMENTS: dict[str, Callable[[Take], str]] = {
    "tokens": _tokens,
    "entropy_model": _entropy_model,
    "entropies": lambda take: fingerprint("entropies", take("model"), _text(take), take("patches")),
    "index": lambda take: "index",
}


def old_digest(kind: str, settings: NamedValues) -> str:
    rest = dict(settings)
    arranged = _ARRANGEMENTS[kind](rest.pop)
    rest = {name: value for name, value in rest.items() if value is not None}
    return fingerprint(arranged, rest) if rest else arranged


def old_file_key(digest: str, file: InputFile, content_hash: str, uses_file_name: bool) -> str:
    read_as = format_values(file.format)
    return fingerprint(1, digest, (read_as, file.key) if uses_file_name else read_as, content_hash)


def old_model_key(digest: str, asset: str) -> str:
    return fingerprint(1, asset, digest, [])


def corrected_key(key: str) -> str:
    """Return the key under which version 0.2 stored a result in place of a wrong one of 0.1."""
    return fingerprint(key, "corrected")
