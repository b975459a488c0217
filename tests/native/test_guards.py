"""Input on which the runtime, left alone, aborts, hangs or infers a wrong shape."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import nn, ops
from tfmonad.ops import raw

IMAGE = np.ones((1, 2, 2, 1), np.float32)
FILTER = np.ones((1, 1, 1, 1), np.float32)
WINDOW = {"strides": [1] * 4, "padding": "SAME"}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ops.dynamic_partition([1.0], [0], 2**31 - 1), "num_partitions must be from 0"),
        (lambda: raw.Split(0, [1.0], 2**31 - 1), "num_split must be from 0 to 100000"),
        (lambda: ops.as_string(1.0, precision=2**31 - 1), "precision must be from"),
        (lambda: raw.RFFT([1.0], [0]), "fft_length must be sizes of at least 1"),
        (lambda: raw.Conv2D(IMAGE, FILTER[:0], **WINDOW), "filter must not be empty"),
        (lambda: raw.Conv2DBackpropInput([1, -2, 2, 1], FILTER, IMAGE, **WINDOW), "at least 0"),
        (lambda: raw.Conv2DBackpropInput([2**30] * 4, FILTER, IMAGE, **WINDOW), "product"),
        (lambda: raw.Conv2DBackpropInput(4, FILTER, IMAGE, **WINDOW), "must have rank 1"),
        (lambda: raw.Conv2DBackpropFilter(IMAGE, [1] * 4, IMAGE, [1], "SAME"), "have 4 items"),
        (lambda: raw.Conv2D(IMAGE[..., :0], FILTER, **WINDOW), "empty last axis"),
        (lambda: raw.AvgPool(IMAGE, [1, 0, 1, 1], **WINDOW), "ksize must be from 1"),
        (lambda: raw.ScatterNdNonAliasingAdd([1.0], 0, [1.0]), "indices must not be a scalar"),
        (lambda: raw.SplitV([1.0], 1, 0, 1), "size_splits must have rank 1"),
        (lambda: ops.tensordot([1.0], [1.0], 2**62), "cannot sum over"),
        (lambda: ops.tensordot([1.0], [1.0], ops.constant([0, 0])), "not tensors"),
        (lambda: nn.he_normal(3), "A shape is a list"),
    ],
)
def test_fatal_nodes_are_refused_where_they_are_written(build, message):
    with pytest.raises(tm.BuildError, match=message) as caught:
        build()
    assert "test_guards.py" in str(caught.value)


@pytest.mark.parametrize(
    ("function", "good", "bad", "message"),
    [
        (ops.irfft, np.ones(2, np.complex64), np.ones(1, np.complex64), "fft_length"),
        (lambda n: raw.RFFT([1.0, 2.0], n), np.int32([2]), np.int32([0]), "fft_length"),
        (lambda w: raw.Conv2D(IMAGE, w, **WINDOW), FILTER, FILTER[:0], "not be empty"),
        (lambda i: raw.ScatterNdNonAliasingAdd([1.0], i, [1.0]), [[0]], 0, "not be a scalar"),
    ],
)
@pytest.mark.parametrize("jit", [False, True])
def test_fatal_feeds_are_refused_and_the_session_goes_on(function, good, bad, message, jit):
    with tm.open_session() as session:
        x = session.perform(tm.placeholder(np.asarray(good).dtype))
        y = session.perform(tm.render(function(x)))
        before = session.perform(tm.run(y, {x: good}))
        with pytest.raises(tm.BuildError, match=f"With these feeds.*{message}"):
            session.perform(tm.run(y, {x: bad}, jit=jit))
        for many in ({"feeds": {x: bad}, "times": 2}, {"over": {x: [bad, bad]}}):
            with pytest.raises(tm.BuildError, match=f"With these feeds.*{message}"):
                session.perform(tm.run_many(y, **many, jit=jit))
        if np.shape(good) == np.shape(bad):
            with pytest.raises(tm.BuildError, match=f"With these feeds.*{message}"):
                session.perform(tm.run_many(y, over={x: [good, bad]}, jit=jit))
        np.testing.assert_array_equal(session.perform(tm.run_many(y, over={x: [good]})), [before])
        np.testing.assert_array_equal(session.perform(tm.run(y, {x: good})), before)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda zero: ops.irfft([1.0, 2.0], [zero]), "fft_length"),
        (lambda zero: nn.conv2d_transpose(IMAGE, FILTER, [1, zero - 2, 2, 1]), "must be >= 0"),
        (lambda zero: ops.random_poisson([2], ops.cast(zero, tm.float32) / 0.0), "be finite"),
        (lambda _: ops.random_poisson([2], 1e10, tm.int32), "at most 1.07e"),
    ],
)
def test_fatal_values_that_are_computed_fail_the_run(function, message):
    with pytest.raises(tm.errors.InvalidArgument, match=message):
        tm.evaluate(function(ops.cast(ops.sin(0.0), tm.int32)))


def test_an_update_must_have_the_dtype_of_its_variable():
    w = tm.eval_build(tm.initialized_variable(1.0))
    with pytest.raises(tm.BuildError, match="a variable is float32, but dtype is float64"):
        raw.ReadVariableOp(w, tm.float64)


@tm.Build.do
def descent(inside):
    w = yield from tm.initialized_variable(1.0)
    rate = ops.cast(1, tm.float32)
    update = raw.ResourceApplyGradientDescent(w, rate, rate).map(lambda _: ops.constant(0))
    go = yield from tm.placeholder(tm.bool, [])
    yield from tm.cond(go, lambda: update, lambda: ops.constant(1)) if inside else update


def all_nodes(graph_def):
    return [*graph_def.node, *(n for f in graph_def.library.function for n in f.node_def)]


@pytest.mark.parametrize("inside", [False, True])
def test_an_imported_update_must_have_the_dtype_of_its_variable(inside):
    graph_def = tm.as_graph_def(descent(inside))
    tm.eval_build(tm.add_graph_def(graph_def))
    for node in all_nodes(graph_def):
        if node.op in ("Cast", "ResourceApplyGradientDescent"):
            node.attr["DstT" if node.op == "Cast" else "T"].type = tm.float64.number
    with pytest.raises(tm.BuildError, match="a variable is float32, but T is float64"):
        tm.eval_build(tm.add_graph_def(graph_def))


def test_the_attributes_inside_an_imported_function_are_checked():
    graph_def = tm.as_graph_def(descent(True))
    next(n for n in all_nodes(graph_def) if "Apply" in n.op).attr["use_locking"].i = 3
    with pytest.raises(tm.BuildError, match=r"Cannot import the function.*'bool' expected"):
        tm.eval_build(tm.add_graph_def(graph_def))


def test_an_imported_function_must_fit_its_caller():
    graph_def = tm.as_graph_def(descent(True))
    graph_def.library.function[0].signature.output_arg[0].type = tm.float32.number
    with pytest.raises(tm.BuildError, match="but must map"):
        tm.eval_build(tm.add_graph_def(graph_def))


def test_an_imported_list_must_be_as_long_as_it_says():
    graph_def = tm.as_graph_def(raw.AddN([1.0, 2.0]))
    graph_def.node[-1].attr["N"].i = 2**31 - 1
    with pytest.raises(tm.BuildError, match="more than its inputs"):
        tm.eval_build(tm.add_graph_def(graph_def))


def test_values_that_contradict_a_guessed_shape_are_refused():
    with pytest.raises(tm.BuildError, match="6 elements"):
        ops.reshape(ops.zeros([2, 3]), [4])
    with pytest.raises(tm.BuildError, match="3 and 2"):
        raw.BroadcastTo([1, 2, 3], [2])


def test_partly_known_shapes_that_the_runtime_infers_wrongly():
    rows = tm.eval_build(tm.placeholder(tm.float32, [3, None]))
    assert raw.MatrixDiagV3(rows, 1, -1, -1, 0.0).shape == (3, None, None)
    assert raw.MatrixDiagV3(rows, [-1, 1], -1, -1, 0.0).shape == (None, None)
    volume = tm.eval_build(tm.placeholder(tm.float32, [1, None, 4, 4, 1]))
    patches = raw.ExtractVolumePatches(volume, [1, 2, 2, 2, 1], [1] * 5, "VALID")
    assert patches.shape == (1, None, None, None, 8)


def test_initializers_can_be_empty():
    assert tm.evaluate(nn.glorot_uniform((0, 0))).shape == (0, 0)
    assert tm.evaluate(nn.he_normal((0, 2))).shape == (0, 2)


def test_the_gradient_of_a_scalar_reduced_over_a_missing_axis_fails_cleanly():
    x = tm.placeholder(tm.float32, [])
    with pytest.raises(tm.Error, match="dimension"):
        tm.run_session(
            x.bind(
                lambda x: tm.gradients(raw.Mean(x, [2], keep_dims=True) * x, x).bind(
                    lambda slope: tm.run(slope, {x: 1.0})
                )
            )
        )
