"""`steps`: the state monad in slow motion."""

import html
import urllib.parse
from collections.abc import Sequence
from typing import Any, overload

import attrs

from tfmonad import tables
from tfmonad.action import require
from tfmonad.build import Build
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node
from tfmonad.graph.state import GraphState
from tfmonad.graph.thawed import Graph
from tfmonad.interpreter import interpret
from tfmonad.viz.dot import Diagram
from tfmonad.viz.graphviz import MissingGraphviz, to_svg

_SHOWN_STEPS, _SHOWN_NODES, _BOXES = 20, 8, 24


@attrs.frozen(repr=False)
class Step:
    """One change to the graph: the `state` after it, the nodes it `added`, and the user's `line`.

    >>> step = tm.steps(tm.no_op(name="done"))[0]
    >>> step.added, list(step.state.nodes)
    ((<Node done = NoOp()>,), ['done'])
    """

    number: int
    state: GraphState
    added: tuple[Node, ...]
    registered: tuple[str, ...]
    """What else it put in the state, such as ``variable w`` or ``initializer w/initialize``."""
    line: str = attrs.field(eq=False)

    def _changes(self) -> list[str]:
        """What it added, in short."""
        names = [node.name for node in self.added[:_SHOWN_NODES]]
        changes = [", ".join(names) + _more(len(self.added) - len(names))] * bool(names)
        changes += self.registered[:_SHOWN_NODES]
        changes[-1] += _more(len(self.registered) - _SHOWN_NODES)
        return changes

    def __repr__(self) -> str:
        return f"<Step {self.number}: {'; '.join(self._changes())}>"

    def _repr_html_(self) -> str:
        return Steps([self])._repr_html_()


def _more(number: int) -> str:
    return f" and {number:,} more" if number > 0 else ""


class Steps(Sequence[Step]):
    """A sequence of `Step`, which shows as a table. A slice of it does too.

    >>> tm.steps(tm.replicate(3, tm.no_op()))[1:]
    step  added   line
       2  NoOp_1  ...
       3  NoOp_2  ...
    """

    def __init__(self, items: Sequence[Step]) -> None:
        self._items = tuple(items)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> "Steps": ...
    def __getitem__(self, index: int | slice) -> "Step | Steps":
        return Steps(self._items[index]) if isinstance(index, slice) else self._items[index]

    def __len__(self) -> int:
        return len(self._items)

    def _note(self) -> str:
        if len(self) > _SHOWN_STEPS:
            return f"These are {_SHOWN_STEPS} of {len(self):,} steps. Take a slice to see others."
        return "" if self else "No step changed the graph."

    def __repr__(self) -> str:
        rows = [
            [str(step.number), tables.shorten("; ".join(step._changes()), 70), step.line]
            for step in self._items[:_SHOWN_STEPS]
        ]
        return f"{tables.as_text(['step', 'added', 'line'], rows, [0])}\n{self._note()}".rstrip()

    def _repr_html_(self) -> str:
        shown, note = self._items[:_SHOWN_STEPS], self._note()
        diagrams = [Diagram(list(step.state.nodes.values()), _BOXES, step.added) for step in shown]
        try:
            pictures = list(map(_image, to_svg(diagrams)))
        except MissingGraphviz as error:
            pictures, note = [""] * len(shown), f"{note} {error.message}"
        rows = [
            [str(step.number), _account(step), picture]
            for step, picture in zip(shown, pictures, strict=True)
        ]
        header = ["step", "what it did", "the graph after it (new nodes in orange)"]
        return tables.as_html(header, rows, [0], note)


def _account(step: Step) -> str:
    place, _, source = step.line.partition(": ")
    lines = [f"<small>{html.escape(place)}</small>", tables.code(source), ""]
    lines += [f"+ {html.escape(change)}" for change in step._changes()]
    return f'<div style="min-width:18em;max-width:32em">{"<br>".join(lines)}</div>'


def _image(svg: str) -> str:
    # Jupyter strips an inline <svg> from a notebook that is not yet trusted, but keeps an <img>.
    data = urllib.parse.quote(svg.replace("\n", " "), safe=' "<>=/:,;()[]')
    return f"<img alt='graph' style='max-width:100%' src='data:image/svg+xml,{data}'>"


class _Recorder(Draft):
    """A draft that is its own lock, which the interpreter holds for exactly one step."""

    def __init__(self, state: GraphState) -> None:
        super().__init__(Graph(state))
        self.enter_scope_of(state)
        self.lock: Any = self
        self.steps: list[Step] = []
        self._before = state
        self._added: list[Node] = []
        self._depth = 0

    def add(self, *args: Any, **kwargs: Any) -> Node:
        node = super().add(*args, **kwargs)
        if not node.body:
            self._added.append(node)
        return node

    def __enter__(self) -> None:
        # The body of a cond or a loop is interpreted within a step, and is part of that step.
        self._depth += 1
        if self._depth == 1:
            self._line = self.origin

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth:
            return
        before, after = self._before, self.freeze()
        added, self._added, self._before = self._added, [], after
        if len(before.nodes) + len(added) != len(after.nodes):  # It went on from another state.
            added = [node for name, node in after.nodes.items() if name not in before.nodes]
        logs: list[tuple[str, Any, Any]] = [
            ("variable", before._variables, after._variables),
            ("initializer", before._initializers, after._initializers),
            ("summary", before._summaries, after._summaries),
        ]
        registered = tuple(
            f"{kind} {new[i].node_name}"
            for kind, old, new in logs
            for i in range(len(old), len(new))
        )
        if added or registered:
            line = tables.source_line(self._line)
            self.steps.append(Step(len(self.steps) + 1, after, tuple(added), registered, line))


def steps(action: Build[Any], state: GraphState | None = None) -> Steps:
    """The state after each primitive step of a Build that changed the graph, and what it added.

    A notebook shows them as a table with pictures.

    >>> for step in tm.steps(tm.placeholder(tm.float32, name="x").bind(lambda x: tm.render(x * 2))):
    ...     print(step, len(step.state.nodes))
    <Step 1: x> 1
    <Step 2: Const, Mul> 3
    """
    require(action, "steps")
    if not isinstance(state, GraphState | None):
        raise BuildError(f"steps starts from a GraphState, not from {state!r:.200}.")
    recorder = _Recorder(state or GraphState())
    interpret(action, recorder)
    return Steps(recorder.steps)
