"""Every dtype in and out, and data in the forms that users have it."""

import array
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfmonad as tm
from tfmonad import ops

NUMBERS = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
    "complex64",
    "complex128",
]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
GRID = np.arange(12, dtype=np.float64).reshape(3, 4)


def trips(data, dtype=None):
    """What comes back of `data`: as a constant, as a feed, and as a variable's value."""
    constant = ops.constant(data, dtype)
    with tm.open_session() as session:
        x = session.perform(tm.placeholder(constant.dtype, constant.shape))
        v = session.perform(tm.initialized_variable(constant))
        return session.perform(tm.run([constant, ops.identity(x), v], {x: data}))


def assert_arrives(data, expected, dtype=None):
    for value in trips(data, dtype):
        if expected.dtype == object:
            assert (np.asarray(value, object).tolist(), np.asarray(value, object).shape) == (
                expected.tolist(),
                expected.shape,
            )
        else:
            assert (value.dtype, value.shape) == (expected.dtype, expected.shape)
            assert value.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", [*NUMBERS, "bfloat16"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (5, 7)])
def test_every_bit_of_every_dtype_comes_back(name, shape):
    dtype = tm.bfloat16.dtype if name == "bfloat16" else np.dtype(name)
    top = 2 if name == "bool" else 256
    noise = np.random.default_rng(0).integers(0, top, (*shape, dtype.itemsize), np.uint8)
    data = noise.view(dtype).reshape(shape)
    assert ops.constant(data).dtype == dtype
    assert_arrives(data, data)


@given(arrays.arrays(st.sampled_from(NUMBERS), SHAPES), st.randoms(use_true_random=False))
def test_any_layout_and_byte_order(clean, random):
    data = clean.astype(clean.dtype.newbyteorder(random.choice("<>")), order=random.choice("CF"))
    if random.random() < 0.5:
        data = np.flip(np.stack([np.flip(data)] * 2, -1, dtype=data.dtype))[..., 1]
    data.flags.writeable = False
    assert_arrives(data, clean)


@given(SHAPES, st.data())
def test_strings_of_any_bytes(shape, data):
    items = [data.draw(st.binary(max_size=40) | st.just(b"a\0\0")) for _ in np.ndindex(shape)]
    strings = np.fromiter(items, object, len(items)).reshape(shape)
    assert ops.constant(strings).dtype is tm.string
    assert_arrives(strings, strings)
    if strings.size:
        assert_arrives(strings.tolist(), strings)


def text(items):
    return np.array(items, object)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (1.5, np.float32(1.5)),
        (True, np.True_),
        (1j, np.complex64(1j)),
        (2**31, np.int64(2**31)),
        ([[1, 2], (3, 4)], np.int32([[1, 2], [3, 4]])),
        ([1, 2.5], np.float32([1, 2.5])),
        ([[], []], np.zeros((2, 0), np.float32)),
        (range(3), np.int32([0, 1, 2])),
        (list(GRID), GRID),
        ([np.int8(1), np.int8(2)], np.int8([1, 2])),
        (array.array("h", [1, 2]), np.int16([1, 2])),
        (memoryview(GRID), GRID),
        (np.broadcast_to(GRID[0], (2, 4)), GRID[[0, 0]]),
        (np.frombuffer(b"\0" + GRID.tobytes(), offset=1), GRID.ravel()),
        (np.ma.array(GRID), GRID),
        (GRID.astype(object), GRID),
        (np.array([1, 2], np.longlong), np.int64([1, 2])),
        ("é", text("é".encode())),
        (bytearray(b"ab"), text(b"ab")),
        ([bytearray(b"ab"), bytearray(b"cd")], text([b"ab", b"cd"])),
        (["a", b"\xff\0"], text([b"a", b"\xff\0"])),
        (np.array([["é", "bc"]], ">U2").T, text([["é".encode()], [b"bc"]])),
        (np.array([b"a", b"bc"]), text([b"a", b"bc"])),
        (np.array(["a\0"], np.dtypes.StringDType()), text([b"a\0"])),
        (pd.Series([3.0, 1.0], index=[9, 4]), np.float64([3, 1])),
        (pd.DataFrame(GRID)[2], GRID[:, 2]),
        (pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}), np.float64([[1, 0.5], [2, 1.5]])),
        (pd.DataFrame({"a": [True], "b": [0.5]}), np.float64([[1, 0.5]])),
        (pd.Series([1, 2], dtype="Int32"), np.int32([1, 2])),
        (pd.Series([True, False], dtype="boolean"), np.array([True, False])),
        (pd.Series(["a", "é"]), text([b"a", "é".encode()])),
        (pd.Series(["a", "b", "a"], dtype="category"), text([b"a", b"b", b"a"])),
        (pd.Series(list(GRID)), GRID),
        (pd.Series([["a", "b"], ["c", "d\0"]]), text([[b"a", b"b"], [b"c", b"d\0"]])),
        (pd.Series([], dtype="string"), text([])),
    ],
    ids=lambda x: type(x).__name__,
)
def test_data_alone(data, expected):
    assert_arrives(data, expected)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (0.1, np.float64(0.1)),
        (10**30, np.float32(1e30)),
        ([2.0, True], np.uint8([2, 1])),
        ([2**64 - 1, 1], np.uint64([2**64 - 1, 1])),
        ([2**53 + 1, 1.0], np.int64([2**53 + 1, 1])),
        ([0, 1], np.array([False, True])),
        (np.complex64(2), np.float32(2)),
        ([Fraction(1, 2), Decimal("1.5")], np.float32([0.5, 1.5])),
        (GRID, GRID.astype(tm.bfloat16)),
        (GRID.astype(tm.bfloat16), GRID.astype(np.int8)),
        (np.empty((0, 2), object), np.zeros((0, 2), np.int32)),
        ([], text([])),
    ],
    ids=lambda x: type(x).__name__,
)
def test_data_takes_a_dtype(data, expected):
    assert_arrives(data, expected, expected.dtype)


@pytest.mark.parametrize(
    ("data", "dtype", "message"),
    [
        ([[1, 2], [3]], None, "ragged"),
        ([1, [2]], tm.float32, "ragged"),
        ([np.zeros((2, 2)), np.zeros((2, 3))], None, "ragged"),
        ([["a"], ["b", "c"]], None, "ragged"),
        ([np.array([["a"], ["b"]]), np.array([["a", "b"], ["c", "d"]])], tm.string, "ragged"),
        (pd.Series([[1], [2, 3]]), None, "ragged"),
        (1.5, tm.int32, "1.5 would lose its fraction"),
        (np.nan, tm.int64, "not a whole number"),
        (2**40, tm.int32, "overflow"),
        (-1, tm.uint8, "overflow"),
        (2.0**63, tm.int64, "overflow"),
        (np.uint64(2**63), tm.int64, "overflow"),
        (2**70, None, "overflow"),
        (2**70, tm.int64, "overflow"),
        (10**400, tm.float64, "overflow"),
        ([2**63, -1], None, "overflow"),
        ([2**63, -1], tm.uint64, "overflow"),
        (2, tm.bool_, "overflow"),
        (1j, tm.float32, "imaginary"),
        ("1", tm.int32, "got strings"),
        ([1, "a"], None, "only str and bytes"),
        (1, tm.string, "only str and bytes"),
        ("\ud800", None, "not valid Unicode"),
        ([1, None], None, "NoneType"),
        ({1, 2}, None, "the set"),
        ((i for i in [1]), None, "the generator"),
        (np.ma.array([1, 2], mask=[0, 1]), None, "masked"),
        (pd.Series([1, None], dtype="Int64"), tm.int64, "not a whole number"),
        (pd.Series([True, None], dtype="boolean"), None, "NAType"),
        (pd.Series(["a", None]), None, "only str and bytes"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), tm.float32, "got strings"),
        (pd.to_datetime(pd.Series(["2020-01-01"])), None, "datetime64"),
        (np.zeros(1, "i4, f4"), None, "cannot hold"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_nothing_is_lost_silently(data, dtype, message):
    with pytest.raises(tm.BuildError, match=message) as caught:
        ops.constant(data, dtype)
    assert "test_data.py" in str(caught.value)


@pytest.mark.parametrize("left", [GRID[0], GRID[0].tolist(), pd.Series(GRID[0])], ids=type)
def test_data_on_the_left_of_an_operator_takes_the_tensors_dtype(left):
    result = tm.evaluate(left - ops.ones([4], tm.float16))
    np.testing.assert_array_equal(result, np.float16([-1, 0, 1, 2]), strict=True)


def test_a_constant_is_a_snapshot():
    data = GRID.copy()
    tensors = [ops.constant(data), ops.negative(-data), ops.zeros([], tm.float64) + data]
    data[:] = 0
    assert all(np.array_equal(value, GRID) for value in tm.evaluate(tensors))
