"""Lays conversations out with a model's own Jinja chat template."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import msgspec

from dataprep_assets.engine.model.step import ProjectWarning
from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.rules.chat import Chat, check_chat
from dataprep_assets.instruct.rules.warnings import find_warnings
from dataprep_assets.instruct.templates.base import EncodedRow, LaidOut, Row, RowPart
from dataprep_assets.instruct.templates.encoding import ALIAS, RowEncoder
from dataprep_assets.instruct.templates.jinja.masks import TextRow
from dataprep_assets.instruct.templates.jinja.renderer import Renderer
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.tokens.pieces import Piece

_TYPO_SIMILARITY = 0.85
_TO_JSON = msgspec.json.Encoder(enc_hook=str).encode


class ChatTemplate:
    is_mistral = False

    def __init__(self, model: ChatModel) -> None:
        """Compile and probe the template. This raises SettingsError if it cannot be used."""
        self._model, self._encoder = model, RowEncoder(model.tokenizer)
        self._reads: dict[str, bool] = {}
        sources = model.source, model.tool_source
        self._renderer = Renderer(
            model.name, sources, model.settings, model.tokens, self._encoder.added
        )
        known = set(re.findall(r"\w+", model.source + model.tool_source))
        for name in model.settings.template_args.keys() - known:
            if similar := get_close_matches(name, sorted(known), 1, _TYPO_SIMILARITY):
                raise SettingsError(
                    f'template_args: the template never reads {name}. Did you mean "{similar[0]}"?'
                )

    @cached_property
    def notes(self) -> list[str]:
        model = self._model
        notes: list[str] = [ProjectWarning(f"tokenizer: {note}") for note in model.tokenizer.notes]
        if model.control and model.control.added:
            notes.append(f"tokens added to {model.name}: {', '.join(model.control.added)}")
        if model.control and model.control.call_stop:
            marker, token = model.control.call_stop
            if token not in model.stop_ids:
                notes.append(
                    f"the template ends a turn of calls with {marker}, at which {model.name} does "
                    "not stop. Make it a stop string when you generate with tools"
                )
        if header := self._renderer.trained_header():
            notes.append(f"the template has no generation prompt, so {header!r} is trained too")
        unused = [name for name in self._model.settings.template_args if not self.reads(name)]
        return notes + [f"template_args: the template never reads {name}" for name in unused]

    def reads(self, key: str) -> bool:
        """Return whether the template names a variable, or a message's key after `messages.`."""
        name = re.escape(key.removeprefix("messages."))
        of_message = rf"""\b(mess|msg|turn|m\b)[\w\[\]]*(\.|\[['"]|\.get\(['"]){name}\b"""
        pattern = of_message if key.startswith("messages.") else rf"\b{name}\b"
        if pattern not in self._reads:
            self._reads[pattern] = bool(
                re.search(pattern, self._model.source + self._model.tool_source)
            )
        return self._reads[pattern]

    def check(self, record: dict[str, Any]) -> None:
        self.lay_out(record)

    def lay_out(self, record: dict[str, Any], with_prefixes: bool = False) -> LaidOut:
        chat = check_chat(record)
        warnings = find_warnings(chat.conversation())
        shown, escape = self._escaped(chat, warnings)
        rows = [self._row(row, escape) for row in self._renderer.rows(shown, warnings)]
        adapted = list(map(self._renderer.dialect(bool(chat.tools)).adapted, chat.messages))
        variables = self._model.settings.template_args | chat.variables
        return LaidOut(rows, adapted, chat.tools, warnings, variables)

    def _escaped(self, chat: Chat, warnings: dict[str, str]) -> tuple[Chat, str]:
        """Return a chat whose text spells no control token, and the escape character, if any.

        An answer's reasoning markers are left as they are, since the model writes those as tokens.
        """
        encoder = self._encoder
        cuts = list(map(encoder.cut_at_reasoning, chat.messages))
        plain = [
            message | {"content": pieces[::2]} if pieces else message
            for message, pieces in zip(chat.messages, cuts, strict=True)
        ]
        data = [plain, chat.tools, chat.variables]
        # This raises UnicodeEncodeError for an unpaired surrogate.
        text = _TO_JSON(data).decode()
        if not (spelled := encoder.spelled_in(text)) and ALIAS not in text:
            return chat, ""
        warnings["control_token_text"] = f"the text spells {spelled}"
        messages, tools, variables = encoder.escaped(data, escape := encoder.escape_for(text))
        for message, pieces in zip(messages, cuts, strict=True):
            if pieces:
                pieces[::2] = message["content"]
                message["content"] = "".join(pieces)
        return replace(chat, messages=messages, tools=tools, variables=variables), escape

    def _row(self, row: TextRow, escape: str) -> Row:
        edges = [at for _, spans in sorted(row.answers.items()) for span in spans for at in span]
        if edges != sorted(edges):
            raise FaultError("template", "mask_unknown", "two of its answers overlap")
        pairs = zip([0, *edges], [*edges, len(row.text)], strict=True)
        texts = [row.text[start:end] for start, end in pairs]
        if escape:
            texts = [self._encoder.aliased(text, escape) for text in texts]
            self._encoder.require_text("".join(texts))
        return [RowPart([text], n % 2 == 1) for n, text in enumerate(texts) if text]

    def document(self, text: str) -> Row:
        # A document ends with the model's own end-of-text, and not with the end of a turn.
        vocabulary = (self._model.original or self._model.tokenizer).vocabulary
        alias = self._encoder.alias
        if ALIAS in text:
            self._encoder.escape_for(text)
        return [RowPart([alias(vocabulary.bos) + text + alias(vocabulary.eos)], True)]

    def encode(self, rows: Sequence[Row], lines: Sequence[int], first: bool) -> list[EncodedRow]:
        return self._encoder.encode(rows, lines, first)

    def spelled(self, piece: Piece) -> str:
        return self._encoder.spelled(str(piece))
