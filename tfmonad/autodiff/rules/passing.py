"""Ops that hand a gradient on as it is."""

from typing import Any

from tfmonad.autodiff.registry import Site, no_gradient, rule

no_gradient("StopGradient", "Shape", "ZerosLike", "OnesLike", "VariableShape")


@rule("Identity", "ReadVariableOp", "EnsureShape", takes_rows=True)
def _identity(_: Site, g: Any) -> Any:
    return [g]


@rule("AddN")
def _add_n(op: Site, g: Any) -> Any:
    return [g] * len(op.inputs)
