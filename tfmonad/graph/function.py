"""The one way that a subgraph becomes a function, and that a function becomes nodes again.

A body is built like any other part of the graph, and uses outer tensors freely. Closing it turns
those into parameters. Branches, loops, `jit` and `run_many` all rest on this.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfmonad import proto
from tfmonad.errors import BuildError
from tfmonad.graph.binding import structured
from tfmonad.graph.draft import Draft
from tfmonad.graph.importing import import_body
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output
from tfmonad.graph.subgraph import Subgraph, extract
from tfmonad.graph.thawed import Scope, Tables
from tfmonad.native import operation
from tfmonad.native.functions import Function
from tfmonad.native.registry import op_info
from tfmonad.native.specs import REF, Spec

MAX_NESTING = 32


class Closure(NamedTuple):
    """The nodes of a function, and what they need from outside."""

    subgraph: Subgraph
    captured: list[Output[Any]]
    waits_for: list[Node]
    """Outer nodes that are control inputs inside. The call must wait for them."""


class Body(NamedTuple):
    """What one of our own functions was made from."""

    params: Sequence[Output[Any]]
    subgraph: Subgraph
    named: Mapping[str, Node]
    """Each node by its name inside the function."""


class Frame:
    """A body under construction. In a ``with`` block, the draft adds its nodes here."""

    def __init__(self, draft: Draft, label: str) -> None:
        self.draft = draft
        self.tables = Tables(draft.scope.tables, label)
        if self.tables.depth > MAX_NESTING:
            raise BuildError(f"Branches and loops nest at most {MAX_NESTING} deep.")
        self.params: list[Output[Any]] = []
        # The outer control inputs go on the node that calls the body.
        self._scope = draft.scope._replace(tables=self.tables, control=())
        self._outer: Scope

    def __enter__(self) -> "Frame":
        self._outer = self.draft.scope
        self.draft.enter(self._scope)
        return self

    def __exit__(self, *_: object) -> None:
        self.draft.enter(self._outer)

    def parameter(self, x: Spec) -> Output[Any]:
        """A new parameter."""
        stand_in = operation.make("Placeholder", {"dtype": x.dtype, "shape": x.shape}, (x,))
        self.params.append(Output(self.draft.add(stand_in, (), self.draft.fresh_name("parameter"))))
        return self.params[-1]

    def close(
        self, results: Sequence[Output[Any]], cuts: Mapping[int, Output[Any]] = {}
    ) -> Closure:
        """What `results` and the body's effects need. `cuts` replaces tensors, by key."""
        local = {node.serial for node in self.tables.nodes.values()}
        local -= {x.node.serial for x in self.params}
        subgraph = extract(
            results, self.tables.effects, cuts=cuts, inside=lambda n: n.serial in local
        )
        return close(subgraph, self.params)


def close(subgraph: Subgraph, params: Sequence[Output[Any]] = ()) -> Closure:
    """`subgraph` with all that it refers to but lacks, besides `params`."""
    known = {node.serial for node in subgraph.nodes} | {x.node.serial for x in params}
    used = [x for node in subgraph.nodes for x in node.args] + list(subgraph.outputs)
    captured = {x.key: x for x in used if x.node.serial not in known}
    awaited = [parent for node in subgraph.nodes for parent in node.control] + list(
        subgraph.targets
    )
    waits_for = {node.serial: node for node in awaited if node.serial not in known}
    for x in used:
        if x.spec.mutability == REF:
            raise BuildError(
                f"{x.name!r} is an old-style reference variable, which cannot be used in jit, "
                "run_many, a cond or a loop. Use a plain run, or copy it to a variable of ours."
            )
    return Closure(subgraph, list(captured.values()), list(waits_for.values()))


def _edge(x: Output[Any], name: str) -> str:
    """How a function refers to an output of its node `name`: by argument, then position."""
    arguments = op_info(x.node.op).outputs
    if len(arguments) == 1:
        return f"{name}:{arguments[0].name}:{x.index}"
    groups = structured(x.node.operation, range(len(x.node.operation.outputs)))
    lists = [group if isinstance(group, list) else [group] for group in groups]
    found = next(i for i, group in enumerate(lists) if x.index in group)
    return f"{name}:{arguments[found].name}:{lists[found].index(x.index)}"


def define(role: str, params: Sequence[Output[Any]], subgraph: Subgraph) -> Function:
    """The function from `params` to the outputs of `subgraph`. `role` starts its name."""
    definition = proto.FunctionDef()
    signature = definition.signature
    signature.name = role
    edges: dict[int, str] = {}
    for i, x in enumerate(params):
        edges.setdefault(x.key, signature.input_arg.add(name=f"in{i}", type=x.dtype.number).name)
    # Numbered by position, so that equal bodies are one function wherever they were built.
    names = {
        node.serial: re.sub(r"\W", "_", f"{node.op.lstrip('_')}_{role}{i}")
        for i, node in enumerate(subgraph.nodes)
    }

    def edge(x: Output[Any]) -> str:
        return edges.get(x.key) or _edge(x, names[x.node.serial])

    called = {}
    for node in subgraph.nodes:
        control = [f"^{names[parent.serial]}" for parent in node.control if parent.serial in names]
        message = definition.node_def.add(
            name=names[node.serial], input=[*map(edge, node.args), *control], device=node.device
        )
        message.MergeFromString(node.operation.wire)
        signature.is_stateful |= node.operation.stateful and node.op != "NoOp"
        called.update({function.name: function for function in node.operation.functions})
    for i, x in enumerate(subgraph.outputs):
        definition.ret[signature.output_arg.add(name=f"out{i}", type=x.dtype.number).name] = edge(x)
    for name in dict.fromkeys(names[n.serial] for n in subgraph.targets if n.serial in names):
        signature.control_output.append(name)
        definition.control_ret[name] = name
    named = {names[node.serial]: node for node in subgraph.nodes}
    return Function(definition, called, Body(params, subgraph, named))


def inline(draft: Draft, function: Function, args: Sequence[Output[Any]]) -> list[Output[Any]]:
    """Add the nodes of `function`, applied to `args`, to the draft. Gives its results."""
    body: Body | None = function.body
    if body is None:
        results, effects = import_body(draft, function, args)
    else:
        given = {x.key: arg for x, arg in zip(reversed(body.params), reversed(args), strict=True)}
        return splice(draft, body.subgraph, given)
    if draft.scope.tables.label:
        draft.scope.tables.effects += effects
    return results


def splice(draft: Draft, subgraph: Subgraph, given: Mapping[int, Output[Any]]) -> list[Output[Any]]:
    """Add a copy of `subgraph`, with its targets as effects. Gives the copies of its outputs."""
    inner = {node.serial for node in subgraph.nodes}
    nodes = [
        node.changed(node.operation, node.args, tuple(p for p in node.control if p.serial in inner))
        for node in subgraph.nodes
    ]
    copies = draft.copy(nodes, given)
    if draft.scope.tables.label:
        draft.scope.tables.effects += [
            copies.nodes[n.serial] for n in subgraph.targets if n.serial in inner
        ]
    return [copies.output(x) for x in subgraph.outputs]
