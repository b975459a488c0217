"""Random ops: their distributions, their streams, and what a seed promises."""

import subprocess
import sys

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops

N = 20_000
SHARES = np.array([0.2, 0.0, 0.8])
NOISE = ops.random_normal([8])


def runs(action, times=2, **options):
    """The values of several runs in one session."""
    return np.array(
        tm.run_session(action.bind(lambda x: tm.replicate(times, tm.run(x, **options))))
    )


@pytest.mark.parametrize("jit", [False, True])
def test_distributions_and_fresh_draws(jit):
    table = [
        (ops.random_normal([N], 3.0, 2.0), 3, 2, (-np.inf, np.inf)),
        (ops.truncated_normal([N], 1.0, 0.5), 1, 0.5 * 0.8796, (0, 2)),
        (ops.random_uniform([N], -1, 3), 1, 4 / 12**0.5, (-1, 3)),
        (ops.random_uniform([N], -2, 4, tm.int64), 0.5, (35 / 12) ** 0.5, (-2, 3)),
        (ops.random_uniform([N], maxval=2, dtype=tm.uint8), 0.5, 0.5, (0, 1)),
        (ops.random_categorical([0, -np.inf, np.log(4)], N), 1.6, 0.8, (0, 2)),
        (ops.random_shuffle(ops.range(100)), 49.5, np.arange(100).std(), (0, 99)),
        *[(ops.random_gamma([N], 4.0, 2.0), 2, 1, (0, np.inf))] * (not jit),
        *[(ops.random_poisson([N], 4.0), 4, 2, (0, np.inf))] * (not jit),
    ]
    with tm.open_session() as session:
        tensors = session.perform(tm.with_seed(0, tm.sequence([row[0] for row in table])))
        results = session.perform(tm.replicate(12, tm.run(tensors, jit=jit)))
    for (_, mean, deviation, (low, high)), *draws in zip(table, *results, strict=True):
        assert len({x.tobytes() for x in draws}) == len(draws)
        sample = np.array(draws, np.float64)
        assert (sample.mean(), sample.std()) == pytest.approx((mean, deviation), abs=0.02)
        assert low <= sample.min() <= sample.max() <= high


def test_successive_draws_do_not_overlap():
    draws = runs(tm.with_seed(0, ops.random_uniform([1000], dtype=tm.float64)), 5)
    assert len(np.unique(draws)) == draws.size


def test_one_action_bound_twice_is_two_streams():
    first, second = tm.evaluate(tm.with_seed(0, tm.replicate(2, NOISE)))
    assert not np.array_equal(first, second)


def test_one_draw_is_one_value_within_a_run():
    assert not tm.evaluate(NOISE.map(lambda x: x - ops.identity(x))).any()


def test_a_seed_fixes_the_draws_and_its_absence_does_not():
    assert np.array_equal(runs(tm.with_seed(0, NOISE)), runs(ops.random_normal([8], seed=0)))
    assert not np.array_equal(runs(tm.with_seed(0, NOISE)), runs(tm.with_seed(1, NOISE)))
    assert not np.array_equal(runs(NOISE), runs(NOISE))


def test_other_edits_do_not_move_a_stream():
    constants = tm.render([ops.constant(i) for i in range(10)])
    elsewhere = tm.with_name_scope("other", ops.random_uniform([2]))
    plain, edited = NOISE, constants.then(elsewhere).then(NOISE)
    assert np.array_equal(runs(tm.with_seed(0, plain)), runs(tm.with_seed(0, edited)))
    scoped = tm.with_name_scope("other", NOISE)
    assert not np.array_equal(runs(tm.with_seed(0, plain)), runs(tm.with_seed(0, scoped)))


def test_a_seed_gives_the_same_draws_in_another_process():
    code = "import tfmonad as tm; print(tm.evaluate(tm.ops.random_normal([8], seed=5)).tolist())"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert printed.stdout.strip() == str(tm.evaluate(tm.with_seed(5, NOISE)).tolist())


def test_shapes_dtypes_and_names(tf_session):
    perform = tf_session.perform
    x = perform(tm.placeholder(tm.float64, [None, 5, 3]))
    table = [
        (ops.random_normal([ops.shape(x)[0], 64], name="noise"), tm.float32, (None, 64)),
        (ops.random_normal(ops.shape(x), mean=x), tm.float64, (None, 5, 3)),
        (ops.truncated_normal([], dtype=tm.float16), tm.float16, ()),
        (ops.random_uniform([2, 3], maxval=[1, 2, 3], dtype=tm.bfloat16), tm.bfloat16, (2, 3)),
        (ops.random_uniform([0], maxval=ops.shape(x)[0]), tm.int32, (0,)),
        (ops.random_categorical(x), tm.int64, (None, 5)),
        (ops.random_categorical(x[:, 0], 4, tm.int32), tm.int32, (None, 4)),
        (ops.random_shuffle(x), tm.float64, (None, 5, 3)),
        (ops.random_gamma([2], 1.0, [1.0, 2.0]), tm.float32, (2, 2)),
    ]
    for action, dtype, shape in table:
        tensor = perform(action)
        assert (tensor.kind, tensor.dtype, tensor.shape) == (tm.Value, dtype, shape)
        value = perform(tm.run(tensor, {x: np.ones((7, 5, 3))}))
        assert value.shape == tuple(7 if size is None else size for size in shape)
    assert perform(tm.run("noise", {x: np.ones((1, 5, 3))})).shape == (1, 64)


@pytest.mark.parametrize("dtype", [tm.float16, tm.bfloat16, tm.float32])
def test_uniform_draws_stay_below_maxval(dtype):
    draws = tm.evaluate(ops.random_uniform([N], 100, 101, dtype, seed=0))
    assert draws.min() >= 100
    assert draws.max() < 101


def test_a_shuffle_keeps_rows_whole():
    rows = np.arange(40).reshape(20, 2)
    shuffled = tm.evaluate(ops.random_shuffle(rows, seed=0)).tolist()
    assert shuffled != rows.tolist() == sorted(shuffled)


def test_gradients_reach_the_mean_and_the_deviation():
    @tm.Build.do
    def model():
        mean, deviation = yield from tm.render([ops.constant(1.0), ops.constant(2.0)])
        sample = yield from ops.random_normal([], mean, deviation)
        return sample, (yield from tm.gradients(sample, [mean, deviation]))

    sample, gradients = tm.evaluate(model())
    assert gradients == pytest.approx([1, (sample - 1) / 2], abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.random_normal([None, 3]), "ops.shape"),
        (lambda: ops.random_normal([-2]), "negative"),
        (lambda: ops.random_normal([2], dtype=tm.int32), "float32"),
        (lambda: ops.random_normal([2], mean=[1.0, 2.0, 3.0]), "Dimensions must be equal"),
        (lambda: ops.random_uniform([2], dtype=tm.int32), "needs a maxval"),
        (lambda: ops.random_uniform([2], 3, 3, tm.int32), "minval < maxval"),
        (lambda: ops.random_uniform([2], 0, 300, tm.uint8), "overflow"),
        (lambda: ops.random_categorical(1.0), "axis of classes"),
        (lambda: ops.random_shuffle(1), "no rows"),
    ],
)
def test_a_mistake_is_reported_before_the_action_runs(call, message):
    with pytest.raises(tm.BuildError, match=message):
        call()
