"""Each optimizer against a reference, in its fused, plain, sparse and half-precision forms."""

import ml_dtypes
import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops, optim
from tfmonad.graph.node import ancestors
from tfmonad.testing import assert_close

RANDOM = np.random.default_rng(0)
START, TARGET = RANDOM.normal(size=(2, 5, 3))

# Ours, and the class and arguments of Keras's. Large epsilons show where each one is added.
CASES = {
    "descent": (optim.gradient_descent(0.05), "SGD", {}),
    "momentum": (optim.momentum(0.05, 0.8), "SGD", {"momentum": 0.8}),
    "nesterov": (optim.momentum(0.05, 0.8, True), "SGD", {"momentum": 0.8, "nesterov": True}),
    "adagrad": (optim.adagrad(0.05, epsilon=0.1), "Adagrad", {"epsilon": 0.1}),
    "rmsprop": (optim.rmsprop(0.05), "RMSprop", {}),
    "centered": (
        optim.rmsprop(0.05, 0.8, 0.5, 0.1, centered=True),
        "RMSprop",
        {"rho": 0.8, "momentum": 0.5, "epsilon": 0.1, "centered": True},
    ),
    "adam": (optim.adam(0.05), "Adam", {"epsilon": 1e-8}),
    "epsilon": (
        optim.adam(0.05, 0.5, 0.9, 0.1),
        "Adam",
        {"beta_1": 0.5, "beta_2": 0.9, "epsilon": 0.1},
    ),
    "adamw": (optim.adamw(0.05, weight_decay=0.3), "AdamW", {"weight_decay": 0.3, "epsilon": 1e-8}),
    "norm": (
        optim.chain(optim.clip_by_global_norm(0.5), optim.adagrad(0.05)),
        "Adagrad",
        {"global_clipnorm": 0.5},
    ),
    "value": (
        optim.chain(optim.clip_by_value(0.5), optim.gradient_descent(0.05)),
        "SGD",
        {"clipvalue": 0.5},
    ),
}
every_optimizer = pytest.mark.parametrize("optimizer", [x[0] for x in CASES.values()], ids=CASES)


def bowl(a, b):
    return ops.reduce_sum(ops.square(a - TARGET[:2])) + ops.reduce_sum(ops.square(b - TARGET[2:]))


def trained(optimizer, loss_of, starts, steps=20, jit=False):
    @tm.Session.do
    def program():
        variables = yield from tm.traverse(tm.initialized_variable, starts)
        step = yield from tm.minimize_with(optimizer, loss_of(*variables))
        yield from tm.replicate_(steps, tm.run(step, jit=jit))
        return (yield from tm.run(variables))

    return tm.run_session(program())


@pytest.mark.parametrize(("optimizer", "kind", "options"), CASES.values(), ids=CASES)
def test_twenty_steps_follow_keras(tf, optimizer, kind, options):
    starts = np.split(START.astype(np.float32), [2])
    reference = getattr(tf.keras.optimizers, kind)(0.05, **options)
    variables = [tf.keras.Variable(x) for x in starts]
    for _ in range(20):
        pairs = zip(variables, np.split(TARGET.astype(np.float32), [2]), strict=True)
        reference.apply([2 * (v.value - target) for v, target in pairs], variables)
    assert_close(trained(optimizer, bowl, starts), [v.numpy() for v in variables], 1e-4, 1e-5)


@every_optimizer
def test_the_middle_of_a_chain_does_what_the_kernel_does(optimizer):
    starts, unfused = np.split(START, [2]), optim.chain(optimizer, optim.gradient_descent(1.0))
    assert_close(trained(unfused, bowl, starts), trained(optimizer, bowl, starts), 1e-10, 1e-12)


def looked_up(table, other):
    rows = ops.concat([nn.embedding_lookup(table, ids) for ids in ([3, 1, 3], [3, 4])], 0)
    return ops.reduce_sum(ops.square(rows * other - TARGET))


@every_optimizer
def test_sparse_steps_equal_dense_ones(optimizer):
    starts = [START, np.ones(3)]
    dense = trained(optimizer, lambda table, other: looked_up(table * 1, other), starts)
    assert_close(trained(optimizer, looked_up, starts), dense, 1e-9, 1e-11)


@pytest.mark.parametrize("case", ["descent", "nesterov", "centered", "adamw", "norm"])
def test_compiled_steps_equal_plain_ones(case):
    arguments = CASES[case][0], looked_up, [START, np.ones(3)], 5
    assert_close(trained(*arguments, jit=True), trained(*arguments), 1e-9, 1e-11)


@pytest.mark.parametrize("case", ["descent", "adagrad", "norm", "value"])
def test_a_sparse_step_makes_nothing_of_the_size_of_the_table(case):
    @tm.Build.do
    def build():
        table = yield from tm.zero_initialized_variable([1_000_000, 8])
        ids = yield from tm.placeholder(tm.int64, [None, 2])
        return (yield from tm.minimize_with(CASES[case][0], ops.square(ops.gather(table, ids))))

    nodes = ancestors([tm.eval_build(build()).node])
    assert "ResourceScatterSub" in {node.op for node in nodes}
    assert not [n for n in nodes for x in n.operation.outputs if 1_000_000 in (x.shape or ())]


@every_optimizer
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_beside_float64(optimizer, dtype):
    def loss(a, b):
        # The gradients of 0 and 1e-4 are the ones whose squares underflow.
        return ops.reduce_sum(ops.square(ops.cast(a, tm.float64) * [0, 0.007, 1] - b))

    found = trained(optimizer, loss, [np.ones(3, dtype), np.zeros(3)], 5)
    assert found[0].dtype == dtype
    expected = trained(optimizer, loss, [np.ones(3), np.zeros(3)], 5)
    assert_close([x.astype(np.float64) for x in found], expected, 0.03, 0.03)


@pytest.mark.parametrize("case", ["descent", "momentum", "adam", "norm"])
def test_a_complex_variable_moves_towards_its_target(case):
    def loss(z):
        return ops.square(abs(z - (3 + 4j)))

    (z,) = trained(CASES[case][0], loss, [np.complex64(0)], 3)
    assert abs(z) > 0.05
    assert np.angle(z) == pytest.approx(np.angle(3 + 4j), abs=1e-4)


@pytest.mark.parametrize(
    ("ours", "kind", "arguments"),
    [
        (optim.cosine_decay(0.5, 12, 0.1), "CosineDecay", (0.5, 12, 0.1)),
        (optim.warm_up(optim.cosine_decay(0.5, 9), 4), "CosineDecay", (0.0, 9, 0.0, "x", 0.5, 4)),
        (optim.exponential_decay(0.5, 3, 0.7), "ExponentialDecay", (0.5, 3, 0.7)),
        (optim.exponential_decay(0.5, 3, 0.7, True), "ExponentialDecay", (0.5, 3, 0.7, True)),
    ],
)
def test_schedules_follow_keras_from_count_zero(tf, ours, kind, arguments):
    rates = [float(getattr(tf.keras.optimizers.schedules, kind)(*arguments)(t)) for t in range(20)]
    assert_close(tm.evaluate(ours(np.arange(20))), np.array(rates))
    assert trained(optim.gradient_descent(ours), lambda w: w, [0.0]) == pytest.approx([-sum(rates)])


def test_a_rule_of_ones_own_composes():
    def heavy(gradient, value, state, count):
        velocity = 0.8 * state["velocity"] + gradient
        return velocity, {"velocity": velocity}

    halved = optim.across_variables(lambda gradients, values, count: [g / 2 for g in gradients])
    own = optim.chain(
        halved, optim.per_variable(heavy, {"velocity": 0}), optim.gradient_descent(0.1)
    )
    starts = np.split(START, [2])
    assert_close(trained(own, bowl, starts), trained(optim.momentum(0.05, 0.8), bowl, starts))


def test_a_mask_spares_variables_from_decay():
    spared = optim.adamw(0.1, weight_decay=1.0, mask=lambda variable: variable.ndim == 1)
    found = trained(spared, lambda a, b: 0 * (a + b), [1.0, [1.0]], 1)
    assert_close(found, [np.float32(1), np.float32([0.9])])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: optim.adam(-1), "learning rate"),
        (lambda: optim.adam(float("nan")), "learning rate"),
        (lambda: optim.adam("0.1"), "learning rate"),
        (lambda: optim.adam(ops.zeros([2])), "real scalar"),
        (lambda: optim.adam(tm.placeholder(tm.float32)), "yield from"),
        (lambda: optim.adam(beta2=1), "beta2"),
        (lambda: optim.adagrad(0.1, 0, 0), "epsilon"),
        (lambda: optim.clip_by_global_norm(0), "max_norm"),
        (lambda: optim.clip_by_value(1, -1), "in order"),
        (lambda: optim.cosine_decay(0.1, 0), "decay_steps"),
        (lambda: optim.chain(optim.adam), "Call it"),
        (lambda: optim.chain(), "at least one"),
        (lambda: trained(optim.adam(lambda t: [1, 2]), lambda w: w, [0.0]), "schedule"),
        (lambda: trained(optim.per_variable(lambda g, *_: g), lambda w: w, [0.0]), "update, state"),
        (lambda: trained(optim.per_variable(lambda g, *_: (g[0], {})), abs, [[0.0]]), "shape"),
        (lambda: trained(optim.across_variables(lambda *_: []), abs, [0.0]), "list of 1"),
    ],
)
def test_bad_settings_name_their_cause_and_line(make, words):
    with pytest.raises(tm.BuildError, match=words) as caught:
        make()
    assert __file__ in str(caught.value)
