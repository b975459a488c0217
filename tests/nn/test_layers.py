"""Layers against Keras's, their names and variables, and dropout."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nest, nn, ops, optim
from tfmonad.testing import assert_close, check_gradients

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def randomize(session, layer):
    """Give the variables values that show a mix-up, and return them."""
    variables = nest.leaves(layer)
    values = [abs(normal(*v.shape)) + 0.1 for v in variables]
    session.perform(tm.sequence(map(tm.assign, variables, values)).bind(tm.run))
    return values


@pytest.mark.parametrize("known", ["all", "last", "none"])
@pytest.mark.parametrize(
    ("ours", "kind", "options", "shape"),
    [
        (nn.dense(3, 4, ops.tanh), "Dense", {"units": 4, "activation": "tanh"}, (5, 3)),
        (nn.dense(3, 4, use_bias=False), "Dense", {"units": 4, "use_bias": False}, (2, 1, 5, 3)),
        (
            nn.conv(3, 4, 2, 2, "VALID"),
            "Conv2D",
            {"filters": 4, "kernel_size": 2, "strides": 2},
            (2, 5, 6, 3),
        ),
        (
            nn.conv(3, 2, [3], dilations=2),
            "Conv1D",
            {"filters": 2, "kernel_size": 3, "dilation_rate": 2, "padding": "same"},
            (2, 7, 3),
        ),
        (nn.layer_norm(3), "LayerNormalization", {"epsilon": 1e-5}, (2, 5, 3)),
    ],
)
def test_layers_follow_keras(tf, tf_session, ours, kind, options, shape, known):
    do, data = tf_session.perform, normal(*shape)
    layer, theirs = do(ours), getattr(tf.keras.layers, kind)(**options)
    theirs.build(shape)
    theirs.set_weights(randomize(tf_session, layer))
    with tf.GradientTape() as tape:
        expected = tf.square(theirs(data))
    slopes = [g.numpy() for g in tape.gradient(expected, theirs.weights)]
    static = {"all": shape, "last": [None] * (len(shape) - 1) + [3], "none": None}[known]
    x = do(tm.placeholder(tm.float32, static))
    y = ops.square(layer(x))
    assert known == "none" or y.shape[-1] == expected.shape[-1]
    found, gradients = do(tm.run((y, do(tm.gradients(y, layer))), {x: data}))
    assert_close([found, nest.leaves(gradients)], [expected.numpy(), slopes], 1e-4, 1e-4)


@pytest.mark.parametrize("shape", [(6, 3), (2, 4, 3), (2, 3, 2, 3)])
@pytest.mark.parametrize("fed", [False, True])
def test_batch_norm_follows_keras(tf, tf_session, shape, fed):
    do = tf_session.perform
    norm, theirs = do(nn.batch_norm(3)), tf.keras.layers.BatchNormalization(-1, 0.9, 1e-5)
    theirs.build(shape)
    theirs.set_weights(randomize(tf_session, norm))
    x, flag = do(tm.placeholder(tm.float32, [None, *shape[1:]])), do(tm.placeholder(tm.bool))
    for training in (True, False, True):
        data, weights = tf.constant(3 * normal(*shape) + 1), normal(*shape)
        with tf.GradientTape() as tape:
            tape.watch(data)
            expected = theirs(data, training=training) * weights
        slopes = [g.numpy() for g in tape.gradient(expected, [data, theirs.gamma, theirs.beta])]
        y = do(norm(x, flag if fed else training)) * weights
        gradients = do(tm.gradients(y, [x, norm.scale, norm.offset]))
        found = do(tm.run([y, gradients], {x: data.numpy(), flag: training}))
        assert_close(found, [expected.numpy(), slopes], 1e-4, 1e-4)
        assert_close(nest.leaves(do(tm.run(norm))), theirs.get_weights())


@pytest.mark.parametrize("jit", [False, True])
def test_a_step_updates_the_statistics_once_per_call_and_trains_none(tf_session, jit):
    do = tf_session.perform
    norm, flag = do(nn.batch_norm(1, momentum=0.5)), do(tm.placeholder(tm.bool, []))
    loss = do(norm([[2.0], [6.0]], True)) + do(norm([[8.0], [12.0]], flag))
    step = do(tm.minimize_with(optim.adamw(0.1, weight_decay=1.0), loss, norm))
    do(tm.run(step, {flag: False}, jit=jit))
    assert do(tm.run([norm.moving_mean, norm.moving_variance])) == [2, 2.5]


def test_calls_in_one_run_update_the_statistics_in_turn(tf_session):
    do = tf_session.perform
    norm = do(nn.batch_norm(1, momentum=0.5))
    do(tm.traverse(lambda x: norm([[x]], True), [8.0, 16.0, 4.0]).bind(tm.run))
    assert do(tm.run([norm.moving_mean, norm.moving_variance])) == [7, 0.125]


def test_an_empty_batch_leaves_the_statistics(tf_session):
    do = tf_session.perform
    norm, x = do(nn.batch_norm(1)), do(tm.placeholder(tm.float32, [None, 1]))
    assert do(tm.run(do(norm(x, True)), {x: np.zeros((0, 1))})).shape == (0, 1)
    assert do(tm.run([norm.moving_mean, norm.moving_variance])) == [0, 1]


def test_batch_norm_has_second_derivatives():
    @tm.Build.do
    def slope(x):
        norm = yield from nn.batch_norm(2, dtype=tm.float64)
        return (yield from tm.gradients(ops.sin((yield from norm(x, True))), x))

    check_gradients(slope, normal(4, 2))


@pytest.mark.parametrize("dtype", [tm.float16, tm.bfloat16, tm.float32, tm.float64])
def test_norms_cope_with_large_inputs_in_every_precision(dtype):
    x = ops.constant([[1024, 1536], [1536, 1024]], dtype)
    for build in (
        nn.layer_norm(2, dtype=dtype).map(lambda norm: norm(x)),
        nn.batch_norm(2, dtype=dtype).bind(lambda norm: norm(x, True)),
    ):
        assert_close(tm.evaluate(build), np.array([[-1, 1], [1, -1]], dtype))


def test_layers_get_distinct_names_and_only_chosen_ones_are_shared():
    layers = [nn.dense(1, 1, name="dense"), nn.dense(1, 1), nn.dense(1, 1), nn.embedding(2, 1)]
    found = tm.eval_build(tm.with_name_scope("net", tm.sequence(layers)).then(tm.variables()))
    scopes = {name.rpartition("/")[0]: v.named for name, v in found.items()}
    assert scopes == {
        "net/dense": True,
        "net/dense_1": False,
        "net/dense_2": False,
        "net/embedding": False,
    }


def test_a_layer_is_a_nest_whose_calls_share_weights(tf_session):
    do = tf_session.perform
    layer = do(nn.dense(2, 2, name="twice"))
    values, y = do(tm.run((layer, layer(layer([[1.0, 2.0]])))))
    assert_close(y, np.float32([[1, 2]]) @ values.kernel @ values.kernel)
    assert (repr(layer), repr(values)) == ("<Dense twice: 2 -> 2>", "<Dense: 2 -> 2>")


def test_default_weights_have_the_stated_spread():
    layers = [
        nn.dense(200, 300),
        nn.conv(20, 30, 5, initializer=nn.he_normal),
        nn.embedding(500, 64),
    ]
    found = tm.evaluate(tm.with_seed(0, tm.sequence(layers)))
    spreads = [nest.leaves(layer)[0].var() for layer in found]
    assert spreads == pytest.approx([2 / 500, 2 / 500, 1 / 64], rel=0.05)


def test_a_layer_made_in_a_loop_belongs_to_the_graph():
    def body(x):
        return nn.dense(1, 1, initializer=lambda *_: [[2]]).map(lambda layer: layer(x))

    doubled = tm.while_loop(lambda x: x[0, 0] < 10, body, ops.ones([1, 1]))
    assert tm.evaluate(doubled) == [[16]]


@pytest.mark.parametrize("dtype", [tm.float16, tm.float64])
def test_dropout_drops_afresh_and_its_gradient_uses_the_same_draw(tf_session, dtype):
    do = tf_session.perform
    x, flag = do(tm.initialized_variable(ops.ones([4000], dtype))), do(tm.placeholder(tm.bool))
    y = do(tm.with_seed(0, nn.dropout(x, 0.75, flag)))
    first, slope = do(tm.run((y, do(tm.gradients(y, x))), {flag: True}))
    assert set(first) == {0, 4}
    assert np.mean(first == 0) == pytest.approx(0.75, abs=0.03)
    np.testing.assert_equal(slope, first)
    assert (do(tm.run(y, {flag: True})) != first).any()
    assert (
        set(do(tm.run(y, {flag: False}))) == set(do(nn.dropout(x, 0.75, False).bind(tm.run))) == {1}
    )


def test_dropout_compiles_and_draws_afresh_in_a_loop():
    many = nn.dropout(ops.ones([100]), 0.5).bind(lambda y: tm.run_many(y, times=2, jit=True))
    first, second = tm.run_session(tm.with_seed(0, many))
    assert set(first) == {0, 2}
    assert (first != second).any()


def test_dropout_takes_a_tensor_rate_and_a_noise_shape():
    y = tm.evaluate(
        tm.with_seed(0, nn.dropout(ops.ones([50, 3]), ops.constant(0.5), True, [50, 1]))
    )
    assert {tuple(row) for row in y} == {(0, 0, 0), (2, 2, 2)}


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda: nn.dense(0, 3), "positive"),
        (lambda: nn.dense(2, 3, "relu"), "ops.relu"),
        (lambda: nn.dense(2, 3, dtype=tm.int32), "float"),
        (lambda: nn.dense(2, 3, initializer=0.0), "function"),
        (lambda: nn.dense(2, 3, initializer=lambda *_: [1.0]), r"gave a float32\[1\]"),
        (lambda: tm.replicate(2, nn.dense(2, 3, name="a")), "taken"),
        (lambda: nn.dense(2, 3).map(lambda f: f(ops.zeros([4, 3]))), r"takes float32\[..., 2\]"),
        (lambda: nn.dense(2, 3).map(lambda f: f(ops.zeros([4, 2], tm.float64))), "ops.cast"),
        (lambda: nn.layer_norm(2).map(lambda f: f(ops.zeros([4, 1]))), "takes"),
        (lambda: nn.batch_norm(2).bind(lambda f: f(ops.zeros([2]), True)), "batch axis"),
        (lambda: nn.batch_norm(2).bind(lambda f: f(ops.zeros([1, 2]), None)), "training"),
        (lambda: nn.conv(1, 1, [1] * 4), "kernel_size"),
        (lambda: nn.dropout([1.0], 1.0), "rate"),
        (lambda: nn.dropout([1.0], 0.5, tm.placeholder(tm.bool)), "yield from"),
    ],
)
def test_slips_name_their_cause_and_line(slip, words):
    with pytest.raises(tm.BuildError, match=words) as caught:
        tm.eval_build(slip())
    assert "(lambda: " in str(caught.value)
