"""`Session`: `Build`, with a reader over the live runtime, and with I/O.

A ``Session[A]`` means a function from an open session and a state to a value and a new state,
with effects. It is kept as data, and `run_session` applies it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator
from typing import Any, ParamSpec, Self, TypeAlias, TypeVar

from returns.interfaces.container import Container1
from returns.io import IO, IOFailure, IOResult, IOSuccess
from returns.maybe import Maybe
from returns.pipeline import is_successful
from returns.primitives.hkt import SupportsKind1
from returns.result import Result
from returns.unsafe import unsafe_perform_io

from tfmonad.action import DO, EFFECT, PURE, A_co, Action, is_function, require
from tfmonad.build import Build
from tfmonad.errors import BuildError, Error
from tfmonad.execution.feeds import Feeds
from tfmonad.execution.live import Context, Live
from tfmonad.execution.options import Options
from tfmonad.graph.draft import Draft
from tfmonad.graph.state import GraphState
from tfmonad.interpreter import interpret

A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")


class Session(Action[A_co], SupportsKind1["Session[Any]", A_co], Container1[A_co]):  # type: ignore[type-var]
    """A computation that builds a graph, runs parts of it, and gives a value.

    Making one does nothing. A `Build` is accepted wherever one is.

    >>> tm.run_session(tm.run(ops.constant(2) + 3).map(int))
    5
    """

    __slots__ = ()
    needs_session = True

    @classmethod
    def from_value(cls, value: B) -> Session[B]:
        """The action that gives `value` and does nothing: Haskell's ``return``.

        >>> tm.run_session(tm.Session.from_value(3))
        3
        """
        return Session(PURE, value)

    def bind(self, function: Callable[[A_co], Action[B]]) -> Session[B]:  # type: ignore[override]
        """Run this, then the action that `function` makes of its value: Haskell's ``>>=``.

        >>> tm.run_session(tm.run(ops.constant(2)).bind(lambda n: tm.run(ops.zeros([n]))))
        array([0., 0.], dtype=float32)
        """
        return self._bind(function)

    def map(self, function: Callable[[A_co], B]) -> Session[B]:
        """Apply a plain function to the value: Haskell's ``fmap``.

        >>> tm.run_session(tm.run(ops.constant("a")).map(bytes.decode))
        'a'
        """
        return self._map(function)

    def apply(self, container: Action[Callable[[A_co], B]]) -> Session[B]:  # type: ignore[override]
        """Run this, then `container`, and call the function that it gives on the value.

        >>> tm.run_session(tm.run(ops.constant(3)).apply(tm.Session.from_value(float)))
        3.0
        """
        return self._apply(container)

    def then(self, following: Action[B]) -> Session[B]:
        """Run this, drop its value, and run `following`: Haskell's ``>>``.

        >>> tm.run_session(tm.extend().then(tm.get_state())).node_buffer
        ()
        """
        return self._then(following)

    @classmethod
    def do(cls, block: Callable[P, SessionDo[B]]) -> Callable[P, Session[B]]:
        """Do-notation: in the decorated generator, ``x = yield from action`` binds.

        >>> @tm.Session.do
        ... def square(number):
        ...     x = yield from tm.placeholder(tm.int32, [])
        ...     return (yield from tm.run(x * x, {x: number}))
        >>> tm.run_session(square(4))
        np.int32(16)
        """
        return cls._do(block)

    def __iter__(self) -> Generator[Session[Any], Any, A_co]:
        return (yield self)


SessionDo: TypeAlias = Generator[Action[Any], Any, A]
"""The return annotation of a function under `Session.do`."""


# --- The primitives ---


def effect(function: Callable[[Context], A]) -> Session[A]:
    """One use of the live session."""
    return Session(EFFECT, function)


def ask() -> Session[Options]:
    """The action that gives the options in force.

    >>> tm.run_session(tm.ask(), tm.Options(timeout=5)).timeout
    5
    """
    return effect(lambda context: context.options)


def local(change: Callable[[Options], Options], action: Action[A]) -> Session[A]:
    """Run `action` with another `tracer` or `timeout`.

    >>> import attrs
    >>> tm.run_session(tm.local(lambda o: attrs.evolve(o, timeout=1), tm.ask())).timeout
    1
    """
    require(action, "local")

    def block() -> SessionDo[A]:
        context = yield from effect(lambda context: context)
        outer, inner = context.options, change(context.options)
        if not isinstance(inner, Options):
            raise BuildError(
                f"The function given to local must return Options, not {inner!r:.100}."
            )
        if inner.target != outer.target or inner.config != outer.config:
            raise BuildError(
                "local can change tracer and timeout. target and config need a new session."
            )
        try:
            context.options = inner
            return (yield from action)
        finally:
            context.options = outer

    return Session(DO, block)


def lift_io(thunk: Callable[[], A]) -> Session[A]:
    """The action that calls `thunk`, each time that it is run.

    >>> tm.run_session(tm.lift_io(lambda: print("now")))
    now
    """
    if not is_function(thunk):
        raise BuildError(
            f"lift_io takes a function, as in lift_io(lambda: ...), not {thunk!r:.100}."
        )
    return effect(lambda _: thunk())


def lift(container: Action[A] | IO[A] | Result[A, Any] | IOResult[A, Any] | Maybe[A]) -> Session[A]:
    """A Session from a Build, or from a ``returns`` container. A failed one raises when run.

    >>> from returns.result import Success
    >>> tm.run_session(tm.lift(Success(1)))
    1
    """
    if isinstance(container, Action):
        return Session.from_value(None).then(container)
    if not isinstance(container, IO | IOResult | Result | Maybe):
        raise BuildError(
            f"lift takes a Build, IO, Result, IOResult or Maybe, not {container!r:.100}."
        )
    return effect(lambda _: _unwrap(container))


def _unwrap(container: Any) -> Any:
    if isinstance(container, IO):
        return unsafe_perform_io(container)
    good = is_successful(container)
    content = container.unwrap() if good else container.failure()
    if isinstance(container, IOResult):
        content = unsafe_perform_io(content)
    if good:
        return content
    raise content if isinstance(content, BaseException) else Error(f"Lifted {container!r:.200}.")


# --- Running the graph ---


def run(fetches: Any, feeds: Feeds = None, *, jit: bool = False) -> Session[Any]:
    """Compute a nest of tensors, control nodes and names, and give the same nest of results.

    `feeds` gives data for placeholders. With `jit`, the run is compiled by XLA, which skips the
    run-time checks of indices, assertions and integer division.

    >>> x = ops.constant([1, 2])
    >>> tm.run_session(tm.run({"twice": 2 * x, "text": ops.constant("hi")}))
    {'twice': array([2, 4], dtype=int32), 'text': b'hi'}
    """
    return Session(EFFECT, lambda context: context.run(fetches, feeds, jit))


def run_(nodes: Any, feeds: Feeds = None, *, jit: bool = False) -> Session[None]:
    """Run a nest of nodes for their effects, and fetch nothing.

    >>> tm.run_session(tm.no_op().bind(tm.run_))
    """
    return Session(EFFECT, lambda context: context.run(nodes, feeds, jit, False))


def run_many(
    fetches: Any,
    feeds: Feeds = None,
    *,
    over: Feeds = None,
    times: int | None = None,
    jit: bool = False,
) -> Session[Any]:
    """Many runs in one call to the runtime, with their results stacked.

    It equals one `run` per row of the arrays in `over`, or `times` runs. `feeds` go to them all.

    >>> x = tm.placeholder(tm.int32, [2])
    >>> tm.run_session(x.bind(lambda x: tm.run_many(x[0] + x[1], over={x: [[1, 2], [3, 4]]})))
    array([3, 7], dtype=int32)
    """
    return effect(lambda context: context.run_many(fetches, feeds, over, times, jit))


def run_with_feeds(feeds: Feeds, fetches: Any) -> Session[Any]:
    """`run`, with the arguments in Haskell's order.

    >>> tm.run_session(tm.placeholder(tm.int8).bind(lambda x: tm.run_with_feeds({x: 1}, -x)))
    np.int8(-1)
    """
    return run(fetches, feeds)


def run_with_feeds_(feeds: Feeds, nodes: Any) -> Session[None]:
    """`run_`, with the arguments in Haskell's order.

    >>> tm.run_session(tm.placeholder(tm.int8).bind(lambda x: tm.run_with_feeds_({x: 1}, -x)))
    """
    return run_(nodes, feeds)


def extend() -> Session[None]:
    """Send the node buffer, and run the pending initializers. `run` does this by itself.

    >>> tm.run_session(tm.initialized_variable(0).then(tm.extend()).then(tm.get_state()))
    <GraphState: 3 nodes (0 buffered), 1 variable, 0 initializers, 0 summaries>
    """
    return effect(Context.extend)


# --- Running actions ---


class OpenSession:
    """A session that stays open between actions. Threads may share it. See `open_session`."""

    def __init__(self, options: Options | None = None) -> None:
        if not isinstance(options, Options | None):
            raise BuildError(f"Expected tm.Options(...), but got {options!r:.100}.")
        self.options = options or Options()
        self._open()

    def _open(self) -> None:
        self._live = Live(self.options)
        # This also runs if the session is dropped, or is still open when the process exits.
        self._close = weakref.finalize(self, self._live.close)

    def perform(self, action: Action[A]) -> A:
        """Run an action, and give its value. What it builds stays, even if it fails."""
        __tracebackhide__ = True
        if not isinstance(action, Action):
            require(action, "A session")
        live = self._live
        live.runtime.connection.check()
        context = Context(live, self.options)
        return interpret(action, context.draft, context)

    @property
    def state(self) -> GraphState:
        """All that has been built so far."""
        draft = Draft(self._live.graph)
        with draft.lock:
            return draft.freeze()

    def reset(self) -> None:
        """Start afresh, with no nodes and no variables: for a notebook cell that is run again."""
        try:
            self.close()
        finally:
            self._open()

    def close(self) -> None:
        """Cancel what is running, and free the runtime's memory. Closing twice does nothing."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        status = "closed" if self._live.closed else "open"
        return f"<{status} session of {len(self._live.graph.nodes)} nodes>"


def open_session(options: Options | None = None) -> OpenSession:
    """A session for a notebook or a fixture, which performs one action after another.

    >>> with tm.open_session() as session:
    ...     v = session.perform(tm.initialized_variable(1))
    ...     session.perform(tm.run(v + 1))
    np.int32(2)
    """
    return OpenSession(options)


def run_session(action: Action[A], options: Options | None = None) -> A:
    """Open a session, run `action`, close the session, and give the value or raise.

    >>> tm.run_session(tm.initialized_variable(2.0).bind(tm.run))
    np.float32(2.0)
    """
    __tracebackhide__ = True
    with OpenSession(options) as session:
        return session.perform(action)


def run_session_result(action: Action[A], options: Options | None = None) -> IOResult[A, Exception]:
    """`run_session`, with its value or its exception in an ``IOResult``.

    >>> tm.run_session_result(tm.fail(ValueError("no")))
    <IOResult: <Failure: no>>
    """
    try:
        return IOSuccess(run_session(action, options))
    except Exception as error:
        return IOFailure(error)


def evaluate(x: Any) -> Any:
    """The value of a nest of tensors, or of a Build that gives one, in a fresh session.

    >>> tm.evaluate(ops.constant(6) * 7)
    np.int32(42)
    """
    __tracebackhide__ = True
    if isinstance(x, Session):
        raise BuildError("evaluate takes tensors or a Build. Run a Session with tm.run_session.")
    return run_session(x.bind(run) if isinstance(x, Build) else run(x))
