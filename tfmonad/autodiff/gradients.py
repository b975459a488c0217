"""`gradients`: the derivatives of a sum, as tensors of the same graph."""

from collections.abc import Sequence
from typing import Any, overload

from tfmonad import nest
from tfmonad.action import Action
from tfmonad.autodiff.cotangents import Cotangent, dense, shape_of, zero_gradient
from tfmonad.autodiff.sweep import backpropagate
from tfmonad.build import Build, step
from tfmonad.dtypes import D
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Value
from tfmonad.graph.outputs import Output, Stored
from tfmonad.graph.tensor import Tensor, apply, convert


def source_of(draft: Draft, x: Any) -> Output[Any]:
    """The output that the gradient by `x` flows to: for a variable, its handle."""
    if not isinstance(x, Value):
        hint = "Render it first, and build on the result: x = yield from tm.render(x)."
        if isinstance(x, Action):
            hint = "Bind it first: x = yield from action."
        raise BuildError(
            f"A gradient is by a variable or a rendered tensor, not {x!r:.100}. {hint}"
        )
    tensor: Any = x
    if not tensor.dtype.is_inexact:
        raise BuildError(
            f"There is no gradient by {x!r}, because it is not a float. Write 2.0 for 2, or give "
            "it a float dtype."
        )
    source = draft.own(tensor.handle if isinstance(x, Stored) else tensor)
    draft.check_distinct(source, "differentiate by")
    return source


def _ones(y: Output[Any]) -> Any:
    return convert(1, y.dtype) if y.shape == () else apply("Fill", shape_of(y), 1, T=y.dtype)


def differentiate(draft: Draft, y: Any, sources: Sequence[Output[Any]]) -> list[Cotangent | None]:
    """The unrendered gradient of the sum of `y` by each source, or None if there is none."""
    results = [draft.lower(leaf) for leaf in nest.leaves(y)]
    for result in results:
        if not result.dtype.is_inexact:
            raise BuildError(
                f"Only floats have gradients, and {result!r} is not one. Use ops.cast."
            )
    with draft.within(prefix=draft.scope.prefix + "gradients/"):
        seeds: list[Any] = [_ones(result) for result in results]
        return backpropagate(draft, list(zip(results, seeds, strict=True)), sources)


@overload
def gradients(y: Any, xs: Tensor[Value, D]) -> Build[Tensor[Value, D]]: ...
@overload
def gradients(y: Any, xs: list[Tensor[Value, D]]) -> Build[list[Tensor[Value, D]]]: ...
@overload
def gradients(y: Any, xs: Any) -> Build[Any]: ...
def gradients(y: Any, xs: Any) -> Build[Any]:
    """The gradient of ``sum(y)`` by each of a nest of variables or rendered tensors.

    It is zeros where `y` does not depend on one. A gradient can be differentiated again.

    >>> tm.evaluate(tm.initialized_variable(3.0).bind(lambda x: tm.gradients(x * x, {"x": x})))
    {'x': np.float32(6.0)}
    """

    def make(draft: Draft) -> Any:
        sources = [source_of(draft, x) for x in nest.leaves(xs)]
        found = differentiate(draft, y, sources)
        with draft.within(prefix=draft.scope.prefix + "gradients/"):
            pairs = zip(sources, found, strict=True)
            return nest.pack(
                xs, [draft.lower(zero_gradient(x) if g is None else dense(g)) for x, g in pairs]
            )

    return step(make)
