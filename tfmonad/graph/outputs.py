"""The tensors that belong to a graph: outputs of its nodes, and its variables."""

from typing import Any

from tfmonad import origins
from tfmonad.dtypes import D
from tfmonad.graph.kinds import K_co, Ref, Value
from tfmonad.graph.node import Node
from tfmonad.graph.tensor import AnyTensor, Definition, Tensor, Term, apply
from tfmonad.native.specs import VARIABLE, spec


def output_key(node: Node, index: int) -> int:
    """The `Output.key` of one of a node's outputs. That of the first is the node's serial."""
    return node.serial + (index << 40)


class Output(Tensor[Value, D], Value):
    """One output of a node."""

    __slots__ = ("index", "key", "node")
    kind = Value

    def __init__(self, node: Node, index: int = 0) -> None:
        self.node = node
        self.index = index
        self.spec = node.operation.outputs[index]
        self.key = output_key(node, index) if index else node.serial
        """Identifies it within its graph, and hashes faster than the tensor does."""

    def _address(self) -> tuple[str, int]:
        return self.node.name, self.index

    def _definition(self) -> Definition:
        return (self.index, self.node), ()

    def __repr__(self) -> str:
        return f"<Value {self.name}: {self.spec}>"


class Stored(Tensor[K_co, D]):
    """A resource variable or an old-style reference. Used as a tensor, it stands for `read`."""

    __slots__ = ("handle", "read")

    def __init__(self, handle: Output[Any]) -> None:
        self.handle = handle
        self.read: Term[D]
        if handle.spec.held:
            self.spec = spec(*handle.spec.held, mutability=VARIABLE)
            self.read = apply("ReadVariableOp", handle)
        else:
            self.spec = handle.spec
            self.read = apply("Identity", handle)
        self.read.origin = None

    def _address(self) -> tuple[str, int]:
        return self.handle.node.name, self.handle.index

    def _definition(self) -> Definition:
        return (), (self.handle,)


class Variable(Stored[Ref, D], Ref):
    """A stored tensor that may be written."""

    __slots__ = ("named", "trainable")
    kind = Ref

    def __init__(self, handle: Output[Any], trainable: bool = False, named: bool = True) -> None:
        super().__init__(handle)
        self.trainable = trainable
        self.named = named
        """Whether the user chose its name. On a server, only then is it shared."""

    def __repr__(self) -> str:
        return f"<Ref {self.node_name}: {self.spec}>"


class ReadOnly(Stored[Value, D], Value):
    """A stored tensor that may only be read."""

    __slots__ = ()
    kind = Value

    def __repr__(self) -> str:
        return f"<Value {self.name}: {self.spec}>"


def outputs_of(node: Node) -> list[Output[Any]]:
    """Every output of `node`."""
    return [Output(node, i) for i in range(len(node.operation.outputs))]


def uncopied(x: Output[Any]) -> Output[Any]:
    """The tensor that `x` is a plain copy of."""
    while x.node.op == "Identity":
        x = x.node.args[0]
    return x


def made_at(x: AnyTensor) -> str:
    """The line that made a tensor, for a message."""
    source: Any = x.handle if isinstance(x, Stored) else x
    return origins.describe(source.origin if isinstance(source, Term) else source.node.origin)
