"""Lays conversations out with a model's own Jinja chat template."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from dataprep_assets.engine.model.step import ProjectWarning
from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.rules.chat import check_chat
from dataprep_assets.instruct.rules.warnings import find_warnings
from dataprep_assets.instruct.templates import limits
from dataprep_assets.instruct.templates.base import EncodedRow, LaidOut, Piece, Row, RowPart
from dataprep_assets.instruct.templates.dialect import ANSWER, QUESTION, Markers, dialect_of
from dataprep_assets.instruct.templates.encoding import ALIAS, RowEncoder
from dataprep_assets.instruct.templates.masks import MaskBuilder, TextRow
from dataprep_assets.instruct.templates.omissions import omissions
from dataprep_assets.instruct.templates.sandbox import (
    ChatMessage,
    JinjaTemplate,
    RenderError,
    Rendering,
)
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.tokens.engines import libraries as engines

_TYPO_SIMILARITY = 0.85


class ChatTemplate:
    is_mistral = False

    def __init__(self, model: ChatModel) -> None:
        """Compile and probe the template. This raises SettingsError if it cannot be used."""
        self._model, self._encoder = model, RowEncoder(model.tokenizer)
        self._markers, vocabulary = Markers.of(self._encoder.added), model.tokenizer.vocabulary
        ids = {
            "bos_token": vocabulary.bos,
            "eos_token": vocabulary.eos,
            "pad_token": vocabulary.pad,
        }
        spell = engines.reference(model.tokenizer).model.id_to_token
        self._reads: dict[str, bool] = {}
        self._variables: dict[str, Any] = {"tools": None, "documents": None}
        self._variables |= {name: spell(id) for name, id in ids.items() if id is not None}
        self._variables |= {**model.tokens, **model.settings.template_args}
        try:
            templates = [
                JinjaTemplate(source, model.today)
                for source in (model.source, model.tool_source)
                if source
            ]
            self._templates = [
                (template, dialect_of(template, self._variables, self._markers))
                for template in templates
            ]
            self._probe = self.lay_out({"messages": [QUESTION, ANSWER]}).rows[0]
        except (RenderError, FaultError, limits.LimitError) as error:
            name = model.settings.chat_template or f"the chat template of {model.name}"
            raise SettingsError(f"{name} cannot be used: {str(error).rstrip('.')}.") from None
        known = set(re.findall(r"\w+", model.source + model.tool_source))
        for name in model.settings.template_args.keys() - known:
            if similar := get_close_matches(name, sorted(known), 1, _TYPO_SIMILARITY):
                raise SettingsError(
                    f'template_args: the template never reads {name}. Did you mean "{similar[0]}"?'
                )

    @cached_property
    def notes(self) -> list[str]:
        answer = self.spelled([part for part in self._probe if part.trained][-1].pieces[0])
        stop = self._markers.last_of(answer, 0, len(answer))
        notes: list[str] = [
            ProjectWarning(f"tokenizer: {note}") for note in self._model.tokenizer.notes
        ]
        if stop not in self._encoder.added:
            notes.append(
                f"the template ends a turn with {stop}, which is no token of {self._model.name}, "
                "so generation cannot stop at it"
            )
        template, dialect = self._templates[0]
        before = answer.partition(ANSWER["content"])[0].strip()
        if before and not dialect.header and not template.has_tags:
            notes.append(f"the template has no generation prompt, so {before!r} is trained too")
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
        data: list[Any] = [chat.messages, chat.tools, chat.variables]
        escape = ""
        text = json.dumps(data, ensure_ascii=False, default=str)
        text.encode()
        if (spelled := self._encoder.spelled_in(text)) or ALIAS in text:
            warnings["control_token_text"] = f"the text spells {spelled}"
            data = self._encoder.escaped(data, escape := self._encoder.escape_for(text))
        try:
            text_rows = self._text_rows(chat.trained, data, warnings)
        except RenderError as error:
            raise FaultError("template", "template_error", f"the template says: {error}") from None
        rows = [self._row(row, escape) for row in text_rows]
        adapted = list(map(self._templates[-1 if chat.tools else 0][1].adapted, chat.messages))
        variables = self._model.settings.template_args | chat.variables
        return LaidOut(rows, adapted, chat.tools, warnings, variables)

    def _text_rows(
        self, trained: list[int], data: list[Any], warnings: dict[str, str]
    ) -> list[TextRow]:
        messages, tools, record_variables = data
        template, dialect = self._templates[-1 if tools else 0]
        adapted = list(map(dialect.adapted, messages))
        variables = self._variables | record_variables | {"tools": tools}
        deadline = limits.Deadline()

        def render(count: int, prompt: bool) -> Rendering:
            return template.render(adapted[:count], prompt, variables, deadline)

        def affects_rendering(index: int, other: ChatMessage) -> bool:
            changed = [*adapted[:index], dialect.adapted(other), *adapted[index + 1 :]]
            after = template.render(changed, False, variables, deadline)
            return after.text != render(len(adapted), False).text

        builder = MaskBuilder(messages, render, dialect, self._markers, template.has_tags)
        rows = builder.rows(trained, self._model.settings.history == "split")
        for rule, message in (
            *builder.warnings.items(),
            *omissions(messages, tools or (), rows, affects_rendering),
        ):
            warnings.setdefault(rule, message)
        return rows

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
        vocabulary, alias = self._model.tokenizer.vocabulary, self._encoder.alias
        if ALIAS in text:
            self._encoder.escape_for(text)
        return [RowPart([alias(vocabulary.bos) + text + alias(vocabulary.eos)], True)]

    def encode(self, rows: Sequence[Row], lines: Sequence[int], first: bool) -> list[EncodedRow]:
        return self._encoder.encode(rows, lines, first)

    def spelled(self, piece: Piece) -> str:
        return self._encoder.spelled(str(piece))
