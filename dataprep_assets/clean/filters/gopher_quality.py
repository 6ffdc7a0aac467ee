"""`gopher_quality` drops a document whose words and lines are unlike those of prose."""

from collections.abc import Mapping
from typing import ClassVar

from dataprep_assets.clean.filters.base import Columns, Filter, MeasuredBatch
from dataprep_assets.project.cleaning import AmountLimit, CountLimit, ShareLimit
from dataprep_assets.project.section import OneOrMore


class GopherQuality(Filter):
    name = "gopher_quality"
    position = 40
    uses_words = comes_with_words = True
    reasons: ClassVar = {
        "min_words": "gopher_short_doc",
        "max_words": "gopher_long_doc",
        "min_mean_word_length": "gopher_below_avg_threshold",
        "max_mean_word_length": "gopher_above_avg_threshold",
        "max_hash_ratio": "gopher_too_many_hashes",
        "max_ellipsis_ratio": "gopher_too_many_ellipsis",
        "max_bullet_line_ratio": "gopher_too_many_bullets",
        "max_ellipsis_line_ratio": "gopher_too_many_end_ellipsis",
        "min_alpha_word_ratio": "gopher_below_alpha_threshold",
        "min_stop_words": "gopher_enough_stop_words",
    }

    min_words: CountLimit = 50
    max_words: CountLimit = 100_000
    min_mean_word_length: AmountLimit = 3
    max_mean_word_length: AmountLimit = 10
    max_hash_ratio: AmountLimit = 0.1
    max_ellipsis_ratio: AmountLimit = 0.1
    max_bullet_line_ratio: ShareLimit = 0.9
    max_ellipsis_line_ratio: ShareLimit = 0.3
    min_alpha_word_ratio: ShareLimit = 0.8
    min_stop_words: CountLimit = 2
    stop_words: OneOrMore = ("the", "be", "to", "of", "and", "that", "have", "with")

    def measured_by(self) -> Mapping[str, object]:
        return {"stop_words": sorted(self.stop_words)}

    def measure(self, batch: MeasuredBatch) -> Columns:
        return {
            "words": batch.counts["words"],
            "mean_word_length": batch.ratio("word_characters", "words"),
            "hash_ratio": batch.ratio("hashes", "tokens"),
            "ellipsis_ratio": batch.ratio("ellipses", "tokens"),
            "bullet_line_ratio": batch.ratio("bullet_lines", "split_lines"),
            "ellipsis_line_ratio": batch.ratio("ellipsis_lines", "split_lines"),
            "alpha_word_ratio": batch.ratio("alpha_tokens", "tokens"),
            "stop_words": batch.counts["stop_words"],
        }
