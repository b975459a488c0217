"""``tensor[key]`` against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfmonad as tm
from tfmonad import ops
from tfmonad.data import compatible

CUBE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@st.composite
def indexed(draw):
    """An array, and a key for it with parts of every kind."""
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    picks = draw(st.sampled_from([(2,), (3, 2), (1,), (0,)]))
    items, axis, skipped = [], 0, False
    while len(items) < 6 and draw(st.integers(0, 7)):
        kind = draw(
            st.sampled_from(["none", "dots", "slice", "slice", "int", "array", "array", "mask"])
        )
        size = shape[axis] if axis < len(shape) else None
        if kind == "dots" and not skipped:
            items.append(...)
            axis, skipped = draw(st.integers(axis, len(shape))), True
        elif kind == "mask":
            end = draw(st.integers(axis, min(axis + 2, len(shape))))
            items.append(draw(arrays.arrays(bool, shape[axis:end], fill=st.nothing())))
            axis = end
        elif size is None or kind in ("none", "dots"):
            items.append(None)
        elif kind == "slice" or not size:
            bound = st.none() | st.integers(-6, 6)
            step = draw(st.sampled_from([None, 1, 2, -1, -3]))
            items.append(slice(draw(bound), draw(bound), step))
            axis += 1
        else:
            positions = st.integers(-size, size - 1)
            dtype = draw(st.sampled_from([np.int8, np.int32, np.int64]))
            array = arrays.arrays(dtype, picks[draw(st.booleans()) :], elements=positions)
            items.append(draw(positions if kind == "int" else array))
            axis += 1
    items += [slice(None)] * (len(shape) - axis) * skipped
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape), tuple(items)


def numpy_result(array, key):
    try:
        return array[key]
    except IndexError:
        return None  # The masks and arrays do not broadcast.


@settings(max_examples=300)
@given(indexed())
def test_any_key_of_data(case):
    array, key = case
    expected = numpy_result(array, key)
    if expected is None:
        with pytest.raises(tm.BuildError, match="broadcast"):
            ops.constant(array)[key]
        return
    tensor = ops.constant(array)[key]
    assert tensor.shape == expected.shape
    np.testing.assert_array_equal(tm.evaluate(tensor), expected, strict=True)


@settings(max_examples=250)
@given(indexed(), st.booleans())
def test_any_key_of_tensors(case, sizes_known):
    array, key = case
    expected = numpy_result(array, key)
    with tm.open_session() as session:
        feeds = {}

        def hidden(x):
            if isinstance(x, slice):
                return slice(hidden(x.start), x.stop, hidden(x.step))
            if x is None or x is ...:
                return x
            x = np.int32(x) if isinstance(x, int) else x
            shape = x.shape if sizes_known else [None] * x.ndim
            feeds[tensor := session.perform(tm.placeholder(x.dtype, shape))] = x
            return tensor

        def run():
            tensor = hidden(array)[tuple(map(hidden, key))]
            return tensor, session.perform(tm.run(tensor, feeds))

        if expected is None:
            with pytest.raises(tm.Error):
                run()
            return
        tensor, actual = run()
    assert tensor.ndim == expected.ndim
    assert compatible(tensor.shape, expected.shape)
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[-1, ..., ::-2],
        np.s_[[1, -1]],
        np.s_[:, [[0], [-1]]],
        np.s_[..., [3, -4]],
        np.s_[..., [0, -1], :],
        np.s_[[1, 0], [2, -1]],
        np.s_[..., CUBE[0, 0] > 1],
        np.s_[CUBE[..., 0] > 5],
        np.s_[[]],
        np.s_[2**70 :: -(2**70)],
        np.s_[np.uint64(1), : np.int8(2)],
        np.s_[range(2)],
        np.s_[True],
    ],
    ids=str,
)
def test_an_unknown_rank(tf_session, key):
    x = tf_session.perform(tm.placeholder(tm.float32))
    actual = tf_session.perform(tm.run(x[key], {x: CUBE}))
    np.testing.assert_array_equal(actual, CUBE[key], strict=True)


def test_an_unknown_bound_loses_only_its_own_axis():
    i = tm.eval_build(tm.placeholder(tm.int64, []))
    assert ops.constant(CUBE)[i, 1:, ::i, None].shape == (2, None, 1)
    assert ops.constant(CUBE)[:, i].shape == (2, 4)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (2, "out of bounds"),
        (-3, "out of bounds"),
        ([0, 2], "index 2 is out of range for an axis of size 2"),
        ([-3], "index -3 is out of range"),
        ((0, 0, 0, 0), "Too many indices"),
        ((..., 0, ...), "only one ellipsis"),
        (1.0, "An index is an integer"),
        ("a", "An index is an integer"),
        (slice(1.5), "bounds of a slice"),
        (slice(None, None, 0), "step of a slice cannot be zero"),
        ([True, False, True], r"mask of shape \[3\] does not fit"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
    ],
)
def test_a_wrong_key(key, message):
    with pytest.raises(tm.BuildError, match=message) as caught:
        ops.constant(CUBE)[key]
    assert "test_indexing.py" in str(caught.value)


@pytest.mark.parametrize("key", [[True], [True, False, False], [2], [-3], 2, -3])
def test_a_key_that_proves_wrong_when_it_runs(tf_session, key):
    key = np.array(key)
    x = tf_session.perform(tm.placeholder(tm.float32, [None]))
    picks = tf_session.perform(tm.placeholder(key.dtype, [None] * key.ndim))
    with pytest.raises(tm.errors.InvalidArgument):
        tf_session.perform(tm.run(x[picks], {x: [1, 2], picks: key}))


def test_rows_of_a_variable_are_looked_up_without_reading_it_all(tf_session):
    table = tf_session.perform(tm.initialized_variable(CUBE))
    rows = [table[[1, -2]], ops.gather(table, [1, 0]), ops.gather(table, [1, 0], axis=-3)]
    for value in tf_session.perform(tm.run(rows)):
        np.testing.assert_array_equal(value, CUBE[::-1])
    used = {node.op for node in tf_session.state.nodes.values()}
    assert "ResourceGather" in used
    assert "ReadVariableOp" not in used
