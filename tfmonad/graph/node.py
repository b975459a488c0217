"""A node of a graph. It holds its inputs, so it is a value by itself, ancestry and all."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tfmonad.errors import BuildError
from tfmonad.native.operation import Operation
from tfmonad.origins import Origin

if TYPE_CHECKING:
    from tfmonad.graph.outputs import Output


_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/]*")


def check_name(name: Any) -> str:
    """`name`, if a node or a scope can be called that."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise BuildError(
            f"{name!r} cannot be a name. A name is a string of ASCII letters, digits and _ . - / "
            "that starts with a letter, a digit or a dot."
        )
    return name


class Node:
    """An op applied to outputs of earlier nodes. Never changed once it is made.

    >>> _, state = tm.run_build(tm.render(ops.constant(1.0, name="x") * 2))
    >>> node = state.nodes["Mul"]
    >>> node.op, node.inputs, dict(node.attrs)
    ('Mul', ('x:0', 'Const:0'), {'T': float32})
    """

    __slots__ = (
        "args",
        "body",
        "control",
        "device",
        "name",
        "operation",
        "origin",
        "serial",
        "twin",
    )

    def __init__(
        self,
        name: str,
        operation: Operation,
        args: tuple["Output[Any]", ...],
        control: tuple["Node", ...],
        device: str,
        origin: Origin | None,
        serial: int,
        body: str,
    ) -> None:
        self.name = name
        self.operation = operation
        self.args = args
        self.control = control
        self.device = device
        self.origin = origin
        self.serial = serial
        """Its place in the order of building. Within one graph, it identifies the node."""
        self.body = body
        """What the node is local to, such as "the body of a while_loop"; empty at top level."""
        self.twin: Node | None = None
        """The node of another graph that this one was last found to equal."""

    @property
    def op(self) -> str:
        """The op's name in the registry."""
        return self.operation.type

    @property
    def attrs(self) -> Mapping[str, Any]:
        """The attributes, as Python values."""
        return self.operation.attrs

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the input tensors."""
        return tuple(x.name for x in self.args)

    @property
    def control_inputs(self) -> tuple[str, ...]:
        """The names of the nodes that must run first."""
        return tuple(node.name for node in self.control)

    def parents(self) -> list["Node"]:
        """The nodes of its inputs and control inputs."""
        return [x.node for x in self.args] + list(self.control)

    def changed(
        self, operation: Operation, args: tuple["Output[Any]", ...], control: tuple["Node", ...]
    ) -> "Node":
        """A copy to take this node's place in a subgraph."""
        place = self.device, self.origin, self.serial, self.body
        return Node(self.name, operation, args, control, *place)

    def _outline(self) -> tuple[Any, ...]:
        edges = [x.index for x in self.args], len(self.control)
        return self.name, self.operation.wire, self.device, self.body, edges

    def __eq__(self, other: object) -> bool:
        """Whether the two have the same definition and ancestry. Source lines do not count."""
        if not isinstance(other, Node):
            return NotImplemented
        matched: dict[int, tuple[Node, Node]] = {}
        stack = [(self, other)]
        while stack:
            a, b = stack.pop()
            if a is b or a.twin is b or b.twin is a or matched.get(id(a), (a, None))[1] is b:
                continue
            if a._outline() != b._outline():
                return False
            matched[id(a)] = a, b
            stack += zip(a.parents(), b.parents(), strict=True)
        for a, b in matched.values():
            a.twin = b
        return True

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        inputs = [*self.inputs, *(f"^{name}" for name in self.control_inputs)]
        device = f" on {self.device}" if self.device else ""
        return f"<Node {self.name} = {self.op}({', '.join(inputs)}){device}>"


class ControlNode:
    """A node that is run for its effect, such as a write or a training step.

    >>> tm.eval_build(tm.no_op(name="done"))
    <ControlNode done: NoOp>
    """

    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def name(self) -> str:
        """The node's name."""
        return self.node.name

    node_name = name

    def __eq__(self, other: object) -> bool:
        return self.node == other.node if isinstance(other, ControlNode) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.node.name)

    def __repr__(self) -> str:
        return f"<ControlNode {self.node.name}: {self.node.op}>"


def ancestors(
    roots: Iterable[Node],
    parents: Callable[[Node], Iterable[Node]] | None = None,
    control: bool = True,
) -> list[Node]:
    """`roots` and all that they depend on, in the order of building.

    `parents` chooses the edges to follow, in place of the inputs and the `control` inputs.
    """
    found: dict[int, Node] = {}
    stack = list(roots)
    while stack:
        node = stack.pop()
        if node.serial not in found:
            found[node.serial] = node
            if parents is None:
                for x in node.args:
                    stack.append(x.node)  # noqa: PERF401 - faster than a comprehension
                if control:
                    stack += node.control
            else:
                stack += parents(node)
    return [found[serial] for serial in sorted(found)]
