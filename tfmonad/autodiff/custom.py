"""`custom_gradient`: a function of tensors with a backward pass that the user writes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tfmonad import nest
from tfmonad.data import compatible
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.function import Frame, define
from tfmonad.graph.outputs import Output
from tfmonad.graph.state import GraphState
from tfmonad.graph.tensor import AnyTensor, Term, apply, convert
from tfmonad.native import operation
from tfmonad.native.functions import Function
from tfmonad.ops.creation import zeros_like
from tfmonad.origins import here

BACKWARD = "_tfmonad_backward"
"""The attribute of an ``IdentityN`` of results, arguments and captured tensors, with the function
from all of those and the results' gradients to the arguments' gradients."""


def _unknown(like: AnyTensor) -> AnyTensor:
    attrs = {"dtype": like.dtype, "shape": like.shape}
    return Term(operation.make("Placeholder", attrs, (like.spec.plain,)), (), None)


def _pair(result: Any) -> tuple[Any, Callable[..., Any]]:
    if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
        raise BuildError(f"A custom_gradient function returns (y, backward), not {result!r:.200}.")
    return result


def _as_function(
    inputs: Sequence[AnyTensor], seeds: Sequence[AnyTensor], results: Sequence[AnyTensor]
) -> tuple[Function, list[AnyTensor]]:
    """The function from `inputs`, the other rendered tensors in `results`, and `seeds`."""
    draft = Draft.thaw(GraphState())
    captured: list[AnyTensor] = []
    with Frame(draft, "a custom gradient") as frame:
        done = {id(x): frame.parameter(x.spec) for x in (*inputs, *seeds)}
        stack = list(results)
        while stack:
            x = stack[-1]
            waiting = [y for y in x.args if id(y) not in done] if isinstance(x, Term) else []
            stack += waiting
            if not waiting and id(stack.pop()) not in done:
                if isinstance(x, Term):
                    node = draft.add(
                        x.operation, tuple(done[id(y)] for y in x.args), None, x.origin
                    )
                    done[id(x)] = Output(node, x.index)
                else:
                    captured.append(x)
                    done[id(x)] = frame.parameter(x.spec.plain)
    params = [done[id(x)] for x in (*inputs, *captured, *seeds)]
    return define(
        "backward", params, frame.close([done[id(x)] for x in results]).subgraph
    ), captured


def custom_gradient(function: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Decorate ``f(*tensors) -> (y, backward)`` to give `y`, differentiated by `backward`.

    ``backward(*dys)`` takes the gradient by each tensor in `y`, and gives one gradient, or None,
    per argument. Keyword arguments are passed through as settings. Variables that `f` closes
    over get their ordinary gradients. `f` is called twice, so it must be pure.

    >>> @tm.custom_gradient
    ... def straight_through_sign(x):
    ...     return ops.sign(x), lambda dy: dy
    >>> x = tm.initialized_variable(-0.3)
    >>> tm.evaluate(x.bind(lambda x: tm.gradients(5 * straight_through_sign(x), x)))
    np.float32(5.0)
    """

    @functools.wraps(function)
    def wrapped(*arguments: Any, **settings: Any) -> Any:
        xs = [convert(x) for x in arguments]
        y, _ = _pair(function(*[apply("StopGradient", x) for x in xs], **settings))
        ys = [convert(leaf) for leaf in nest.leaves(y)]
        # A second call, on unknowns, makes the backward pass data that can be differentiated too.
        unknowns, seeds = [_unknown(x) for x in xs], [_unknown(leaf) for leaf in ys]
        given = _pair(function(*unknowns, **settings))[1](*seeds)
        found = list(given) if isinstance(given, tuple | list) else [given]
        if len(found) != len(xs):
            raise BuildError(f"backward gave {len(found)} gradients for {len(xs)} arguments.")
        for i, x in enumerate(unknowns):
            found[i] = zeros_like(x) if found[i] is None else convert(found[i], x.dtype)
            if found[i].dtype is not x.dtype or not compatible(found[i].shape, x.shape):
                raise BuildError(f"backward gave a {found[i].spec} for argument {i}, a {x.spec}.")
        backward, captured = _as_function([*map(_unknown, ys), *unknowns], seeds, found)
        args = (*ys, *xs, *captured)
        attrs = {"T": [x.dtype for x in args], BACKWARD: backward}
        made = operation.make("IdentityN", attrs, tuple(x.spec.plain for x in args))
        return nest.pack(y, [Term(made, args, here(), None, i) for i in range(len(ys))])

    return wrapped
