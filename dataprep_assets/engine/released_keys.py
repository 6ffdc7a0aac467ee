"""Hashes settings in the arrangements of the first release, so that its caches stay valid.

Never edit this file. A new kind needs no entry, and `settings_digest` hashes a new setting of an
old kind by its name. Each function gets `take`, which returns the setting of a name.
"""

from collections.abc import Callable
from typing import Any

from dataprep_assets.storage.fingerprint import fingerprint

Take = Callable[[str], Any]


def _text(take: Take) -> dict[str, Any]:
    return {"choices": take("text"), "separator": take("separator")}


def _tokens(take: Take) -> str:
    words = map(take, ["tokenizer", "bos_token", "eos_token"])
    return fingerprint(*words, take("engine") == "auto", _text(take))


def _mixture(take: Take) -> str:
    defaults = {"sources": None, "keep": None, "max_epochs": 1, "validation": 0, "dedup": "none"}
    given = {name: value for name, usual in defaults.items() if (value := take(name)) != usual}
    seed = take("seed")
    return fingerprint(given, take("corpora"), seed if take("_uses_seed") else None)


def _evaluations(take: Take) -> str:
    return fingerprint(
        [
            (one["text"], one["words"], one["min_words"], list(one["files"].items()))
            for one in take("decontaminate")
        ]
    )


def _entropy_model(take: Take) -> str:
    seed, text = take("seed"), _text(take)
    trained = fingerprint(*map(take, ["dim", "layers", "steps"]), seed, text)[:16]
    rule = list(map(take, ["threshold", "monotonicity", "threshold_add", "max_patch_length"]))
    patches = map(take, ["patch_size", "patch_lengths"])
    return fingerprint(take("model") or trained, rule, *patches, seed, text)


def _train_plan(take: Take) -> str:
    hardware, hashes = [take("gpus"), take("tokens_per_second")], take("files")
    files = [(key, hashes[key]) for key in take("_file_order")]
    return fingerprint(take("train_yaml"), take("model"), hardware, take("tokenizer"), files)


RELEASED: dict[str, Callable[[Take], str]] = {
    "tokens": _tokens,
    "token_estimate": lambda take: fingerprint("token_estimate", _tokens(take)),
    "evaluations": _evaluations,
    "leaks": lambda take: fingerprint("leaks", take("evaluations"), _text(take)),
    "mixture": _mixture,
    "entropy_model": _entropy_model,
    "entropies": lambda take: fingerprint("entropies", take("model"), _text(take), take("patches")),
    "train_plan": _train_plan,
}
