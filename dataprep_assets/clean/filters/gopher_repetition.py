"""`gopher_repetition` drops a document that repeats its paragraphs, lines or n-grams."""

from dataprep_assets.clean.filters.base import Columns, Filter, MeasuredBatch
from dataprep_assets.project.cleaning import AmountLimit, ShareLimit

_RATIOS = {
    "dup_para_frac": ("repeated_paragraphs", "paragraphs"),
    "dup_para_char_frac": ("repeated_paragraph_characters", "measured_characters"),
    "dup_line_frac": ("repeated_lines", "lines"),
    "dup_line_char_frac": ("repeated_line_characters", "measured_characters"),
    **{f"top_{n}_gram": (f"top_{n}_gram_characters", "measured_characters") for n in range(2, 5)},
    **{
        f"duplicated_{n}_n_grams": (f"repeated_{n}_gram_characters", "measured_characters")
        for n in range(5, 11)
    },
}


class GopherRepetition(Filter):
    name = "gopher_repetition"
    position = 30
    uses_words = comes_with_words = True

    max_dup_para_frac: ShareLimit = 0.3
    max_dup_para_char_frac: ShareLimit = 0.2
    max_dup_line_frac: ShareLimit = 0.3
    max_dup_line_char_frac: ShareLimit = 0.2
    # Occurrences of an n-gram may overlap, so these shares can be above 1.
    max_top_2_gram: AmountLimit = 0.2
    max_top_3_gram: AmountLimit = 0.18
    max_top_4_gram: AmountLimit = 0.16
    max_duplicated_5_n_grams: ShareLimit = 0.15
    max_duplicated_6_n_grams: ShareLimit = 0.14
    max_duplicated_7_n_grams: ShareLimit = 0.13
    max_duplicated_8_n_grams: ShareLimit = 0.12
    max_duplicated_9_n_grams: ShareLimit = 0.11
    max_duplicated_10_n_grams: ShareLimit = 0.1

    def measure(self, batch: MeasuredBatch) -> Columns:
        return {signal: batch.ratio(*counts) for signal, counts in _RATIOS.items()}
