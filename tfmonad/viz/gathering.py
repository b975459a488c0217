"""The nodes of a picture that no state lists: those behind bare tensors, and those in bodies."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from tfmonad import listing, nest
from tfmonad.action import is_function
from tfmonad.errors import BuildError
from tfmonad.graph.function import Body
from tfmonad.graph.node import ControlNode, Node
from tfmonad.graph.outputs import Output, Stored
from tfmonad.graph.tensor import VIEW, Tensor, Term

UNRENDERED = "an expression"
"""The `Node.body` of a node that only stands for an `Expr` in a picture."""


def nodes_behind(things: Any) -> list[Node]:
    """The nodes that a nest of tensors and nodes depends on, parents first."""
    roots: list[Node] = []
    terms: list[Term[Any]] = []
    for x in nest.leaves(things):
        x = x.handle if isinstance(x, Stored) else x
        if isinstance(x, Term):
            terms.append(x)
        elif isinstance(x, Output | ControlNode | Node):
            roots.append(x if isinstance(x, Node) else x.node)
        elif x is not None:
            hint = " Call it first." if is_function(x) else ""
            raise BuildError(f"draw takes a Build, a GraphState or tensors, not {x!r:.100}.{hint}")
    # By identity, not by serial: the tensors need not be of one graph.
    found: dict[int, Node] = {}
    stack = roots + _stand_ins(terms)
    while stack:
        node = stack.pop()
        if id(node) not in found:
            found[id(node)] = node
            stack += node.parents()
    return sorted(found.values(), key=attrgetter("serial"))


def _stand_ins(roots: list[Term[Any]]) -> list[Node]:
    """A node for each of `roots`. Equal expressions share one, as they will when rendered."""
    outputs: dict[int, Output[Any]] = {}
    shared: dict[Any, Node] = {}
    stack = list(roots)
    while stack:
        term = stack[-1]
        operands: list[Tensor[Any, Any]] = [
            x.read if isinstance(x, Stored) else x for x in term.args
        ]
        waiting = [x for x in operands if isinstance(x, Term) and id(x) not in outputs]
        if waiting:
            stack += reversed(waiting)
            continue
        stack.pop()
        args = tuple(x if isinstance(x, Output) else outputs[id(x)] for x in operands)
        if term.tag == VIEW:
            outputs[id(term)] = args[0]
            continue
        key = term.operation.wire, term.tag, *((id(x.node), x.index) for x in args)
        if key not in shared:
            name = term.tag if isinstance(term.tag, str) else term.operation.type
            serial = 2**39 + len(shared)  # After every node that was really built.
            shared[key] = Node(name, term.operation, args, (), "", term.origin, serial, UNRENDERED)
        outputs[id(term)] = Output(shared[key], term.index)
    return [outputs[id(term)].node for term in roots]


def with_bodies(nodes: list[Node]) -> list[Node]:
    """`nodes`, with the bodies of each cond or loop as scopes whose results lead to its node."""
    if not any(node.operation.functions for node in nodes):
        return nodes
    shown: list[Node] = []
    copies: dict[int, Node] = {}
    for node in nodes:
        copies[id(node)] = _copy(node, node.name, lambda n: copies.get(id(n), n), shown)
    return shown


def _copy(node: Node, name: str, lookup: Callable[[Node], Node], shown: list[Node]) -> Node:
    """Add `node` to `shown` as `name`, after its bodies. `lookup` finds its parents' copies."""
    args: list[Output[Any]] = [Output(lookup(x.node), x.index) for x in node.args]
    for function in node.operation.functions:
        if function.body is not None:
            args += _copy_body(function.body, f"{name}/{listing.role(function)}/", lookup, shown)
    shown.append(node.changed(node.operation, tuple(args), tuple(map(lookup, node.control))))
    shown[-1].name = name
    return shown[-1]


def _copy_body(
    body: Body, prefix: str, outer: Callable[[Node], Node], shown: list[Node]
) -> list[Output[Any]]:
    """Add the nodes of `body` to `shown`. Gives the results that it computes itself."""
    inner, results = body.subgraph.nodes, body.subgraph.outputs
    used = {x.key for node in inner for x in node.args}
    copies: dict[int, Node] = {}

    def lookup(node: Node) -> Node:
        return copies.get(node.serial) or outer(node)

    # A parameter that is shown already is an outer tensor, whose edges lead straight in.
    own = [x.node for x in body.params if x.key in used and outer(x.node) is x.node]
    for node in (*own, *inner):
        copies[node.serial] = _copy(node, prefix + node.name.rpartition("/")[2], lookup, shown)
    return [Output(copies[x.node.serial], x.index) for x in results if x.node.serial in copies]
