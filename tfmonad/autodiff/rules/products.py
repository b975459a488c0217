"""Matrix products and their kin."""

from typing import Any

from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import unbroadcast
from tfmonad.autodiff.rules.numbers import conj
from tfmonad.graph.tensor import apply


def _both_sides(op: Site, multiply: Any, g: Any, a: Any, b: Any, flips: tuple[bool, bool]) -> Any:
    """The gradients of a product. ``multiply(x, y, flip_x, flip_y)`` is the op."""
    flip_a, flip_b = flips
    da = db = None
    if op.needs[0]:
        da = multiply(b, g, flip_b, True) if flip_a else multiply(g, b, False, not flip_b)
    if op.needs[1]:
        db = multiply(g, a, True, flip_a) if flip_b else multiply(a, g, not flip_a, False)
    return da, db


def _matmul(a: Any, b: Any, flip_a: bool, flip_b: bool) -> Any:
    return apply("MatMul", a, b, transpose_a=flip_a, transpose_b=flip_b)


def matmul(a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False) -> Any:
    """The product of batches of matrices, or of their conjugate transposes."""
    return apply("BatchMatMulV2", a, b, adj_x=adjoint_a, adj_y=adjoint_b)


@rule("MatMul")
def _mat_mul(op: Site, g: Any) -> Any:
    (a, b), attrs = op.inputs, op.attrs
    flips = attrs["transpose_a"], attrs["transpose_b"]
    return _both_sides(op, _matmul, g, conj(a), conj(b), flips)


@rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batch_mat_mul(op: Site, g: Any) -> Any:
    (a, b), attrs = op.inputs, op.attrs
    flip_a, flip_b = attrs["adj_x"], attrs["adj_y"]
    left, right = (x if x.dtype is g.dtype else apply("Cast", x, DstT=g.dtype) for x in (a, b))
    da, db = _both_sides(op, matmul, g, left, right, (flip_a, flip_b))
    if db is not None and b.ndim == 2 and all(b.shape or ()) and not flip_a:
        # One matrix for the whole batch: one tall product, in place of many and their sum.
        inner, outer = b.spec.shape[::-1] if flip_b else b.spec.shape  # type: ignore[index,misc]
        rows, g = apply("Reshape", left, (-1, inner)), apply("Reshape", g, (-1, outer))
        db = matmul(g, rows, True) if flip_b else matmul(rows, g, True)
    elif db is not None:
        db = unbroadcast(op, db, b, core=2)
    if da is not None:
        da = unbroadcast(op, da, a, core=2)
    return [
        d if d is None or d.dtype is x.dtype else apply("Cast", d, DstT=x.dtype)
        for d, x in ((da, a), (db, b))
    ]


@rule("Cross")
def _cross(op: Site, g: Any) -> Any:
    a, b = op.inputs
    return apply("Cross", b, g), apply("Cross", g, a)
