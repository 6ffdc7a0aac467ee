"""Finds each answer in a conversation's renderings, and makes the rows that train it once.

An answer is what the rendering through it adds to the rendering of its prompt. No marker is ever
searched for. Where a template has {% generation %} tags, those decide.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.templates.dialect import Dialect, Markers
from dataprep_assets.instruct.templates.limits import MOST_CHARACTERS
from dataprep_assets.instruct.templates.sandbox import Message, RenderError, Rendering, Span

Render = Callable[[int, bool], Rendering]
"""Renders this many of the messages, with or without the generation prompt."""


@dataclass
class TextRow:
    text: str
    answers: dict[int, list[Span]] = field(default_factory=dict)
    """The trained stretches, by the number of their message."""


def _unknown(index: int, why: str) -> FaultError:
    problem = f"the answer in message {index + 1} cannot be located, since {why}"
    problem += "" if index else ". Give an opening answer weight: 0, or put a question before it"
    return FaultError("template", "mask_unknown", problem)


class Masker:
    """Lays one conversation out."""

    def __init__(
        self,
        messages: Sequence[Message],
        render: Render,
        dialect: Dialect,
        markers: Markers,
        has_tags: bool,
    ) -> None:
        self._messages, self._render, self._dialect = messages, cache(render), dialect
        self._markers, self._has_tags = markers, has_tags
        self.warnings: dict[str, str] = {}

    def rows(self, trained: Sequence[int], split: bool) -> list[TextRow]:
        """Return a row for each answer that later turns rewrite, and last the whole's row."""
        whole = self._render(len(self._messages), False)
        rows, size = [TextRow(whole.text)], 0
        for index in reversed(trained):
            own = self._render(index + 1, False)
            through = own.text.removesuffix(self._dialect.closing)
            row = next((row for row in rows if row.text.startswith(through)), None)
            if row is None and not split:
                self.warnings["history_rewritten"] = (
                    f"the template rewrites message {index + 1}, which is trained as rewritten"
                )
                row, own = rows[0], whole
            elif row is None:
                rows.append(row := TextRow(own.text))
                if (size := size + len(own.text)) > MOST_CHARACTERS:
                    raise FaultError("template", "too_large", "its rows are over 64 MB together")
            row.answers[index] = self._with_end(row, index, self._located(own, index))
        return [row for row in reversed(rows) if row.answers] or rows

    def _located(self, rendering: Rendering, index: int) -> list[Span]:
        text, is_last = rendering.text, len(rendering.messages) == index + 1
        prompt = self._prompt(index) if is_last else None
        start = len(prompt) if prompt is not None and text.startswith(prompt) else None
        header, end = self._dialect.header, len(text.removesuffix(self._dialect.closing))
        # After a tool's result, some templates leave the answer's header out of the prompt.
        lacks_header = bool(start and header.strip() and text.startswith(header, start))
        if is_last and (start is None or lacks_header):
            self.warnings["prompt_mismatch"] = (
                f"the template's prompt for message {index + 1} differs from what precedes it here"
            )
        if self._has_tags:
            spans = self._by_tags(rendering, index)
            if start is not None and text[slice(*sorted((start, spans[0][0])))].strip():
                problem = f"the tag of message {index + 1} is not where its prompt ends"
                self.warnings["tags_disagree"] = problem
            return spans
        if start is not None:
            return [(start + len(header) * lacks_header, end)]
        if not (stretch := rendering.stretch_of(index)):
            raise _unknown(index, "its prompt does not begin it, and no loop writes it in one turn")
        # The loop's first turn may also write a default system prompt.
        if not index and not text.startswith(header, stretch[0]):
            raise _unknown(index, "the template writes other text before it")
        return [(self._after_header(text, stretch, index), stretch[1])]

    def _prompt(self, index: int) -> str | None:
        try:
            return self._render(index, True).text
        except RenderError:
            return None

    def _after_header(self, text: str, stretch: Span, index: int) -> int:
        """Skip as much of the generation prompt as a stretch starts with, in whole tokens."""
        header = self._generation_prompt(index)
        ends = [0, len(header), *(at + 1 for at, one in enumerate(header) if one == "\n")]
        ends += [at for found in self._markers.anywhere.finditer(header) for at in found.span()]
        return stretch[0] + max(end for end in ends if text.startswith(header[:end], *stretch))

    def _generation_prompt(self, index: int) -> str:
        try:
            before, prompt = (self._render(index, asked).text for asked in (False, True))
        except RenderError as error:
            raise _unknown(index, f"the template refuses its prompt ({error})") from None
        before = before.removesuffix(self._dialect.closing)
        if not prompt.startswith(before):
            raise _unknown(index, "asking for an answer changes the earlier turns")
        return prompt[len(before) :]

    def _by_tags(self, rendering: Rendering, index: int) -> list[Span]:
        if (spans := rendering.tagged()) is None:
            raise _unknown(index, "its {% generation %} block is inside a macro or a filter")
        answers = [n for n, one in enumerate(rendering.messages) if one["role"] == "assistant"]
        if stretch := rendering.stretch_of(index):
            own = [span for span in spans if stretch[0] <= span[0] < stretch[1]]
        else:
            own = [spans[answers.index(index)]] if len(spans) == len(answers) else []
        if not own:
            raise _unknown(index, "no {% generation %} block is known to be its own")
        return own

    def _with_end(self, row: TextRow, index: int, spans: list[Span]) -> list[Span]:
        """Add the next role's marker if that ends the turn, and require a token to stop at."""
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
