"""The one loop that runs actions. Its stack is a list, so binds may nest to any depth."""

import gc
from collections.abc import Callable
from types import GeneratorType
from typing import Any, Protocol

from tfmonad.action import BIND, DO, EFFECT, PURE, STEP, Action, require
from tfmonad.errors import BuildError, Error
from tfmonad.origins import Origin


class State(Protocol):
    """What the loop needs of the state that steps work on."""

    origin: Origin | None
    lock: Any


def interpret(action: Any, state: State, session: Any = None) -> Any:
    """Run `action`: its steps on `state`, its effects on `session`. Return its value or raise."""
    __tracebackhide__ = True
    # Waiting for the current action's value: the function of a bind, or a suspended do-block.
    stack: list[tuple[Any, Origin | None]] = []
    lock = state.lock
    origin = state.origin
    value: Any = None
    error: BaseException | None = None
    pending = True
    while True:
        try:
            while True:
                if pending:
                    pending = False
                    if not isinstance(action, Action):
                        require(action, "A bind, a `yield` or a run")
                    origin = action._origin or origin
                    if session is None and action.needs_session:
                        raise _impure(origin)
                    form = action._form
                    if form == STEP:
                        state.origin = origin
                        with lock:
                            value = uncollected(action._payload, state)
                    elif form == EFFECT:
                        state.origin = origin
                        value = action._payload(session)
                    elif form == BIND:
                        stack.append((action._next, origin))
                        action, pending = action._payload, True
                        continue
                    elif form == PURE:
                        value = action._payload
                    elif form == DO:
                        stack.append((action._payload(), origin))
                        value = None
                if not stack:
                    break
                waiting, origin = stack[-1]
                if waiting.__class__ is GeneratorType:
                    try:
                        if error is None:
                            action = waiting.send(value)
                        else:
                            thrown, error = error, None
                            action = waiting.throw(thrown)
                        pending = True
                    except StopIteration as stop:
                        stack.pop()
                        value = stop.value
                else:
                    stack.pop()
                    if error is None:
                        action, pending = waiting(value), True
        except BaseException as raised:
            # Ctrl-C lands here too, wherever it strikes, and unwinds like any other failure.
            error, pending = raised, False
            if stack and getattr(stack[-1][0], "gi_frame", True) is None:
                stack.pop()
            if isinstance(raised, Error) and raised.origin is None:
                raised.origin = origin
                raised.__traceback__ = None  # All of it is ours: it ends at the user's line now.
        else:
            if error is None:
                return value
            try:
                raise error
            finally:
                error = thrown = None  # type: ignore[assignment]  # No cycle through this frame.


def uncollected(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call `function` with the cycle collector paused.

    Nodes form no cycles, and it would walk a million of them again and again as they are made.
    """
    __tracebackhide__ = True
    collecting = gc.isenabled()
    try:
        gc.disable()
        return function(argument)
    finally:
        if collecting:
            if gc.get_count()[0] > 100_000 and not gc.get_freeze_count():
                # This ages the new objects at once, and spares the walks that would do it.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


def _impure(origin: Origin | None) -> BuildError:
    return BuildError(
        "A Session action needs the runtime, so it cannot be part of a pure Build (run_build, "
        "as_graph_def, or the body of a cond or a loop). Run it with tm.run_session.",
        origin,
    )
