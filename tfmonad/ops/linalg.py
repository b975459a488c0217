"""Products and norms, and the parts of matrices. Leading axes are a batch."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfmonad.errors import BuildError
from tfmonad.graph import tensor
from tfmonad.graph.tensor import (
    AnyTensor,
    apply,
    convert_together,
)
from tfmonad.ops.arguments import (
    Integer,
    Integers,
    Operand,
    Result,
    T,
    axis_of,
    floating,
    known_rank,
    listed,
)
from tfmonad.ops.array import cast
from tfmonad.ops.fourier import conj
from tfmonad.ops.reductions import reduce_max, reduce_sum
from tfmonad.ops.shapes import moveaxis, transpose
from tfmonad.ops.solvers import svd


def matmul(
    a: Operand[T],
    b: Operand[T],
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Result[T]:
    """``a @ b``, with either matrix transposed first, or conjugated too, at no cost.

    >>> ops.matmul(ops.ones([5, 2]), ops.ones([3, 2]), transpose_b=True)
    <Expr MatMul: float32[5, 3]>
    """
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    if not (flip_a or flip_b):
        return tensor.matmul(a, b, name)
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise BuildError("matmul: ask for a matrix's transpose or its adjoint, not both.")
    x, y = convert_together(a, b)
    if x.ndim == y.ndim == 2 and not x.dtype.is_complex:
        return apply("MatMul", x, y, transpose_a=flip_a, transpose_b=flip_b, name=name)
    # The batched kernel knows only adjoints, so a transpose needs its conjugation undone.
    x, y = conj(x) if transpose_a else x, conj(y) if transpose_b else y
    return apply("BatchMatMulV2", x, y, adj_x=flip_a, adj_y=flip_b, name=name)


def matvec(
    a: Operand[T],
    b: Operand[T],
    transpose_a: bool = False,
    adjoint_a: bool = False,
    name: str | None = None,
) -> Result[T]:
    """Matrices times vectors, of which `b` may hold a batch.

    >>> tm.evaluate(ops.matvec([[1, 2], [3, 4]], [1, 1]))
    array([3, 7], dtype=int32)
    """
    x, y = convert_together(a, b)
    product = matmul(x, apply("ExpandDims", y, -1), transpose_a, adjoint_a=adjoint_a)
    return apply("Squeeze", product, squeeze_dims=[-1], name=name)


def cross(a: Operand[T], b: Operand[T], name: str | None = None) -> Result[T]:
    """The cross product of 3-vectors along the last axis.

    >>> tm.evaluate(ops.cross([1, 0, 0], [0, 1, 0]))
    array([0, 0, 1], dtype=int32)
    """
    return apply("Cross", a, b, name=name)


def matrix_transpose(a: Operand[T], name: str | None = None, conjugate: bool = False) -> Result[T]:
    """The last two axes, swapped.

    >>> ops.matrix_transpose(ops.zeros([5, 2, 3]))
    <Expr Transpose: float32[5, 3, 2]>
    """
    return moveaxis(conj(a) if conjugate else a, -1, -2, name)


def diag(diagonal: Operand[T], name: str | None = None) -> Result[T]:
    """Matrices with the last axis of `diagonal` on their diagonals.

    >>> tm.evaluate(ops.diag([1, 2])).tolist()
    [[1, 0], [0, 2]]
    """
    return apply("MatrixDiag", diagonal, name=name)


def diag_part(input: Operand[T], name: str | None = None) -> Result[T]:
    """The diagonal of each matrix.

    >>> tm.evaluate(ops.diag_part([[1, 2], [3, 4]]))
    array([1, 4], dtype=int32)
    """
    return apply("MatrixDiagPart", input, name=name)


def set_diag(input: Operand[T], diagonal: Operand[T], name: str | None = None) -> Result[T]:
    """The matrices with their diagonals replaced.

    >>> tm.evaluate(ops.set_diag([[1, 2], [3, 4]], [0, 0])).tolist()
    [[0, 2], [3, 0]]
    """
    return apply("MatrixSetDiag", input, diagonal, name=name)


def band_part(
    input: Operand[T], num_lower: Integer, num_upper: Integer, name: str | None = None
) -> Result[T]:
    """Zeros outside a band of so many diagonals below and above the main one; -1 keeps all.

    >>> tm.evaluate(ops.band_part([[1, 2], [3, 4]], -1, 0)).tolist()
    [[1, 0], [3, 4]]
    """
    return apply("MatrixBandPart", input, num_lower, num_upper, name=name)


def trace(x: Operand[T], name: str | None = None) -> Result[T]:
    """The sum of each matrix's diagonal.

    >>> tm.evaluate(ops.trace([[1, 2], [3, 4]]))
    np.int32(5)
    """
    return reduce_sum(diag_part(x), -1, name=name)


def _squares(x: AnyTensor) -> AnyTensor:
    return apply("Square", abs(x) if x.dtype.is_complex else x)


def norm(
    tensor: Operand[T],
    ord: str | float = "euclidean",
    axis: Integers | None = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Result[T]:
    """The norm of all elements, of vectors along one axis, or of matrices along a pair of axes.

    `ord` is a positive number or ``np.inf``; for matrices, ``"fro"``, 1, 2 or ``np.inf``.

    >>> tm.evaluate(ops.norm([3.0, -4.0], ord=1))
    np.float32(7.0)
    """
    x = floating("norm", tensor)
    pair = axis if isinstance(axis, list | tuple) and len(axis) == 2 else None
    if ord in ("euclidean", "fro") or (ord == 2 and not pair):
        return apply("Sqrt", reduce_sum(_squares(x), axis, keepdims), name=name)
    if isinstance(ord, str) or not ord > 0 or (pair and ord not in (1, 2, math.inf)):
        raise BuildError(
            f"norm: there is no {'matrix' if pair else 'vector'} norm of order {ord!r}."
        )
    if pair:
        return reduce_max(_stretches(x, ord, *pair), axis, keepdims, name)
    if ord in (1, math.inf):
        return (reduce_sum if ord == 1 else reduce_max)(abs(x), axis, keepdims, name)
    return apply("Pow", reduce_sum(abs(x) ** ord, axis, keepdims), 1 / ord, name=name)


def _stretches(x: AnyTensor, order: float, rows: Any, columns: Any) -> AnyTensor:
    """Values along the two axes, the largest of which is the matrix norm."""
    if order != 2:
        return reduce_sum(abs(x), rows if order == 1 else columns, keepdims=True)
    pair = [axis_of("norm", x, rows), axis_of("norm", x, columns)]
    axes = [i for i in range(known_rank("norm", x)) if i not in pair] + pair
    return transpose(svd(transpose(x, axes), compute_uv=False)[..., None], np.argsort(axes))


def l2_normalize(
    x: Operand[T], axis: Integers | None = None, epsilon: float = 1e-12, name: str | None = None
) -> Result[T]:
    """`x` scaled to length 1 along `axis`. `epsilon` is the least squared length divided by.

    >>> tm.evaluate(ops.l2_normalize([3.0, 4.0])).round(3)
    array([0.6, 0.8], dtype=float32)
    """
    value = floating("l2_normalize", x)
    total = apply("Maximum", reduce_sum(_squares(value), axis, keepdims=True), epsilon)
    return apply("Mul", value, cast(apply("Rsqrt", total), value.dtype), name=name)


def clip_by_norm(
    t: Operand[T], clip_norm: Operand[T], axes: Integers | None = None, name: str | None = None
) -> Result[T]:
    """`t`, scaled down if its length along `axes` is more than `clip_norm`.

    >>> tm.evaluate(ops.clip_by_norm([6.0, 8.0], 5.0))
    array([3., 4.], dtype=float32)
    """
    x = floating("clip_by_norm", t)
    total = reduce_sum(_squares(x), axes, keepdims=True)
    # The root of 0 has no gradient, so it is not taken.
    length = apply("Sqrt", apply("SelectV2", total > 0, total, 1.0))
    factor = apply("SelectV2", (total > 0) & (length > clip_norm), clip_norm / length, 1.0)
    return apply("Mul", x, cast(factor, x.dtype), name=name)


def global_norm(t_list: Iterable[Operand[T]], name: str | None = None) -> Result[T]:
    """The length of all of the tensors' elements, as one vector.

    >>> tm.evaluate(ops.global_norm([3.0, [4.0]]))
    np.float32(5.0)
    """
    tensors = [floating("global_norm", x) for x in listed("global_norm", t_list)]
    return apply("Sqrt", apply("AddN", [reduce_sum(_squares(x)) for x in tensors]), name=name)
