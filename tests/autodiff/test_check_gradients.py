"""`check_gradients` passes right gradients, and explains wrong ones."""

import numpy as np
import pytest

import tfmonad as tm
from tfmonad import ops
from tfmonad.testing import check_gradients


def with_backward(forward, backward):
    return tm.custom_gradient(lambda x: (forward(x), lambda dy: backward(x, dy)))


def test_right_gradients_pass():
    check_gradients(lambda x, i: {"y": ops.gather(x, i) ** 3, "i": i}, [1.0, 2.0], [1, 1], order=3)
    check_gradients(lambda x: tm.scan(lambda c, y: (c * y, c), x[0], x), np.float32([1, 2, 3]))
    check_gradients(lambda z: [z * z, abs(z)], np.array([1 + 2j, -1j]), order=2)
    check_gradients(ops.log, [1e-7, 1.0])
    check_gradients(ops.square, [1e9, 0.0])
    check_gradients(ops.softmax, np.random.default_rng(0).normal(size=(30, 20)))


def test_a_wrong_gradient_is_shown_with_its_place():
    wrong = with_backward(ops.square, lambda x, dy: dy * x * [2, 3])
    with pytest.raises(AssertionError, match=r"argument 1 is wrong in 1 of 2 places:\n  at \[1\]"):
        check_gradients(lambda a, b: a + wrong(b), 1.0, [1.0, 2.0])


def test_an_error_that_a_plain_sum_hides():
    with pytest.raises(AssertionError, match="argument 0"):
        check_gradients(with_backward(ops.softmax, lambda x, dy: dy * 0), [1.0, 2.0])


def test_one_wrong_element_among_many():
    slopes = np.where(np.arange(5000) == 4321, 2.0, 1.0)
    with pytest.raises(AssertionError, match="random direction"):
        check_gradients(with_backward(ops.identity, lambda x, dy: dy * slopes), np.ones(5000))


def test_a_wrong_second_derivative():
    flat = with_backward(ops.square, lambda x, dy: dy * 2 * ops.stop_gradient(x))
    check_gradients(flat, [1.0])
    with pytest.raises(AssertionError, match="order 2"):
        check_gradients(flat, [1.0], order=2)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (ops.log, "function is not finite"),
        (with_backward(ops.square, lambda x, dy: dy * np.nan), "rules give nan"),
        (lambda x: ops.random_normal([], dtype=tm.float64).map(lambda n: n * x), "each run"),
    ],
)
def test_what_cannot_be_checked_fails(f, message):
    with pytest.raises(AssertionError, match=message):
        check_gradients(f, [-1.0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ops.square, [1, 2]), "array of floats"),
        (([1.0], ops.square), "function of tensors first"),
        ((lambda x: x > 0, 1.0), "must give float tensors"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(tm.BuildError, match=message):
        check_gradients(*arguments)
