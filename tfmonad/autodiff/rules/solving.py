"""Inverses, determinants and linear systems.

If ``A X = B``, then B's gradient solves the adjoint system for X's, and A's is ``-dB Xᴴ``.
"""

from typing import Any

from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import unbroadcast
from tfmonad.autodiff.rules.matrices import adjoint, as_column, as_row, identity
from tfmonad.autodiff.rules.numbers import conj, indicator, summed, where
from tfmonad.autodiff.rules.products import matmul
from tfmonad.autodiff.rules.sizes import cast, reshape, reshape_like, size
from tfmonad.autodiff.sweep import pull_back
from tfmonad.graph.tensor import apply


def _by_matrix(op: Site, db: Any) -> Any:
    left, right = (op.output, db) if op.attrs.get("adjoint") else (db, op.output)
    return -matmul(left, right, adjoint_b=True)


@rule("MatrixInverse")
def _inverse(op: Site, g: Any) -> Any:
    return [_by_matrix(op, matmul(op.output, g, adjoint_a=True))]


@rule("MatrixDeterminant")
def _determinant(op: Site, g: Any) -> Any:
    inverse = apply("MatrixInverse", op.inputs[0], adjoint=True)
    return [as_column(as_column(g * conj(op.output))) * inverse]


@rule("LogMatrixDeterminant")
def _log_determinant(op: Site, g_sign: Any, g: Any) -> Any:
    if (
        g.dtype.is_complex
    ):  # The sign is exp(i * angle), and the angle is the logarithm's other part.
        turn = g_sign * conj(op.output)
        g = (g + conj(g) + turn - conj(turn)) * 0.5
    return [as_column(as_column(g)) * apply("MatrixInverse", op.inputs[0], adjoint=True)]


@rule("MatrixSolve", "MatrixTriangularSolve", "BandedTriangularSolve")
def _solve(op: Site, g: Any) -> Any:
    a, b = op.inputs
    db = apply(op.node.op, a, g, adjoint=not op.attrs["adjoint"], **op.options("lower"))
    da = _by_matrix(op, db)
    if op.node.op == "MatrixSolve":
        return da, db
    if op.node.op == "MatrixTriangularSolve":
        da = apply("MatrixBandPart", da, *((-1, 0) if op.attrs["lower"] else (0, -1)))
    else:
        width = size(a, -2) - 1
        bands = (-width, 0) if op.attrs["lower"] else (0, width)
        da = apply("MatrixDiagPartV3", da, bands, 0, align="LEFT_RIGHT")
        batch = apply("Shape", db)[:-2]
        da = reshape(da, apply("ConcatV2", [batch, (size(a, -2), size(a, -1))], 0))
    return unbroadcast(op, da, a, core=2), unbroadcast(op, db, b, core=2)


@rule("MatrixSolveLs")
def _least_squares(op: Site, g: Any) -> Any:
    def solution(a: Any, b: Any, ridge: Any) -> Any:
        rows, columns = size(a, -2), size(a, -1)
        ridge = cast(ridge, a.dtype) if op.attrs["fast"] else 0

        def tall(ridge: Any) -> Any:
            gram = matmul(a, a, adjoint_a=True) + identity(columns, a) * ridge
            return apply("MatrixSolve", gram, matmul(a, b, adjoint_a=True))

        def wide(ridge: Any) -> Any:
            gram = matmul(a, a, adjoint_b=True) + identity(rows, a) * ridge
            return matmul(a, apply("MatrixSolve", gram, b), adjoint_a=True)

        is_tall = rows >= columns
        if isinstance(is_tall, bool):
            return [tall(ridge) if is_tall else wide(ridge)]
        # The form that does not apply would be singular without a ridge.
        unused = indicator(is_tall, a)
        return [where(is_tall, tall(ridge + (1 - unused)), wide(ridge + unused))]

    return pull_back(op.draft, solution, op.inputs, [g])


@rule("MatrixSquareRoot")
def _square_root(op: Site, g: Any) -> Any:
    # Solve Sᴴ X + X Sᴴ = g as one system in the n² elements of X.
    n = size(op.output, -1)
    root, eye = reshape(adjoint(op.output), (-1, n, n)), identity(n, g)
    left = apply("Einsum", [root, eye], equation="bik,jl->bijkl")
    right = apply("Einsum", [root, eye], equation="blj,ik->bijkl")
    system = reshape(left + right, (-1, n * n, n * n))
    return [reshape_like(apply("MatrixSolve", system, reshape(g, (-1, n * n, 1))), op.inputs[0])]


def _shifted(x: Any, by: int, axis: int) -> Any:
    """``x[i + by]`` at each i along `axis`, for `by` of 1 or -1, with zeros past the ends."""
    rest = (slice(None),) * (-1 - axis)
    zeros = apply("ZerosLike", x[(..., slice(1), *rest)])
    if by > 0:
        return apply("ConcatV2", [x[(..., slice(1, None), *rest)], zeros], axis)
    return apply("ConcatV2", [zeros, x[(..., slice(-1), *rest)]], axis)


def _adjoint_bands(above: Any, main: Any, below: Any) -> list[Any]:
    return [conj(x) for x in (_shifted(below, 1, -1), main, _shifted(above, -1, -1))]


def _bands_of_product(left: Any, right: Any) -> list[Any]:
    """The three middle diagonals of ``left @ rightᴴ``, each as a row."""
    right = conj(right)
    partners = _shifted(right, 1, -2), right, _shifted(right, -1, -2)
    return [as_row(summed(left * x, -1, keep=False)) for x in partners]


@rule("TridiagonalMatMul")
def _tridiagonal_product(op: Site, g: Any) -> Any:
    *bands, x = op.inputs
    return [*_bands_of_product(g, x), apply(op.node.op, *_adjoint_bands(*bands), g)]


@rule("TridiagonalSolve")
def _tridiagonal_solve(op: Site, g: Any) -> Any:
    bands = _adjoint_bands(*apply("Split", -2, op.inputs[0], num_split=3))
    options = op.options("partial_pivoting", "perturb_singular")
    db = apply(op.node.op, apply("ConcatV2", bands, -2), g, **options)
    return -apply("ConcatV2", _bands_of_product(db, op.output), -2), db
