"""`Build`: the state monad over `GraphState`.

A ``Build[A]`` means a function from a state to a value and a new state. It is kept as data, and
`run_build` applies it. Nothing here opens a session.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, ParamSpec, TypeAlias, TypeVar, overload

from returns.interfaces.container import Container1
from returns.primitives.hkt import SupportsKind1

from tfmonad import nest
from tfmonad.action import PURE, STEP, A_co, Action, require
from tfmonad.dtypes import D
from tfmonad.errors import BuildError
from tfmonad.graph import export
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Expr, Value
from tfmonad.graph.state import GraphState
from tfmonad.graph.tensor import Tensor
from tfmonad.graph.thawed import Graph
from tfmonad.interpreter import interpret

A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")
Next = TypeVar("Next", bound=Action[Any])
E = TypeVar("E")


class Build(Action[A_co], SupportsKind1["Build[Any]", A_co], Container1[A_co]):  # type: ignore[type-var]
    """A computation that adds to a graph and gives a value. Making one does nothing.

    >>> doubled = tm.placeholder(tm.float32, [3], name="x").bind(lambda x: tm.render(x + x))
    >>> tm.eval_build(doubled)
    <Value Add:0: float32[3]>
    """

    __slots__ = ()

    @classmethod
    def from_value(cls, value: B) -> Build[B]:
        """The action that gives `value` and leaves the state alone: Haskell's ``return``.

        >>> tm.eval_build(tm.Build.from_value(3))
        3
        """
        return Build(PURE, value)

    @classmethod
    def from_function(cls, function: Callable[[GraphState], tuple[B, GraphState]]) -> Build[B]:
        """The action for a function from a state to a value and the next state.

        >>> size = tm.Build.from_function(lambda state: (len(state.nodes), state))
        >>> tm.eval_build(tm.no_op().then(size))
        1
        """
        return step(lambda draft: _transition(draft, function))

    def bind(self, function: Callable[[A_co], Next]) -> Next:  # type: ignore[override]
        """Run this, then the action that `function` makes of its value: Haskell's ``>>=``.

        Bound to a `Session`, a Build becomes one.

        >>> tm.run_session(tm.render(ops.square(3)).bind(tm.run))
        np.int32(9)
        """
        return self._bind(function)

    def map(self, function: Callable[[A_co], B]) -> Build[B]:
        """Apply a plain function to the value: Haskell's ``fmap``.

        >>> tm.eval_build(tm.no_op().map(lambda node: node.name))
        'NoOp'
        """
        return self._map(function)

    def apply(self, container: Build[Callable[[A_co], B]]) -> Build[B]:  # type: ignore[override]
        """Run this, then `container`, and call the function that it gives on the value.

        >>> tm.eval_build(tm.Build.from_value(3).apply(tm.Build.from_value(str)))
        '3'
        """
        return self._apply(container)

    def then(self, following: Next) -> Next:
        """Run this, drop its value, and run `following`: Haskell's ``>>``.

        >>> tm.eval_build(tm.no_op().then(tm.no_op()))
        <ControlNode NoOp_1: NoOp>
        """
        return self._then(following)

    @classmethod
    def do(cls, block: Callable[P, BuildDo[B]]) -> Callable[P, Build[B]]:
        """Do-notation: in the decorated generator, ``x = yield from action`` binds.

        >>> @tm.Build.do
        ... def scaled(factor):
        ...     x = yield from tm.placeholder(tm.float32, [])
        ...     return (yield from tm.render(x * factor))
        >>> tm.eval_build(scaled(2))
        <Value Mul:0: float32[]>
        """
        return cls._do(block)

    def __iter__(self) -> Generator[Build[Any], Any, A_co]:
        return (yield self)


BuildDo: TypeAlias = Generator[Build[Any], Any, A]
"""The return annotation of a function under `Build.do`."""


# --- The primitives ---


def step(function: Callable[[Draft], A]) -> Build[A]:
    """One atomic step on the draft, which is the state while the interpreter holds it."""
    return Build(STEP, function)


def get_state() -> Build[GraphState]:
    """The action that gives the current state.

    >>> list(tm.eval_build(tm.no_op().then(tm.get_state())).nodes)
    ['NoOp']
    """
    return step(Draft.freeze)


def _transition(draft: Draft, function: Callable[[GraphState], tuple[B, GraphState]]) -> B:
    old = draft.freeze()
    result = function(old)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], GraphState)):
        raise BuildError(f"from_function needs a (value, GraphState) pair, not {result!r:.200}.")
    if result[1] is not old:
        draft.graph.advance(result[1])
        draft.enter_scope_of(result[1])
    return result[0]


@overload
def render(tensors: Tensor[Expr, D]) -> Build[Tensor[Value, D]]: ...
@overload
def render(
    tensors: tuple[Tensor[Expr, D], Tensor[Expr, E]],
) -> Build[tuple[Tensor[Value, D], Tensor[Value, E]]]: ...
@overload
def render(tensors: Any) -> Build[Any]: ...
def render(tensors: Any) -> Build[Any]:
    """Make nodes of a nest of expressions, under the current scope. Equal ones share a node.

    >>> a, b = tm.eval_build(tm.render((ops.square(2.0), ops.square(2.0))))
    >>> a.name, b.name
    ('Square:0', 'Square:0')
    """
    if isinstance(tensors, Tensor):
        return Build(STEP, lambda draft: draft.lower(tensors))
    return Build(STEP, lambda draft: draft.render(tensors))


# --- Running ---


def run_build(action: Build[A], state: GraphState | None = None) -> tuple[A, GraphState]:
    """The value of `action` and the state after it. `state` itself stays as it is.

    >>> node, first = tm.run_build(tm.no_op())
    >>> _, second = tm.run_build(tm.no_op(), first)
    >>> list(first.nodes), list(second.nodes)
    (['NoOp'], ['NoOp', 'NoOp_1'])
    """
    require(action, "run_build")
    if not isinstance(state, GraphState | None):
        raise BuildError(f"run_build starts from a GraphState, not from {state!r:.200}.")
    draft = Draft.thaw(state or GraphState())
    return interpret(action, draft), draft.freeze()


def eval_build(action: Build[A]) -> A:
    """The value of `action`, run from an empty state.

    >>> tm.eval_build(tm.placeholder(tm.int32, [None]))
    <Value Placeholder:0: int32[None]>
    """
    require(action, "eval_build")
    return interpret(action, Draft(Graph(GraphState())))


def as_graph_def(action: Build[Any] | GraphState | Tensor[Expr, Any]) -> Any:
    """The ``GraphDef`` of all that `action` builds, with the expressions in its result.

    >>> [node.op for node in tm.as_graph_def(tm.placeholder(tm.float32).map(abs)).node]
    ['Placeholder', 'Abs']
    """
    if isinstance(action, GraphState):
        return export.state_graph_def(action)
    built: Any = action if isinstance(action, Action) else render(action)
    return export.state_graph_def(run_build(built.bind(render_expressions))[1])


def render_expressions(result: A) -> Build[A]:
    """Render each `Expr` in a nest, and leave all else in it as it is."""

    def is_expression(x: object) -> bool:
        return isinstance(x, Tensor) and x.kind is Expr

    def rendered(draft: Draft) -> Any:
        if not any(map(is_expression, nest.leaves(result))):
            return result
        return nest.map_leaves(lambda x: draft.lower(x) if is_expression(x) else x, result)

    return step(rendered)
