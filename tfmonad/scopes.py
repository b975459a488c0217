"""Scopes: the name, device, control inputs and seed that the nodes of an action inherit.

Each takes an action, whose resulting expressions it renders, or bare tensors, each of which it
renders as a node of its own. So a scope never silently does nothing.
"""

import re
from collections.abc import Callable, Generator
from typing import Any, TypeVar, overload

from tfmonad import nest
from tfmonad.action import DO, Action, is_function
from tfmonad.build import Build, render_expressions, step
from tfmonad.data import as_int
from tfmonad.dtypes import D
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Expr, Value
from tfmonad.graph.node import ControlNode, check_name
from tfmonad.graph.outputs import Output, Stored
from tfmonad.graph.tensor import AnyTensor, Tensor, apply

Scoped = TypeVar("Scoped", bound=Action[Any])

_DEVICE = re.compile(
    r"(/?(job:(\*|[A-Za-z]\w*)|(replica|task|cpu|gpu|CPU|GPU):(\*|\d{1,9})"
    r"|device:(\*|[A-Za-z]\w*)(:(\*|\d{1,9}))?)(?=/|\Z))*",
    re.ASCII,
)


def _render_bare(draft: Draft, x: Any) -> Any:
    if isinstance(x, ControlNode):
        return ControlNode(draft.effect(apply("NoOp"), (draft.own_node(x.node),)))
    if is_function(x) or isinstance(x, Generator):
        raise BuildError(
            f"A scope takes an action or tensors, not {x!r:.100}. Call a do-function first."
        )
    return x if x is None else draft.lower(apply("Identity", x) if isinstance(x, Output) else x)


def scoped(changes: Callable[[Draft], dict[str, Any]], action: Any) -> Any:
    """`action` under a scope with some fields changed. The outer one is restored on failure too."""
    inner: Any = action
    if not isinstance(action, Action):
        inner = step(lambda draft: nest.map_leaves(lambda x: _render_bare(draft, x), action))

    def block() -> Generator[Any, Any, Any]:
        outer = yield step(lambda draft: draft.scope)
        try:
            yield step(lambda draft: draft.enter(outer._replace(**changes(draft))))
            return (yield render_expressions((yield inner)))
        finally:
            yield step(lambda draft: draft.enter(outer))

    return type(inner)(DO, block)


@overload
def with_name_scope(name: str, action: Scoped) -> Scoped: ...
@overload
def with_name_scope(name: str, action: Tensor[Expr, D]) -> Build[Tensor[Value, D]]: ...
@overload
def with_name_scope(name: str, action: Any) -> Build[Any]: ...
def with_name_scope(name: str, action: Any) -> Any:
    """Put ``name/`` before the names of the nodes that `action` makes.

    >>> tm.eval_build(tm.with_name_scope("a", tm.with_name_scope("b", ops.zeros([], name="x"))))
    <Value a/b/x:0: float32[]>
    """
    added = check_name(name).rstrip("/") + "/"
    return scoped(lambda draft: {"prefix": draft.scope.prefix + added}, action)


@overload
def with_device(device: str | None, action: Scoped) -> Scoped: ...
@overload
def with_device(device: str | None, action: Tensor[Expr, D]) -> Build[Tensor[Value, D]]: ...
@overload
def with_device(device: str | None, action: Any) -> Build[Any]: ...
def with_device(device: str | None, action: Any) -> Any:
    """Place the nodes that `action` makes on `device`. None leaves the choice to the runtime.

    >>> tm.run_build(tm.with_device("/device:CPU:0", tm.no_op()))[1].nodes["NoOp"].device
    '/device:CPU:0'
    """
    if device is not None and not (isinstance(device, str) and _DEVICE.fullmatch(device)):
        raise BuildError(
            f"{device!r:.100} is not a device. Write one as '/device:CPU:0', '/gpu:0' or "
            "'/job:ps/task:0'."
        )
    return scoped(lambda _: {"device": device or ""}, action)


@overload
def colocate_with(tensor: AnyTensor | ControlNode, action: Scoped) -> Scoped: ...
@overload
def colocate_with(
    tensor: AnyTensor | ControlNode, action: Tensor[Expr, D]
) -> Build[Tensor[Value, D]]: ...
@overload
def colocate_with(tensor: AnyTensor | ControlNode, action: Any) -> Build[Any]: ...
def colocate_with(tensor: AnyTensor | ControlNode, action: Any) -> Any:
    """Place the nodes that `action` makes on the device of `tensor`.

    >>> placed = tm.with_device("/cpu:0", tm.initialized_variable(1.0))
    >>> tm.run_build(placed.bind(lambda v: tm.colocate_with(v, -v)))[1].nodes["Neg"].device
    '/cpu:0'
    """
    if not isinstance(tensor, Tensor | ControlNode):
        raise BuildError(f"colocate_with takes a tensor first, not {tensor!r:.100}.")
    anchor = tensor.handle if isinstance(tensor, Stored) else tensor
    return scoped(lambda draft: {"device": draft.nodes_of(anchor)[0].device}, action)


@overload
def with_control_dependencies(nodes: Any, action: Scoped) -> Scoped: ...
@overload
def with_control_dependencies(nodes: Any, action: Tensor[Expr, D]) -> Build[Tensor[Value, D]]: ...
@overload
def with_control_dependencies(nodes: Any, action: Any) -> Build[Any]: ...
def with_control_dependencies(nodes: Any, action: Any) -> Any:
    """Make the nodes of `action` run after `nodes`. A variable read here sees those writes.

    >>> @tm.Build.do
    ... def next_count():
    ...     count = yield from tm.initialized_variable(0)
    ...     write = yield from tm.assign_add(count, 1)
    ...     return (yield from tm.with_control_dependencies([write], count))
    >>> tm.evaluate(next_count())
    np.int32(1)
    """
    return scoped(
        lambda draft: {"control": tuple(draft.nodes_of([draft.scope.control, nodes]))}, action
    )


@overload
def with_seed(seed: int | None, action: Scoped) -> Scoped: ...
@overload
def with_seed(seed: int | None, action: Tensor[Expr, D]) -> Build[Tensor[Value, D]]: ...
@overload
def with_seed(seed: int | None, action: Any) -> Build[Any]: ...
def with_seed(seed: int | None, action: Any) -> Any:
    """Make the random ops of `action` give the same draws in every process.

    >>> draw = tm.with_seed(7, ops.random_normal([]))
    >>> bool(tm.evaluate(draw) == tm.evaluate(draw))
    True
    """
    number = as_int(seed)
    if seed is not None and number is None:
        raise BuildError(f"A seed is an integer, not {seed!r:.100}.")
    return scoped(lambda _: {"seed": number}, action)
