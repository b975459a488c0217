"""What an earlier release wrote still opens. The files under ``stored`` are never written again.

Release 0.1.0 made its two by running `training` for three steps, and then saving and exporting.
"""

from pathlib import Path

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops, optim

STORED = Path(__file__).with_name("stored") / "0.1.0"
POINTS = np.array([[1, 2], [3, -1]], np.float32)
LOSSES = [0.144262, 0.199168, 0.167429]
OUTPUT = [0.562283, 0.536519, -0.418117, 0.446053]


@tm.Build.do
def training():
    """A checkpoint's keys are node names, so those of layers, slots and streams are a format."""
    x = yield from tm.placeholder(tm.float32, [None, 2])
    hidden = yield from nn.dense(2, 4, activation=ops.tanh)
    scale = yield from tm.initialized_variable(1.0)
    y = scale * hidden(x)
    loss = ops.reduce_mean(ops.square(y - (yield from ops.random_uniform([]))))
    return x, y, loss, (yield from tm.minimize_with(optim.adam(0.1), loss))


def test_a_checkpoint_resumes_as_its_run_went_on(tf_session):
    x, _, loss, step = tf_session.perform(training())
    tf_session.perform(tm.restore_checkpoint(tm.latest_checkpoint(STORED / "run")))
    steps = tf_session.perform(tm.replicate(3, tm.run((loss, step), {x: POINTS})))
    assert [loss for loss, _ in steps] == pytest.approx(LOSSES, abs=1e-5)


def test_a_model_serves():
    serve = lambda model: tm.run(model.signatures["serving_default"].outputs["y"][0])  # noqa: E731
    y = tm.run_saved_model(STORED / "model", serve, inputs={"x": POINTS})
    assert y == pytest.approx(OUTPUT, abs=1e-5)
