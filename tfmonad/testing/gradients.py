"""`check_gradients`: compare derivatives from the rules with finite differences."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from tfmonad import dtypes, nest
from tfmonad.action import Action, is_function
from tfmonad.autodiff.gradients import gradients
from tfmonad.build import render
from tfmonad.data import Array, to_array
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import Tensor, apply
from tfmonad.ops.basics import placeholder
from tfmonad.session import Session, run, run_session

_MAX_PROBES = 256
"""Of a larger argument, this many elements are checked, and random directions through all."""


def check_gradients(
    f: Callable[..., Any], *arrays: Any, order: int = 1, rtol: float = 1e-4, atol: float = 1e-6
) -> None:
    """Assert that the gradients of `f` at `arrays` agree with finite differences, in float64.

    `f` takes a tensor per array, and gives a nest of tensors or a Build of one. Integer, boolean
    and string arrays are passed as they are, and not varied. ``order=2`` checks the gradients of
    the gradients too.

    >>> check_gradients(lambda x, y: x * x / y, [1.0, 2.0], 3.0, order=2)
    """
    if not is_function(f):
        raise BuildError(f"check_gradients takes a function of tensors first, not {f!r:.100}.")
    if not isinstance(order, int) or order < 1:
        raise BuildError(f"order is 1 for first derivatives, 2 for second ones; not {order!r}.")
    point = [_widened(x) for x in arrays]
    if not any(x.dtype.kind in "fc" and x.size for x in point):
        raise BuildError("check_gradients needs an array of floats to vary. Write 2.0 for 2.")
    failure = run_session(_check(f, point, order, rtol, atol))
    if failure:
        raise AssertionError(failure)


def _widened(x: Any) -> Array:
    array = to_array(x)
    dtype = dtypes.as_dtype(array.dtype)
    if not dtype.is_inexact:
        return array
    return to_array(x, dtypes.complex128 if dtype.is_complex else dtypes.float64)


def _random(rng: np.random.Generator, like: Array) -> Array:
    real, imaginary = rng.uniform(0.5, 1.5, (2, *like.shape)) * rng.choice([-1, 1], like.shape)
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real, like.dtype)


@Session.do
def _check(
    f: Callable[..., Any], point: list[Array], order: int, rtol: float, atol: float
) -> Generator[Any, Any, str | None]:
    rng = np.random.default_rng(0)
    xs = []
    for array in point:
        xs.append((yield from placeholder(array.dtype, array.shape)))  # noqa: PERF401
    feeds = dict(zip(xs, point, strict=True))
    varied = [x for x in xs if x.dtype.is_inexact]
    result = f(*xs)
    if isinstance(result, Action):
        result = yield from result
    ys = [y for y in nest.leaves(result) if isinstance(y, Tensor) and y.dtype.is_inexact]
    if not ys:
        raise BuildError(f"The function must give float tensors, but gave {result!r:.100}.")
    for level in range(1, order + 1):
        ys = yield from render(ys)
        values = yield from run(ys, feeds)
        if not all(np.isfinite(y).all() for y in values):
            return f"The {'function' if level == 1 else 'gradient'} is not finite at this point."
        if not all(map(np.array_equal, values, (yield from run(ys, feeds)))):
            return "The function gives another result at each run. Draw random numbers outside it."
        # Random weights, since a plain sum hides errors: that of a softmax is constant.
        weights = [_random(rng, np.asarray(y)) for y in values]
        terms = [_real(y * w.conj()) for y, w in zip(ys, weights, strict=True)]
        found = yield from gradients(terms, varied)
        for x, gradient in zip(varied, (yield from run(found, feeds)), strict=True):
            failure = yield from _compare(terms, feeds, x, np.asarray(gradient), rng, rtol, atol)
            if failure:
                which = "gradient" if level == 1 else f"derivative of order {level}"
                narrow = any(y.dtype.real is not dtypes.float64 for y in ys)
                return (
                    f"The {which} by argument {xs.index(x)} is wrong {failure}\nThese are for a "
                    "randomly weighted sum of the results. Finite differences also disagree at a "
                    "kink or a tie, and across stop_gradient."
                    + " The results are not float64, so rounding may be to blame."
                    * narrow
                )
        ys = found
    return None


def _real(x: Any) -> Any:
    return apply("Real", x, Tout=x.dtype.real) if x.dtype.is_complex else x


def _probes(array: Array, rng: np.random.Generator) -> Generator[tuple[str, Array], None, None]:
    """Directions to move `array` in, and what to call each."""
    chosen = np.sort(rng.permutation(array.size)[:_MAX_PROBES])
    units = {"": 1, " (imaginary part)": 1j} if array.dtype.kind == "c" else {"": 1}
    for place in chosen:
        for part, unit in units.items():
            direction = np.zeros_like(array)
            direction.flat[place] = unit
            index = [int(i) for i in np.unravel_index(place, array.shape)]
            yield f"at {index}{part}, where the argument is {array.flat[place]:.6g}", direction
    if array.size > _MAX_PROBES:
        for _ in range(4):
            yield "along a random direction", _random(rng, array)


@Session.do
def _compare(
    terms: list[Any],
    feeds: dict[Any, Array],
    x: Any,
    gradient: Array,
    rng: np.random.Generator,
    rtol: float,
    atol: float,
) -> Generator[Any, Any, str | None]:
    """What is wrong with the gradient of the sum of `terms` by `x`, if anything."""
    array, wrong, count = feeds[x], [], 0
    for label, direction in _probes(array, rng):
        count += 1
        claimed = np.vdot(direction, gradient).real
        scale = np.abs(array[direction != 0]).mean()
        estimates = []
        # No one step suits every function, and a right gradient agrees with the one that does.
        for step in dict.fromkeys([1e-6 * max(scale, 1), 1e-4, 1e-6 * (scale or 1), 1e-6]):
            above = yield from run(terms, {**feeds, x: array + step * direction})
            below = yield from run(terms, {**feeds, x: array - step * direction})
            change = sum(np.sum(a - b, dtype=float) for a, b in zip(above, below, strict=True))
            estimates.append(change / (2 * step))
            if abs(claimed - estimates[-1]) <= atol + rtol * abs(estimates[-1]):
                break
        else:
            numbers = f"the rules give {claimed:.8g}, finite differences {estimates[0]:.8g}"
            wrong.append(f"\n  {label}: {numbers}")
    return f"in {len(wrong)} of {count} places:{''.join(wrong[:5])}" if wrong else None
