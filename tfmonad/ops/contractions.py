"""Sums of products over named axes."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfmonad.errors import BuildError
from tfmonad.graph.tensor import (
    AnyTensor,
    apply,
    convert_together,
)
from tfmonad.ops.arguments import (
    Operand,
    Result,
    T,
    axis_of,
    integers,
    known_rank,
)

_EQUATION = re.compile(r"{0}(,{0})*(->{0})?".format(r"[a-zA-Z]*(\.[a-zA-Z]*)?"))


def einsum(equation: str, *inputs: Operand[T], name: str | None = None) -> Result[T]:
    """Einstein summation, written as for NumPy. Many operands are contracted smallest first.

    >>> ops.einsum("bij,bjk->bik", ops.ones([5, 2, 3]), ops.ones([5, 3, 4]))
    <Expr Einsum: float32[5, 2, 4]>
    """
    terms, result = _parse(equation, len(inputs))
    operands = list(zip(terms, convert_together(*inputs), strict=True))
    while len(operands) > 2:
        pairs = itertools.combinations(range(len(operands)), 2)
        options = [_contracted(operands, pair, result) for pair in pairs]
        operands = min(options, key=lambda option: _elements(option[-1][1]))
    return _einsum(operands, result, name)


def _parse(equation: Any, count: int) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with one dot for an ellipsis."""
    text = "".join(equation.split()) if isinstance(equation, str) else "?"
    if "." in text.replace("...", "") or not _EQUATION.fullmatch(text := text.replace("...", ".")):
        raise BuildError(f"einsum takes an equation such as 'ij,jk->ik', not {equation!r:.100}.")
    left, arrow, result = text.partition("->")
    terms = left.split(",")
    if len(terms) != count:
        raise BuildError(f"einsum: {equation!r} is for {len(terms)} operands, but got {count}.")
    if not arrow:
        once = sorted(label for label in left if label.isalpha() and left.count(label) == 1)
        result = "." * ("." in left) + "".join(once)
    return terms, result if "." in left else result.replace(".", "")


def _einsum(operands: Sequence[tuple[str, AnyTensor]], result: str, name: str | None) -> AnyTensor:
    terms, tensors = zip(*operands, strict=True)
    equation = f"{','.join(terms)}->{result}".replace(".", "...")
    return apply("Einsum", tensors, equation=equation, name=name)


def _contracted(
    operands: Sequence[tuple[str, AnyTensor]], pair: tuple[int, int], result: str
) -> list[tuple[str, AnyTensor]]:
    """The operands, with two of them replaced by their product, which comes last."""
    chosen = [operands[i] for i in pair]
    rest = [operand for i, operand in enumerate(operands) if i not in pair]
    needed = "." + result + "".join(term for term, _ in rest)
    kept = "".join(label for label in dict.fromkeys(chosen[0][0] + chosen[1][0]) if label in needed)
    return [*rest, (kept, _einsum(chosen, kept, None))]


def _elements(x: AnyTensor) -> float:
    # An unknown size is most often that of a batch.
    return math.inf if x.shape is None else math.prod(64 if n is None else n for n in x.shape)


def tensordot(
    a: Operand[T], b: Operand[T], axes: int | Sequence[int | Sequence[int]], name: str | None = None
) -> Result[T]:
    """The sum over the last `axes` axes of `a` and the first of `b`, or over two lists of axes.

    >>> ops.tensordot(ops.ones([2, 3, 4]), ops.ones([3, 5]), [[1], [0]])
    <Expr Einsum: float32[2, 4, 5]>
    """
    x, y = convert_together(a, b)
    m, n = known_rank("tensordot", x), known_rank("tensordot", y)
    if isinstance(axes, int | np.integer):
        if not 0 <= axes <= min(m, n):
            raise BuildError(f"tensordot: cannot sum over {axes} axes of {x.spec} and {y.spec}.")
        axes = [range(-axes, 0), range(axes)]
    sides = [integers(side, "list of axes") for side in axes]
    if not all(isinstance(side, tuple) for side in sides):
        raise BuildError("tensordot: axes must be numbers, not tensors.")
    if len(sides) != 2 or len(sides[0]) != len(sides[1]):
        raise BuildError(f"tensordot: axes must be a number or two lists of one length: {axes}.")
    left, right = list(string.ascii_letters[:m]), list(string.ascii_letters[m : m + n])
    for i, j in zip(*sides, strict=True):
        right[axis_of("tensordot", y, j)] = left[axis_of("tensordot", x, i)]
    if len(set(left) & set(right)) != len(sides[0]):
        raise BuildError(f"tensordot: an axis is named twice in {axes}.")
    result = "".join(label for label in left + right if (label in left) != (label in right))
    return _einsum([("".join(left), x), ("".join(right), y)], result, name)
