"""Renders a Jinja chat template as transformers does, and records where each message is written."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from datetime import date, datetime
from itertools import accumulate
from math import inf
from typing import Any, NoReturn

import jinja2
import msgspec
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.runtime import Context

from dataprep_assets.errors import explain
from dataprep_assets.instruct.templates.jinja import limits, lookahead
from dataprep_assets.instruct.templates.jinja.environment import Environment

ChatMessage = dict[str, Any]
TextRange = tuple[int, int]

_MARK = "dataprep_mark"


class RenderError(Exception):
    """The template raised an error. The message is the template's."""


class Rendering(msgspec.Struct):
    deadline: limits.Deadline
    messages: Sequence[ChatMessage]
    text: str = ""
    parts: list[str] = []
    marks: list[tuple[int, list[Any]]] = []
    """For each iteration of an outer loop, the number of parts before it and the loop variables."""
    generated: list[tuple[int, str]] = []
    """For each {% generation %} block, the number of parts before it and its text."""
    reads: list[tuple[int, float]] = []
    """For each look at another message, the number of marks before it and the furthest index."""

    def range_of(self, index: int) -> TextRange | None:
        """Return the range that an outer loop wrote for a message, if there is exactly one."""
        starts, message = [0, *accumulate(map(len, self.parts))], self.messages[index]
        spans = [
            (starts[first], starts[stop])
            for (first, values), (stop, _) in zip(self.marks, self.marks[1:], strict=False)
            if any(value is message for value in values) and starts[first] < starts[stop]
        ]
        return spans[0] if len(spans) == 1 else None

    def tagged(self) -> list[TextRange] | None:
        """Return the ranges of the {% generation %} blocks, or None if one is inside a macro."""
        starts = [0, *accumulate(map(len, self.parts))]
        spans = [(starts[at], starts[at] + len(text)) for at, text in self.generated if text]
        are_there = all(self.text.startswith(text, starts[at]) for at, text in self.generated)
        return spans if are_there else None


_current: ContextVar[Rendering] = ContextVar("rendering")


def _tick(value: Any) -> Any:
    _current.get().deadline.check()
    return value


def _noting(furthest: Callable[[Any], float]) -> Callable[[Any], Any]:
    """Return a filter that notes the furthest message that its value lets the template read."""

    def note(value: Any) -> Any:
        rendering = _current.get()
        rendering.reads.append((len(rendering.marks), furthest(value)))
        return value

    return note


def _mark(values: list[Any]) -> None:
    rendering = _current.get()
    rendering.marks.append((len(rendering.parts), values))
    rendering.deadline.check()


class _Generation(Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.CallBlock(self.call_method("_note"), [], [], body).set_lineno(line)

    def _note(self, caller: Callable[[], str]) -> str:
        rendering, text = _current.get(), caller()
        rendering.generated.append((len(rendering.parts), text))
        return text


def _raise(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(message))


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Return a value as JSON. Unlike Jinja's filter, this does not sort keys or escape HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _outer_loops(node: nodes.Node) -> Iterator[tuple[list[nodes.Node], nodes.For]]:
    """Yield each loop that writes straight to the output, with the body that holds it."""
    for name in ("body", "elif_", "else_"):
        body: list[nodes.Node] = getattr(node, name, [])
        for child in list(body):
            if isinstance(child, nodes.For):
                yield body, child
            elif isinstance(child, nodes.If | nodes.With | nodes.Scope):
                yield from _outer_loops(child)


class JinjaTemplate:
    def __init__(self, source: str, today: date) -> None:
        """Compile a template. Raise RenderError if it is not valid Jinja."""
        environment = Environment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=[_Generation, loopcontrols],
            # The optimizer would evaluate expressions where no limit applies.
            optimized=False,
        )
        filters: dict[str, Any] = environment.filters
        filters |= {
            "tojson": _to_json,
            limits.TICK: _tick,
            limits.SIZED: limits.sized,
            _MARK: _mark,
            lookahead.READS_ALL: _noting(lambda _: inf),
            lookahead.READS_INDEX: _noting(lambda at: at if type(at) is int and at >= 0 else inf),
            lookahead.READS_NEXT: _noting(lambda loop: loop.index0 + 1),
        }
        filters |= {n: limits.checked_filter(n, filters[n]) for n in limits.GROWING & {*filters}}
        # These would make a rendering differ from run to run.
        del filters["random"], environment.globals["lipsum"]
        midnight = datetime(today.year, today.month, today.day)
        environment.globals |= {
            "raise_exception": _raise,
            "strftime_now": lambda form: midnight.strftime(form),
        }
        try:
            tree = environment.parse(source)
            self.has_tags = any(tree.find_all(nodes.ExtensionAttribute))
            ending = lookahead.watch_lookahead(tree)
            for body, loop in _outer_loops(limits.with_checks(tree)):
                targets = [loop.target, *loop.target.find_all(nodes.Name)]
                names = [
                    nodes.Name(target.name, "load")
                    for target in targets
                    if isinstance(target, nodes.Name)
                ]
                # A mark checks the time too, so it replaces the check that starts the body.
                loop.body[0] = limits.statement(names, _MARK)
                place = next(at for at, node in enumerate(body) if node is loop)
                body.insert(place + 1, limits.statement([], _MARK))
            tree.set_environment(environment)
            self._template = environment.from_string(tree)
            self._ending = (
                None if ending is None else environment.from_string(nodes.Template(ending))
            )
        except jinja2.TemplateSyntaxError as error:
            raise RenderError(f"line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise RenderError("it is nested too deeply") from None
        self._globals = dict(environment.globals)
        self._endings: dict[bool, str] = {}

    def cut(self, whole: Rendering, count: int, prompt: bool) -> Rendering | None:
        """Return the rendering of the first messages, if it can be cut from that of all of them."""
        # The last marks are one for each message, and one for the loop's end.
        place = len(whole.marks) - 1 - len(whole.messages) + count
        if self._ending is None or not count:
            return None
        for marks_before, index in whole.reads:
            if index >= count and marks_before <= place:
                return None
        if (ending := self._endings.get(prompt)) is None:
            ending = self._endings[prompt] = self._run(
                self._ending, [], prompt, {}, whole.deadline
            ).text
        parts = [*whole.parts[: whole.marks[place][0]], ending]
        marks = whole.marks[: place + 1]
        return Rendering(whole.deadline, whole.messages[:count], "".join(parts), parts, marks)

    def render(
        self,
        messages: list[ChatMessage],
        prompt: bool,
        variables: Mapping[str, Any],
        deadline: limits.Deadline,
    ) -> Rendering:
        return self._run(self._template, messages, prompt, variables, deadline)

    def _run(
        self,
        template: jinja2.Template,
        messages: list[ChatMessage],
        prompt: bool,
        variables: Mapping[str, Any],
        deadline: limits.Deadline,
    ) -> Rendering:
        _current.set(rendering := Rendering(deadline, messages))
        given = {
            **self._globals,
            **variables,
            "messages": messages,
            "add_generation_prompt": prompt,
        }
        context = Context(template.environment, given, None, template.blocks)
        parts, size = rendering.parts, 0
        try:
            for part in template.root_render_func(context):
                parts.append(part)
                if (size := size + len(part)) > limits.MAX_CHARACTERS:
                    raise limits.too_large()
        except limits.LimitError:
            raise
        except MemoryError:
            raise limits.LimitError("memory ran out in the chat template.") from None
        except Exception as error:  # A template can raise whatever Python can.
            problem = str(error) if type(error) is jinja2.TemplateError else explain(error)
            raise RenderError(" ".join(problem.split())[:300].rstrip(".")) from None
        rendering.text = "".join(parts)
        deadline.check()
        return rendering
