"""Renders conversations with a model's Jinja templates, as text with trained ranges."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.rules.chat import Chat
from dataprep_assets.instruct.templates.jinja import limits
from dataprep_assets.instruct.templates.jinja.dialect import (
    ANSWER,
    CALL,
    QUESTION,
    RESULT,
    TOOLS,
    Markers,
    TemplateDialect,
    dialect_of,
)
from dataprep_assets.instruct.templates.jinja.masks import MaskBuilder, TextRow
from dataprep_assets.instruct.templates.jinja.omissions import omissions, omitted_tool
from dataprep_assets.instruct.templates.jinja.sandbox import (
    ChatMessage,
    JinjaTemplate,
    RenderError,
    Rendering,
)
from dataprep_assets.project.instruct import TemplateSettings


class Renderer:
    def __init__(
        self,
        name: str,
        sources: Sequence[str],
        settings: TemplateSettings,
        tokens: Mapping[str, str],
        added: Collection[str],
    ) -> None:
        """Compile and probe a model's templates, or raise SettingsError if they cannot be used.

        `tokens` has the control tokens that a template can name, and `added` all added tokens.
        """
        self.markers, self._split = Markers.of(added), settings.history == "split"
        self._variables = {"tools": None, "documents": None, **tokens, **settings.template_args}
        try:
            templates = [JinjaTemplate(source, settings.date) for source in sources if source]
            self._templates = [
                (template, dialect_of(template, self._variables, self.markers))
                for template in templates
            ]
            self._probe_tools = TOOLS if self.dialect(False).needs_tools else None
            self._answered = self._probed([QUESTION, ANSWER], self._probe_tools)
        except (RenderError, FaultError, limits.LimitError) as error:
            name = settings.chat_template or f"the chat template of {name}"
            problem = str(error).rstrip(".")
            if isinstance(error, FaultError) and error.rule == "no_stop_token":
                problem += (
                    ", so generation could never stop. End each answer with {{ eos_token }}, or "
                    "set chat_template: chatml"
                )
            raise SettingsError(f"{name} cannot be used: {problem}.") from None

    def dialect(self, has_tools: bool) -> TemplateDialect:
        return self._templates[-1 if has_tools else 0][1]

    def rows(self, chat: Chat, warnings: dict[str, str]) -> list[TextRow]:
        """Return a conversation's rows, and add to its warnings. This raises FaultError."""
        template, dialect = self._templates[-1 if chat.tools else 0]
        adapted = list(map(dialect.adapted, chat.messages))
        variables = self._variables | chat.variables | {"tools": chat.tools}
        deadline = limits.Deadline()
        renderings: dict[tuple[int, bool], Rendering] = {}

        def render(count: int, prompt: bool) -> Rendering:
            if (rendering := renderings.get((count, prompt))) is None:
                whole = renderings.get((len(adapted), False))
                rendering = renderings[count, prompt] = (
                    whole and template.cut(whole, count, prompt)
                ) or template.render(adapted[:count], prompt, variables, deadline)
            return rendering

        def affects_rendering(index: int, other: ChatMessage) -> bool:
            changed = [*adapted[:index], dialect.adapted(other), *adapted[index + 1 :]]
            after = template.render(changed, False, variables, deadline)
            return after.text != render(len(adapted), False).text

        def changes_with(tools: list[Any]) -> bool:
            after = template.render(adapted, False, variables | {"tools": tools}, deadline)
            return after.text != render(len(adapted), False).text

        builder = MaskBuilder(chat.messages, render, dialect, self.markers, template.has_tags)
        try:
            rows = builder.rows(chat.trained, self._split)
            omitted = list(omissions(chat.messages, rows, affects_rendering))
            if name := omitted_tool(chat.messages, chat.tools or (), rows[-1].text, changes_with):
                omitted.append(("tools_omitted", f"the template does not declare the tool {name}"))
        except RenderError as error:
            raise FaultError("template", "template_error", f"the template says: {error}") from None
        for rule, message in (*builder.warnings.items(), *omitted):
            warnings.setdefault(rule, message)
        return rows

    def stop_token(self) -> str:
        """Return the marker that ends an answer."""
        return self._ending(self._answered, bool(self._probe_tools))

    def call_stop_token(self) -> str | None:
        """Return the marker that ends a turn of calls, or None if the template writes no calls."""
        with suppress(FaultError, limits.LimitError):
            return self._ending(self._probed([QUESTION, CALL], TOOLS), True)
        return None

    def written_markers(self) -> list[str]:
        """Return the markers that the template writes around messages of each role."""
        system = {"role": "system", "content": "Be brief."}
        texts = [self._answered.text]
        for messages, tools in (
            ([system, QUESTION, ANSWER, QUESTION, ANSWER], self._probe_tools),
            (
                [QUESTION, CALL, RESULT, ANSWER | {"thinking": "So", "reasoning_content": "So"}],
                TOOLS,
            ),
            ([QUESTION, CALL], TOOLS),
        ):
            with suppress(FaultError, limits.LimitError):
                texts.append(self._probed(messages, tools).text)
        return list(dict.fromkeys(self.markers.anywhere.findall("\n".join(texts))))

    def trained_answer(self) -> str:
        """Return the trained text of a plain answer."""
        start, end = self._answered.answers[1][-1]
        return self._answered.text[start:end]

    def trained_header(self) -> str:
        """Return the text before an answer that is trained for lack of a generation prompt."""
        template, dialect = self._templates[0]
        before = self.trained_answer().partition(ANSWER["content"])[0].strip()
        return "" if dialect.header or template.has_tags else before

    def _probed(self, messages: list[ChatMessage], tools: list[Any] | None) -> TextRow:
        return self.rows(Chat(messages, tools, [len(messages) - 1], {}), {})[-1]

    def _ending(self, row: TextRow, has_tools: bool) -> str:
        start, end = row.answers[1][-1]
        # Phi writes an end-of-text after the last turn's own end, and only that ends every turn.
        before_closing = len(row.text.removesuffix(self.dialect(has_tools).closing))
        own_end = self.markers.last_of(row.text, start, min(end, before_closing))
        return own_end or self.markers.last_of(row.text, start, end)
