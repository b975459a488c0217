"""What `Build` and `Session` have in common: an action is a description, kept as data.

There are five forms. `tfmonad.interpreter` gives them their meaning.

=========  ==========================  ====================================================
form       holds                       means
=========  ==========================  ====================================================
``PURE``   a value                     give the value
``STEP``   a function of the draft     read and extend the graph state
``EFFECT`` a function of the session   use the runtime, or the outside world
``BIND``   an action and a function    run the action, then the action made from its value
``DO``     a maker of a generator      run each action that it yields, and send the value in
=========  ==========================  ====================================================
"""

import functools
import inspect
from collections.abc import Callable, Generator
from sys import _getframe
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, TypeVar

from tfmonad import origins
from tfmonad.errors import BuildError
from tfmonad.origins import here

if TYPE_CHECKING:
    from typing_extensions import TypeIs

A_co = TypeVar("A_co", covariant=True)

PURE, STEP, EFFECT, BIND, DO = range(5)


class Action(Generic[A_co]):
    """A `Build` or a `Session`. Annotate with it where either will do.

    >>> isinstance(tm.no_op(), tm.Action), isinstance(tm.extend(), tm.Action)
    (True, True)
    """

    __slots__ = ("_form", "_next", "_origin", "_payload")
    __array_ufunc__: ClassVar[None] = None
    needs_session: ClassVar[bool] = False

    def __init__(self, form: int, payload: Any, next_: Any = None) -> None:
        self._form = form
        self._payload = payload
        self._next = next_
        self._origin = here()

    @classmethod
    def _do(cls, block: Callable[..., Any]) -> Callable[..., Any]:
        if not inspect.isgeneratorfunction(inspect.unwrap(block)):
            raise BuildError(
                f"@{cls.__name__}.do needs a function that has a `yield from` in it. For one "
                f"that has none, drop the decorator and return {cls.__name__}.from_value(...)."
            )

        @functools.wraps(block)
        def make(*args: Any, **kwargs: Any) -> "Action[Any]":
            return cls(DO, functools.partial(block, *args, **kwargs))

        return make

    def _bind(self, function: Callable[[Any], Any], other: object = None) -> Any:
        """`self`, then `function`. `other` is the action that it will give, if that is known."""
        if not is_function(function):
            hint = " To run an action next, use .then(action)." * isinstance(function, Action)
            raise BuildError(f"bind and map take a function, not {function!r}.{hint}")
        return kind_of(self, other)(BIND, self, function)

    def _map(self, function: Callable[[Any], Any]) -> Any:
        if not is_function(function):
            return self._bind(function)
        kind = type(self)
        return kind(BIND, self, lambda value: kind(PURE, function(value)))

    def _apply(self, container: Any) -> Any:
        require(container, "apply")
        return self._bind(lambda value: container._map(lambda f: f(value)), container)

    def _then(self, following: Any) -> Any:
        require(following, "then")
        return self._bind(lambda _: following, following)

    def __iter__(self) -> Generator["Action[Any]", Any, A_co]:
        return (yield self)

    def __repr__(self) -> str:
        where = f" from {origins.place(self._origin)}" if self._origin else ""
        return f"<{type(self).__name__} action{where}>"

    def __del__(self) -> None:
        # Dying within a few instructions of the call that made it, it may be a bare statement.
        origin = self._origin
        if origin is not None:
            frame = _getframe().f_back
            if (
                frame is not None
                and frame.f_code is origin[0]
                and 0 < frame.f_lasti - origin[1] <= 14
                and origins.following(origin)[0] == "POP_TOP"
            ):
                origins.warn(
                    f"This {type(self).__name__} action is dropped, so it does nothing. Put "
                    "`yield from` before it in a do-block, or pass it to run_session or perform.",
                    origin,
                )


def _misused(action: Action[Any], *_: object, **__: object) -> NoReturn:
    raise BuildError(
        f"{action!r} is used as a tensor, but it is an action that gives one when it runs. "
        "Bind it first: x = yield from action."
    )


def _called(action: Action[Any], *_: object, **__: object) -> NoReturn:
    raise BuildError(
        f"{action!r} is called, but it is an action, not a function. To use what it gives, bind "
        "it first: layer = yield from action."
    )


def _no_attribute(action: Action[Any], name: str) -> NoReturn:
    raise AttributeError(
        f"{action!r} has no attribute {name!r}. To use its value, bind it first: "
        "x = yield from action."
    )


# Set here, out of sight of type checkers, so that they too reject an action used as a tensor.
for _name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or"]:
    setattr(Action, f"__{_name}__", _misused)
    setattr(Action, f"__r{_name}__", _misused)
for _name in ["neg", "abs", "invert", "lt", "le", "gt", "ge", "getitem", "array", "float"]:
    setattr(Action, f"__{_name}__", _misused)
setattr(Action, "__call__", _called)  # noqa: B010
for _name in ["shape", "dtype", "name", "T"]:
    setattr(Action, _name, property(functools.partial(_no_attribute, name=_name)))


def is_function(x: object) -> "TypeIs[Callable[..., Any]]":
    """Whether `x` can be called. An action cannot, though it has a method to say so."""
    return callable(x) and not isinstance(x, Action)


def require(x: object, where: str) -> None:
    """Raise unless `x` is an action; `where` names what needs one."""
    if isinstance(x, Action):
        return
    if inspect.isgenerator(x):
        hint = "Decorate its function with @tm.Build.do or @tm.Session.do."
    elif callable(x):
        hint = "Call it, to get its action."
    elif hasattr(x, "bind"):
        hint = "Convert it with tm.lift."
    else:
        hint = (
            "Wrap a plain value in Build.from_value, use .map for a function that returns one, "
            "and get a tensor's value with tm.run."
        )
    raise BuildError(f"{where} needs an action, but got {x!r:.200}. {hint}")


def kind_of(first: Action[Any], *others: object) -> type[Action[Any]]:
    """The class of an action made of these: a `Session` if any of them is one."""
    for other in others:
        if isinstance(other, Action) and other.needs_session:
            return type(other)
    return type(first)
