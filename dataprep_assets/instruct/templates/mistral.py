"""Lays a conversation out as control tokens and texts, in Mistral's template v3 or v7."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from dataprep_assets.instruct.conversation import Conversation, Message
from dataprep_assets.instruct.convert.json_values import json_or_text
from dataprep_assets.instruct.rules.mistral import check_conversation, only_last_of
from dataprep_assets.instruct.rules.warnings import find_warnings
from dataprep_assets.instruct.templates.base import (
    EncodedRow,
    LaidOut,
    NoTemplateError,
    Row,
    RowPart,
)
from dataprep_assets.tokens.pieces import Piece, encode_texts
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_V3 = [
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]"),
]
_V7 = ["[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"]
CONTROL_TOKENS = _V3[1:] + _V7
_CONTROL = re.compile("|".join(map(re.escape, CONTROL_TOKENS)))
# A pattern whose branches all start with one character is searched for many times as fast.
_CONTROL_BY_START = [
    re.compile("|".join(re.escape(token) for token in CONTROL_TOKENS if token[0] == start))
    for start in "<["
]
_dumps = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class MistralTemplate:
    tokenizer: Tokenizer
    ids: Mapping[str, int]
    is_v7: bool
    is_mistral = True
    notes = ()

    def document(self, text: str) -> Row:
        return [RowPart([self.ids["<s>"], text, self.ids["</s>"]], True)]

    def reads(self, key: str) -> bool:
        return False

    def check(self, record: dict[str, Any]) -> None:
        check_conversation(record)

    def lay_out(self, record: dict[str, Any], with_prefixes: bool = False) -> LaidOut:
        conversation = check_conversation(record)
        tools = [{"type": "function", "function": tool} for tool in conversation.tools]
        warnings = find_warnings(conversation) | dict(self._warnings(conversation))
        laid_out = LaidOut(
            [self.parts(conversation)],
            _transformers_messages(conversation),
            tools or None,
            warnings,
        )
        # Tools leave only the last message trained, so each earlier answer needs a row of its own.
        for count, message in enumerate(conversation.messages[:-1] if tools else (), 1):
            if message.role == "assistant" and message.weight != 0 and not only_last_of(record):
                shorter = replace(conversation, messages=conversation.messages[:count])
                laid_out.prefix_rows.append(self.parts(shorter))
        if with_prefixes and conversation.only_last:
            pieces = self.prefix_pieces(conversation)
            laid_out.prefixes = [([RowPart(prefix, False)], count) for prefix, count in pieces]
        # An unpaired surrogate must raise here, where it rejects only this record.
        texts = [*_texts(laid_out.rows + laid_out.prefix_rows), conversation.system or ""]
        "".join(text for text in texts if not text.isascii()).encode()
        return laid_out

    def _warnings(self, conversation: Conversation) -> Iterator[tuple[str, str]]:
        messages = conversation.messages
        has_user = any(message.role == "user" for message in messages)
        if conversation.system and not self.is_v7 and not has_user:
            yield "system_dropped", "the system prompt is lost, as there is no user's message"
        text = "\n".join([message.content or "".join(message.chunks or ()) for message in messages])
        is_spelled = any(pattern.search(text) for pattern in _CONTROL_BY_START)
        if is_spelled and (spelled := _CONTROL.search(text)):
            yield "control_token_text", f"the text spells {spelled[0]}"

    def encode(self, rows: Sequence[Row], lines: Sequence[int], first: bool) -> list[EncodedRow]:
        # System prompts and tools recur, so each distinct text is encoded once in a block.
        texts = {
            text: line for row, line in zip(rows, lines, strict=True) for text in _texts([row])
        }
        encoded = encode_texts(self.tokenizer, texts, first).items()
        ids: dict[Piece, bytes] = {text: own.astype("<i4").tobytes() for text, own in encoded}
        ids |= {token: token.to_bytes(4, "little") for token in self.ids.values()}

        def joined(row: Row) -> EncodedRow:
            row_ids, mask = [], []
            for part in row:
                flag = b"\1" if part.trained else b"\0"
                for piece in part.pieces:
                    row_ids.append(data := ids[piece])
                    mask.append(flag * (len(data) >> 2))
            return EncodedRow(b"".join(row_ids), b"".join(mask))

        return list(map(joined, rows))

    def spelled(self, piece: Piece) -> str:
        return next((name for name, token in self.ids.items() if token == piece), str(piece))

    def parts(self, conversation: Conversation) -> list[RowPart]:
        """Return a part for all that precedes the messages, and then a part for each message."""
        messages, opening = conversation.messages, list[Piece]([self.ids["<s>"]])
        if self.is_v7 and conversation.system is not None:
            start, end = self.ids["[SYSTEM_PROMPT]"], self.ids["[/SYSTEM_PROMPT]"]
            opening += [start, conversation.system, end]
        last_user = max((i for i, turn in enumerate(messages) if turn.role == "user"), default=None)
        parts = [RowPart(opening, False)]
        for index, message in enumerate(messages):
            final = index == len(messages) - 1
            trained = message.role == "assistant" and message.weight != 0
            pieces = self._message(message, conversation, last=final or index == last_user)
            parts.append(RowPart(pieces, trained and (final or not conversation.only_last)))
        return parts

    def prefix_pieces(self, conversation: Conversation) -> Iterator[tuple[list[Piece], int]]:
        """Yield the pieces of all shorter prefixes that end in an answer, each with its count.

        The trainer adds those prefixes as samples when only the last message is trained.
        """
        messages = conversation.messages[:-1]
        answers_left = sum(message.role == "assistant" for message in messages)
        yield self.parts(conversation)[0].pieces, answers_left
        for index, message in enumerate(messages):
            as_last = int(message.role == "assistant")
            if message.role == "user":
                for later in range(index + 1, len(messages)):
                    if messages[later].role == "user":
                        break
                    as_last += messages[later].role == "assistant"
            for last, count in ((True, as_last), (False, answers_left - as_last)):
                if count:
                    yield self._message(message, conversation, last), count
            answers_left -= message.role == "assistant"

    def _message(self, message: Message, conversation: Conversation, last: bool) -> list[Piece]:
        """Return a message's pieces. `last` marks the last user's message and the final answer."""
        ids = self.ids
        if message.role == "user":
            return self._user(message, conversation if last else None)
        if message.role == "tool":
            result: list[Piece]
            if self.is_v7:
                result = [message.call_id or "", ids["[TOOL_CONTENT]"], message.content]
            else:
                fields = {"content": json_or_text(message.content), "call_id": message.call_id}
                result = [_dumps(fields)]
            return [ids["[TOOL_RESULTS]"], *result, ids["[/TOOL_RESULTS]"]]
        if not message.calls:
            return [message.content.rstrip(" "), ids["</s>"]]
        calls = [
            {"name": call.name, "arguments": json_or_text(call.arguments)}
            | ({} if last else {"id": call.id})
            for call in message.calls
        ]
        return [ids["[TOOL_CALLS]"], _dumps(calls), ids["</s>"]]

    def _user(self, message: Message, context: Conversation | None) -> list[Piece]:
        """Return a user's pieces, with the tools and the v3 system prompt of `context`, if any."""
        pieces: list[Piece] = []
        if context and context.tools:
            tools = _dumps([{"type": "function", "function": tool} for tool in context.tools])
            pieces += [self.ids["[AVAILABLE_TOOLS]"], tools, self.ids["[/AVAILABLE_TOOLS]"]]
        system = f"{context.system}\n\n" if context and context.system and not self.is_v7 else ""
        texts = [system + message.content]
        if message.chunks is not None:
            texts = [system, *message.chunks] if message.chunks else []
        return [*pieces, self.ids["[INST]"], *texts, self.ids["[/INST]"]]


def _texts(rows: Sequence[Row]) -> list[str]:
    return [
        piece for row in rows for part in row for piece in part.pieces if isinstance(piece, str)
    ]


def _transformers_messages(conversation: Conversation) -> list[dict[str, Any]]:
    """Return the messages as transformers takes them."""

    def plain(message: Message) -> dict[str, Any]:
        if message.content and message.role != "tool":
            return {"role": message.role, "content": message.content}
        calls = [
            {"id": call.id, "type": "function", "function": function}
            for call in message.calls
            for function in [{"name": call.name, "arguments": json_or_text(call.arguments)}]
        ]
        others = {"tool_calls": calls, "tool_call_id": message.call_id, "name": message.name}
        text = message.content or "".join(message.chunks or ())
        return {"role": message.role, "content": text} | {k: v for k, v in others.items() if v}

    system = conversation.system
    opening = [] if system is None else [{"role": "system", "content": system}]
    return opening + list(map(plain, conversation.messages))


class _SpecialToken(msgspec.Struct):
    rank: int
    token_str: str


class _TekkenVersion(msgspec.Struct):
    version: str


class _TekkenFile(msgspec.Struct):
    config: _TekkenVersion
    special_tokens: list[_SpecialToken] | None = None


def mistral_template(tokenizer: Tokenizer) -> MistralTemplate:
    """Return a tokenizer's template, or raise NoTemplateError if it is not Mistral's v3 or v7."""
    ids: dict[str, int] = {}
    version = "none"
    if tokenizer.vocabulary.kind == "tekken":
        tekken = msgspec.json.decode(tokenizer.definition(), type=_TekkenFile)
        # The earliest Tekken files list no control tokens, so mistral-common uses these ranks.
        ids = {token.token_str: token.rank for token in tekken.special_tokens or []}
        ids = ids or dict(zip(_V3 + _V7, [*range(10), 17, 18, 19], strict=True))
        version = tekken.config.version
    elif tokenizer.vocabulary.kind == "sentencepiece":
        from sentencepiece import SentencePieceProcessor

        model = SentencePieceProcessor(model_proto=tokenizer.definition())
        ids = {name: model.piece_to_id(name) for name in CONTROL_TOKENS}
        ids = {name: index for name, index in ids.items() if model.is_control(index)}
        # v2 has v3's control tokens, but not its reference markers.
        has_references = not model.is_unknown(model.piece_to_id("[REFERENCE_DOC_0]"))
        version = "v7" if _V7[0] in ids else "v3" if has_references else "older"
    needed = _V3[1:] + (_V7 if version == "v7" else [])
    if version not in ("v3", "v7") or not all(name in ids for name in needed):
        raise NoTemplateError(
            "Instruct data needs a model's folder or name with a chat template, or a Mistral "
            "tokenizer of version 3 or 7: mistral-v3, mistral-v7, mistral-tekken, or the path of a "
            "model's tokenizer.model.v3 or tekken.json."
        )
    return MistralTemplate(tokenizer, {name: ids[name] for name in needed}, version == "v7")
