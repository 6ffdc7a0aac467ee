"""FineWeb-2's filters in datatrove, on one core. It runs in its own venv.

Usage: python datatrove_languages.py CONFIGS LANGUAGE TEXTS_JSON
It prints the CPU seconds and each text's reason as JSON. Loading the word splitter is not timed.
"""

import json
import sys
import time
from pathlib import Path

import yaml
from datatrove.data import Document
from datatrove.pipeline.filters import (
    FineWebQualityFilter,
    GopherQualityFilter,
    GopherRepetitionFilter,
)


def filters_of(config, language):
    return [
        GopherRepetitionFilter(
            dup_line_frac=config["dup_line_frac"],
            dup_para_frac=0,
            dup_line_char_frac=0,
            dup_para_char_frac=0,
            top_n_grams=config["top_n_grams"],
            dup_n_grams=config["dup_n_grams"],
            language=language,
        ),
        FineWebQualityFilter(
            line_punct_thr=config["line_punct_thr"],
            short_line_thr=999,
            char_duplicates_ratio=0.1,
            new_line_ratio=config["new_line_ratio"],
            language=language,
        ),
        GopherQualityFilter(
            min_avg_word_length=config["min_avg_word_length"],
            max_avg_word_length=config["max_avg_word_length"],
            max_non_alpha_words_ratio=config["max_non_alpha_words_ratio"],
            stop_words=config["stopwords"],
            language=language,
        ),
    ]


def reason_of(text, filters):
    results = (step.filter(Document(text, "")) for step in filters)
    return next((result[1] for result in results if result is not True), "")


def main(configs, language, texts_file):
    filters = filters_of(yaml.safe_load(Path(configs, f"{language}.yml").read_text()), language)
    texts = json.loads(Path(texts_file).read_text())
    reason_of("A first text loads the splitter.", filters)
    started = time.process_time()
    reasons = [reason_of(text, filters) for text in texts]
    print(json.dumps({"seconds": time.process_time() - started, "reasons": reasons}))


if __name__ == "__main__":
    main(*sys.argv[1:])
