"""Fit a line to points by gradient descent: the smallest program that learns."""

import argparse

import numpy as np
from numpy.typing import NDArray

import tfmonad as tm
from tfmonad import ops, optim


@tm.Session.do
def fit(
    xs: NDArray[np.float64], ys: NDArray[np.float64], steps: int
) -> tm.SessionDo[tuple[np.float32, np.float32]]:
    """The slope and the intercept of the line that is nearest to the points."""
    # Making a variable changes the graph, so it is an action, and `yield from` binds its result.
    w = yield from tm.initialized_variable(0.0)
    b = yield from tm.initialized_variable(0.0)
    # Arithmetic is pure. This only describes the loss; nothing is computed yet.
    loss = ops.reduce_mean(ops.square(w * xs + b - ys))
    step = yield from tm.minimize_with(optim.gradient_descent(0.5), loss, [w, b])
    # `tm.run(step)` is a value too, so it can be handed to a function that repeats it.
    yield from tm.replicate_(steps, tm.run(step))
    return (yield from tm.run((w, b)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000, help="how many steps to take")
    steps = parser.parse_args().steps
    if steps < 0:
        parser.error("--steps cannot be negative")
    xs = np.random.default_rng(0).random(100)
    w, b = tm.run_session(fit(xs, 3 * xs + 8, steps))
    print(f"y = {w:.3f} x + {b:.3f}")


if __name__ == "__main__":
    main()
