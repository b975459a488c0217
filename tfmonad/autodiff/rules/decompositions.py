"""Matrix decompositions.

Vectors are defined only up to a phase, and only for distinct values. The rules hold for results
that do not depend on that freedom.
"""

from typing import Any

from tfmonad.autodiff.cotangents import total
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.matrices import adjoint, as_column, as_row, diagonal, lower
from tfmonad.autodiff.rules.numbers import conj, real, square, zeros_like
from tfmonad.autodiff.rules.products import matmul
from tfmonad.autodiff.rules.sizes import cast, size
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import apply


def _lower_half(x: Any) -> Any:
    """The lower triangle, with half of the diagonal."""
    return apply("MatrixSetDiag", lower(x), diagonal(x) * 0.5)


def _hermitian(x: Any) -> Any:
    return x + adjoint(x)


def _over_gaps(x: Any, values: Any) -> Any:
    """``x[i, j] / (values[j] - values[i])``, and zero where those are equal."""
    return apply("DivNoNan", x, as_row(values) - as_column(values))


def _between(left: Any, middle: Any, right: Any) -> Any:
    return matmul(left, matmul(middle, right, adjoint_b=True))


def _shorter_side(a: Any) -> Any:
    rows, columns = size(a, -2), size(a, -1)
    both_known = isinstance(rows, int) and isinstance(columns, int)
    return min(rows, columns) if both_known else apply("Minimum", rows, columns)


def _check_unique(op: Site, g: Any, axis: int, other: int) -> None:
    shape = op.inputs[0].shape or (None, None)
    length, bound = shape[axis], shape[other]
    if g is not None and op.attrs["full_matrices"] and not (length and bound and length <= bound):
        raise BuildError(
            "With full_matrices, a matrix that is not known to be square gets arbitrary extra "
            "vectors, which have no derivative. Use full_matrices=False."
        )


@rule("Cholesky")
def _cholesky(op: Site, g: Any) -> Any:
    factor = op.output
    x = _lower_half(matmul(factor, g, adjoint_a=True))
    for _ in range(2):
        x = adjoint(apply("MatrixTriangularSolve", factor, x, adjoint=True))
    return [_hermitian(x) * 0.5]


@rule("Qr", takes_none=True)
def _qr(op: Site, dq: Any, dr: Any) -> Any:
    _check_unique(op, dq, -2, -1)
    a, k = op.inputs[0], _shorter_side(op.inputs[0])
    q, r = op.outputs
    if op.attrs["full_matrices"] and dq is None:
        (q, r), dr = apply("Qr", a), dr[..., :k, :]
    dq, dr = zeros_like(q) if dq is None else dq, zeros_like(r) if dr is None else dr
    # The first k columns settle Q. Any further columns of R are Qᴴ times those of A.
    by_rest = matmul(q, dr[..., k:])
    dq = dq + matmul(a[..., k:], dr[..., k:], adjoint_b=True)
    triangle = r[..., :k]
    m = matmul(triangle, dr[..., :k], adjoint_b=True) - matmul(dq, q, adjoint_a=True)
    right = adjoint(dq + matmul(q, _hermitian(_lower_half(m))))
    by_first = adjoint(apply("MatrixTriangularSolve", triangle, right, lower=False))
    return [apply("ConcatV2", [by_first, by_rest], -1)]


@rule("SelfAdjointEigV2", takes_none=True)
def _hermitian_eigen(op: Site, de: Any, dv: Any) -> Any:
    e, v = op.outputs if op.attrs["compute_v"] else apply(op.node.op, op.inputs[0])
    parts = [] if de is None else [apply("MatrixDiag", de)]
    if dv is not None and op.attrs["compute_v"]:
        parts.append(_over_gaps(matmul(v, dv, adjoint_a=True), e))
    # The op reads only the lower triangle.
    return [_lower_half(_hermitian(_between(v, total(parts), v))) if parts else None]


@rule("Eig", takes_none=True)
def _eigen(op: Site, de: Any, dv: Any) -> Any:
    a = op.inputs[0]
    e, v = op.outputs if op.attrs["compute_v"] else apply("Eig", a, **op.options("Tout"))
    parts = [] if de is None else [apply("MatrixDiag", de)]
    if dv is not None and op.attrs["compute_v"]:
        turn = matmul(v, dv, adjoint_a=True)
        stretch = as_row(cast(real(diagonal(turn)), v.dtype))  # The vectors keep their length.
        parts.append(_over_gaps(turn - matmul(v, v, adjoint_a=True) * stretch, conj(e)))
    if not parts:
        return [None]
    da = apply("MatrixSolve", v, matmul(total(parts), v, adjoint_b=True), adjoint=True)
    return [da if a.dtype.is_complex else real(da)]


@rule("Svd", takes_none=True)
def _svd(op: Site, ds: Any, du: Any, dv: Any) -> Any:
    a = op.inputs[0]
    if not op.attrs["compute_uv"]:
        du = dv = None
    _check_unique(op, du, -2, -1)
    _check_unique(op, dv, -1, -2)
    full = op.attrs["full_matrices"]
    factors: list[Any] = op.outputs
    s, u, v = factors
    if du is dv is None and (full or not op.attrs["compute_uv"]):
        s, u, v = apply("Svd", a)
    elif full:
        u, v = u[..., : _shorter_side(a)], v[..., : _shorter_side(a)]
    parts = [] if ds is None else [matmul(u * as_row(cast(real(ds), a.dtype)), v, adjoint_b=True)]
    if du is not None:
        parts.append(_through_vectors(s, u, du, v))
    if dv is not None:  # Aᴴ has the same decomposition, with U and V exchanged.
        parts.append(adjoint(_through_vectors(s, v, dv, u)))
    return [total(parts) if parts else None]


def _through_vectors(s: Any, u: Any, du: Any, v: Any) -> Any:
    """The gradient by a matrix, given that by its left singular vectors."""
    inside = matmul(u, du, adjoint_a=True)
    turn = inside - adjoint(inside)
    middle = _over_gaps(turn, square(s)) * as_row(s)
    if s.dtype.is_complex:
        middle = middle + apply("MatrixDiag", apply("DivNoNan", diagonal(turn), s * 4))
    outside = apply("DivNoNan", du - matmul(u, inside), as_row(s))
    return matmul(matmul(u, middle) + outside, v, adjoint_b=True)
