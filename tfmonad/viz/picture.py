"""`draw`: a picture of a graph."""

import os
from typing import Any

import attrs

from tfmonad import listing
from tfmonad.action import Action
from tfmonad.errors import BuildError, suggest
from tfmonad.graph.node import Node
from tfmonad.graph.state import GraphState
from tfmonad.session import OpenSession
from tfmonad.tables import count
from tfmonad.viz.dot import Diagram
from tfmonad.viz.gathering import nodes_behind, with_bodies
from tfmonad.viz.graphviz import to_svg


@attrs.frozen(repr=False)
class Picture:
    """What `draw` gives. A notebook shows it; `svg` is its text, and `dot` Graphviz's source.

    >>> tm.draw(ops.constant(1) + 2)
    <Picture of 3 nodes: show it in a notebook, or .save("graph.svg")>
    """

    svg: str
    dot: str
    node_count: int

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to an SVG file, which any browser shows."""
        if not os.fspath(path).lower().endswith(".svg"):
            raise BuildError(f"A picture is saved as SVG, so end {os.fspath(path)!r} with .svg.")
        with open(path, "w", encoding="utf-8") as file:
            file.write(self.svg)

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        size = count(self.node_count, "node")
        return f'<Picture of {size}: show it in a notebook, or .save("graph.svg")>'


def draw(x: Any, *, scope: str | None = None, max_nodes: int = 60) -> Picture:
    """A picture of a Build, a `GraphState`, or a nest of tensors with all that they depend on.

    Edges show dtypes and shapes, boxes name scopes, and colours devices. Control edges are dashed,
    as are unrendered expressions. Beyond `max_nodes`, scopes are folded; `scope` shows one.

    >>> picture = tm.draw(tm.placeholder(tm.float32, [None, 3], name="x").map(abs))
    >>> "float32[None, 3]" in picture.svg
    True
    """
    if not isinstance(max_nodes, int) or max_nodes < 3:
        raise BuildError(f"max_nodes is an integer of at least 3, not {max_nodes!r:.100}.")
    x = x.state if isinstance(x, OpenSession) else x
    if isinstance(x, Action | GraphState):
        nodes = list(listing.built_state(x).nodes.values())
    else:
        nodes = nodes_behind(x)
    nodes = with_bodies(nodes)
    if scope:
        nodes = _within(nodes, scope.rstrip("/"))
    diagram = Diagram(nodes, max_nodes)
    return Picture(to_svg([diagram])[0], diagram.source, len(nodes))


def _within(nodes: list[Node], scope: str) -> list[Node]:
    """The nodes of a name scope, and those that they take inputs from."""
    inside = [node for node in nodes if f"{node.name}/".startswith(f"{scope}/")]
    if not inside:
        hint = suggest(scope, sorted({node.name.rpartition("/")[0] for node in nodes}))
        raise BuildError(f"The graph has no name scope {scope!r}.{hint}")
    wanted = {id(other) for node in inside for other in (node, *node.parents())}
    return [node for node in nodes if id(node) in wanted]
