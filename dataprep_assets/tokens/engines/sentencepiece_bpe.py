"""A SentencePiece BPE model, such as Llama's or Mistral's, as a fastokens engine.

SentencePiece merges the neighbours that make the piece with the best score, so its scores give a
list of merges.
"""

from collections import Counter
from typing import Any

from sentencepiece import sentencepiece_model_pb2

from dataprep_assets.tokens.engines.character_bpe import MARK, character_engine, unless_spelled
from dataprep_assets.tokens.engines.libraries import Encode


def sentencepiece_engine(definition: bytes, reference: Encode) -> Encode:
    """Return a fastokens encoder, or raise ValueError if the model cannot be expressed exactly."""
    model = sentencepiece_model_pb2.ModelProto.FromString(definition)
    kinds = sentencepiece_model_pb2.ModelProto.SentencePiece
    pieces = [(one.piece, one.type, one.score) for one in model.pieces]
    scores = {piece: score for piece, kind, score in pieces if kind == kinds.NORMAL}
    if not _is_plain_bpe(model, scores) or any(kind == kinds.UNUSED for _, kind, _ in pieces):
        raise ValueError("the model is not plain BPE over words")
    # Runs of spaces share one score, and then the leftmost run grows first: the longer piece wins.
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(scores, key=lambda piece: (-scores[piece], -len(piece)))
        for cut in range(len(piece) - 1, 0, -1)
        if piece[:cut] in scores and piece[cut:] in scores
    ]
    ids = {piece: index for index, (piece, _, _) in enumerate(pieces)}
    engine = character_engine(ids, [piece for piece in scores if len(piece) == 1], merges)
    prefix = " " if model.normalizer_spec.add_dummy_prefix else ""
    # SentencePiece matches these pieces before any merge.
    user_pieces = [piece for piece, kind, _ in pieces if kind == kinds.USER_DEFINED]
    return unless_spelled(
        user_pieces, lambda text: prefix + text.replace(MARK, " "), engine, reference
    )


def _is_plain_bpe(model: Any, scores: dict[str, float]) -> bool:
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    merged = {piece: score for piece, score in scores.items() if len(piece) > 1}
    shared = Counter(merged.values())
    return bool(
        trainer.model_type == trainer.BPE
        and trainer.byte_fallback
        and not trainer.treat_whitespace_as_suffix
        and normalizer.escape_whitespaces
        and not normalizer.precompiled_charsmap
        and not normalizer.remove_extra_whitespaces
        and all(character in scores for character in set("".join(scores)))
        and not any(shared[score] > 1 and piece.strip(MARK) for piece, score in merged.items())
    )
