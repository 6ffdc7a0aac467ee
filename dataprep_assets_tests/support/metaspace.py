"""Mistral's first SentencePiece model as a tokenizer.json, in the layouts that such files have."""

from functools import cache
from importlib.resources import files

from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

MARK = "\u2581"
_REPLACE = normalizers.Replace(" ", MARK)
LAYOUTS = {
    "llama 2": (normalizers.Sequence([normalizers.Prepend(MARK), _REPLACE]), None),
    "metaspace first": (None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
    "metaspace split": (None, pre_tokenizers.Metaspace(prepend_scheme="always", split=True)),
    "metaspace never": (None, pre_tokenizers.Metaspace(prepend_scheme="never", split=False)),
    "gemma": (_REPLACE, pre_tokenizers.Split(" ", "merged_with_previous")),
}


@cache
def _vocabulary_and_merges():
    file = files("mistral_common") / "data" / "tokenizer.model.v1"
    model = SentencePieceProcessor(model_file=str(file))
    vocabulary = {model.id_to_piece(n): n for n in range(model.get_piece_size())}
    merges = [
        (piece[:cut], piece[cut:])
        for piece in sorted(vocabulary, key=lambda one: -model.get_score(vocabulary[one]))
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    return vocabulary, merges


def metaspace_tokenizer(layout, *added):
    """Return the tokenizer. Gemma's layout also gets the oddities of Gemma's vocabulary."""
    vocabulary, merges = _vocabulary_and_merges()
    if layout == "gemma":
        vocabulary = {("\t" if p == "<0x09>" else p): n for p, n in vocabulary.items()}
        more = ["\n", "\n\n", "\n\n\n", f">{MARK}</"]
        vocabulary |= {piece: n for n, piece in enumerate(more, len(vocabulary))}
        merges = [("\n", "\n"), ("\n\n", "\n"), *merges, (">", f"{MARK}</")]
        added = [*added, *(AddedToken(one, normalized=False) for one in ("\n\n", MARK * 2, "<b>"))]
    model = models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = LAYOUTS[layout]
    tokenizer.decoder = decoders.Sequence([decoders.Replace(MARK, " "), decoders.ByteFallback()])
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.add_tokens(list(added))
    tokenizer.encode_special_tokens = True
    return tokenizer
