"""Random expressions of operators and everyday ops against NumPy, and the ops' own edges."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfmonad as tm
from tfmonad import ops
from tfmonad.data import compatible


def both(function):
    return function, function


def along(ours, theirs):
    return lambda x, k: ours(x, axis=k), lambda x, k: theirs(x, axis=k)


# Each is a pair: on tensors, and on arrays. The values stay small whole numbers or halves.
UNARY = [
    *map(both, [operator.neg, abs, lambda x: x.T, lambda x: x[None], lambda x: 2 - x]),
    *map(both, [lambda x: x // 2, lambda x: x % -3, lambda x: 7 % (abs(x) + 1), lambda x: x / 2]),
    both(lambda x: (x % 3) ** 2),
    (ops.sign, np.sign),
    (ops.relu, lambda x: np.maximum(x, 0)),
    (ops.reduce_max, np.max),
    (ops.zeros_like, np.zeros_like),
    (lambda x: ops.reshape(x, [-1, 1]), lambda x: x.reshape(-1, 1)),
    (lambda x: ops.clip_by_value(x, -2, 3), lambda x: np.clip(x, -2, 3)),
    (
        lambda x: ops.where((x > 0) & ~(x == 2), x, -1),
        lambda x: np.where((x > 0) & (x != 2), x, -1),
    ),
]
ALONG = [
    along(ops.reduce_sum, np.sum),
    along(ops.reduce_min, np.min),
    along(ops.cumsum, np.cumsum),
    along(ops.sort, np.sort),
    along(ops.reverse, np.flip),
    along(ops.expand_dims, np.expand_dims),
    (lambda x, k: ops.repeat(x, 2, k), lambda x, k: np.repeat(x, 2, k)),
    (lambda x, k: ops.roll(x, 1, k), lambda x, k: np.roll(x, 1, k)),
    (lambda x, k: ops.concat([x, -x], k), lambda x, k: np.concatenate([x, -x], k)),
    (lambda x, k: ops.stack([x, x], k), lambda x, k: np.stack([x, x], k)),
    (lambda x, k: ops.gather(x, [0, 0], k), lambda x, k: np.take(x, [0, 0], k)),
    (lambda x, k: ops.moveaxis(x, k, 0), lambda x, k: np.moveaxis(x, k, 0)),
]
BINARY = [
    *map(both, [operator.add, operator.sub, operator.mul, operator.matmul]),
    (ops.maximum, np.maximum),
    (lambda x, y: ops.where(x <= y, x, y), np.minimum),
]


@settings(max_examples=200)
@given(st.data(), st.sampled_from([np.int64, np.float64]), st.booleans())
def test_random_expressions(data, dtype, sizes_known):
    def new_array():
        shape = data.draw(st.lists(st.integers(1, 3), max_size=3))
        return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)

    start = expected = new_array()
    with tm.open_session() as session:
        shape = start.shape if sizes_known else [None] * start.ndim
        tensor = x = session.perform(tm.placeholder(dtype, shape))
        for family in data.draw(
            st.lists(st.sampled_from([UNARY, ALONG, BINARY]), min_size=2, max_size=6)
        ):
            ours, theirs = data.draw(st.sampled_from(family))
            rank = np.ndim(expected)
            if rank > 4 or (family is ALONG and not rank):
                continue
            extra = [data.draw(st.integers(-rank, rank - 1))] if family is ALONG else []
            extra += [new_array()] if family is BINARY else []
            order = -1 if family is BINARY and data.draw(st.booleans()) else 1
            try:
                expected = theirs(*[expected, *extra][::order])
            except ValueError:
                if sizes_known:
                    with pytest.raises(tm.BuildError):
                        ours(*[tensor, *extra][::order])
                continue
            tensor = ours(*[tensor, *extra][::order])
        actual = session.perform(tm.run(tensor, {x: start}))
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert (
        tensor.shape == expected.shape if sizes_known else compatible(tensor.shape, expected.shape)
    )


def test_shapes_mix_numbers_and_tensors_and_keep_what_is_known():
    x = tm.eval_build(tm.placeholder(tm.float32, [None, 3, 4]))
    sizes = ops.shape(x)
    assert ops.reshape(x, [sizes[0], sizes[1] * sizes[2]]).shape == (None, 12)
    assert ops.zeros([sizes[0], np.int64(64)]).shape == (None, 64)
    assert ops.ones([ops.shape(x, tm.int64)[1], sizes[2], 2]).shape == (3, 4, 2)
    assert ops.zeros(sizes[1:]).shape == (3, 4)
    assert ops.fill(ops.rank(x), 1).shape == (3,)
    assert ops.range(sizes[-1]).shape == (4,)
    assert ops.one_hot([0], sizes[1]).shape == (1, 3)
    assert ops.broadcast_to(1.0, sizes).shape == (None, 3, 4)
    assert ops.tile(x, [1, sizes[2], 1]).shape == (None, 12, 4)
    assert ops.repeat(x, 2, axis=1).shape == (None, 6, 4)


def test_a_static_shape_needs_no_feed():
    sizes = tm.placeholder(tm.float32, [2, 3]).map(lambda x: (ops.shape(x), ops.size(x)))
    shape, size = tm.evaluate(sizes)
    assert (shape.tolist(), size) == ([2, 3], 6)


def test_ops_on_an_unknown_rank(tf_session):
    array = np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)
    x = tf_session.perform(tm.placeholder(tm.float32))
    powers = np.exp(array)
    pairs = [
        (ops.reduce_sum(x), array.sum()),
        (ops.reduce_logsumexp(x), np.log(powers.sum())),
        (ops.softmax(x, axis=0), powers / powers.sum(0)),
        (ops.transpose(x), array.T),
        (ops.argsort(x), np.argsort(array)),
        (ops.rank(x), 2),
    ]
    for tensor, expected in pairs:
        np.testing.assert_allclose(tf_session.perform(tm.run(tensor, {x: array})), expected, 1e-5)
    with pytest.raises(tm.BuildError, match=r"ops\.ensure_shape"):
        ops.tensordot(x, x, 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, tm.bfloat16.dtype])
def test_sorting_puts_nan_last_and_keeps_ties(dtype):
    values = np.array([np.nan, 0.0, np.inf, -0.0, -np.nan, -2, -np.inf, 3] * 5, dtype)
    expected = np.argsort(values.astype(np.float64), kind="stable")
    assert tm.evaluate(ops.argsort(values)).tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint32, np.int64, np.uint64])
def test_sorting_the_extreme_integers(dtype):
    values = np.array([np.iinfo(dtype).max, 1, np.iinfo(dtype).min, 0], dtype)
    assert tm.evaluate(ops.sort(values)).tolist() == sorted(values.tolist())


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (ops.cast(0.1, tm.float64), np.float64(0.1)),
        (ops.cast(16777217.5, tm.int32), np.int32(16777217)),
        (ops.round([3, -7]), np.int32([3, -7])),
        (ops.reciprocal(4), np.float32(0.25)),
        (ops.softmax([0, 0]), np.float32([0.5, 0.5])),
        (ops.range(3, dtype=tm.uint8), np.uint8([0, 1, 2])),
        (ops.sort(np.zeros((2, 0))), np.zeros((2, 0))),
        (ops.sort([True, False]), np.array([False, True])),
        (ops.repeat([1, 2], 0), np.int32([])),
        (ops.bincount(np.int32([])), np.int32([])),
        (ops.searchsorted(np.float32([]), [1.0]), np.int32([0])),
        (ops.searchsorted([1, 5], np.int32([])), np.int32([])),
        (ops.one_hot(np.uint16([1]), 2, dtype=tm.bool_), np.array([[False, True]])),
        (ops.zeros([0, 2], tm.string), np.empty((0, 2), object)),
        (ops.eye(ops.constant(2), dtype=tm.int64), np.eye(2, dtype=np.int64)),
        (ops.clip_by_norm([0.0, 0.0], 0.5), np.float32([0, 0])),
        (ops.clip_by_value([1, 5], 0, 2.5), np.float32([1, 2.5])),
    ],
)
def test_edges(tensor, expected):
    np.testing.assert_array_equal(tm.evaluate(tensor), expected, strict=True)


M = ops.zeros([2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.reshape(M, [None, 3]), r"unknown size. Take it from ops.shape"),
        (lambda: ops.reshape(M, [4]), r"Reshape\(float32\[2, 3\]"),
        (lambda: ops.zeros([1.5]), "fraction"),
        (lambda: ops.zeros("ab"), "must be a list of integers"),
        (lambda: ops.zeros([-1]), "Fill"),
        (lambda: ops.zeros([2**40, 2**40]), "too many elements"),
        (lambda: ops.zeros(tm.placeholder(tm.int32)), "yield from"),
        (lambda: ops.relu(ops.random_normal([2])), "yield from"),
        (lambda: ops.concat(ops.random_normal([2])), "yield from"),
        (lambda: ops.concat([]), "concat needs at least one"),
        (lambda: ops.concat([M, ops.zeros([2, 3], tm.int32)]), "must be float32, not int32"),
        (lambda: ops.reduce_sum(M, 2), r"Sum\(float32\[2, 3\]"),
        (lambda: ops.reduce_sum(M, [1, -1]), "twice"),
        (lambda: ops.softmax(M, axis=2), r"float32\[2, 3\]"),
        (lambda: ops.cumsum(M, 2), "has no axis 2"),
        (lambda: ops.reverse(M, 2), "has no axis 2"),
        (lambda: ops.roll(M, 1, 2), "has no axis 2"),
        (lambda: ops.sort(M, axis=5), "has no axis 5"),
        (lambda: ops.transpose(M, [0, 0]), "each axis once"),
        (lambda: ops.split(M, 2, axis=1), "divisible"),
        (lambda: ops.cast("1", tm.int32), "string_to_number"),
        (lambda: ops.gelu(ops.constant(1)), "gelu takes floats"),
        (lambda: ops.pad(M, [[0, 0]] * 2, "WRAP"), "'CONSTANT', 'REFLECT', 'SYMMETRIC'"),
        (lambda: ops.where(M > 0, 1.0), "both x and y"),
        (lambda: ops.einsum("ij,jk", M), "for 2 operands"),
        (lambda: ops.einsum("i..j", M), "an equation such as"),
        (lambda: ops.einsum("ij,jk->ik", M, M), r"Einsum\(float32\[2, 3\], float32\[2, 3\]"),
        (lambda: ops.norm(M, "nuc"), "no vector norm"),
        (lambda: ops.repeat(M, -1), "negative"),
        (lambda: ops.repeat(M, [1, 2, 3], axis=0), "must be equal, but are 3 and 2"),
        (lambda: ops.broadcast_to(M, [3]), "at most rank 1"),
        (lambda: ops.slice(M, [0, 1], [2, 3]), "has no block"),
        (lambda: ops.tile(M, [1, -1]), "negative"),
        (lambda: ops.one_hot([1], 2, axis=2), "has no axis 2"),
        (lambda: ops.range(0, 5, 0), "Range"),
        (lambda: ops.square(M, name="a b"), "cannot be a name"),
    ],
)
def test_a_mistake_is_reported_at_its_line(call, message):
    with pytest.raises(tm.BuildError, match=message) as caught:
        call()
    assert f"test_expressions.py:{call.__code__.co_firstlineno}:" in str(caught.value)


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]


@pytest.mark.parametrize("left", [np.array([7, 2, 3], np.int32), np.int32(3)], ids=repr)
@pytest.mark.parametrize(
    "name", [*ARITHMETIC, "and_", "or_", "xor", "lt", "le", "gt", "ge", "eq", "ne"]
)
def test_numpy_may_stand_on_the_left(left, name):
    operate, right = getattr(operator, name), np.array([2, 5, 3], np.int32)
    assert np.allclose(tm.evaluate(operate(left, ops.constant(right))), operate(left, right))


def test_a_tensor_can_be_aligned_as_text():
    assert f"{M}" == repr(M)
    assert f"{M:>60}" == repr(M).rjust(60)


def test_functions_and_operators_share_nodes():
    pairs = tm.eval_build(
        tm.render([ops.add(M, 1), M + 1, ops.matmul(M, M.T), M @ ops.transpose(M)])
    )
    assert [x.node_name for x in pairs] == ["Add", "Add", "MatMul", "MatMul"]


def test_images_survive_their_files():
    image = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    assert np.array_equal(tm.evaluate(ops.decode_png(ops.encode_png(image))), image)
    grey = np.full((8, 8, 1), 100, np.uint8)
    assert np.array_equal(tm.evaluate(ops.decode_jpeg(ops.encode_jpeg(grey))), grey)


@pytest.mark.parametrize("name", ["equal", "less", "less_equal", "greater", "greater_equal"])
@pytest.mark.parametrize("x", [[1, 1], [2, 2], [3, 3], [1, 3]])
def test_assertions(tf_session, name, x):
    check = tf_session.perform(getattr(ops, f"assert_{name}")(x, 2, "my words"))
    guarded = tm.with_control_dependencies([check], ops.identity(7)).bind(tm.run)
    if getattr(np, name)(x, 2).all():
        assert tf_session.perform(guarded) == 7
    else:
        with pytest.raises(tm.errors.InvalidArgument, match=rf"my words.*{x[0]} {x[1]}"):
            tf_session.perform(guarded)
