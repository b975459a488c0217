"""Inverses, determinants, linear systems and factorizations. Leading axes are a batch."""

from __future__ import annotations

from typing import Any

from tfmonad.graph.tensor import (
    TensorLike,
    apply,
)
from tfmonad.ops.arguments import (
    Operand,
    Result,
    T,
    inexact,
)
from tfmonad.ops.fourier import real


def inv(input: Operand[T], adjoint: bool = False, name: str | None = None) -> Result[T]:
    """The inverse of each matrix. To apply it to something, `solve` is more accurate.

    >>> tm.evaluate(ops.inv([[4.0]]))
    array([[0.25]], dtype=float32)
    """
    return apply("MatrixInverse", input, adjoint=adjoint, name=name)


def det(input: Operand[T], name: str | None = None) -> Result[T]:
    """The determinant.

    >>> tm.evaluate(ops.det([[2.0, 1.0], [0.0, 3.0]]))
    np.float32(6.0)
    """
    return apply("MatrixDeterminant", input, name=name)


def slogdet(input: TensorLike, name: str | None = None) -> Any:
    """The determinant as ``(sign, log_abs_determinant)``, which cannot overflow.

    >>> tm.evaluate(ops.slogdet([[-1.0]]).sign)
    np.float32(-1.0)
    """
    return apply("LogMatrixDeterminant", input, name=name)


def solve(
    matrix: Operand[T], rhs: Operand[T], adjoint: bool = False, name: str | None = None
) -> Result[T]:
    """The matrix x for which ``matrix @ x`` is `rhs`.

    >>> tm.evaluate(ops.solve([[2.0]], [[6.0]]))
    array([[3.]], dtype=float32)
    """
    return apply("MatrixSolve", matrix, rhs, adjoint=adjoint, name=name)


def triangular_solve(
    matrix: Operand[T],
    rhs: Operand[T],
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Result[T]:
    """`solve` for a triangular matrix, whose other triangle is not read.

    >>> tm.evaluate(ops.triangular_solve([[1.0, 9.0], [1.0, 1.0]], [[1.0], [3.0]])).tolist()
    [[1.0], [2.0]]
    """
    return apply("MatrixTriangularSolve", matrix, rhs, lower=lower, adjoint=adjoint, name=name)


def lstsq(
    matrix: Operand[T],
    rhs: Operand[T],
    l2_regularizer: float = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Result[T]:
    """The least-squares solution. `fast` needs full rank; without it, nothing is regularized.

    >>> tm.evaluate(ops.lstsq([[1.0], [1.0]], [[1.0], [3.0]])).round(3)
    array([[2.]], dtype=float32)
    """
    return apply("MatrixSolveLs", matrix, rhs, l2_regularizer, fast=fast, name=name)


def cholesky(input: Operand[T], name: str | None = None) -> Result[T]:
    """The lower triangle L for which ``L @ L.T`` is this positive definite matrix.

    >>> tm.evaluate(ops.cholesky([[9.0]]))
    array([[3.]], dtype=float32)
    """
    return apply("Cholesky", input, name=name)


def cholesky_solve(chol: Operand[T], rhs: Operand[T], name: str | None = None) -> Result[T]:
    """`solve`, given the `cholesky` factor of the matrix.

    >>> tm.evaluate(ops.cholesky_solve([[2.0]], [[8.0]]))
    array([[2.]], dtype=float32)
    """
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True, name=name)


def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Any:
    """``(q, r)``: orthonormal columns and an upper triangle, whose product is the matrix.

    >>> ops.qr(ops.ones([5, 2])).q
    <Expr Qr: float32[5, 2]>
    """
    return apply("Qr", input, full_matrices=full_matrices, name=name)


def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    """``(s, u, v)``, where the matrix is ``u @ diag(s) @ v.T``; or just the singular values.

    >>> tm.evaluate(ops.svd([[0.0, 2.0], [3.0, 0.0]], compute_uv=False)).round(3)
    array([3., 2.], dtype=float32)
    """
    x = inexact(tensor)
    label = None if x.dtype.is_complex else name
    parts = apply("Svd", x, full_matrices=full_matrices, compute_uv=compute_uv, name=label)
    if x.dtype.is_complex:
        parts = parts._replace(s=real(parts.s, name))
    return parts if compute_uv else parts.s


def eigh(tensor: TensorLike, name: str | None = None) -> Any:
    """``(e, v)``: a self-adjoint matrix's rising eigenvalues, and its eigenvectors as columns.

    >>> tm.evaluate(ops.eigh([[2.0, 1.0], [1.0, 2.0]]).e).round(3)
    array([1., 3.], dtype=float32)
    """
    return apply("SelfAdjointEigV2", tensor, name=name)


def eigvalsh(tensor: Operand[T], name: str | None = None) -> Result[T]:
    """The eigenvalues of `eigh` alone.

    >>> tm.evaluate(ops.eigvalsh([[5.0]]))
    array([5.], dtype=float32)
    """
    return apply("SelfAdjointEigV2", tensor, compute_v=False, name=name).e
