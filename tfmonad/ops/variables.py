"""Variables: making them, initializing them and writing to them."""

from typing import Any, overload

from tfmonad import dtypes, origins
from tfmonad.action import Action
from tfmonad.build import Build, step
from tfmonad.data import Data, compatible, is_static
from tfmonad.dtypes import D, DType, DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Expr, Ref
from tfmonad.graph.node import ControlNode, Node, ancestors, check_name
from tfmonad.graph.outputs import Output, Variable
from tfmonad.graph.state import in_order
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, Term, apply, convert
from tfmonad.native import operation
from tfmonad.native.registry import PLACEHOLDERS
from tfmonad.native.specs import handle_of
from tfmonad.ops.creation import zeros


def _for_initializer(draft: Draft, node: Node) -> Node:
    """`node`, checked to need no feed, and copied out of the body that it may be in."""
    needed = ancestors([node])
    for other in needed:
        if other.op in PLACEHOLDERS:
            what = (
                f"the arguments of {other.body}"
                if other.body
                else f"the placeholder {other.name!r}"
            )
            raise BuildError(
                f"An initializer runs by itself, with no feeds, but this one needs {what}, from "
                f"{origins.describe(other.origin)}\nStart from a constant, and use tm.assign later."
            )
    if not node.body:
        return node
    with draft.at_top():
        return draft.copy([other for other in needed if other.body]).nodes[node.serial]


def new_variable(
    draft: Draft,
    initial: AnyTensor,
    name: str,
    *,
    trainable: bool,
    named: bool,
    stream: bool = False,
) -> Variable[Any]:
    """Add a variable and its initializer. `name` is a full name that is free at top level."""
    with draft.within(control=()):
        start = draft.lower(initial)
    start = Output(_for_initializer(draft, start.node), start.index)
    # Without a shared_name of its own, it would be the same variable as every other.
    attrs = {"dtype": start.dtype, "shape": start.shape, "shared_name": name}
    graph = draft.graph
    with draft.at_top():
        if name in graph.nodes:
            raise BuildError(f"A variable and its initial value are both called {name!r}.")
        handle = draft.add(operation.make("VarHandleOp", attrs, (handle_of(start.spec),)), (), name)
        variable: Variable[Any] = Variable(Output(handle), trainable, named)
        write = apply("AssignVariableOp", variable, start).operation
        with draft.within(prefix=name + "/"):
            node = draft.add(write, (variable.handle, start), draft.fresh_name("initialize"))
    graph.initializers = graph.initializers.set(len(graph.initializers), ControlNode(node))
    if stream:
        graph.streams = graph.streams.set(len(graph.streams), variable)
    else:
        graph.variables = graph.variables.set(len(graph.variables), variable)
    return variable


@overload
def initialized_variable(
    initial: Tensor[Expr, D], name: str | None = None, trainable: bool = True
) -> Build[Tensor[Ref, D]]: ...
@overload
def initialized_variable(
    initial: Data, name: str | None = None, trainable: bool = True
) -> Build[Tensor[Ref, Any]]: ...
def initialized_variable(
    initial: TensorLike, name: str | None = None, trainable: bool = True
) -> Build[Any]:
    """A variable with the dtype and shape of `initial`, which it is set to before the next run.

    >>> tm.evaluate(tm.initialized_variable([1.0, 2.0]))
    array([1., 2.], dtype=float32)
    """
    start = convert(initial)
    if name is not None:
        check_name(name)

    def make(draft: Draft) -> Variable[Any]:
        with draft.at_top():
            full = draft.fresh_name("Variable") if name is None else draft.claim_name(name)
        return new_variable(draft, start, full, trainable=bool(trainable), named=name is not None)

    return step(make)


@overload
def zero_initialized_variable(
    shape: Any, dtype: DType[D] | type[D], name: str | None = None, trainable: bool = True
) -> Build[Tensor[Ref, D]]: ...
@overload
def zero_initialized_variable(
    shape: Any, dtype: DTypeLike = ..., name: str | None = None, trainable: bool = True
) -> Build[Tensor[Ref, Any]]: ...
def zero_initialized_variable(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, trainable: bool = True
) -> Build[Any]:
    """A variable that starts as zeros. However large it is, the graph stays small.

    >>> tm.eval_build(tm.zero_initialized_variable([2, 3], name="w"))
    <Ref w: float32[2, 3]>
    """
    start: Any = zeros(shape, dtype)
    start.tag = None  # It is not one of the user's constants.
    return initialized_variable(start, name, trainable)


def add_initializer(node: Any) -> Build[None]:
    """Have a node, or a nest of them, run once before the next run.

    >>> @tm.Build.do
    ... def bumped():
    ...     v = yield from tm.initialized_variable(1)
    ...     yield from tm.assign_add(v, 10).bind(tm.add_initializer)
    ...     return v
    >>> tm.evaluate(bumped())
    np.int32(11)
    """

    def add(draft: Draft) -> None:
        graph = draft.graph
        for found in [_for_initializer(draft, each) for each in draft.nodes_of(node)]:
            graph.initializers = graph.initializers.set(len(graph.initializers), ControlNode(found))

    return step(add)


def variables(
    scope: str | None = None, trainable: bool | None = None
) -> Build[dict[str, Tensor[Ref, Any]]]:
    """The variables by name, in the order they were made; or those under the name scope `scope`.

    >>> tm.eval_build(tm.with_name_scope("a", tm.initialized_variable(1)).then(tm.variables("a")))
    {'a/Variable': <Ref a/Variable: int32[]>}
    """
    prefix = check_name(scope).rstrip("/") + "/" if scope else ""
    return step(
        lambda draft: {
            v.node_name: v
            for v in in_order(draft.graph.variables)
            if (v.node_name + "/").startswith(prefix) and trainable in (None, v.trainable)
        }
    )


def _writable(variable: Any, what: str) -> Variable[Any]:
    if not isinstance(variable, Variable):
        hint = "Make one with tm.initialized_variable."
        if isinstance(variable, Action):
            hint = "Bind it first: v = yield from action."
        raise BuildError(f"{what} writes to a variable, not to {variable!r:.100}. {hint}")
    return variable


def _fitted(variable: Variable[Any], x: Any, what: str) -> AnyTensor:
    """`x`, checked against the variable now and, where shapes are not known, when it runs."""
    tensor = convert(x, variable.dtype)
    if what != "assign" and tensor.shape == () and variable.shape != ():
        sizes = variable.shape if is_static(variable.shape) else apply("Shape", variable)
        tensor = apply("Fill", sizes, tensor)
    if tensor.dtype is not variable.dtype or not compatible(tensor.shape, variable.shape):
        raise BuildError(
            f"{what}: the variable {variable.node_name!r} is {variable.spec}, but the value is "
            f"{tensor.spec}. Use ops.cast or ops.reshape."
        )
    if is_static(tensor.shape) or variable.shape is None:
        return tensor
    return apply("EnsureShape", tensor, shape=variable.shape)


def _write(term: Term[Any]) -> Build[ControlNode]:
    def make(draft: Draft) -> ControlNode:
        node = draft.effect(term)
        origin = term.origin
        findable = node.body or term.tag is not None
        if origin and not findable and origins.following(origin) == _DROPPED:
            origins.warn(
                "This write is built but never run: its control node is dropped. Keep it, as in "
                "`write = yield from ...`, and then `yield from tm.run(write)`.",
                origin,
            )
        return ControlNode(node)

    return step(make)


_DROPPED = ("GET_YIELD_FROM_ITER", "POP_TOP")


def _update(what: str, op: str, variable: Any, x: Any, name: str | None) -> Build[ControlNode]:
    variable = _writable(variable, what)
    op += "VariableOp" if variable.handle.spec.held else ""
    return _write(apply(op, variable, _fitted(variable, x, what), name=name))


def assign(
    variable: Tensor[Ref, D], value: Tensor[Expr, D] | Data, name: str | None = None
) -> Build[ControlNode]:
    """The node that sets a variable when it is run.

    >>> set_and_get = lambda v: tm.assign(v, 5).bind(tm.run).then(tm.run(v))
    >>> tm.run_session(tm.initialized_variable(0).bind(set_and_get))
    np.int32(5)
    """
    return _update("assign", "Assign", variable, value, name)


def assign_add(
    variable: Tensor[Ref, D], value: Tensor[Expr, D] | Data, name: str | None = None
) -> Build[ControlNode]:
    """The node that adds to a variable: a tensor of its shape, or a scalar.

    >>> add_and_get = lambda v: tm.assign_add(v, 10).bind(tm.run).then(tm.run(v))
    >>> tm.run_session(tm.initialized_variable([1, 2]).bind(add_and_get))
    array([11, 12], dtype=int32)
    """
    return _update("assign_add", "AssignAdd", variable, value, name)


def assign_sub(
    variable: Tensor[Ref, D], value: Tensor[Expr, D] | Data, name: str | None = None
) -> Build[ControlNode]:
    """The node that subtracts from a variable: a tensor of its shape, or a scalar.

    >>> subtract_and_get = lambda v: tm.assign_sub(v, 1).bind(tm.run).then(tm.run(v))
    >>> tm.run_session(tm.initialized_variable(3).bind(subtract_and_get))
    np.int32(2)
    """
    return _update("assign_sub", "AssignSub", variable, value, name)


def scatter_add(
    variable: Tensor[Ref, D],
    indices: TensorLike,
    updates: Tensor[Expr, D] | Data,
    name: str | None = None,
) -> Build[ControlNode]:
    """The node that adds `updates` to the rows `indices` of a variable. Repeats add up.

    >>> add_and_get = lambda v: tm.scatter_add(v, [0, 0], [1, 2]).bind(tm.run).then(tm.run(v))
    >>> tm.run_session(tm.initialized_variable([0, 0]).bind(add_and_get))
    array([3, 0], dtype=int32)
    """
    target = _writable(variable, "scatter_add")
    op = "ResourceScatterAdd" if target.handle.spec.held else "ScatterAdd"
    return _write(apply(op, target, indices, updates, name=name))
