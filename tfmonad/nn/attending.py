"""Scaled dot-product attention."""

from typing import Any

import numpy as np

from tfmonad import dtypes
from tfmonad.data import compatible
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, apply, convert
from tfmonad.nn.operands import floats, wide
from tfmonad.ops.arguments import named, size_of
from tfmonad.ops.array import cast


def attention(
    q: TensorLike,
    k: TensorLike,
    v: TensorLike,
    mask: TensorLike | None = None,
    causal: bool = False,
    scale: float | None = None,
    name: str | None = None,
) -> AnyTensor:
    """``softmax(scale * q @ k.T) @ v`` over the last two axes. Batch and head axes broadcast.

    `mask` is true where a query may see a key, and broadcasts to ``[..., queries, keys]``. With
    `causal`, query i sees only keys up to i. A query that sees no key gives zeros. `scale` is
    ``1 / sqrt(depth)`` by default.

    >>> same = ops.zeros([3, 4])
    >>> tm.evaluate(nn.attention(same, same, [[0.0], [2.0], [4.0]], causal=True)).ravel()
    array([0., 1., 2.], dtype=float32)
    """
    q, k, v = _operands(q, k, v)
    given, dtype = q.dtype, wide(q.dtype)
    q, k, v = (cast(x, dtype) for x in (q, k, v))
    factor: Any = scale
    if scale is None:
        depth = size_of(q, -1)
        factor = (cast(depth, dtype) if isinstance(depth, Tensor) else max(depth, 1)) ** -0.5
    scores = apply("BatchMatMulV2", q * factor, k, adj_y=True)
    visible = None if mask is None else _checked_mask(mask, scores)
    if causal:
        queries, keys = (apply("Range", 0, size_of(x, -2), 1) for x in (q, k))
        earlier = apply("ExpandDims", queries, 1) >= keys
        visible = earlier if visible is None else visible & earlier
    if visible is not None:
        # Not -inf, which would make NaN of a row that is all masked, and of its gradients.
        scores = apply("SelectV2", visible, scores, float(np.finfo(dtype.dtype).min))
    result = apply("BatchMatMulV2", apply("Softmax", scores), v)
    if mask is not None:
        result = apply("SelectV2", apply("Any", visible, -1, keep_dims=True), result, 0.0)
    return named(cast(result, given), name)


def _operands(*qkv: TensorLike) -> list[AnyTensor]:
    what = "attention: q, k and v"
    dtype = floats(what, next((x for x in qkv if isinstance(x, Tensor)), qkv[0])).dtype
    q, k, v = tensors = [floats(what, x, dtype) for x in qkv]
    shapes = [(None, None) if x.shape is None else x.shape[-2:] for x in tensors]
    if min(map(len, shapes)) < 2 or not compatible(shapes[1], (shapes[2][0], shapes[0][1])):
        raise BuildError(
            "attention takes q [..., queries, depth], k [..., keys, depth] and v [..., keys, any], "
            f"not {q.spec}, {k.spec} and {v.spec}."
        )
    return tensors


def _checked_mask(mask: TensorLike, scores: AnyTensor) -> AnyTensor:
    visible = convert(mask)
    if visible.dtype is not dtypes.bool_:
        raise BuildError(
            f"attention: the mask must be bool, true where a query may see a key, not "
            f"{visible.spec}. Compare it to get one, as in mask != 0."
        )
    if visible.shape is not None and scores.shape is not None:
        sizes = zip(visible.shape[::-1], scores.shape[::-1], strict=False)
        fits = all(m in (1, n, None) or n is None for m, n in sizes)
        if not (fits and len(visible.shape) <= len(scores.shape)):
            raise BuildError(
                f"attention: the mask {visible.spec} does not broadcast to the scores "
                f"{scores.spec}. Give it an axis of size 1 for the heads or the queries."
            )
    return apply("ExpandDims", visible, 0) if visible.ndim == 0 else visible
