"""Renders a Jinja chat template as transformers does, and records where each message is written."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import accumulate
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dataprep_assets.errors import explain
from dataprep_assets.instruct.templates import limits

ChatMessage = dict[str, Any]
TextRange = tuple[int, int]

_MARK = "dataprep_mark"
_DICT_ATTRIBUTES = frozenset(dir(dict))


class RenderError(Exception):
    """The template raised an error. The message is the template's."""


@dataclass
class Rendering:
    deadline: limits.Deadline
    messages: Sequence[ChatMessage]
    text: str = ""
    parts: list[str] = field(default_factory=list)
    marks: list[tuple[int, list[Any]]] = field(default_factory=list)
    """For each iteration of an outer loop, the number of parts before it and the loop variables."""
    generated: list[tuple[int, str]] = field(default_factory=list)
    """For each {% generation %} block, the number of parts before it and its text."""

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


def _mark(values: list[Any]) -> None:
    rendering = _current.get()
    rendering.marks.append((len(rendering.parts), values))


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


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**", "%"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja first tries an attribute and catches the error, which takes half of a rendering.
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        limits.check_operation(operator, left, right)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Any, function: Any, /, *arguments: Any, **named: Any) -> Any:
        method = getattr(function, "__wrapped__", function)
        if (name := getattr(method, "__name__", None)) in limits.GROWING:
            subject = getattr(method, "__self__", "")
            limits.check_growth(str(name), subject, [*arguments, *named.values()])
        return super().call(context, function, *arguments, **named)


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
        environment = _Environment(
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
            for body, loop in _outer_loops(limits.with_checks(tree)):
                targets = [loop.target, *loop.target.find_all(nodes.Name)]
                names = [
                    nodes.Name(target.name, "load")
                    for target in targets
                    if isinstance(target, nodes.Name)
                ]
                loop.body.insert(0, limits.statement(names, _MARK))
                place = next(at for at, node in enumerate(body) if node is loop)
                body.insert(place + 1, limits.statement([], _MARK))
            tree.set_environment(environment)
            self._template = environment.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise RenderError(f"line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise RenderError("it is nested too deeply") from None
        self._globals = dict(environment.globals)

    def render(
        self,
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
        parts, size = rendering.parts, 0
        try:
            for part in self._template.root_render_func(self._template.new_context(given, True)):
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
        _tick(None)
        return rendering
