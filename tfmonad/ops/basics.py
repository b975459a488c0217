"""Placeholders, control nodes, changes of kind, and looking nodes up by name."""

from typing import Any, overload

from tfmonad import dtypes
from tfmonad.action import Action
from tfmonad.build import Build, step
from tfmonad.data import ShapeLike, as_shape
from tfmonad.dtypes import D, DType, DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Expr, Ref, Value
from tfmonad.graph.node import ControlNode
from tfmonad.graph.outputs import Output, ReadOnly, Stored, Variable
from tfmonad.graph.state import in_order
from tfmonad.graph.tensor import VIEW, Tensor, Term, apply, convert
from tfmonad.native.specs import REF


@overload
def placeholder(
    dtype: DType[D] | type[D], shape: ShapeLike = None, name: str | None = None
) -> Build[Tensor[Value, D]]: ...
@overload
def placeholder(
    dtype: DTypeLike, shape: ShapeLike = None, name: str | None = None
) -> Build[Tensor[Value, Any]]: ...
def placeholder(dtype: Any, shape: ShapeLike = None, name: str | None = None) -> Build[Any]:
    """A tensor that each run must feed. None in `shape` is a size that may vary.

    >>> tm.run_session(tm.placeholder(tm.int32, [None]).bind(lambda x: tm.run(-x, {x: [1, 2]})))
    array([-1, -2], dtype=int32)
    """
    term = apply("Placeholder", dtype=dtypes.as_dtype(dtype), shape=as_shape(shape), name=name)

    def make(draft: Draft) -> Output[Any]:
        with draft.at_top():
            return Output(draft.effect(term))

    return step(make)


def group(nodes: Any, name: str | None = None) -> Build[ControlNode]:
    """One node that runs all of a nest of nodes.

    >>> tm.eval_build(tm.replicate(2, tm.no_op()).bind(tm.group)).node
    <Node NoOp_2 = NoOp(^NoOp, ^NoOp_1)>
    """
    term = apply("NoOp", name=name)
    return step(lambda draft: ControlNode(draft.effect(term, tuple(draft.nodes_of(nodes)))))


def no_op(name: str | None = None) -> Build[ControlNode]:
    """A node that does nothing.

    >>> tm.run_session(tm.no_op().bind(tm.run)) is None
    True
    """
    return group((), name)


def expr(tensor: Tensor[Expr, D]) -> Tensor[Expr, D]:
    """`tensor` as an `Expr`. A variable is read wherever the result is rendered.

    >>> tm.eval_build(tm.placeholder(tm.int8).map(tm.expr)).kind is tm.Expr
    True
    """
    tensor = convert(tensor)
    if isinstance(tensor, Stored):
        return tensor.read
    if isinstance(tensor, Term):
        return tensor
    view: Term[D] = apply("Identity", tensor)
    view.tag = VIEW
    return view


def value(ref: Tensor[Value, D]) -> Tensor[Value, D]:
    """A `Ref` as a `Value`, which can be read but not assigned to.

    >>> tm.eval_build(tm.initialized_variable(1, name="n").map(tm.value))
    <Value n:0: int32[]>
    """
    if not isinstance(ref, Value):
        hint = "Bind it with yield from." if isinstance(ref, Action) else "Use tm.render."
        raise BuildError(f"value takes a variable or a rendered tensor, not {ref!r:.100}. {hint}")
    return ReadOnly(ref.handle) if isinstance(ref, Variable) else ref


def tensor_from_name(name: str) -> Build[Tensor[Value, Any]]:
    """The tensor called ``node:index``, or ``node`` for its first output.

    >>> tm.eval_build(tm.placeholder(tm.int8, [2], name="x").then(tm.tensor_from_name("x")))
    <Value x:0: int8[2]>
    """

    def find(draft: Draft) -> Tensor[Value, Any]:
        output = draft.find_tensor(name)
        return ReadOnly(output) if output.spec.held else output

    return step(find)


def tensor_ref_from_name(name: str) -> Build[Tensor[Ref, Any]]:
    """The variable, or the reference output of an imported graph, of this name.

    >>> tm.eval_build(tm.initialized_variable(1, name="n").then(tm.tensor_ref_from_name("n")))
    <Ref n: int32[]>
    """

    def find(draft: Draft) -> Tensor[Ref, Any]:
        output = draft.find_tensor(name)
        if not output.spec.held and output.spec.mutability != REF:
            raise BuildError(
                f"{name!r} is the output of a {output.node.op}, not a variable. "
                "Use tm.tensor_from_name."
            )
        known = (v for v in in_order(draft.graph.variables) if v.handle.key == output.key)
        return next(known, Variable(output))

    return step(find)


def node_from_name(name: str) -> Build[ControlNode]:
    """The node of this name, to run for its effect.

    >>> tm.eval_build(tm.no_op(name="train").then(tm.node_from_name("train")))
    <ControlNode train: NoOp>
    """
    return step(lambda draft: ControlNode(draft.find(name)[0]))
