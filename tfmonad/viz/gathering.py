"""The nodes behind tensors, which may be unrendered, and of no graph at hand."""

from operator import attrgetter
from typing import Any

from tfmonad import nest
from tfmonad.errors import BuildError
from tfmonad.graph.node import ControlNode, Node
from tfmonad.graph.tensor import VIEW, Output, Stored, Tensor, Term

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
            hint = " Call it first." if callable(x) else ""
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
