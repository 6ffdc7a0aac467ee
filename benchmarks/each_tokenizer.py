"""The main job with each common tokenizer, beside datatrove with the same one.

Usage: python benchmarks/each_tokenizer.py CORPUS     (a folder from benchmarks/make-bench-corpus)
"""

import shutil
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from main_job import TOKENIZER, datatrove, ours
from measure import WORK, median

from dataprep_assets.tokens.tokenizer.sources import BUILT_IN

RUNS = 3
ON_THE_HUB = {
    "NeoX": (TOKENIZER, "<|endoftext|>"),
    "GPT-2": ("openai-community/gpt2", "<|endoftext|>"),
    "SmolLM2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "<|im_end|>"),
    "RoBERTa": ("FacebookAI/roberta-base", "</s>"),
    "T5": ("google-t5/t5-small", "</s>"),
    "XLM-R": ("FacebookAI/xlm-roberta-base", "</s>"),
    "BERT, uncased": ("google-bert/bert-base-uncased", "[SEP]"),
    "BERT, cased": ("google-bert/bert-base-cased", "[SEP]"),
    "BERT, multilingual": ("google-bert/bert-base-multilingual-cased", "[SEP]"),
}


def as_tokenizer_json(name: str) -> str:
    """datatrove reads only a tokenizer.json, so transformers converts Mistral's files to that."""
    from transformers import AutoTokenizer, LlamaTokenizer
    from transformers.integrations.mistral import convert_tekken_tokenizer

    folder, source = WORK / name, str(files("mistral_common") / "data" / BUILT_IN[name])
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if name == "mistral-tekken":
        convert_tekken_tokenizer(source).save_pretrained(folder)
    else:
        shutil.copy(source, folder / "tokenizer.model")
        LlamaTokenizer.from_pretrained(folder, add_bos_token=True).save_pretrained(folder)
    AutoTokenizer.from_pretrained(folder)
    return str(folder / "tokenizer.json")


def main(corpus: Path) -> None:
    metaspace = as_tokenizer_json("mistral-v3")
    cases = {
        label: (name, hf_hub_download(name, "tokenizer.json"), eos)
        for label, (name, eos) in ON_THE_HUB.items()
    } | {
        "Tekken": ("mistral-tekken", as_tokenizer_json("mistral-tekken"), "</s>"),
        "Mistral v3": ("mistral-v3", metaspace, "</s>"),
        "Mistral v3 as tokenizer.json": (metaspace, metaspace, "</s>"),
    }
    for label, (name, file, eos) in cases.items():
        # The peer runs between our runs, so that a drift in the machine's speed touches both alike.
        runs = [ours(corpus, tokenizer=setting(name, eos))]
        peer = datatrove(corpus, file, eos=eos)[0].seconds
        runs += [ours(corpus, tokenizer=setting(name, eos)) for _ in range(RUNS - 1)]
        mine = median([run for run, _ in runs]).seconds
        print(
            f"{label}: {runs[0][1] / 1e6:.1f}M tokens in {mine:.1f} s; "
            f"datatrove {peer:.1f} s: {peer / mine:.1f}×",
            flush=True,
        )


def setting(name: str, eos: str) -> Any:
    """BERT's files name no end-of-text token, so its setting has to."""
    return {"name": name, "eos_token": eos} if eos == "[SEP]" else name


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
