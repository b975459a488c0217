"""Gradients on their way back: dense tensors, or a few `Rows` of a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tfmonad import dtypes
from tfmonad.data import is_static
from tfmonad.graph.tensor import AnyTensor, apply, assume
from tfmonad.native.specs import Spec, spec
from tfmonad.ops.creation import zeros


class Rows(NamedTuple):
    """A gradient that is zero but for `values`, added to the rows `indices`, which may repeat."""

    indices: AnyTensor
    """A vector."""
    values: AnyTensor
    like: AnyTensor
    """The table, or the handle of its variable."""


Cotangent: TypeAlias = AnyTensor | Rows


def gradient_spec(x: AnyTensor) -> Spec:
    """The dtype and shape of a gradient by `x`. By a handle, they are those of its variable."""
    return spec(*x.spec.held) if x.spec.held else x.spec.plain


def is_differentiable(x: Spec) -> bool:
    """Whether a gradient can flow through a tensor: inexact numbers, or a holder of some."""
    dtype = x.held[0] if x.held else x.dtype
    return dtype.is_inexact or dtype is dtypes.variant


def shape_of(x: AnyTensor) -> Any:
    """The shape of `x` or of its variable: a tuple if it is static, and else a tensor."""
    shape = gradient_spec(x).shape
    return shape if is_static(shape) else apply("VariableShape" if x.spec.held else "Shape", x)


def zero_gradient(x: AnyTensor) -> AnyTensor:
    """The gradient by `x` of something that does not depend on it."""
    if x.dtype is dtypes.variant:
        return apply("ZerosLike", x)
    term: Any = zeros(shape_of(x), gradient_spec(x).dtype)
    term.tag = None
    return term


def dense(gradient: Cotangent) -> AnyTensor:
    """A gradient as a plain tensor."""
    if not isinstance(gradient, Rows):
        return gradient
    shape = gradient_spec(gradient.like).shape
    rows = shape[0] if shape and shape[0] is not None else shape_of(gradient.like)[0]
    sums = apply("UnsortedSegmentSum", gradient.values, gradient.indices, rows)
    return sums if shape in (None, sums.shape) else assume(sums, shape)


def total(parts: Sequence[Cotangent]) -> Cotangent:
    """The sum of gradients by one tensor. It is sparse if all of them are."""
    if len(parts) == 1:
        return parts[0]
    sparse = [part for part in parts if isinstance(part, Rows)]
    if len(sparse) < len(parts):
        return apply("AddN", [dense(part) for part in parts] if sparse else parts)
    indices = [part.indices for part in sparse]
    if len({i.dtype for i in indices}) > 1:
        indices = [apply("Cast", i, DstT=dtypes.int64) for i in indices]
    values = apply("ConcatV2", [part.values for part in sparse], 0)
    return Rows(apply("ConcatV2", indices, 0), values, sparse[0].like)
