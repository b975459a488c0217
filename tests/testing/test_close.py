import dataclasses
import re

import ml_dtypes
import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops
from tfmonad.testing import assert_close


@dataclasses.dataclass
class Pair:
    loss: object
    rest: object


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.float32([[0.1, 2]]), [[0.1, 2]]),
        ([np.float32(1), np.float32(2)], np.array([1, 2])),
        ((1.0, None), [1.0 + 1e-6, None]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (Pair(1.0, [2]), Pair(1, (2,))),
        (np.array([np.nan, np.inf]), [np.nan, np.inf]),
        (np.array([b"a\0", "é".encode()], object), ["a\0", "é"]),
        (np.array([1.5], ml_dtypes.bfloat16), [1.5]),
        (np.zeros(0, object), []),
        (np.array([1j, True]), [1j, 1]),
    ],
)
def test_close(actual, expected):
    assert_close(actual, expected)
    assert_close(expected, actual)


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        ({"a": [0, np.eye(2)]}, {"a": [0, [[1, 0], [5, 1]]]}, "['a'][1]: 1 of 4 values differ"),
        (np.eye(2), [[1, 0], [5, 1]], "at [1, 0]: 0.0, expected 5 (off by 5)"),
        (np.ones((3, 1)), np.ones(3), "the shape is [3, 1], expected [3]"),
        (np.ones(3), 1.0, "the shape is [3], expected []"),
        (Pair(1, 2), Pair(1, 3), "actual.rest: 2, expected 3"),
        ({"a": 1}, {"b": 1}, "actual['a']: not expected\nactual['b']: missing"),
        ({0: 1}, [1], "a dict, expected a list"),
        ([1, 2], [1], "the length is 2, expected 1"),
        (np.nan, 1.0, "nan, expected 1.0"),
        (np.inf, -np.inf, "inf, expected -inf"),
        (None, 0, "None, expected 0"),
        (np.ones(2), {"a": 1}, "expected {'a': 1}"),
        (np.ones(2), [[1], [1, 2]], "expected [[1], [1, 2]]"),
        (b"a\0", b"a", "expected b'a'"),
        (b"1", 1, "b'1', expected 1"),
        (np.uint8(0), np.uint8(255), "(off by 255)"),
        (1 + 1j, 1, "(off by 1)"),
        (np.arange(100.0), np.zeros(100), "99 of 100 values differ; the worst are\n  at [99]"),
        (list(range(1, 31)), [0] * 30, "and in 20 more places"),
    ],
)
def test_a_failure_says_where(actual, expected, message):
    with pytest.raises(AssertionError, match=re.escape(message)):
        assert_close(actual, expected)


def test_tolerances():
    assert_close(101.0, 100.0, rtol=0.011)
    assert_close(0.5, 0.0, atol=0.5)
    with pytest.raises(AssertionError):
        assert_close(2**62 + 1, 2**62, rtol=0)


@pytest.mark.parametrize("unrun", [ops.constant(1), tm.no_op()])
def test_what_has_not_been_run_is_refused(unrun):
    with pytest.raises(tm.BuildError, match=r"tm\.evaluate"):
        assert_close([unrun], [unrun])
