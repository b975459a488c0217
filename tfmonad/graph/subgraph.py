"""The part of a graph that some results need, made ready to run or to become a function."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tfmonad import proto
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.ordering import order_effects
from tfmonad.graph.outputs import Output
from tfmonad.native.functions import BRANCHES, CALLS, LOOPS

TAPE = "_tfmonad_tape"
"""Marks a node that does all that its first control input does, and has more outputs.

A gradient needs values from inside a loop or a branch, which was built without keeping them and
must not run twice. So it adds such a node, and that takes the other's place wherever both occur.
"""
_MAY_BE_TAPES = BRANCHES | CALLS | LOOPS


class Subgraph(NamedTuple):
    """Nodes, each after its parents. Some are copies, so follow edges by `Node.serial`."""

    nodes: Sequence[Node]
    outputs: Sequence[Output[Any]]
    targets: Sequence[Node]


def extract(
    outputs: Sequence[Output[Any]],
    targets: Sequence[Node] = (),
    *,
    cuts: Mapping[int, Output[Any]] = {},
    inside: Callable[[Node], bool] | None = None,
    by_name: Callable[[str], Node] | None = None,
    as_built: bool = False,
    ordered: bool = True,
) -> Subgraph:
    """What `outputs` and `targets` need, with reads and writes in order.

    `cuts` gives replacements for tensors, by key. Nodes that are not `inside` are left out, with
    all that only they need. `by_name` finds the ends of the back edges of old-style loops.
    Unless the result is `ordered`, it is only fit to be sent, not run.
    """

    def parents(node: Node) -> Iterable[Node]:
        if inside is not None and not inside(node):
            return ()
        return [cuts.get(x.key, x).node for x in node.args] + list(node.control)

    outputs = [cuts.get(x.key, x) for x in outputs]
    roots = [x.node for x in outputs] + list(targets)
    while True:
        nodes = ancestors(roots, parents if cuts or inside else None)
        ends = [by_name(name) for node in nodes for name in back_edges(node)] if by_name else []
        if not ends or {end.serial for end in ends} <= {node.serial for node in nodes}:
            break
        roots += ends
    if inside is not None:
        nodes = list(filter(inside, nodes))
    if cuts:
        nodes = [_rewired(node, cuts) for node in nodes]
    if not ordered:
        return Subgraph(nodes, outputs, targets)
    whole = merge_tapes(Subgraph(nodes, outputs, targets))
    return whole._replace(nodes=order_effects(whole.nodes, as_built))


def back_edges(node: Node) -> list[str]:
    """The names of the later nodes that feed an imported ``Merge``."""
    if not node.operation.type.endswith("Merge"):
        return []
    return [name.partition(":")[0] for name in proto.NodeDef.FromString(node.operation.wire).input]


def _rewired(node: Node, cuts: Mapping[int, Output[Any]]) -> Node:
    if not any(x.key in cuts for x in node.args):
        return node
    return node.changed(node.operation, tuple(cuts.get(x.key, x) for x in node.args), node.control)


def is_tape(node: Node) -> bool:
    """Whether `node` stands in for its first control input."""
    return node.operation.type in _MAY_BE_TAPES and TAPE in node.attrs


def merge_tapes(subgraph: Subgraph) -> Subgraph:
    """Put each tape in the place of the node that it stands in for."""
    tapes = [node for node in subgraph.nodes if node.operation.functions and is_tape(node)]
    present = {node.serial: node for node in subgraph.nodes} if tapes else {}
    tapes = [tape for tape in tapes if tape.control[0].serial in present]
    if not tapes:
        return subgraph
    home: dict[int, int] = {}
    for tape in tapes:
        serial = home[tape.serial] = home.get(tape.control[0].serial, tape.control[0].serial)
        first = present[serial]
        if len(tape.operation.outputs) > len(first.operation.outputs):
            present[serial] = first.changed(untaped(tape.operation), tape.args, first.control)
        del present[tape.serial]

    def node_for(node: Node) -> Node:
        return present[home[node.serial]] if node.serial in home else node

    def output_for(x: Output[Any]) -> Output[Any]:
        return Output(node_for(x.node), x.index) if x.node.serial in home else x

    for serial, node in present.items():
        if any(parent.serial in home for parent in node.parents()):
            args, control = map(output_for, node.args), map(node_for, node.control)
            present[serial] = node.changed(node.operation, tuple(args), tuple(control))
    outputs, targets = map(output_for, subgraph.outputs), map(node_for, subgraph.targets)
    return Subgraph(_parents_first(present), list(outputs), list(targets))


def untaped(operation: Any) -> Any:
    """`operation` without the mark of a tape."""
    message = proto.NodeDef.FromString(operation.wire)
    del message.attr[TAPE]
    wire = message.SerializeToString(deterministic=True)
    return type(operation)(operation.type, wire, operation.outputs, operation.functions)


def _parents_first(nodes: dict[int, Node]) -> list[Node]:
    """The nodes in their order, except that a parent that comes later is moved up."""
    done: dict[int, Node] = {}
    stack = list(reversed(nodes.values()))
    while stack:
        node = stack[-1]
        serials = [parent.serial for parent in node.parents()]
        late = [nodes[serial] for serial in serials if serial in nodes and serial not in done]
        stack += late
        if not late:
            done.setdefault(stack.pop().serial, node)
    return list(done.values())
