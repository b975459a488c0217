"""Recover a pendulum's constants from noisy readings, by differentiating through its simulation.

The angle obeys ``angle'' = -stiffness * sin(angle) - friction * angle'``.
"""

from typing import Any

import numpy as np

import tfmonad as tm
from tfmonad import ops, optim

Tensor = tm.Tensor[tm.Expr, Any]
STEP, STEPS = 0.05, 100
TRUTH = [4.0, 0.3]


def simulate(constants: Tensor) -> tm.Build[Tensor]:
    """The angle after each of `STEPS` Runge-Kutta steps, from rest at one radian."""
    stiffness, friction = ops.unstack(constants)

    def slope(state: Tensor) -> Tensor:
        angle, speed = ops.unstack(state)
        return ops.stack([speed, -stiffness * ops.sin(angle) - friction * speed])

    def advance(state: Tensor, _: None) -> tuple[Tensor, Tensor]:
        k1 = slope(state)
        k2 = slope(state + STEP / 2 * k1)
        k3 = slope(state + STEP / 2 * k2)
        k4 = slope(state + STEP * k3)
        state = state + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return state, state[0]

    return tm.scan(advance, ops.constant([1.0, 0.0]), length=STEPS).map(lambda result: result[1])


@tm.Session.do
def fit(readings: Any) -> tm.SessionDo[Any]:
    """The constants that best explain the readings. All of the descent is one compiled call."""
    constants = yield from tm.initialized_variable([3.0, 1.0])
    angles = yield from simulate(constants)
    loss = ops.reduce_mean(ops.square(angles - readings))
    step = yield from tm.minimize_with(optim.adam(0.05), loss)
    yield from tm.run_many(step, times=500, jit=True)
    return (yield from tm.run(constants))


def main() -> None:
    noise = np.random.default_rng(0).normal(0, 0.02, STEPS)
    readings = tm.evaluate(simulate(ops.constant(TRUTH))) + noise
    stiffness, friction = tm.run_session(fit(readings))
    print(f"true:   stiffness {TRUTH[0]:.3f}, friction {TRUTH[1]:.3f}")
    print(f"fitted: stiffness {stiffness:.3f}, friction {friction:.3f}")


if __name__ == "__main__":
    main()
