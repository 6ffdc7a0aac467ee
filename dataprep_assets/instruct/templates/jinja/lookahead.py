"""Finds out when a conversation's first messages are rendered just as they are in the whole.

Many templates are one loop over the messages, followed by a fixed generation prompt. Their
rendering can be cut where the loop reached a message, unless the template had already looked at
that message or a later one. That spares two renderings for each answer.
"""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from dataprep_assets.instruct.templates.jinja.limits import filtered

READS_ALL, READS_INDEX, READS_NEXT = "dataprep_all", "dataprep_index", "dataprep_next"
"""The filters that note how far a template looks. They are applied to a value that depends on all
messages, to an index into the messages, and to a `loop` that is asked about the next message."""

_PROMPT = "add_generation_prompt"
_WATCHED = ("messages", _PROMPT, "loop")
_BACKWARD = ("first", "index", "index0", "previtem")
_FORWARD = ("last", "nextitem")


def watch_lookahead(tree: nodes.Template) -> list[nodes.Node] | None:
    """Apply those filters in a template, and return the statements that follow its loop.

    Return None, and change nothing, if the template's renderings cannot be cut.
    """
    loops = [node for node in tree.body if isinstance(node, nodes.For) and _is_plain(node)]
    is_shadowed = any(n.name in _WATCHED and n.ctx != "load" for n in tree.find_all(nodes.Name))
    unsuitable = nodes.Break, nodes.Block, nodes.CallBlock
    if not loops or is_shadowed or any(tree.find_all(unsuitable)):
        return None
    loop = loops[-1]
    place = next(at for at, node in enumerate(tree.body) if node is loop)
    ending = nodes.Template(tree.body[place + 1 :])
    if any(n.name != _PROMPT for n in ending.find_all(nodes.Name)) or ending.find(nodes.NSRef):
        return None
    tree.body[:place] = map(_Watcher(False).visit, tree.body[:place])
    loop.body = list(map(_Watcher(True).visit, loop.body))
    return ending.body


def _is_plain(loop: nodes.For) -> bool:
    return _is_name(loop.iter, "messages") and not (loop.test or loop.else_ or loop.recursive)


def _is_name(node: nodes.Node, name: str) -> bool:
    return isinstance(node, nodes.Name) and node.name == name


class _Watcher(NodeTransformer):
    def __init__(self, watches_loop: bool) -> None:
        self._watches_loop = watches_loop

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        is_watched = node.name in _WATCHED and (node.name != "loop" or self._watches_loop)
        return filtered(node, READS_ALL) if is_watched else node

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        if not _is_name(node.node, "messages") or isinstance(node.arg, nodes.Slice):
            return self.generic_visit(node)
        node.arg = filtered(self.visit(node.arg), READS_INDEX)
        return node

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        if not _is_name(node.node, "loop") or node.attr not in (*_BACKWARD, *_FORWARD):
            return self.generic_visit(node)
        if self._watches_loop and node.attr in _FORWARD:
            node.node = filtered(node.node, READS_NEXT)
        return node

    def visit_For(self, node: nodes.For) -> nodes.Node:
        # In an inner loop's body, `loop` is that loop.
        body, node.body = node.body, []
        self.generic_visit(node)
        node.body = list(map(_Watcher(False).visit, body))
        return node
