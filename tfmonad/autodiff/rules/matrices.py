"""Diagonals of matrices, and the expressions that the rules of linear algebra share."""

from typing import Any

from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.numbers import sum_all, zeros_like
from tfmonad.autodiff.rules.sizes import join, opaque, rank, span
from tfmonad.data import is_static
from tfmonad.graph.tensor import apply


def adjoint(x: Any) -> Any:
    """The conjugate transpose of each matrix."""
    n = rank(x)
    order = join(tuple(range(n - 2)) if x.ndim else span(n - 2), (n - 1, n - 2))
    return apply("ConjugateTranspose" if x.dtype.is_complex else "Transpose", x, order)


def identity(n: Any, like: Any) -> Any:
    """The identity matrix of size `n`, in the dtype of `like`."""
    return apply("MatrixDiag", apply("Fill", (n,), 1, T=like.dtype))


def lower(x: Any) -> Any:
    """Each matrix with zeros above its diagonal."""
    return apply("MatrixBandPart", x, -1, 0)


def diagonal(x: Any) -> Any:
    """The diagonal of each matrix."""
    return apply("MatrixDiagPart", x)


def as_row(x: Any) -> Any:
    """Each vector as a matrix of one row."""
    return apply("ExpandDims", x, -2)


def as_column(x: Any) -> Any:
    """Each vector as a matrix of one column."""
    return apply("ExpandDims", x, -1)


def _band(op: Site, k: Any) -> tuple[Any, dict[str, Any]]:
    """Which diagonals an op of any version means, and how it aligns the short ones."""
    return k[0] if k else 0, {"align": op.attrs.get("align", "LEFT_LEFT")}


def _with_band(x: Any, values: Any, k: Any, options: dict[str, Any]) -> Any:
    # The shape function takes the matrix for one of a higher rank if some sizes are unknown.
    x, values = (y if is_static(y.shape) else opaque(y) for y in (x, values))
    return apply("MatrixSetDiagV3", x, values, k, **options)


@rule("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def _diag(op: Site, g: Any) -> Any:
    x, *rest = op.inputs
    if not rest:
        return [diagonal(g)]
    k, options = _band(op, rest)
    values = apply("MatrixDiagPartV3", g, k, 0, **options)
    return values, None, None, None, sum_all(_with_band(g, zeros_like(x), k, options))


@rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def _diag_part(op: Site, g: Any) -> Any:
    x, *rest = op.inputs
    k, options = _band(op, rest)
    gradient = _with_band(zeros_like(x), g, k, options)
    if not rest:
        return [gradient]
    return gradient, None, sum_all(g * apply("MatrixDiagPartV3", zeros_like(x), k, 1, **options))


@rule("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def _set_diag(op: Site, g: Any) -> Any:
    _, values, *rest = op.inputs
    k, options = _band(op, rest)
    by_matrix = _with_band(g, zeros_like(values), k, options)
    return [by_matrix, apply("MatrixDiagPartV3", g, k, 0, **options)] + [None] * len(rest)
