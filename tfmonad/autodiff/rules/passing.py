"""Ops that hand a gradient on as it is, convert it, or stop it."""

from typing import Any

from tfmonad.autodiff.registry import Site, no_gradient, rule
from tfmonad.autodiff.rules.lineage import ELEMENTWISE
from tfmonad.autodiff.rules.numbers import real
from tfmonad.errors import BuildError
from tfmonad.graph.tensor import apply

# An op with only integer, boolean or string outputs stops a gradient without being listed.
_STEPS = "Floor", "Ceil", "Round", "Rint", "FloorDiv", "TruncateDiv", "ZerosLike", "OnesLike"
no_gradient("StopGradient", "Shape", "ShapeN", "Size", "Rank", "VariableShape", *_STEPS)
no_gradient("ArgMax", "ArgMin", "Where", "Bucketize", "HistogramFixedWidth")
no_gradient("StatelessRandomPoisson", "RandomPoissonV2", "StatelessRandomBinomial")
ELEMENTWISE.update(_STEPS, ["Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual"])


@rule("Identity", "ReadVariableOp", "EnsureShape", "Snapshot", takes_rows=True)
@rule("RefIdentity", "PlaceholderWithDefault", "DebugGradientIdentity", takes_rows=True)
@rule("DeepCopy", takes_rows=True)
def _identity(_: Site, g: Any) -> Any:
    return [g]


@rule("PreventGradient")
def _prevent_gradient(op: Site, _: Any) -> Any:
    raise BuildError(f"It is there to refuse gradients. Its message is {op.attrs['message']!r}.")


@rule("CheckNumerics", "CheckNumericsV2")
def _check_numerics(op: Site, g: Any) -> Any:
    return [apply(op.node.op, g, message=f"The gradient of {op.node.name}")]


@rule("AddN", "AccumulateNV2", takes_rows=True)
def _add_n(op: Site, g: Any) -> Any:
    return [g] * len(op.inputs)


@rule("Cast")
def _cast(op: Site, g: Any) -> Any:
    dtype = op.inputs[0].dtype
    g = g if dtype.is_complex else real(g)
    return [g if g.dtype is dtype else apply("Cast", g, DstT=dtype)]
