"""Fits a tokenizer to a chat template: adds control tokens, and chooses the stop and pad tokens."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import xxhash

from dataprep_assets.project.instruct import TemplateSettings
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.tokenizer.definition import (
    AddedToken,
    read_added_tokens,
    with_special_tokens,
)
from dataprep_assets.tokens.tokenizer.resolve import shown_control_tokens
from dataprep_assets.tokens.tokenizer.spec import Tokenizer, Vocabulary

_VERSION = 2
"""Raise this when the same template and tokenizer get another result, which is stored."""
_LIKE_A_CONTROL_TOKEN = re.compile(r"<.*[|\uff5c].*>|<\w+_of_\w+>|\[/?[A-Z_]+\]")
"""Tags such as <think> and <tool_call> do not match. They work as plain text."""
_LIKE_A_PAD = re.compile(r"(?<![a-z])pad(ding)?(?![a-z])", re.IGNORECASE)
_MEDIA = re.compile("image|video|vision|audio", re.IGNORECASE)
_SPARE_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "<unk>", "[UNK]")


@dataclass(frozen=True)
class ControlTokens:
    vocabulary: Vocabulary
    """The fitted tokenizer's vocabulary, whose `eos` is the stop token."""
    shown: str
    named: dict[str, str]
    """The tokens that a template can name. Its `eos_token` stays the model's own."""
    stop: str
    pad: str
    added: list[str]
    """The tokens that the tokenizer lacked."""
    call_stop: tuple[str, int | None] | None
    """The marker that ends a turn of calls and its id, if it is not the stop token."""

    def applied_to(self, tokenizer: Tokenizer) -> Tokenizer:
        file = tokenizer.file.parent / f"{self.vocabulary.fingerprint}.{self.vocabulary.kind}"
        return replace(tokenizer, vocabulary=self.vocabulary, file=file, control_tokens=self.shown)


def control_tokens(
    name: str,
    tokenizer: Tokenizer,
    sources: Sequence[str],
    settings: TemplateSettings,
    named: Mapping[str, str],
    is_built_in: bool,
) -> ControlTokens:
    """Fit a tokenizer to its templates once, and store the result beside the tokenizer.

    Raise SettingsError if a template cannot be used, or if it ends no answer with a token.
    """
    variables = settings.model_dump(mode="json", include={"template_args", "date"})
    key = fingerprint(_VERSION, vars(tokenizer.vocabulary), sources, named, variables, is_built_in)
    memo = tokenizer.file.parent / f"{key}.json"
    with suppress(FileNotFoundError):
        if (known := stored.load(memo, ControlTokens)).applied_to(tokenizer).file.stat():
            return known
    fitted, definition = _fitted(name, tokenizer, sources, settings, named, is_built_in)
    if not (file := fitted.applied_to(tokenizer).file).stat():
        file.write(definition)
    stored.save(memo, fitted)
    return fitted


def _fitted(
    name: str,
    tokenizer: Tokenizer,
    sources: Sequence[str],
    settings: TemplateSettings,
    named: Mapping[str, str],
    is_built_in: bool,
) -> tuple[ControlTokens, bytes]:
    from dataprep_assets.instruct.templates.jinja.renderer import Renderer

    definition, original = tokenizer.definition(), tokenizer.vocabulary
    tokens = read_added_tokens(definition)
    spellings = {token.id: token.content for token in tokens}
    roles = {"bos_token": original.bos, "eos_token": original.eos, "pad_token": original.pad}
    own = {
        role: spellings.get(id) or engines.reference(tokenizer).model.id_to_token(id)
        for role, id in roles.items()
        if id is not None
    }
    named = own | dict(named)
    if is_built_in and "bos_token" in own:
        named["bos_token"] = own["bos_token"]
    renderer = Renderer(name, sources, settings, named, spellings.values())
    stop, written = renderer.stop_token(), renderer.written_markers()
    call_stop = renderer.call_stop_token() or stop
    known = {token.content: token for token in tokens}
    wanted = dict.fromkeys([*filter(_LIKE_A_CONTROL_TOKEN.fullmatch, written), stop, call_stop])
    # A tokenizer that has the stop token gets no others. Zephyr and Tulu, for example, were trained
    # with role markers that are plain text.
    new = [token for token in wanted if token not in known and (is_built_in or stop not in known)]
    if stop in known and not _is_matched(known[stop], renderer.trained_answer(), tokenizer):
        new.append(stop)
    if new or not known[stop].special:
        text = with_special_tokens(json.loads(definition), new, wanted)
        tokens = read_added_tokens(definition := text.encode())
    special = {token.content: token.id for token in tokens if token.special}
    pad = pad_token(special, [own.get("pad_token"), own["eos_token"]], written, stop)
    size = max(original.size, max(special.values()) + 1)
    digest = xxhash.xxh3_128_hexdigest(definition)
    vocabulary = Vocabulary(original.kind, digest, size, original.bos, special[stop], special[pad])
    spellings |= {id: own[role] for role, id in roles.items() if id is not None}
    spellings |= {token.id: token.content for token in tokens}
    ids = {token.content: token.id for token in tokens}
    fitted = ControlTokens(
        vocabulary,
        shown_control_tokens(vocabulary, spellings.__getitem__),
        named,
        stop,
        pad,
        [token.content for token in tokens if token.id >= original.size],
        None if call_stop == stop else (call_stop, ids.get(call_stop)),
    )
    return fitted, definition


def _is_matched(token: AddedToken, text: str, tokenizer: Tokenizer) -> bool:
    """Return whether a token is found in a text. Its flags may make it need a space before it."""
    if not token.normalized and not token.single_word:
        return True
    reference = engines.reference(replace(tokenizer, reads_control_tokens=True))
    return token.id in reference.encode([text]).ids


def pad_token(
    special: Collection[str], preferred: Sequence[str | None], written: Collection[str], stop: str
) -> str:
    """Return a special token to pad with. If possible, it is one that no conversation holds.

    Some collators leave every pad id untrained, so a model that pads with its stop token never
    learns to stop. No token is added for this, since the embeddings would have to grow.
    """
    pads = [token for token in special if _LIKE_A_PAD.search(token) and not _MEDIA.search(token)]
    candidates = [
        token
        for token in (*preferred[:1], *pads, *preferred[1:], *_SPARE_TOKENS)
        if token and token in special and token != stop
    ]
    return min(candidates, key=lambda token: token in written, default=stop)
