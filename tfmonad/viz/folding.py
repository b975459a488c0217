"""Which name scopes of a graph are drawn open, and which as one box, so that it stays readable."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from tfmonad.graph.node import Node

_EDGES_PER_BOX = 3
"""Graphviz's time grows steeply with the edges, so a dense graph is folded further."""
_MAX_DEPTH = 20


@attrs.define(eq=False)
class Box:
    """One node, a name scope, or a run of nodes that were built one after another."""

    nodes: list[Node]
    scope: str = ""
    """For a name scope, its full name with a final slash."""
    inside: list["Box"] | None = None
    """What an open scope shows."""

    def closed(self) -> Iterator["Box"]:
        """The boxes in this one that edges end at."""
        stack = [self]
        while stack:
            box = stack.pop()
            if box.inside is None:
                yield box
            else:
                stack += reversed(box.inside)


class Edge(NamedTuple):
    """The arrow for all data inputs, or all control inputs, that one box takes from another."""

    tail: Box
    head: Box
    control: bool


Edges = dict[Edge, list[tuple[Node, int]]]
"""For each arrow, the node and the output index of every input that it stands for."""


def fold(nodes: Sequence[Node], limit: int) -> tuple[Box, Edges]:
    """An outline of `nodes` in at most `limit` boxes, and the arrows between those."""
    budget = limit
    while True:
        root = _outline(list(nodes), budget)
        edges = _edges(root)
        if len(edges) <= _EDGES_PER_BOX * limit or budget <= 3:
            return root, edges
        budget = max(3, budget * 2 // 3)


def _split(box: Box) -> list[Box]:
    """The nodes and scopes directly in a scope. A node ``w`` goes with ``w/initialize``."""
    start = len(box.scope)
    scopes: dict[str, Box] = {}
    for node in box.nodes:
        head, slash, _ = node.name[start:].partition("/")
        if slash and head not in scopes:
            scopes[head] = Box([], f"{box.scope}{head}/")
    parts = []
    for node in box.nodes:
        part = scopes.get(node.name[start:].partition("/")[0]) if len(node.name) > start else None
        part = part or Box([])
        if not part.nodes:
            parts.append(part)
        part.nodes.append(node)
    return parts


def _elided(parts: list[Box], room: int) -> list[Box]:
    """The first and the last of too many boxes, with one for all those between."""
    if len(parts) <= room:
        return parts
    keep = min(room // 3, 10)
    middle = [node for part in parts[keep : len(parts) - keep] for node in part.nodes]
    return [*parts[:keep], Box(middle), *parts[len(parts) - keep :]]


def _outline(nodes: list[Node], budget: int) -> Box:
    """Open scopes from the outside in, the smaller first, for as long as they fit."""
    root, shown = Box(nodes), 1
    # A graph that must be folded anyway reads better as an overview than packed to the limit.
    enough = budget if len(nodes) <= budget else budget // 2
    waiting, too_wide = deque([root]), list[Box]()
    while waiting or too_wide:
        # A scope that was too wide gets a second chance if the picture would be bare without it.
        second = not waiting
        if second and shown > max(1, budget // 5):
            break
        box = too_wide.pop() if second else waiting.popleft()
        parts = _elided(_split(box), budget - shown + 1) if second else _split(box)
        if box.scope.count("/") > _MAX_DEPTH:
            continue
        if second or shown + len(parts) - 1 <= enough:
            shown += len(parts) - 1
            box.inside = parts
            waiting += sorted((part for part in parts if part.scope), key=lambda p: len(p.nodes))
        else:
            too_wide.append(box)
    return root


def _edges(root: Box) -> Edges:
    home = {id(node): box for box in root.closed() for node in box.nodes}
    edges: Edges = {}
    for head in root.closed():
        for node in head.nodes:
            sources = [(x.node, x.index) for x in node.args] + [(c, -1) for c in node.control]
            for source, index in sources:
                tail = home.get(id(source), head)
                if tail is not head:
                    edges.setdefault(Edge(tail, head, index < 0), []).append((source, index))
    return edges
