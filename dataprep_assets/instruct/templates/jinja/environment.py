"""Jinja's immutable sandbox, with limits on sizes, and with shortcuts for the commonest lookups."""

from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dataprep_assets.instruct.templates.jinja import limits

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset(["first", "last", "index", "index0", "length", "previtem", "nextitem"])
_TEXT_METHODS = frozenset(["startswith", "endswith", "split", "strip", "lstrip", "rstrip"])
"""The sandbox allows all of these, and none of them makes a longer text."""


class _Generator(CodeGenerator):
    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        """Write `message.role` as a lookup in a dict, which spares a call."""
        if node.attr in _DICT_ATTRIBUTES:
            super().visit_Getattr(node, frame)
            return
        key = repr(node.attr)
        self.write(f"(subject[{key}] if type(subject := ")
        self.visit(node.node, frame)
        self.write(f") is dict and {key} in subject else environment.getattr(subject, {key}))")


class Environment(ImmutableSandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset(["*", "**", "%"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Jinja tries an attribute first, catches the error, and checks each value for safety.
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(None, obj, attribute)
        if (kind is LoopContext and attribute in _LOOP_ATTRIBUTES) or (
            kind is str and attribute in _TEXT_METHODS
        ):
            return getattr(obj, attribute)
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
