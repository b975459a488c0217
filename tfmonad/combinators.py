"""Loops and error handling over actions. Each gives a Build for Builds, and else a Session."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar, overload

from returns.result import Failure, Result, Success

from tfmonad.action import DO, Action, is_function, kind_of, require
from tfmonad.build import Build, step
from tfmonad.data import as_int
from tfmonad.errors import BuildError
from tfmonad.session import Session

A = TypeVar("A")
B = TypeVar("B")
X = TypeVar("X", bound=BaseException)
Block = Generator[Any, Any, Any]

_BUILD = Build.from_value(None)


def _action(block: Callable[[], Block], *parts: object) -> Any:
    return kind_of(_BUILD, *parts)(DO, block)


def rereadable(items: Iterable[A], where: str) -> Callable[[], Iterator[A]]:
    """Reads `items` afresh for each run, or raises if a run has spent them."""
    if isinstance(items, Action) or not (
        hasattr(items, "__iter__") or hasattr(items, "__getitem__")
    ):
        raise BuildError(f"{where} needs a list or another iterable, not {items!r:.100}.")
    spent = False

    def read() -> Iterator[A]:
        nonlocal spent
        if spent:
            raise BuildError(
                f"{where} is run again over an iterator that its first run has spent. Give it a "
                "list, or make the iterator inside a do-block."
            )
        iterator = iter(items)
        spent = iterator is items
        return iterator

    return read


def _each(function: Any, items: Any, keep: bool, where: str, *parts: object) -> Any:
    if not is_function(function):
        raise BuildError(f"{where} takes a function first, not {function!r:.100}.")
    read = rereadable(items, where)

    def block() -> Block:
        results = []
        for item in read():
            result = yield function(item)
            if keep:
                results.append(result)
        return results if keep else None

    return _action(block, *parts)


def _repeat(n: int, action: Action[Any], keep: bool, where: str) -> Any:
    count = as_int(n)
    if count is None or count < 0:
        raise BuildError(f"{where} takes a count of zero or more first, not {n!r:.100}.")
    require(action, where)
    return _each(lambda _: action, range(count), keep, where, action)


@overload
def sequence(actions: Iterable[Build[A]]) -> Build[list[A]]: ...  # type: ignore[overload-overlap]
@overload
def sequence(actions: Iterable[Action[A]]) -> Session[list[A]]: ...
def sequence(actions: Iterable[Action[A]]) -> Any:
    """Run actions in order, and give the list of their values.

    >>> tm.eval_build(tm.sequence([tm.no_op(), tm.Build.from_value(1)]))
    [<ControlNode NoOp: NoOp>, 1]
    """
    known = actions if isinstance(actions, Sequence) else ()
    return _each(lambda action: action, actions, True, "sequence", *known)


@overload
def traverse(function: Callable[[A], Build[B]], items: Iterable[A]) -> Build[list[B]]: ...  # type: ignore[overload-overlap]
@overload
def traverse(function: Callable[[A], Action[B]], items: Iterable[A]) -> Session[list[B]]: ...
def traverse(function: Callable[[A], Action[B]], items: Iterable[A]) -> Any:
    """Run ``function(item)`` for each item, and give the list of the values.

    >>> tm.eval_build(tm.traverse(tm.placeholder, [tm.int8, tm.bool]))
    [<Value Placeholder:0: int8[...]>, <Value Placeholder_1:0: bool[...]>]
    """
    return _each(function, items, True, "traverse")


@overload
def traverse_(function: Callable[[A], Build[Any]], items: Iterable[A]) -> Build[None]: ...  # type: ignore[overload-overlap]
@overload
def traverse_(function: Callable[[A], Action[Any]], items: Iterable[A]) -> Session[None]: ...
def traverse_(function: Callable[[A], Action[Any]], items: Iterable[A]) -> Any:
    """`traverse` for the effects alone, in constant memory.

    >>> tm.run_session(tm.traverse_(lambda n: tm.lift_io(lambda: print(n)), [1, 2]))
    1
    2
    """
    return _each(function, items, False, "traverse_")


@overload
def replicate(n: int, action: Build[A]) -> Build[list[A]]: ...  # type: ignore[overload-overlap]
@overload
def replicate(n: int, action: Action[A]) -> Session[list[A]]: ...
def replicate(n: int, action: Action[A]) -> Any:
    """Run `action` `n` times, and give the list of its values.

    >>> [node.name for node in tm.eval_build(tm.replicate(2, tm.no_op()))]
    ['NoOp', 'NoOp_1']
    """
    return _repeat(n, action, True, "replicate")


@overload
def replicate_(n: int, action: Build[Any]) -> Build[None]: ...  # type: ignore[overload-overlap]
@overload
def replicate_(n: int, action: Action[Any]) -> Session[None]: ...
def replicate_(n: int, action: Action[Any]) -> Any:
    """`replicate` for the effects alone, in constant memory.

    >>> len(tm.run_build(tm.replicate_(3, tm.no_op()))[1].nodes)
    3
    """
    return _repeat(n, action, False, "replicate_")


@overload
def fold(function: Callable[[B, A], Build[B]], initial: B, items: Iterable[A]) -> Build[B]: ...  # type: ignore[overload-overlap]
@overload
def fold(function: Callable[[B, A], Action[B]], initial: B, items: Iterable[A]) -> Session[B]: ...
def fold(function: Callable[[B, A], Action[B]], initial: B, items: Iterable[A]) -> Any:
    """Thread an accumulator through ``function(accumulator, item)``, and give the last one.

    >>> tm.evaluate(tm.fold(lambda x, n: tm.render(x * n), ops.constant(1), [2, 3]))
    np.int32(6)
    """
    read = rereadable(items, "fold")

    def block() -> Block:
        accumulator = initial
        for item in read():
            accumulator = yield function(accumulator, item)
        return accumulator

    return _action(block)


def fail(error: BaseException | type[BaseException]) -> Build[NoReturn]:
    """The action that raises `error` when it is run.

    >>> tm.eval_build(tm.fail(KeyError("k")))
    Traceback (most recent call last):
    KeyError: 'k'
    """
    if not issubclass(error if isinstance(error, type) else type(error), BaseException):
        raise BuildError(f"fail takes an exception, such as ValueError(...), not {error!r:.100}.")

    def throw(_: object) -> NoReturn:
        raise error if isinstance(error, type) else error.with_traceback(None)

    return step(throw)


@overload
def catch(  # type: ignore[overload-overlap]
    action: Build[A], exc_type: type[X] | tuple[type[X], ...], handler: Callable[[X], Build[B]]
) -> Build[A | B]: ...
@overload
def catch(
    action: Action[A], exc_type: type[X] | tuple[type[X], ...], handler: Callable[[X], Action[B]]
) -> Session[A | B]: ...
def catch(action: Action[Any], exc_type: Any, handler: Callable[[Any], Action[Any]]) -> Any:
    """Run `action`; if it raises `exc_type`, run ``handler(error)``. What was built stays.

    >>> tm.eval_build(tm.catch(tm.fail(KeyError()), KeyError, lambda _: tm.Build.from_value(0)))
    0
    """
    require(action, "catch")
    kinds = exc_type if isinstance(exc_type, tuple) else (exc_type,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise BuildError(f"catch takes an exception class second, not {exc_type!r:.100}.")

    def block() -> Block:
        try:
            return (yield action)
        except exc_type as error:
            return (yield handler(error))

    return _action(block, action)


@overload
def attempt(action: Build[A]) -> Build[Result[A, Exception]]: ...  # type: ignore[overload-overlap]
@overload
def attempt(action: Action[A]) -> Session[Result[A, Exception]]: ...
def attempt(action: Action[A]) -> Any:
    """Run `action`, and give a ``Success`` of its value or a ``Failure`` of its exception.

    >>> tm.eval_build(tm.attempt(tm.fail(ValueError("no"))))
    <Failure: no>
    """
    require(action, "attempt")
    return catch(action._map(Success), Exception, lambda error: Build.from_value(Failure(error)))


@overload
def bracket(  # type: ignore[overload-overlap]
    acquire: Build[A], release: Callable[[A], Build[Any]], use: Callable[[A], Build[B]]
) -> Build[B]: ...
@overload
def bracket(
    acquire: Action[A], release: Callable[[A], Action[Any]], use: Callable[[A], Action[B]]
) -> Session[B]: ...
def bracket(acquire: Action[Any], release: Any, use: Any) -> Any:
    """Acquire a thing, `use` it, and `release` it: on success, on failure and on Ctrl-C.

    >>> say = lambda text: tm.lift_io(lambda: print(text))
    >>> tm.run_session(tm.bracket(say("open"), lambda _: say("close"), lambda _: say("use")))
    open
    use
    close
    """
    require(acquire, "bracket")

    def block() -> Block:
        thing = yield acquire
        try:
            return (yield use(thing))
        finally:
            yield release(thing)

    return _action(block, acquire)
