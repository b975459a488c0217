"""Graphs as text, for snapshots, and the difference between two of them."""

import difflib
import itertools
from collections.abc import Iterator
from typing import Any

from tfmonad import listing
from tfmonad.action import Action
from tfmonad.build import render
from tfmonad.graph.export import called_by
from tfmonad.graph.node import Node
from tfmonad.graph.state import GraphState
from tfmonad.native import attributes
from tfmonad.native.functions import Function
from tfmonad.tables import source_line

_SHOWN_LINES = 60
_COMPARED_LINES = 500


def graph_text(action: Any) -> str:
    """The graph of a Build, a `GraphState` or expressions, with one line per node.

    The text is the same in every process. A large constant shows as a digest of its values.

    >>> from tfmonad.testing import graph_text
    >>> print(graph_text(tm.placeholder(tm.float32, [None], name="x").map(lambda x: x * 2)))
    x: float32[None] = Placeholder()
    Const: float32[] = Const(value=2.0)
    Mul: float32[None] = Mul(x, Const)
    """
    return "\n".join(line for line, _ in _listed(action))


def assert_same_graph(actual: Any, expected: Any) -> None:
    """Assert that two graphs have the same `graph_text`. Either may be given as that text.

    A failure shows the lines that differ, with the source line that made each node.

    >>> from tfmonad.testing import assert_same_graph
    >>> assert_same_graph(tm.no_op(name="done"), "done = NoOp()")
    >>> assert_same_graph(ops.constant(1), ops.constant(2))
    Traceback (most recent call last):
    AssertionError: The graphs differ (- expected, + actual).
    - Const: int32[] = Const(value=2)    # ...
    + Const: int32[] = Const(value=1)    # ...
    """
    __tracebackhide__ = True
    ours, theirs = (_read(x) if isinstance(x, str) else _listed(x) for x in (actual, expected))
    old, new = [line for line, _ in theirs], [line for line, _ in ours]
    if old == new:
        return
    # Matching takes quadratic time, so it sees only the lines that follow the first difference.
    first = next(i for i, (a, b) in enumerate(itertools.zip_longest(old, new)) if a != b)
    start = max(0, first - 2)
    window = slice(start, start + _COMPARED_LINES)
    theirs, ours = theirs[window], ours[window]
    lines = []
    for group in difflib.SequenceMatcher(None, old[window], new[window]).get_grouped_opcodes(2):
        lines += ["  ..."] * bool(start or group[0][1])
        for change, i, j, k, m in group:
            if change == "equal":
                lines += [f"  {line}" for line, _ in ours[k:m]]
            else:
                lines += [_marked("-", *entry) for entry in theirs[i:j]]
                lines += [_marked("+", *entry) for entry in ours[k:m]]
    if len(lines) > _SHOWN_LINES or max(len(old), len(new)) > window.stop:
        lines[_SHOWN_LINES:] = ["  ... (the rest is not shown)"]
    raise AssertionError("\n".join(["The graphs differ (- expected, + actual).", *lines]))


def _marked(sign: str, line: str, node: Node | None) -> str:
    where = source_line(node.origin if node else None)
    return f"{sign} {line}" + f"    # {where}" * bool(where)


def _read(text: str) -> list[tuple[str, Node | None]]:
    """The lines of a snapshot, however it was indented, and whatever editor saved it."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    return [(line, None) for line in lines if line]


def _listed(x: Any) -> list[tuple[str, Node | None]]:
    state = listing.built_state(x if isinstance(x, Action | GraphState) else render(x))
    nodes = list(state.nodes.values())
    lists = {
        "trainable": [name for name, v in state.variables.items() if getattr(v, "trainable", 0)],
        "initializers": [node.name for node in state.initializers],
        "summaries": [tensor.name for tensor in state.summaries],
    }
    rest = [f"# {title}: {', '.join(names)}" for title, names in lists.items() if names]
    rest += [line for function in called_by(nodes) for line in _function_lines(function)]
    return [*((_node_line(node), node) for node in nodes), *((line, None) for line in rest)]


def _node_line(node: Node) -> str:
    types = ", ".join(listing.output_type(node, i) for i in range(len(node.operation.outputs)))
    arguments = [name.removesuffix(":0") for name in node.inputs]
    arguments += [f"^{name}" for name in node.control_inputs] + listing.settings(node)
    head = f"{node.name}: {types}" if types else node.name
    return f"{head} = {node.op}({', '.join(arguments)})" + f" on {node.device}" * bool(node.device)


def _function_lines(function: Function) -> Iterator[str]:
    definition = function.definition
    yield f"function {function.name}({', '.join(a.name for a in definition.signature.input_arg)})"
    for node in definition.node_def:
        arguments = list(node.input)
        if node.op == "Const":
            arguments.append(listing.show_array(attributes.decode(node.attr["value"], {})))
        yield f"| {node.name} = {node.op}({', '.join(arguments)})"
    results = [definition.ret[result.name] for result in definition.signature.output_arg]
    yield f"| return {', '.join(results)}".rstrip()
