"""Reads checkpoints in three layouts, and writes BLT's own. Only tensors are ever loaded."""

import io
import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
import xxhash
from torch import Tensor

from dataprep_assets.entropy.checkpoint_files import PARAMS, STATE, CheckpointFiles
from dataprep_assets.entropy.model import weight_shapes
from dataprep_assets.entropy.shape import CHUNK, VOCABULARY, Shape, feed_forward_width
from dataprep_assets.errors import SettingsError, explain
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import DATA_VERSION

_BITS_PER_BYTE_KEY = "dataprep_held_out_bits_per_byte"
_FROM_TRANSFORMERS = {
    "embed_tokens": "tok_embeddings",
    "lm_head": "output",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    **{f"self_attn.{name}_proj": f"attention.w{name}" for name in "qkvo"},
    "mlp.gate_proj": "feed_forward.w1",
    "mlp.up_proj": "feed_forward.w3",
    "mlp.down_proj": "feed_forward.w2",
}


@dataclass(frozen=True)
class Checkpoint:
    shape: Shape
    weights: Mapping[str, Tensor]

    def digest(self) -> str:
        """Return a hash of the model that does not depend on the checkpoint's layout."""
        arrays = {
            name: tensor.float().contiguous().numpy() for name, tensor in self.weights.items()
        }
        hashes = {name: xxhash.xxh3_128_hexdigest(array.data) for name, array in arrays.items()}
        return fingerprint(self.shape, hashes)


def load_checkpoint(files: CheckpointFiles) -> Checkpoint:
    try:
        shape = _parse_shape(json.loads(files.config.read()))
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise SettingsError(f"{files.config.shown()} is no entropy model's: {problem}.") from None
    tensors = {
        name: tensor for file in files.weights for name, tensor in _load_tensors(file).items()
    }
    if patcher := {n.partition("patcher.")[2]: t for n, t in tensors.items() if "patcher." in n}:
        tensors = patcher
    for theirs, ours in _FROM_TRANSFORMERS.items():
        tensors = {name.replace(theirs, ours): tensor for name, tensor in tensors.items()}
    wanted = weight_shapes(shape)
    problems = []
    for name, size in wanted.items():
        if name not in tensors:
            problems.append(f"{name} is missing")
        elif tensors[name].shape != size:
            problems.append(f"{name} is {list(tensors[name].shape)}, not {list(size)}")
    problems += [
        f"{n} is unexpected"
        for n in tensors
        if n.startswith("layers.") and n.endswith(("weight", "bias")) and n not in wanted
    ]
    problems += [
        f"{n} is not finite" for n in wanted if n in tensors and not tensors[n].isfinite().all()
    ]
    if problems:
        more = f", and {len(problems) - 5} more" if len(problems) > 5 else ""
        raise SettingsError(f"{files.weights[0].shown()}: {'; '.join(problems[:5])}{more}.")
    return Checkpoint(shape, {name: tensors[name].detach() for name in wanted})


def _load_tensors(file: Location) -> dict[str, Tensor]:
    data = file.read()
    try:
        if file.name.endswith(".safetensors"):
            return safetensors.torch.load(data)
        state = torch.load(io.BytesIO(data), "cpu", weights_only=True)
        return {
            n: tensor
            for n, tensor in state.get("model", state).items()
            if isinstance(tensor, Tensor)
        }
    except pickle.UnpicklingError:
        raise SettingsError(f"{file.shown()} holds more than weights, and is not loaded.") from None
    except Exception as error:  # Both libraries raise many kinds for a damaged file.
        raise SettingsError(f"{file.shown()} is damaged ({explain(error)[:120]}).") from None


def _parse_shape(config: dict[str, Any]) -> Shape:
    """Read a model's sizes from a BLT training, BLT hub or transformers configuration."""
    if "entropy_model" in config:
        # BLT's loader reads only these keys, and forces its defaults for the rest.
        read = ("dim", "n_layers", "n_heads", "ffn_dim_multiplier", "vocab_size")
        given = {key: value for key, value in config["entropy_model"].items() if key in read}
        given["sliding_window"] = Shape.window
    elif "args" in config:
        given = config["args"]
    else:
        theirs = config.get("patcher_config", config)
        given = {
            "dim": theirs["hidden_size"],
            "n_layers": theirs["num_hidden_layers"],
            "n_heads": theirs["num_attention_heads"],
            "n_kv_heads": theirs.get("num_key_value_heads"),
            "head_dim": theirs.get("head_dim"),
            "hidden": theirs["intermediate_size"],
            "sliding_window": theirs.get("sliding_window", Shape.window),
            "rope_theta": (theirs.get("rope_parameters") or theirs).get("rope_theta"),
            "norm_eps": theirs.get("rms_norm_eps"),
            "vocab_size": theirs.get("vocab_size", VOCABULARY),
        }
    if given.get("vocab_size", VOCABULARY) != VOCABULARY:
        raise ValueError(f"its vocabulary is not of {VOCABULARY} tokens")
    dim, heads = given["dim"], given["n_heads"]
    multiplier, multiple = given.get("ffn_dim_multiplier"), given.get("multiple_of") or 256
    return Shape(
        dim=dim,
        layers=given["n_layers"],
        heads=heads,
        kv_heads=given.get("n_kv_heads") or heads,
        head_dim=given.get("head_dim") or dim // heads,
        hidden=given.get("hidden") or feed_forward_width(dim, multiplier, multiple),
        window=min(given.get("sliding_window") or CHUNK, CHUNK),
        rope_theta=float(given.get("rope_theta") or Shape.rope_theta),
        norm_eps=given.get("norm_eps") or Shape.norm_eps,
    )


def save_checkpoint(checkpoint: Checkpoint, folder: Location, bits_per_byte: float) -> None:
    """Save in BLT's training layout. params.json goes last, so a folder that has it is whole."""
    with (folder / STATE).create() as stream:
        torch.save({"model": dict(checkpoint.weights)}, stream)
    shape = checkpoint.shape
    settings = {
        "dim": shape.dim,
        "n_layers": shape.layers,
        "n_heads": shape.heads,
        "max_seqlen": CHUNK,
        "ffn_dim_multiplier": 1.0,
        "vocab_size": VOCABULARY,
        "sliding_window": shape.window,
    }
    ours = {"dataprep_format_version": DATA_VERSION, _BITS_PER_BYTE_KEY: bits_per_byte}
    (folder / PARAMS).write(json.dumps({"entropy_model": settings} | ours, indent=2).encode())


def saved_bits_per_byte(folder: Location) -> float | None:
    """Return the loss saved after training, as a later held-out sample may hold trained text."""
    bits: float | None = json.loads((folder / PARAMS).read()).get(_BITS_PER_BYTE_KEY)
    return bits
