"""Layers that normalize. The features are along the last axis."""

import math
from numbers import Real
from typing import Any

import attrs
import numpy as np

from tfmonad import dtypes, ops
from tfmonad.build import Build, render, step
from tfmonad.data import is_static
from tfmonad.dtypes import DTypeLike
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.kinds import Value
from tfmonad.graph.outputs import Output
from tfmonad.graph.tensor import AnyTensor, Tensor, TensorLike, Term, apply, convert
from tfmonad.nest import STATIC
from tfmonad.nn.operands import flag, positive, wide
from tfmonad.nn.parameters import Parameter, Wanted, describe, float_dtype, input_of, parameters
from tfmonad.ops.arguments import size_of
from tfmonad.ops.array import cast


@attrs.frozen(repr=False)
class _Norm:
    """What the two share: all but where the mean and the variance come from."""

    scale: Parameter
    offset: Parameter
    epsilon: float = attrs.field(metadata=STATIC)

    def _widened(self, x: TensorLike) -> AnyTensor:
        return cast(input_of(self, x, self.scale), wide(self.scale.dtype))

    def _standardized(self, centered: AnyTensor, variance: AnyTensor) -> AnyTensor:
        scale, offset = cast(self.scale, centered.dtype), cast(self.offset, centered.dtype)
        inverse = apply("Rsqrt", variance + self.epsilon)
        # Where the variance is per feature, the two small factors are multiplied first.
        y = centered * (inverse * scale) if variance.ndim == 1 else centered * inverse * scale
        return cast(y + offset, self.scale.dtype)

    def __repr__(self) -> str:
        return describe(self, self.scale, str)


def _scale_and_offset(features: int, epsilon: float, dtype: DTypeLike) -> list[Wanted]:
    if not (isinstance(epsilon, Real) and 0 <= epsilon < math.inf):
        raise BuildError(f"epsilon must be a small positive number, not {epsilon!r:.100}.")
    like = (positive("The number of features", features),), float_dtype(dtype)
    return [Wanted("scale", *like, ops.ones), Wanted("offset", *like, ops.zeros)]


@attrs.frozen(repr=False)
class LayerNorm(_Norm):
    """Give each vector of features mean 0 and variance 1; then `scale` it, and add `offset`.

    >>> tm.evaluate(nn.layer_norm(2, epsilon=0).map(lambda norm: norm([[3.0, 7.0]]))).round(3)
    array([[-1.,  1.]], dtype=float32)
    """

    def __call__(self, x: TensorLike) -> AnyTensor:
        x = self._widened(x)
        centered = x - apply("Mean", x, -1, keep_dims=True)
        variance = apply("Mean", apply("Square", centered), -1, keep_dims=True)
        return self._standardized(centered, variance)


def layer_norm(
    features: int,
    epsilon: float = 1e-5,
    name: str | None = None,
    *,
    dtype: DTypeLike = dtypes.float32,
) -> Build[LayerNorm]:
    """A layer that normalizes along the last axis, which has this many `features`.

    >>> tm.eval_build(nn.layer_norm(64))
    <LayerNorm layer_norm: 64>
    """
    made = parameters("layer_norm", name, *_scale_and_offset(features, epsilon, dtype))
    return made.map(lambda v: LayerNorm(v[0], v[1], float(epsilon)))


@attrs.frozen(repr=False)
class BatchNorm(_Norm):
    """Normalize each feature: by the batch while `training`, and else by the moving statistics.

    A call is an action, because computing its training output also updates those statistics.

    >>> @tm.Session.do
    ... def moving_mean():
    ...     norm = yield from nn.batch_norm(1, momentum=0.5)
    ...     yield from norm([[2.0], [6.0]], training=True).bind(tm.run)
    ...     return (yield from tm.run(norm.moving_mean))
    >>> tm.run_session(moving_mean())
    array([2.], dtype=float32)
    """

    moving_mean: Parameter
    moving_variance: Parameter
    momentum: float = attrs.field(metadata=STATIC)

    def __call__(self, x: TensorLike, training: bool | AnyTensor) -> Build[Tensor[Value, Any]]:
        x, active = self._widened(x), flag(training)
        if x.ndim == 1:
            raise BuildError(f"{self!r} needs a batch axis before the features. Got {x.spec}.")
        if active is False:
            mean, variance = self._moving()
            return render(self._standardized(x - mean, variance))
        fusable = active is True and x.dtype is dtypes.float32
        y, mean, variance = self._fused(x) if fusable else self._composed(x, active)
        if not is_static(x.shape) or 0 in (x.shape or ()):
            # The statistics of an empty batch are NaN, which would stay for good.
            filled = apply("Size", x) > 0
            active = filled if active is True else filled & active
        updates = self._updates(self.moving_mean, mean, active)
        updates += self._updates(self.moving_variance, variance, active)

        def make(draft: Draft) -> Output[Any]:
            result = draft.lower(y)
            writes = tuple(draft.effect(write, (result.node,)) for write in updates)
            return Output(draft.add(apply("Identity", result).operation, (result,), control=writes))

        return step(make)

    def _moving(self) -> list[AnyTensor]:
        # An optimizer that is given the whole layer must leave the statistics alone.
        return [apply("StopGradient", v) for v in (self.moving_mean, self.moving_variance)]

    def _composed(self, x: AnyTensor, active: Any) -> tuple[AnyTensor, AnyTensor, AnyTensor]:
        """The output, and the mean and the variance that it was made with."""
        axes = (
            apply("Range", 0, apply("Rank", x) - 1, 1) if x.ndim is None else [*range(x.ndim - 1)]
        )
        mean, variance = self._moving()
        mean = _either(active, apply("Mean", x, axes), mean)
        centered = x - mean
        variance = _either(active, apply("Mean", apply("Square", centered), axes), variance)
        return self._standardized(centered, variance), mean, variance

    def _fused(self, x: AnyTensor) -> tuple[AnyTensor, AnyTensor, AnyTensor]:
        """The same for training, by a kernel that is about three times as fast."""
        features, unused = size_of(self.scale, 0), np.zeros(0, np.float32)
        images = x if x.ndim == 4 else apply("Reshape", x, [-1, 1, 1, features])
        affine = cast(self.scale, x.dtype), cast(self.offset, x.dtype)
        y, mean, unbiased, *_ = apply(
            "FusedBatchNormV3", images, *affine, unused, unused, epsilon=self.epsilon
        )
        if x.ndim != 4:
            y = apply("Reshape", y, apply("Shape", x))
        variance = unbiased * (1 - features / cast(apply("Size", x), x.dtype))
        return cast(y, self.scale.dtype), mean, variance

    def _updates(self, moving: Parameter, batch: AnyTensor, active: Any) -> list[Term[Any]]:
        """Writes that read nothing, so that several calls in one run take effect in turn."""
        kept = _either(active, convert(self.momentum, moving.dtype), 1.0)
        added = _either(active, batch * (1 - self.momentum), 0.0)
        return [
            apply("ResourceScatterMul", moving, np.arange(size_of(moving, 0)), kept),
            apply("AssignAddVariableOp", moving, added),
        ]


def _either(training: Any, if_so: AnyTensor, otherwise: Any) -> AnyTensor:
    return if_so if training is True else apply("SelectV2", training, if_so, otherwise)


def batch_norm(
    features: int,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    name: str | None = None,
    *,
    dtype: DTypeLike = dtypes.float32,
) -> Build[BatchNorm]:
    """A layer that normalizes over all axes but the last, which has this many `features`.

    Each training run keeps the share `momentum` of the moving statistics.

    >>> tm.eval_build(nn.batch_norm(32))
    <BatchNorm batch_norm: 32>
    """
    if not (isinstance(momentum, Real) and 0 <= momentum <= 1):
        raise BuildError(f"momentum must be a number from 0 to 1, not {momentum!r:.100}.")
    scale, offset = _scale_and_offset(features, epsilon, dtype)
    mean = Wanted("moving_mean", scale.shape, wide(scale.dtype), ops.zeros, trainable=False)
    variance = mean._replace(name="moving_variance", initializer=ops.ones)
    made = parameters("batch_norm", name, scale, offset, mean, variance)
    return made.map(lambda v: BatchNorm(v[0], v[1], float(epsilon), v[2], v[3], float(momentum)))
