"""Which name scopes of a graph are drawn open, and which as one box, so that it stays readable."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from tfmonad.graph.node import Node

_EDGES_PER_BOX = 3
"""Graphviz's time grows steeply with the edges, so a dense graph is folded further."""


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
    root = Box(nodes)
    room = budget - 1
    waiting, too_wide = deque([root]), list[Box]()
    while waiting or too_wide:
        # What is too wide to open whole is shown in part, if the picture would be bare without.
        partly = not waiting
        box = too_wide.pop() if partly else waiting.popleft()
        parts = _split(box)
        if partly and (box is root or room > budget * 0.8):
            parts = _elided(parts, room + 1)
        # Scopes that hold only a scope cost no room, so their depth needs a limit of its own.
        depth = box.scope.count("/")
        if len(parts) - 1 <= room and depth <= 20:
            room -= len(parts) - 1
            box.inside = parts
            waiting += sorted((part for part in parts if part.scope), key=lambda p: len(p.nodes))
        elif not partly:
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
