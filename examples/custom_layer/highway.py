"""A layer of one's own: an action that makes variables, and gives a record that can be called."""

from dataclasses import dataclass
from typing import Any

import tfmonad as tm
from tfmonad import nn, ops

Variable = tm.Tensor[tm.Ref, Any]
Tensor = tm.Tensor[tm.Expr, Any]


@dataclass(frozen=True)
class Highway:
    """A gate mixes a transform of the input with the input itself.

    As a dataclass of variables, it can be fetched, saved, or passed to `tm.gradients`.
    """

    kernel: Variable
    gate_kernel: Variable
    gate_bias: Variable

    def __call__(self, x: Tensor) -> Tensor:
        gate = ops.sigmoid(x @ self.gate_kernel + self.gate_bias)
        return gate * ops.tanh(x @ self.kernel) + (1 - gate) * x


@tm.Build.do
def highway(width: int, dtype: tm.DType[Any] = tm.float32) -> tm.BuildDo[Highway]:
    """A highway layer. Its gate starts mostly shut, so that deep stacks pass their input on."""
    start = yield from nn.glorot_uniform((width, width), dtype)
    return Highway(
        (yield from tm.initialized_variable(start, name="kernel")),
        (yield from tm.zero_initialized_variable([width, width], dtype, name="gate_kernel")),
        (yield from tm.initialized_variable(ops.ones([width], dtype) * -2, name="gate_bias")),
    )
