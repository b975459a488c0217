"""Checks that are made when the graph runs. XLA skips them.

An assertion is a node: run it, or make a tensor wait for it with `tm.with_control_dependencies`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmonad.build import Build, step
from tfmonad.graph.node import ControlNode
from tfmonad.graph.tensor import (
    TensorLike,
    apply,
    convert,
    convert_together,
)
from tfmonad.ops.arguments import (
    Operand,
    Result,
    T,
)
from tfmonad.ops.reductions import reduce_all


def check_numerics(tensor: Operand[T], message: str, name: str | None = None) -> Result[T]:
    """The same values, but computing them fails with `message` if one is NaN or infinite.

    >>> tm.evaluate(ops.check_numerics(ops.log(0.0), "the loss"))
    Traceback (most recent call last):
    tfmonad.errors.InvalidArgument: the loss : Tensor had Inf values...
    """
    return apply("CheckNumerics", tensor, message=message, name=name)


def assert_(
    condition: Operand[np.bool_], data: TensorLike = (), summarize: int = 3, name: str | None = None
) -> Build[ControlNode]:
    """A node that fails unless all of `condition` holds, and shows a message or a list of tensors.

    `summarize` is how many elements of each tensor it shows.

    >>> tm.run_session(ops.assert_(ops.constant(1) > 2, ["bad record"]).bind(tm.run))
    Traceback (most recent call last):
    tfmonad.errors.InvalidArgument: assertion failed: [bad record]...
    """
    holds = convert(condition)
    shown = list(data) if isinstance(data, list | tuple) else [data]
    holds = holds if holds.ndim == 0 else reduce_all(holds)
    term = apply("Assert", holds, shown or ["a condition is false"], summarize=summarize, name=name)
    return step(lambda draft: ControlNode(draft.effect(term)))


def _compared(
    op: str, sign: str, x: Any, y: Any, message: str, name: str | None
) -> Build[ControlNode]:
    x, y = convert_together(x, y)
    shown = [message] * bool(message) + [f"Expected x {sign} y, but x is", x, "and y is", y]
    return assert_(apply(op, x, y), shown, name=name)


def assert_equal(
    x: Operand[T], y: Operand[T], message: str = "", name: str | None = None
) -> Build[ControlNode]:
    """A node that fails unless ``x == y`` everywhere.

    >>> tm.run_session(ops.assert_equal([2, 2], 2).bind(tm.run_))
    """
    return _compared("Equal", "==", x, y, message, name)


def assert_less(
    x: Operand[T], y: Operand[T], message: str = "", name: str | None = None
) -> Build[ControlNode]:
    """A node that fails unless ``x < y`` everywhere.

    >>> tm.run_session(ops.assert_less([0, 1], 2).bind(tm.run_))
    """
    return _compared("Less", "<", x, y, message, name)


def assert_less_equal(
    x: Operand[T], y: Operand[T], message: str = "", name: str | None = None
) -> Build[ControlNode]:
    """A node that fails unless ``x <= y`` everywhere.

    >>> tm.run_session(ops.assert_less_equal([1, 2], 2).bind(tm.run_))
    """
    return _compared("LessEqual", "<=", x, y, message, name)


def assert_greater(
    x: Operand[T], y: Operand[T], message: str = "", name: str | None = None
) -> Build[ControlNode]:
    """A node that fails unless ``x > y`` everywhere.

    >>> tm.run_session(ops.assert_greater([3, 4], 2).bind(tm.run_))
    """
    return _compared("Greater", ">", x, y, message, name)


def assert_greater_equal(
    x: Operand[T], y: Operand[T], message: str = "", name: str | None = None
) -> Build[ControlNode]:
    """A node that fails unless ``x >= y`` everywhere.

    >>> tm.run_session(ops.assert_greater_equal([2, 3], 2).bind(tm.run_))
    """
    return _compared("GreaterEqual", ">=", x, y, message, name)
