"""Lists used as stacks. The gradient by a list is the list of the gradients by its elements."""

from typing import Any

from tfmonad.autodiff.cotangents import gradient_spec, zero_gradient
from tfmonad.autodiff.registry import Site, no_gradient, rule
from tfmonad.graph import flow
from tfmonad.graph.tensor import apply, assume

no_gradient("EmptyTensorList")


@rule("TensorListPushBack")
def _push(op: Site, g: Any) -> Any:
    return list(flow.pop(g, gradient_spec(op.inputs[1])))


@rule("TensorListPopBack", takes_none=True)
def _pop(op: Site, rest: Any, last: Any) -> Any:
    rest, last = (
        zero_gradient(y) if g is None else g for y, g in zip(op.outputs, (rest, last), strict=True)
    )
    return [flow.push(rest, last), None]


@rule("TensorListFromTensor")
def _list_of_rows(op: Site, g: Any) -> Any:
    x = op.inputs[0]
    stacked = apply("TensorListStack", g, apply("Shape", x)[1:], element_dtype=x.dtype)
    return [assume(stacked, x.shape), None]


@rule("TensorListStack")
def _stack(_: Site, g: Any) -> Any:
    return [flow.list_of_rows(g), None]
