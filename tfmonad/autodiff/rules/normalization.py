"""Batch normalization. The kernels give the usual gradients, and formulas give all the others."""

from typing import Any

from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.numbers import square, summed
from tfmonad.autodiff.rules.sizes import cast, reshape
from tfmonad.autodiff.sweep import pull_back
from tfmonad.graph.tensor import apply

_VERSIONS = "", "V2", "V3"


class _Batch:
    """An input in the dtype of the statistics, standardized as its op says."""

    def __init__(self, op: Site, x: Any, mean: Any, variance: Any) -> None:
        layout = op.attrs["data_format"]
        self.axes = tuple([i for i, letter in enumerate(layout) if letter != "C"])
        self.shape = tuple([-1 if letter == "C" else 1 for letter in layout])
        x = cast(x, mean.dtype)
        if op.attrs["is_training"]:
            self.mean = self.average(x)
            self.variance = self.average(square(x - self.mean))
        else:
            self.mean, self.variance = self.aligned(mean), self.aligned(variance)
        self.precision = apply("Rsqrt", self.variance + op.attrs["epsilon"])
        self.standard = (x - self.mean) * self.precision

    def aligned(self, per_channel: Any) -> Any:
        return reshape(per_channel, self.shape)

    def average(self, x: Any) -> Any:
        return apply("Mean", x, self.axes, keep_dims=True)


@rule(*["FusedBatchNorm" + version for version in _VERSIONS], takes_none=True)
def _batch_norm(op: Site, g: Any, g_mean: Any, g_variance: Any, *_: Any) -> Any:
    training = op.attrs["is_training"]
    if g is not None and g_mean is g_variance is None and (training or not any(op.needs[3:])):
        x, scale, _offset, *given = op.inputs
        saved = op.outputs[3:] if training else [*given, *op.outputs[5:]]
        name = op.node.op.replace("Norm", "NormGrad")
        options = op.options("epsilon", "data_format", "is_training")
        return [*apply(name, g, x, scale, *saved, **options)[:3], None, None]

    def forward(x: Any, scale: Any, offset: Any, mean: Any, variance: Any) -> Any:
        batch = _Batch(op, x, mean, variance)
        y = cast(batch.standard * batch.aligned(scale) + batch.aligned(offset), x.dtype)
        if not training:
            return y, mean, variance
        count = cast(apply("Size", x) // apply("Size", scale), scale.dtype)
        unbiased = batch.variance * (count / apply("Maximum", count - 1, 1))
        new = [reshape(statistic, (-1,)) for statistic in (batch.mean, unbiased)]
        rate = op.attrs["exponential_avg_factor"]
        if rate != 1:
            new = [a * rate + b * (1 - rate) for a, b in zip(new, (mean, variance), strict=True)]
        return y, *new

    return pull_back(op.draft, forward, op.inputs, [g, g_mean, g_variance])


@rule(*["FusedBatchNormGrad" + version for version in _VERSIONS], takes_none=True)
def _batch_norm_backward(op: Site, *gs: Any) -> Any:
    # In training, the saved statistics are opaque, so the formula derives them from x again.
    def backward(dy: Any, x: Any, scale: Any, mean: Any, variance: Any) -> Any:
        batch, dy = _Batch(op, x, mean, variance), cast(dy, scale.dtype)
        along, dx = dy * batch.standard, dy
        if op.attrs["is_training"]:
            dx = dy - batch.average(dy) - batch.standard * batch.average(along)
        dx = cast(dx * (batch.aligned(scale) * batch.precision), x.dtype)
        return dx, summed(along, batch.axes, keep=False), summed(dy, batch.axes, keep=False)

    return pull_back(op.draft, backward, op.inputs[:5], gs[:3]) + [None] * len(op.inputs[5:])
