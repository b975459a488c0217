"""`tm.gradients`: known faults of other libraries, variables, lean graphs and bad input."""

import inspect

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops
from tfmonad.autodiff import registry
from tfmonad.autodiff.cotangents import Rows
from tfmonad.autodiff.gradients import differentiate, source_of
from tfmonad.build import step
from tfmonad.graph.tensor import apply
from tfmonad.testing import assert_close


@tm.Session.do
def _gradients_at(f, arrays, shapes):
    xs = []
    for array, shape in zip(arrays, shapes, strict=True):
        xs.append((yield from tm.placeholder(array.dtype, shape)))
    found = yield from tm.gradients(f(*xs), xs)
    return (yield from tm.run(found, dict(zip(xs, arrays, strict=True))))


def gradients_at(f, *values, shapes=None, dtype=np.float64):
    arrays = [np.array(value, dtype) for value in values]
    found = tm.run_session(_gradients_at(f, arrays, shapes or [a.shape for a in arrays]))
    return [gradient.tolist() for gradient in found]


def backward_ops(f, *shapes):
    """The ops, other than constants, in the gradients of `f` by all of its arguments."""
    inputs = tm.sequence([tm.placeholder(tm.float32, shape) for shape in shapes])
    _, state = tm.run_build(inputs.bind(lambda xs: tm.gradients(f(*xs), xs)))
    ops_by_name = {name: node.op for name, node in state.nodes.items() if node.op != "Const"}
    return sorted(op for name, op in ops_by_name.items() if name.startswith("gradients/"))


@pytest.fixture
def own_rules():
    """Let a test register rules, and put the table back afterwards."""
    tm.differentiable_ops()
    rules, constant = dict(registry.RULES), set(registry.NO_GRADIENT)
    yield
    registry.RULES.clear()
    registry.RULES.update(rules)
    registry.NO_GRADIENT.update(constant)


def no_rule(x):
    return apply("AdjustSaturation", x, 0.25)


PIXEL = [[[0.1, 0.5, 0.9]]]

# --- Values ---


def test_mean_over_an_unknown_length():
    found = gradients_at(
        lambda x, w: ops.reduce_mean(x * w), [2, 4, 6, 8], [1] * 4, shapes=[[None]] * 2
    )
    assert found[1] == [0.5, 1, 1.5, 2]


def test_mean_over_a_negative_axis():
    assert gradients_at(lambda x: ops.reduce_mean(x, -1), np.ones((2, 4))) == [[[0.25] * 4] * 2]


def test_mean_of_more_halves_than_a_half_can_count():
    (found,) = gradients_at(ops.reduce_mean, np.ones(2**17), shapes=[[None]], dtype=np.float16)
    assert set(found) == {2**-17}


def test_extremes_share_the_gradient_among_ties():
    assert gradients_at(ops.reduce_min, [3, 1, 1, 5, 5]) == [[0, 0.5, 0.5, 0, 0]]
    assert gradients_at(ops.reduce_max, [3, 1, 1, 5, 5]) == [[0, 0, 0, 0.5, 0.5]]


def test_concat_along_a_negative_axis():
    def f(a, b):
        return ops.concat([a, b], -1) * [[1, 2, 3], [4, 5, 6]]

    assert gradients_at(f, np.ones((2, 1)), np.ones((2, 2))) == [[[1], [4]], [[2, 3], [5, 6]]]


def test_dilated_convolution():
    def f(x, w):
        x, w = ops.reshape(x, [1, 1, 5, 1]), ops.reshape(w, [1, 2, 1, 1])
        return apply("Conv2D", x, w, strides=[1] * 4, padding="VALID", dilations=[1, 1, 2, 1])

    assert tm.evaluate(f([1.0, 2, 3, 4, 5], [1.0, 10])).ravel().tolist() == [31, 42, 53]
    assert gradients_at(f, [1, 2, 3, 4, 5], [1, 10]) == [[1, 1, 11, 10, 10], [6, 12]]


def test_an_op_without_a_rule_off_the_path_and_an_unused_variable(tf_session):
    x, unused = tf_session.perform(
        tm.traverse(tm.initialized_variable, [2.0, np.ones((2, 3), "f")])
    )
    y = x * ops.reduce_max(no_rule(PIXEL))
    found = tf_session.perform(tm.gradients(y, [x, unused]).bind(tm.run))
    assert_close(found, [0.9, np.zeros((2, 3))])


def test_sources_may_repeat_and_depend_on_each_other(tf_session):
    a, b = tf_session.perform(tm.traverse(tm.initialized_variable, [2.0, 5.0]))
    h = tf_session.perform(tm.render(a * a))
    assert tf_session.perform(tm.gradients(h * b, [b, h, a, b]).bind(tm.run)) == [4, 5, 20, 4]


def test_a_descent_step_uses_the_old_values_in_every_session():
    @tm.Session.do
    def descend():
        a, b = yield from tm.traverse(tm.initialized_variable, [2.0, 3.0])
        yield from tm.minimize_with(tm.optim.gradient_descent(0.5), a * b).bind(tm.run)
        return (yield from tm.run((a, b)))

    assert {tm.run_session(descend()) for _ in range(200)} == {(0.5, 2)}


def test_shared_and_deep_expressions():
    def doubled(y):
        for _ in range(50):
            y = y + y
        return y

    assert gradients_at(doubled, 1) == [2**50]
    assert gradients_at(lambda x: sum([x] * 5000, x), [1], shapes=[[None]]) == [[5001]]


def test_a_fifth_derivative(tf_session):
    x = tf_session.perform(tm.initialized_variable(np.float64(0)))
    y = ops.tanh(x)
    for _ in range(5):
        y = tf_session.perform(tm.gradients(y, x))
    assert tf_session.perform(tm.run(y)) == 16


@pytest.mark.parametrize(("left", "right"), [(1, 3), (3, 1), (3, 3), (0, 1)])
def test_an_unknown_size_may_broadcast(left, right):
    def f(x, y):
        return (ops.identity(x) + y) * x

    dx, dy = gradients_at(f, np.ones((left, 1)), np.ones((right, 1)), shapes=[[None, 1]] * 2)
    (count,) = np.broadcast_shapes(left, right)
    assert dx == [[3 * count / max(left, 1)]] * left
    assert dy == [[count / right]] * right


def measured(x, *axes):
    return [ops.shape(x)[i] for i in axes]


@pytest.mark.parametrize(
    "other",
    [
        lambda x: x.T,
        lambda x: x @ x.T,
        lambda x: x.T @ x,
        lambda x: ops.matmul(x, x, transpose_a=True),
        lambda x: ops.matmul(x, x, transpose_b=True),
        lambda x: ops.reduce_sum(x, 0),
        lambda x: ops.reduce_sum(x, -1),
        lambda x: ops.reshape(x, measured(x, 1, 0)),
        lambda x: ops.fill(measured(x, -1, -1), np.float64(2)),
        lambda x: ops.fill(ops.shape(x.T), np.float64(2)),
        lambda x: ops.gather(x, ops.zeros(measured(x, 1), tm.int32)),
        lambda x: ops.split(ops.tile(x.T, [2, 1]), 2)[1],
    ],
)
@pytest.mark.parametrize("shape", [(1, 3), (3, 1)])
def test_sizes_of_one_tensor_are_not_taken_for_each_other(other, shape):
    def f(x):
        return ops.square(x * other(x))

    value = np.arange(1.0, 4.0).reshape(shape)
    assert gradients_at(f, value, shapes=[[None, None]]) == gradients_at(f, value)


def test_an_empty_batch():
    def f(x, w):
        hidden = ops.reshape(ops.relu(x @ w), [-1, 2, 2])
        return ops.reduce_sum(ops.reduce_max(ops.concat([hidden, hidden], 0), 1)[:, 0])

    found = gradients_at(f, np.ones((0, 1)), np.ones((1, 4)), shapes=[[None, 1], [1, 4]])
    assert found == [[], [[0] * 4]]


@pytest.mark.parametrize("dtype", [tm.float16, tm.bfloat16])
def test_narrow_floats(dtype):
    def f(x):
        x = ops.cast(x, dtype)
        return ops.reduce_mean(ops.maximum(x, 0) ** 2 / 2 + ops.square(x) + ops.reduce_max(x))

    assert gradients_at(f, [-1, 2], shapes=[[None]]) == [[-1, 4]]


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        *[
            (op, [[0.0, 1.0]])
            for op in [
                "Relu",
                "Abs",
                "Elu",
                "Selu",
                "LeakyRelu",
                "Softsign",
                "BesselI1e",
            ]
        ],
        *[(op, [[0.0, 1.0]]) for op in ("BesselJ1", "Floor", "Sign")],
        *[(op, [[0.0, 1.0], [0.0, 2.0]]) for op in ("Maximum", "Minimum", "DivNoNan", "MulNoNan")],
        ("Pow", [[0.0, -2.0], [2.0, 3.0]]),
        ("Spence", [[1.0, 2.0]]),
        ("Relu6", [[0.0, 6.0]]),
    ],
)
def test_kinks_and_singular_points_go_as_in_tensorflow(tf, op, operands):
    tensors = [tf.constant(x, tf.float64) for x in operands]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        y = getattr(tf.raw_ops, op).__wrapped__(*tensors)
    expected = [g.numpy().tolist() for g in tape.gradient(y, tensors, unconnected_gradients="zero")]
    assert_close(gradients_at(lambda *xs: apply(op, *xs), *operands), expected)


def test_the_slope_of_bessel_i1_at_zero():
    # Its series starts with x / 2. TensorFlow 2.20 and 2.21 say 1, so they are no oracle here.
    assert_close(gradients_at(lambda x: apply("BesselI1", x), [0.0]), [[0.5]])


def test_nothing_flows_through_steps():
    def f(x):
        return (
            ops.stop_gradient(x) + ops.round(x) + x // 2 + ops.cast(ops.cast(x, tm.int32), x.dtype)
        )

    assert gradients_at(f, [1.3]) == [[0]]


def test_quantization_with_a_range_per_row(tf_session):
    x = tf_session.perform(tm.initialized_variable([[-0.5, 1.0], [-0.5, 1.0]]))
    y = apply("QuantizeAndDequantizeV4", x, [-1.0, -0.1], [0.5, 2.0], axis=0, range_given=True)
    assert tf_session.perform(tm.gradients(y, x).bind(tm.run)).tolist() == [[1, 0], [0, 1]]


def test_a_gradient_that_is_not_finite_is_caught_by_check_numerics():
    with pytest.raises(tm.errors.InvalidArgument, match="The gradient of CheckNumerics"):
        gradients_at(lambda x: ops.sqrt(apply("CheckNumerics", x, message="x")), 0)


# --- Variables and effects ---


@pytest.mark.parametrize(
    "lookup",
    [
        lambda t: apply("ResourceGather", t, [[3, 0], [3, 1]]),
        lambda t: apply("ResourceGather", t, [[1], [0], [1], [1]], batch_dims=1),
        lambda t: apply("ResourceGatherNd", t, [[3, 1], [0, 0], [3, 1]]),
        lambda t: ops.gather(t * 1, [3, 3]) + t[1],
    ],
)
def test_lookups_in_a_variable(tf_session, lookup):
    table = tf_session.perform(tm.initialized_variable(np.arange(8.0).reshape(4, 2)))
    first = tf_session.perform(tm.gradients(lookup(table) ** 3, table))
    second = tf_session.perform(tm.gradients(first, table))

    def cubes(values):
        tf_session.perform(tm.assign(table, values).bind(tm.run))
        return tf_session.perform(tm.run((ops.reduce_sum(lookup(table) ** 3), first)))

    start = tf_session.perform(tm.run(table))
    found = tf_session.perform(tm.run((first, second)))
    expected = np.zeros((2, 4, 2))
    for i, j in np.ndindex(4, 2):
        nudge = 1e-5 * np.outer(np.arange(4) == i, np.arange(2) == j)
        pairs = zip(cubes(start + nudge), cubes(start - nudge), strict=True)
        expected[:, i, j] = [np.sum(above - below) / 2e-5 for above, below in pairs]
    assert first.shape == (4, 2)
    assert_close(found, tuple(expected), atol=1e-5)


def test_the_gradient_of_lookups_stays_sparse(tf_session):
    table = tf_session.perform(tm.zero_initialized_variable([10, 2]))
    y = [nn.embedding_lookup(table, [[7, 7]]), ops.gather(table, np.int64([2])) * 3]
    (rows,) = tf_session.perform(step(lambda d: differentiate(d, y, [source_of(d, table)])))
    assert isinstance(rows, Rows)
    indices, values = tf_session.perform(tm.run((rows.indices, rows.values)))
    assert sorted(zip(indices, values[:, 0], strict=True)) == [(2, 3), (7, 1), (7, 1)]


def test_a_reference_variable(tf_session):
    ref = tf_session.perform(ops.raw.VariableV2(shape=[], dtype=tm.float32))
    tf_session.perform(tm.assign(ref, 3.0).bind(tm.run))
    same = tf_session.perform(ops.raw.RefIdentity(input=ref))
    assert tf_session.perform(tm.gradients(same * ref, ref).bind(tm.run)) == 6


def test_gamma_samples_grow_on_average_as_their_concentration_does(tf_session):
    alpha = tf_session.perform(tm.initialized_variable([0.5, 4.0]))
    samples = tf_session.perform(ops.raw.RandomGamma(shape=[20_000], alpha=alpha, seed=1))
    found = tf_session.perform(tm.gradients(ops.reduce_mean(samples, 0), alpha).bind(tm.run))
    assert_close(found, np.ones(2), atol=0.03)


# --- Lean graphs ---

SHAPE_OPS = {"Shape", "Size", "Rank", "BroadcastGradientArgs", "Range", "StridedSlice"}


def network(x, w, b):
    hidden = ops.tanh(x @ w + b)
    gated = hidden * ops.sigmoid(hidden) - ops.reduce_mean(hidden, -1, keepdims=True)
    return ops.reduce_sum(ops.concat([gated, ops.softmax(gated)], 1), 1)


def test_static_shapes_need_no_shape_arithmetic():
    assert not SHAPE_OPS & set(backward_ops(network, [5, 3], [3, 4], [4]))


def test_one_unknown_batch_size_needs_no_search_for_broadcasts():
    found = backward_ops(network, [None, 3], [3, 4], [4])
    assert SHAPE_OPS & set(found) == {"Shape"}


def test_a_dense_layer_costs_what_it_must():
    found = backward_ops(lambda x, w, b: ops.reduce_sum(x @ w + b), [5, 3], [3, 4], [4])
    assert found == ["Fill", "MatMul", "MatMul", "Sum"]


# --- Users' rules, and bad input ---


def test_an_op_without_a_rule_is_named_with_its_line_and_the_cure():
    line = inspect.getsourcelines(no_rule)[1] + 1
    with pytest.raises(tm.BuildError) as caught:
        gradients_at(no_rule, PIXEL, dtype=np.float32)
    assert f"test_gradients.py:{line}" in str(caught.value)
    assert '@tm.register_gradient("AdjustSaturation")' in str(caught.value)


def test_a_registered_rule_is_used(own_rules):
    assert "AdjustSaturation" not in tm.differentiable_ops()

    @tm.register_gradient("AdjustSaturation")
    def _(node, g):
        assert node.attrs["T"] is tm.float32 and node.outputs[0].shape == (1, 1, 3)
        return g * node.inputs[1], None

    tm.register_gradient("Round")(lambda node, g: g)
    assert "AdjustSaturation" in tm.differentiable_ops()
    assert gradients_at(lambda x: no_rule(ops.round(x)), PIXEL, dtype=np.float32) == [
        [[[0.25] * 3]]
    ]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda node, g: g, "gave 1 for the 2 inputs"),
        (lambda node, g: (g[0], None), r"float32\[1, 3\] gradient for a float32\[1, 1, 3\]"),
        (lambda node, g: (ops.cast(g, tm.float64), None), "float64.* gradient for a float32"),
        (lambda node, g: (g + np.ones(2), None), "Cannot differentiate the AdjustSaturation"),
        (lambda node, g: ("text", None), "AdjustSaturation"),
        (lambda node, g: (tm.render(g), None), "AdjustSaturation"),
        (lambda g: (g, None), "called with the node and one gradient per output"),
    ],
)
def test_a_bad_rule_is_reported(own_rules, rule, message):
    with pytest.raises(tm.BuildError, match=message):
        tm.register_gradient("AdjustSaturation")(rule)
        gradients_at(no_rule, PIXEL, dtype=np.float32)


def test_registering_needs_the_name_of_an_op_and_a_function(own_rules):
    with pytest.raises(tm.BuildError, match="Softmax"):
        tm.register_gradient("Softmx")
    with pytest.raises(tm.BuildError, match="Name the op"):
        tm.register_gradient(lambda node, g: g)
    with pytest.raises(tm.BuildError, match="is a function"):
        tm.register_gradient("AdjustSaturation")(None)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: apply("PreventGradient", x, message="keep out"), "keep out"),
        (lambda x: apply("Zeta", x, 2.0), "no derivative by its input 0"),
        (lambda x: apply("Qr", x, full_matrices=True).q, "full_matrices=False"),
        (lambda x: apply("IdentityN", [x], _gradient_op_type="Mine")[0], "custom.gradient"),
        (lambda x: ops.cast(x, tm.int32), "Only floats have gradients"),
    ],
)
def test_a_gradient_that_does_not_exist_is_an_error(f, message):
    with pytest.raises(tm.BuildError, match=message):
        gradients_at(f, np.ones((3, 2)))


def test_bad_sources_leave_the_session_usable(tf_session):
    n, x = tf_session.perform(tm.traverse(tm.initialized_variable, [2, 3.0]))
    for source, message in [
        (n, "not a float"),
        (x * 2, "tm.render"),
        (tm.initialized_variable(1.0), "yield from"),
    ]:
        with pytest.raises(tm.BuildError, match=message):
            tf_session.perform(tm.gradients(x * ops.cast(n, tm.float32), source))
    assert tf_session.perform(tm.gradients(x * x, x).bind(tm.run)) == 6
