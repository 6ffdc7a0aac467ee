"""Locates each answer in a rendered conversation, and makes rows that train each answer once.

The conversation is rendered up to the answer, and then including it. The answer is the difference,
so no search for markers is needed. If a template has {% generation %} tags, those decide instead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.templates.jinja import reasoning
from dataprep_assets.instruct.templates.jinja.dialect import Markers, TemplateDialect
from dataprep_assets.instruct.templates.jinja.limits import MAX_CHARACTERS
from dataprep_assets.instruct.templates.jinja.sandbox import (
    ChatMessage,
    RenderError,
    Rendering,
    TextRange,
)

Render = Callable[[int, bool], Rendering]
"""Renders this many of the messages, with or without the generation prompt."""


@dataclass
class TextRow:
    text: str
    answers: dict[int, list[TextRange]] = field(default_factory=dict)
    """The trained ranges of the text, by the index of their message."""


def _unknown(index: int, why: str) -> FaultError:
    problem = f"the answer in message {index + 1} cannot be located, since {why}"
    problem += "" if index else ". Give an opening answer weight: 0, or put a question before it"
    return FaultError("template", "mask_unknown", problem)


class MaskBuilder:
    """Finds the trained text of one conversation."""

    def __init__(
        self,
        messages: Sequence[ChatMessage],
        render: Render,
        dialect: TemplateDialect,
        markers: Markers,
        has_tags: bool,
    ) -> None:
        self._messages, self._render, self._dialect = messages, render, dialect
        self._markers, self._has_tags = markers, has_tags
        self.warnings: dict[str, str] = {}

    def rows(self, trained: Sequence[int], split: bool) -> list[TextRow]:
        """Return a row for each answer that later turns rewrite, then the whole conversation."""
        whole = self._render(len(self._messages), False)
        rows, size = [TextRow(whole.text)], 0
        # If only the end-of-text stops an answer, each answer needs a row that ends with it.
        is_only_stop = self._dialect.trains_closing and self._dialect.after_answer
        untrained_closing = "" if is_only_stop else self._dialect.closing
        for index in reversed(trained):
            rendering = self._render(index + 1, False)
            is_final = index == len(self._messages) - 1
            if (is_final or split) and (restored := self._restored(rendering, index)):
                row, spans = restored
                rows = [row] if is_final else [*rows, row]
                size += 0 if is_final else len(row.text)
            else:
                text = rendering.text.removesuffix(untrained_closing)
                if holding := next((row for row in rows if row.text.startswith(text)), None):
                    row = holding
                elif split:
                    rows.append(row := TextRow(rendering.text))
                    size += len(row.text)
                else:
                    self.warnings["history_rewritten"] = (
                        f"the template rewrites message {index + 1}, which is trained as rewritten"
                    )
                    row, rendering = rows[0], whole
                spans = self._located(rendering, index, self.warnings)
            if size > MAX_CHARACTERS:
                raise FaultError("template", "too_large", "its rows are over 64 MB together")
            row.answers[index] = self._with_end(row, index, spans)
        return [row for row in reversed(rows) if row.answers] or rows

    def _restored(self, rendering: Rendering, index: int) -> tuple[TextRow, list[TextRange]] | None:
        """Return a row and its answer's range, if the template removes the answer's reasoning."""
        message, text = self._messages[index], rendering.text
        is_inline = reasoning.END in message.get("content", "")
        if not is_inline and not message.get("reasoning_content"):
            return None
        spans = self._located(rendering, index, {})
        start, end = spans[0][0], spans[-1][1]
        if not reasoning.is_removed(message, written := text[start:end]):
            return None
        prompt, number = self._prompt(index) or "", index + 1
        has_same_history = prompt and prompt.startswith(text[:start].rstrip())
        if has_same_history and (answer := reasoning.with_reasoning(message, prompt, written)):
            self.warnings["reasoning_restored"] = (
                f"the template removes the reasoning of message {number}, so it was put back"
            )
            return TextRow(prompt + answer + text[end:]), [(len(prompt), len(prompt) + len(answer))]
        if is_inline and number == len(self._messages):
            problem = (
                f"the template leaves out the reasoning of message {number}, and its prompt has "
                "no place for it. A variable such as thinking or enable_thinking may mend that"
            )
            raise FaultError("template", "omitted", problem)
        return None

    def _located(
        self, rendering: Rendering, index: int, warnings: dict[str, str]
    ) -> list[TextRange]:
        text, is_last = rendering.text, len(rendering.messages) == index + 1
        prompt = self._prompt(index) if is_last else None
        start = len(prompt) if prompt is not None and text.startswith(prompt) else None
        header, end = self._dialect.header, len(text.removesuffix(self._dialect.closing))
        # After a tool's result, some templates leave the answer's header out of the prompt.
        lacks_header = bool(start and header.strip() and text.startswith(header, start))
        if is_last and (start is None or lacks_header):
            warnings["prompt_mismatch"] = (
                f"the template's prompt for message {index + 1} differs from what precedes it here"
            )
        if self._has_tags:
            spans = self._by_tags(rendering, index)
            if start is not None and text[slice(*sorted((start, spans[0][0])))].strip():
                problem = f"the tag of message {index + 1} is not where its prompt ends"
                warnings["tags_disagree"] = problem
            return spans
        if start is not None:
            return [(start + len(header) * lacks_header, end)]
        if not (written := rendering.range_of(index)):
            raise _unknown(index, "its prompt does not begin it, and no loop writes it in one turn")
        # The loop's first turn may also write a default system prompt.
        if not index and not text.startswith(header, written[0]):
            raise _unknown(index, "the template writes other text before it")
        return [(self._after_header(text, written, index), written[1])]

    def _prompt(self, index: int) -> str | None:
        try:
            return self._render(index, True).text
        except RenderError:
            return None

    def _after_header(self, text: str, written: TextRange, index: int) -> int:
        """Return where a range starts after skipping whole tokens of the generation prompt."""
        header = self._generation_prompt(index)
        ends = [0, len(header)]
        ends += [at + 1 for at, character in enumerate(header) if character == "\n"]
        ends += [at for match in self._markers.anywhere.finditer(header) for at in match.span()]
        return written[0] + max(end for end in ends if text.startswith(header[:end], *written))

    def _generation_prompt(self, index: int) -> str:
        try:
            before, prompt = (self._render(index, asked).text for asked in (False, True))
        except RenderError as error:
            raise _unknown(index, f"the template refuses its prompt ({error})") from None
        before = before.removesuffix(self._dialect.closing)
        if not prompt.startswith(before):
            raise _unknown(index, "asking for an answer changes the earlier turns")
        return prompt[len(before) :]

    def _by_tags(self, rendering: Rendering, index: int) -> list[TextRange]:
        if (spans := rendering.tagged()) is None:
            raise _unknown(index, "its {% generation %} block is inside a macro or a filter")
        answers = [
            n for n, message in enumerate(rendering.messages) if message["role"] == "assistant"
        ]
        if written := rendering.range_of(index):
            own_spans = [span for span in spans if written[0] <= span[0] < written[1]]
        else:
            own_spans = [spans[answers.index(index)]] if len(spans) == len(answers) else []
        if not own_spans:
            raise _unknown(index, "no {% generation %} block is known to be its own")
        return own_spans

    def _with_end(self, row: TextRow, index: int, spans: list[TextRange]) -> list[TextRange]:
        """Extend an answer to the token that ends its turn. Raise FaultError if there is none."""
        (start, end), has_calls = spans[-1], "tool_calls" in self._messages[index]
        if marker := self._dialect.after_calls if has_calls else self._dialect.after_answer:
            row.text += marker if end == len(row.text) else ""
            if following := self._markers.at_start.match(row.text, end):
                end = following.end()
        if self._dialect.trains_closing and row.text[end:] == self._dialect.closing:
            end = len(row.text)
        if not self._markers.last_of(row.text, start, end):
            problem = f"the template gives message {index + 1} no trained token that ends the turn"
            raise FaultError("template", "no_stop_token", problem)
        return [*spans[:-1], (start, end)]
