"""Lays conversations out with a model's own Jinja chat template."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.templates import limits
from dataprep_assets.instruct.templates.base import Encoded, LaidOut, Part, Piece, Row
from dataprep_assets.instruct.templates.dialect import ANSWER, QUESTION, Markers, dialect_of
from dataprep_assets.instruct.templates.encoding import ALIAS, RowEncoder
from dataprep_assets.instruct.templates.masks import Masker, TextRow
from dataprep_assets.instruct.templates.omissions import omissions
from dataprep_assets.instruct.templates.sandbox import (
    JinjaTemplate,
    Message,
    RenderError,
    Rendering,
)
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.chat_rules import check_chat
from dataprep_assets.instruct.validate.warning_rules import find_warnings
from dataprep_assets.tokens.engines import libraries as engines

_TYPO_LIKENESS = 0.85


class ChatTemplate:
    is_mistrals = False

    def __init__(self, model: ChatModel) -> None:
        """Compile and probe the template. This raises SettingsError if it cannot be used."""
        self._model, self._encoder = model, RowEncoder(model.tokenizer)
        self._markers, words = Markers.of(self._encoder.added), model.tokenizer.vocabulary
        ids = {"bos_token": words.bos, "eos_token": words.eos, "pad_token": words.pad}
        spell = engines.reference(model.tokenizer).model.id_to_token
        self._reads: dict[str, bool] = {}
        self._variables: dict[str, Any] = {"tools": None, "documents": None}
        self._variables |= {name: spell(id) for name, id in ids.items() if id is not None}
        self._variables |= {**model.tokens, **model.settings.template_args}
        try:
            templates = [
                JinjaTemplate(s, model.today) for s in (model.source, model.tool_source) if s
            ]
            self._kinds = [(t, dialect_of(t, self._variables, self._markers)) for t in templates]
            self._probe = self.lay_out({"messages": [QUESTION, ANSWER]}).rows[0]
        except (RenderError, FaultError, limits.LimitError) as error:
            name = model.settings.chat_template or f"the chat template of {model.name}"
            raise SettingsError(f"{name} cannot be used: {str(error).rstrip('.')}.") from None
        known = set(re.findall(r"\w+", model.source + model.tool_source))
        for name in model.settings.template_args.keys() - known:
            if alike := get_close_matches(name, sorted(known), 1, _TYPO_LIKENESS):
                raise SettingsError(
                    f'template_args: the template never reads {name}. Did you mean "{alike[0]}"?'
                )

    @cached_property
    def notes(self) -> list[str]:
        answer = self.spelled([part for part in self._probe if part.trained][-1].pieces[0])
        stop, notes = (
            self._markers.last_of(answer, 0, len(answer)),
            [f"tokenizer: {note}" for note in self._model.tokenizer.notes],
        )
        if stop not in self._encoder.added:
            notes.append(
                f"the template ends a turn with {stop}, which is no token of {self._model.name}, "
                "so generation cannot stop at it"
            )
        (template, dialect), before = self._kinds[0], answer.partition(ANSWER["content"])[0].strip()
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
        disguise = ""
        text = json.dumps(data, ensure_ascii=False, default=str)
        text.encode()
        if (spelled := self._encoder.spelled_in(text)) or ALIAS in text:
            warnings["control_token_text"] = f"the text spells {spelled}"
            data = self._encoder.disguised(data, disguise := self._encoder.disguise_for(text))
        try:
            found = self._text_rows(chat.trained, data, warnings)
        except RenderError as error:
            raise FaultError("template", "template_error", f"the template says: {error}") from None
        rows = [self._row(row, disguise) for row in found]
        adapted = list(map(self._kinds[-1 if chat.tools else 0][1].adapted, chat.messages))
        variables = self._model.settings.template_args | chat.variables
        return LaidOut(rows, adapted, chat.tools, warnings, variables)

    def _text_rows(
        self, trained: list[int], data: list[Any], warnings: dict[str, str]
    ) -> list[TextRow]:
        messages, tools, own = data
        template, dialect = self._kinds[-1 if tools else 0]
        adapted, variables = list(map(dialect.adapted, messages)), self._variables | own
        variables["tools"], deadline = tools, limits.Deadline()

        def render(count: int, prompt: bool) -> Rendering:
            return template.render(adapted[:count], prompt, variables, deadline)

        def matters(index: int, other: Message) -> bool:
            changed = [*adapted[:index], dialect.adapted(other), *adapted[index + 1 :]]
            after = template.render(changed, False, variables, deadline)
            return after.text != render(len(adapted), False).text

        masker = Masker(messages, render, dialect, self._markers, template.has_tags)
        rows = masker.rows(trained, self._model.settings.history == "split")
        for rule, message in (
            *masker.warnings.items(),
            *omissions(messages, tools or (), rows, matters),
        ):
            warnings.setdefault(rule, message)
        return rows

    def _row(self, row: TextRow, disguise: str) -> Row:
        edges = [at for _, spans in sorted(row.answers.items()) for span in spans for at in span]
        if edges != sorted(edges):
            raise FaultError("template", "mask_unknown", "two of its answers overlap")
        pairs = zip([0, *edges], [*edges, len(row.text)], strict=True)
        texts = [row.text[start:end] for start, end in pairs]
        if disguise:
            texts = [self._encoder.aliased(text, disguise) for text in texts]
            self._encoder.require_text("".join(texts))
        return [Part([text], n % 2 == 1) for n, text in enumerate(texts) if text]

    def document(self, text: str) -> Row:
        words, alias = self._model.tokenizer.vocabulary, self._encoder.alias
        if ALIAS in text:
            self._encoder.disguise_for(text)
        return [Part([alias(words.bos) + text + alias(words.eos)], True)]

    def encode(self, rows: Sequence[Row], lines: Sequence[int], first: bool) -> list[Encoded]:
        return self._encoder.encode(rows, lines, first)

    def spelled(self, piece: Piece) -> str:
        return self._encoder.spelled(str(piece))
