"""Texts in several languages, and thresholds in the layout of FineWeb-2's files."""

import json
from pathlib import Path

import yaml

from dataprep_assets_tests.support.language_model import LANGUAGE_MODEL

_FILE = Path(__file__).parents[1] / "golden" / "cleaning" / "languages.jsonl"
GOLDEN = [json.loads(line) for line in _FILE.read_bytes().splitlines()]
PROSE = {row["language"]: row["text"] for row in GOLDEN if "words" in row}
GERMAN, FRENCH, CHINESE = PROSE["deu_Latn"], PROSE["fra_Latn"], PROSE["cmn_Hani"]


def thresholds(stopwords=("der", "die", "das", "den"), **changes):
    """Made-up values, under which the golden prose passes."""
    values = {
        "language_score": 0.5,
        "dup_line_frac": 0.3,
        "top_n_grams": [[2, 0.3], [3, 0.3], [4, 0.3]],
        "dup_n_grams": [[5, 0.2], [6, 0.2], [7, 0.2], [8, 0.2], [9, 0.2], [10, 0.2]],
        "line_punct_thr": 0,
        "new_line_ratio": 0.15,
        "min_avg_word_length": 0,
        "max_avg_word_length": 15,
        "max_non_alpha_words_ratio": 0.7,
        "stopwords": list(stopwords),
    }
    return yaml.safe_dump(values | changes).encode()


def keep(project, codes, **steps):
    """FineWeb's recipe for some languages, with the thresholds in the project's configs/."""
    language = {"keep": codes, "model": LANGUAGE_MODEL, "thresholds": "configs"}
    language |= steps.pop("language", {})
    clean = {"recipe": "fineweb", "language": language, **steps}
    project.configure({"clean": clean}, {"format": "documents"})
