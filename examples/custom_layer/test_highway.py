"""How to test a layer. Run it with ``pytest examples/custom_layer``.

Tests of structure need no session. The others take `tf_session`, which comes with the package.
"""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops, optim
from tfmonad.testing import assert_close, assert_same_graph, check_gradients

from .highway import Highway, highway

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def test_it_keeps_the_shape_of_its_input() -> None:
    layer = tm.eval_build(highway(3))
    assert layer(ops.zeros([7, 3])).shape == (7, 3)


def test_a_wrong_width_is_caught_before_any_run() -> None:
    layer = tm.eval_build(highway(3))
    with pytest.raises(tm.BuildError, match=r"float32\[7, 4\]"):
        layer(ops.zeros([7, 4]))


def test_two_layers_keep_their_variables_apart() -> None:
    _, state = tm.run_build(tm.traverse(lambda name: tm.with_name_scope(name, highway(3)), "ab"))
    assert [name for name in state.variables if "gate" not in name] == ["a/kernel", "b/kernel"]


def test_calling_it_again_on_the_same_input_adds_nothing() -> None:
    once = highway(3).map(lambda layer: layer(ops.constant(X)))
    twice = highway(3).map(lambda layer: [layer(ops.constant(X)), layer(ops.constant(X))])
    assert_same_graph(twice, once)


def test_it_starts_with_a_shut_gate(tf_session: tm.OpenSession) -> None:
    layer = tf_session.perform(highway(3))
    gate = tf_session.perform(tm.run({"kernel": layer.gate_kernel, "bias": layer.gate_bias}))
    assert_close(gate, {"kernel": np.zeros((3, 3)), "bias": [-2, -2, -2]})


def test_it_agrees_with_numpy(tf_session: tm.OpenSession) -> None:
    layer = tf_session.perform(tm.with_seed(0, highway(3)))
    tf_session.perform(tm.assign(layer.gate_kernel, X[:3]).bind(tm.run))
    weights, y = tf_session.perform(tm.run((layer, layer(ops.constant(X)))))
    gate = 1 / (1 + np.exp(-(X @ weights.gate_kernel + weights.gate_bias)))
    assert_close(y, gate * np.tanh(X @ weights.kernel) + (1 - gate) * X)


def test_its_gradients_match_finite_differences() -> None:
    check_gradients(lambda x, *weights: Highway(*weights)(x), X, X[:3], X[2:], X[0])


@tm.Session.do
def losses_in_training() -> tm.SessionDo[list[float]]:
    layer = yield from tm.with_seed(0, highway(3))
    loss = ops.reduce_mean(ops.square(layer(ops.constant(X)) + np.tanh(X)))
    step = yield from tm.minimize_with(optim.adam(0.1), loss)
    return (yield from tm.replicate(100, tm.run((loss, step)).map(lambda both: float(both[0]))))


def test_it_learns(tf_session: tm.OpenSession) -> None:
    losses = tf_session.perform(losses_in_training())
    assert losses[-1] < losses[0] / 10
