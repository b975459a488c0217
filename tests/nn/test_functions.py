"""The pure functions of `nn` against TensorFlow's Python: values, static shapes and gradients."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops
from tfmonad.testing import assert_close, check_gradients


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


IMAGES, FILTERS, VOLUMES = normal(2, 7, 8, 3), normal(3, 2, 3, 4), normal(1, 5, 4, 6, 2)
MARGINS = [[0, 0], [1, 0], [2, 1], [0, 0]]
SHARES = np.random.default_rng(0).dirichlet(np.ones(4), (2, 3)).astype(np.float32)
CLASSES = np.array([[0, 3, 1], [2, 2, 0]], np.int32)

# A function that both libraries have, its float operands, and its other arguments.
CASES = [
    ("softmax_cross_entropy_with_logits", [SHARES, normal(2, 3, 4)], {}),
    ("softmax_cross_entropy_with_logits", [SHARES.T, 1e4 * normal(4, 3, 2)], {"axis": 0}),
    ("sigmoid_cross_entropy_with_logits", [SHARES, normal(2, 3, 4)], {}),
    ("sigmoid_cross_entropy_with_logits", [SHARES[0, 0], np.float32([-1e4, 0, 50, 1e4])], {}),
    ("embedding_lookup", [normal(4, 5)], {"ids": CLASSES}),
    ("conv1d", [normal(2, 9, 3), normal(3, 3, 2)], {"padding": "SAME", "dilations": 2}),
    ("conv2d", [IMAGES, FILTERS], {"strides": 2, "padding": "SAME"}),
    ("conv2d", [IMAGES, FILTERS], {"strides": [1, 2, 1, 1], "padding": "VALID"}),
    ("conv2d", [IMAGES, FILTERS], {"strides": [1, 2], "padding": MARGINS}),
    ("conv3d", [VOLUMES, normal(2, 2, 3, 2, 3)], {"strides": [1, 2, 1, 2, 1], "padding": "SAME"}),
    ("depthwise_conv2d", [IMAGES, FILTERS], {"strides": [1, 2, 2, 1], "padding": "SAME"}),
    (
        "depthwise_conv2d",
        [IMAGES, FILTERS],
        {"strides": [1, 1, 1, 1], "padding": "SAME", "dilations": [2, 3]},
    ),
    (
        "conv2d_transpose",
        [normal(2, 4, 4, 4), FILTERS],
        {"output_shape": [2, 7, 8, 3], "strides": 2, "padding": "SAME"},
    ),
    (
        "conv2d_transpose",
        [normal(2, 6, 10, 4), FILTERS],
        {"output_shape": [2, 7, 8, 3], "strides": 1, "padding": MARGINS},
    ),
    ("max_pool2d", [IMAGES], {"ksize": 3, "strides": 2, "padding": "SAME"}),
    ("max_pool2d", [IMAGES], {"ksize": [2, 3], "strides": 1, "padding": MARGINS}),
    ("avg_pool2d", [IMAGES], {"ksize": [1, 3, 2, 1], "strides": [2], "padding": "SAME"}),
    ("max_pool3d", [VOLUMES], {"ksize": 2, "strides": 2, "padding": "VALID"}),
    ("avg_pool3d", [VOLUMES], {"ksize": 2, "strides": 1, "padding": "SAME"}),
]
SHAPES = {"static": lambda x: x.shape, "sizes": lambda x: [None] * x.ndim, "rank": lambda x: None}
any_shapes = pytest.mark.parametrize("shape_of", SHAPES.values(), ids=SHAPES)


def assert_agrees(tf, ours, theirs, arrays, shape_of):
    inputs = [tf.constant(x) for x in arrays]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        expected = theirs(*inputs)
        weights = normal(*expected.shape)
        weighted = expected * weights
    slopes = [tf.convert_to_tensor(g).numpy() for g in tape.gradient(weighted, inputs)]

    @tm.Session.do
    def program():
        xs = yield from tm.traverse(lambda x: tm.placeholder(x.dtype, shape_of(x)), arrays)
        y = ours(*xs)
        assert y.shape == expected.shape or shape_of is not SHAPES["static"]
        gradients = yield from tm.gradients(y * weights, xs)
        return (yield from tm.run([y, gradients], dict(zip(xs, arrays, strict=True))))

    assert_close(tm.run_session(program()), [expected.numpy(), slopes], 1e-4, 1e-4)


@any_shapes
@pytest.mark.parametrize(("name", "arrays", "options"), CASES, ids=[case[0] for case in CASES])
def test_values_and_gradients(tf, name, arrays, options, shape_of):
    stride = {"stride": 1} if name == "conv1d" else {}
    ours, theirs = getattr(nn, name), getattr(tf.nn, name)
    functions = lambda *xs: ours(*xs, **options), lambda *xs: theirs(*xs, **options, **stride)
    assert_agrees(tf, *functions, arrays, shape_of)


@any_shapes
@pytest.mark.parametrize("labels", [CLASSES, CLASSES[0], CLASSES[0, 1]])
def test_sparse_cross_entropy(tf, labels, shape_of):
    assert_agrees(
        tf,
        lambda x: nn.sparse_softmax_cross_entropy_with_logits(ops.cast(labels, tm.uint8), x),
        lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x),
        [1e3 * normal(*labels.shape, 4)],
        shape_of,
    )


def test_impossible_classes_cost_nothing():
    @tm.Build.do
    def build():
        x = yield from tm.render(ops.constant([[0.0, -np.inf]]))
        losses = [
            nn.softmax_cross_entropy_with_logits([[1, 0]], x),
            nn.sparse_softmax_cross_entropy_with_logits([0], x),
            nn.sigmoid_cross_entropy_with_logits([0], x[:, 1]),
        ]
        return losses, (yield from tm.gradients(losses, x))

    np.testing.assert_equal(tm.evaluate(build()), ([[0]] * 3, [[0, 0]]))


@any_shapes
@pytest.mark.parametrize(
    ("strides", "padding"), [(1, "SAME"), (2, "SAME"), (2, "VALID"), (1, MARGINS)]
)
def test_dilation_is_a_filter_with_holes(tf, strides, padding, shape_of):
    def theirs(x, w):
        holes = tf.einsum("ai,bj,ijcd->abcd", tf.eye(5)[:, ::2], tf.eye(4)[:, ::3], w)
        return tf.nn.conv2d(x, holes, strides, padding)

    def ours(x, w):
        return nn.conv2d(x, w, strides, padding, dilations=[2, 3])

    assert_agrees(tf, ours, theirs, [IMAGES, FILTERS], shape_of)


def test_the_dilated_example():
    @tm.Build.do
    def build():
        x, w = yield from tm.traverse(tm.initialized_variable, ([1.0, 2, 3, 4, 5], [1.0, 10]))
        y = nn.conv2d(x[None, None, :, None], w[None, :, None, None], 1, "VALID", dilations=2)
        return y[0, 0, :, 0], *(yield from tm.gradients(y, [x, w]))

    np.testing.assert_equal(tm.evaluate(build()), ([31, 42, 53], [1, 1, 11, 10, 10], [6, 12]))


@pytest.mark.parametrize(("strides", "padding"), [(1, "VALID"), (2, "SAME")])
def test_a_dilated_transpose_is_the_adjoint(strides, padding):
    y = nn.conv2d(IMAGES, FILTERS, strides, padding, dilations=2)
    z = normal(*y.shape)
    back = nn.conv2d_transpose(z, FILTERS, [None, 7, 8, 3], strides, padding, dilations=2)
    assert_close(*tm.evaluate([ops.reduce_sum(y * z), ops.reduce_sum(back * IMAGES)]), rtol=1e-4)


def test_channels_first_is_channels_last_transposed():
    first = IMAGES.transpose(0, 3, 1, 2)
    y = nn.conv2d(IMAGES, FILTERS, [2, 1], MARGINS)
    z = nn.conv2d(first, FILTERS, [1, 1, 2, 1], [MARGINS[0], *MARGINS[:3]], "NCHW")
    pairs = [
        (y, z),
        (nn.avg_pool2d(IMAGES, 2), nn.avg_pool2d(first, 2, data_format="NCHW")),
        (
            nn.conv2d_transpose(y, FILTERS, [2, 3, 10, 3]),
            nn.conv2d_transpose(z, FILTERS, ops.constant([2, 3, 3, 10]), data_format="NCHW"),
        ),
    ]
    for last, moved in tm.evaluate(pairs):
        assert_close(moved.transpose(0, 2, 3, 1), last)


@any_shapes
@pytest.mark.parametrize("ids", [[[6, 0, 4], [4, 3, 1]], 5])
def test_shards_hold_the_rows_by_remainder(tf, ids, shape_of):
    assert_agrees(
        tf,
        lambda *shards: nn.embedding_lookup(list(shards), ids),
        lambda *shards: tf.compat.v1.nn.embedding_lookup(list(shards), tf.constant(ids), "mod"),
        [normal(7, 2)[i::3] for i in range(3)],
        shape_of,
    )


@pytest.mark.parametrize("jit", [False, True])
def test_shards_are_trained_sparsely(tf_session, jit):
    do = tf_session.perform
    shards = do(tm.replicate(2, tm.zero_initialized_variable([2, 1])))
    ids = do(tm.placeholder(tm.int32, [None]))
    loss = ops.square(nn.embedding_lookup(shards, ids) - 0.5)
    step = do(tm.minimize_with(tm.optim.gradient_descent(1.0), loss))
    do(tm.run(step, {ids: [3, 0, 3]}, jit=jit))
    np.testing.assert_equal(do(tm.run(shards)), [[[1], [0]], [[0], [2]]])
    assert [node.op for node in step.node.control] == ["ResourceScatterSub"] * 2


@pytest.mark.parametrize("bad", [-1, 4])
def test_an_id_outside_the_shards_is_an_error(bad):
    with pytest.raises(tm.errors.InvalidArgument, match="not in"):
        tm.evaluate(nn.embedding_lookup([normal(2, 1), normal(2, 1)], [bad]))


@any_shapes
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mask", [None, np.array([[1, 1, 0, 1, 0], [1, 0, 1, 1, 1]], bool)])
def test_attention_follows_keras(tf, mask, causal, shape_of):
    mask = None if mask is None else np.broadcast_to(mask[:, None, None], (2, 1, 4, 5))

    def theirs(*qkv):
        swapped = [tf.transpose(x, [0, 2, 1, 3]) for x in qkv]
        y = tf.keras.ops.dot_product_attention(*swapped, mask=mask, is_causal=causal)
        return tf.transpose(y, [0, 2, 1, 3])

    arrays = [normal(2, 3, 4, 6), normal(2, 3, 5, 6), normal(2, 3, 5, 6)[::-1]]
    assert_agrees(tf, lambda *qkv: nn.attention(*qkv, mask, causal), theirs, arrays, shape_of)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_query_that_sees_nothing_gives_zeros(dtype):
    mask, qkv = np.array([False, True, True]), [normal(3, n, dtype=dtype) for n in (2, 2, 4)]
    y = tm.evaluate(nn.attention(*qkv, mask, causal=True))
    assert y.dtype == dtype
    assert_close(y[:2], np.stack([0 * qkv[2][0], qkv[2][1]]))
    check_gradients(lambda *xs: nn.attention(*xs, mask, causal=True), *qkv)


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda: nn.softmax_cross_entropy_with_logits(CLASSES, SHARES), "use sparse_softmax"),
        (lambda: nn.sparse_softmax_cross_entropy_with_logits(CLASSES, normal(2, 3)), "one-hot"),
        (
            lambda: nn.sparse_softmax_cross_entropy_with_logits(ops.ones([2]), normal(2, 3)),
            "integers",
        ),
        (lambda: nn.sigmoid_cross_entropy_with_logits(normal(3), normal(3, 1)), "one shape"),
        (lambda: nn.conv2d(IMAGES[0], FILTERS), "4 axes"),
        (lambda: nn.conv2d(IMAGES, FILTERS, 0), "positive"),
        (lambda: nn.conv2d(IMAGES, FILTERS, [2, 1, 1, 1]), "strides"),
        (lambda: nn.conv2d(IMAGES, FILTERS, 1, "FULL"), "padding"),
        (lambda: nn.conv2d(IMAGES, FILTERS, data_format="HWC"), "data_format"),
        (lambda: nn.conv2d_transpose(normal(2, 4, 4, 4), FILTERS, [2, 9, 9, 3], 2), "output_shape"),
        (lambda: nn.avg_pool2d(IMAGES, 2, 2, MARGINS), "padding"),
        (lambda: nn.embedding_lookup([normal(2, 3), normal(2, 4)], [0]), "shards"),
        (lambda: nn.attention(normal(2, 3), normal(2, 4), normal(2, 4)), "depth"),
        (lambda: nn.attention(*[normal(2, 3)] * 3, mask=normal(2, 2)), "bool"),
        (lambda: nn.attention(*[normal(2, 3)] * 3, mask=normal(4, 2, 2) > 0), "broadcast"),
    ],
)
def test_slips_name_their_cause_and_line(slip, words):
    with pytest.raises(tm.BuildError, match=words) as caught:
        slip()
    assert "lambda: nn." in str(caught.value)
