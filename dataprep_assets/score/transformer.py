"""Scores texts with a sequence classifier, as transformers' text-classification pipeline does."""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from dataprep_assets.errors import RefusedError, explain
from dataprep_assets.report.wording import some_of
from dataprep_assets.score.model_files import download_classifier

_BATCH_TOKENS = {"cpu": 1024, "cuda": 1 << 15}
_MAX_PADDING = {"cpu": 1.05, "cuda": 1.25}
"""A batch's longest text may be this many times as long as its shortest."""
_READ_FIRST_TOKEN = ("bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta")
"""The kinds of model whose classifier reads only the first token of the last layer."""
_MAX_TOKENS, _CHARACTERS_PER_TOKEN = 8192, 12


class TransformerClassifier:
    def __init__(self, folder: str, label: str | None) -> None:
        """Load the model. This raises ValueError if it cannot give the label's score."""
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False
        )
        model, loading = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
        if missing := sorted(loading["missing_keys"]):
            raise ValueError(f"it is no trained classifier: it has no weights for {missing[0]}")
        if len(self._tokenizer) < model.get_input_embeddings().num_embeddings / 2:
            raise ValueError("its tokenizer's files are missing. Save the tokenizer in its folder")
        self._model, config = model.to(self.device).eval(), model.config
        self._column = _column_of(label, [config.id2label[n] for n in range(config.num_labels)])
        # RoBERTa numbers its positions from after the padding token's id.
        unused = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1
        positions = (getattr(config, "max_position_embeddings", None) or _MAX_TOKENS) - unused
        self._max_tokens = min(self._tokenizer.model_max_length, positions, _MAX_TOKENS)
        # A decoder finds a text's last token by the padding, and may have no token for that.
        pad = self._tokenizer.pad_token_id
        self._can_pad = pad is not None and pad == getattr(config, "pad_token_id", None)
        self._tokenizer.padding_side, self._lock = "right", threading.Lock()
        if config.model_type in _READ_FIRST_TOKEN:
            _skip_unread_tokens(self._model)

    def scores(self, texts: Sequence[str]) -> NDArray[np.float64]:
        scores = np.empty(len(texts))
        with self._lock, torch.inference_mode():
            encoded = list(map(self._encoded, texts))
            for places in self._batches([len(row["input_ids"]) for row in encoded]):
                rows = [encoded[at] for at in places]
                inputs = self._tokenizer.pad(rows, padding=self._can_pad, return_tensors="pt")
                logits = self._model(**inputs.to(self.device)).logits
                scores[places] = self._activated(logits)[:, self._column].cpu().numpy()
        return scores

    def _encoded(self, text: str) -> Any:
        """Return a text's first tokens. Only the start of a long text is tokenized, if it can."""
        start = text[: _CHARACTERS_PER_TOKEN * self._max_tokens]
        if start != text and self._tokenizer.truncation_side == "right":
            spare = self._tokenizer(start, truncation=True, max_length=self._max_tokens + 32)
            text = start if len(spare["input_ids"]) == self._max_tokens + 32 else text
        return self._tokenizer(text, truncation=True, max_length=self._max_tokens)

    def _batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Yield the places of texts of about one length."""
        kind, batch = self.device.type, list[int]()
        for at in np.argsort(lengths, kind="stable").tolist():
            fits = self._can_pad and (len(batch) + 1) * lengths[at] <= _BATCH_TOKENS[kind]
            if batch and not (fits and lengths[at] <= _MAX_PADDING[kind] * lengths[batch[0]]):
                yield batch
                batch = []
            batch.append(at)
        if batch:
            yield batch

    def _activated(self, logits: torch.Tensor) -> torch.Tensor:
        config = self._model.config
        if config.problem_type == "regression":
            return logits
        is_single = config.problem_type == "multi_label_classification" or config.num_labels == 1
        return logits.sigmoid() if is_single else logits.softmax(dim=-1)


def _skip_unread_tokens(model: Any) -> None:
    """Let the last layer, after its attention, work on the first token alone.

    That saves three quarters of the layer. The residual connections broadcast the one row.
    """
    layers = next(
        part for part in model.base_model.modules() if isinstance(part, torch.nn.ModuleList)
    )
    for name, module in layers[-1].named_modules():
        if isinstance(module, torch.nn.Linear) and not re.search("query|key|value|[qkv]_lin", name):
            module.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])


def _column_of(label: str | None, labels: list[str]) -> int:
    if label is None and len(labels) == 1:
        return 0
    if label not in labels:
        problem = f'it has no label "{label}"' if label else "it has several labels"
        raise ValueError(f"{problem}. Set label to one of {some_of(labels, 10)}")
    return labels.index(label)


@lru_cache(maxsize=2)
def load_classifier(
    setting: str, name: str, version: str, is_on_hub: bool, label: str | None
) -> TransformerClassifier:
    logging: Any = transformers.logging
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        return TransformerClassifier(
            download_classifier(name, version) if is_on_hub else name, label
        )
    except (ValueError, OSError, RuntimeError) as error:
        problem = explain(error).splitlines()[0].rstrip(".")
        raise RefusedError(f"{setting}: {name} cannot be used: {problem}.") from None
