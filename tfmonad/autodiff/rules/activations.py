"""Activations, biases, softmax and its losses."""

from collections.abc import Callable
from typing import Any

from tfmonad.autodiff.cotangents import total
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import unbroadcast
from tfmonad.autodiff.rules.lineage import ELEMENTWISE
from tfmonad.autodiff.rules.numbers import summed, where, zeros_like
from tfmonad.graph.tensor import apply

ELEMENTWISE.update(["Relu", "Relu6", "Elu", "Selu", "LeakyRelu", "Softsign"])


@rule("Relu", "Relu6", "Elu", "Selu")
def _from_output(op: Site, g: Any) -> Any:
    return [apply(op.node.op + "Grad", g, op.output)]


@rule("LeakyRelu", "Softsign")
def _from_input(op: Site, g: Any) -> Any:
    return [apply(op.node.op + "Grad", g, op.inputs[0], **op.options("alpha"))]


# How ``OpGrad(dy, x) / dy`` varies with x, where it does.
_CURVATURES: dict[str, Callable[[Any, Any], Any]] = {
    "EluGrad": lambda g, y: where(y < 0, g),
    "SeluGrad": lambda g, y: where(y < 0, g),
    "SoftplusGrad": lambda g, x: apply("SigmoidGrad", apply("Sigmoid", x), g),
    "SoftsignGrad": lambda g, x: g * -2 * apply("Sign", x) / (1 + abs(x)) ** 3,
}


@rule("ReluGrad", "Relu6Grad", "LeakyReluGrad", *_CURVATURES)
def _backward(op: Site, g: Any) -> Any:
    dy, x = op.inputs
    curvature = _CURVATURES.get(op.node.op)
    return apply(op.node.op, g, x, **op.options("alpha")), curvature and curvature(g * dy, x)


@rule("BiasAdd", "BiasAddV1")
def _bias_add(op: Site, g: Any) -> Any:
    return g, apply("BiasAddGrad", g, **op.options("data_format")) if op.needs[1] else None


@rule("BiasAddGrad")
def _bias_add_backward(op: Site, g: Any) -> Any:
    return [apply("BiasAdd", zeros_like(op.inputs[0]), g, **op.options("data_format"))]


def _through_softmax(g: Any, probabilities: Any) -> Any:
    return (g - summed(g * probabilities, -1)) * probabilities


@rule("Softmax")
def _softmax(op: Site, g: Any) -> Any:
    return [_through_softmax(g, op.output)]


@rule("LogSoftmax")
def _log_softmax(op: Site, g: Any) -> Any:
    return [g - summed(g, -1) * apply("Exp", op.output)]


def _by_logits(op: Site, logits: Any, g: Any, g_residual: Any) -> Any:
    """The second output of a cross entropy is ``softmax(logits) - labels``."""
    parts = [] if g is None else [apply("ExpandDims", g, -1) * op.outputs[1]]
    if g_residual is not None:
        parts.append(_through_softmax(g_residual, apply("Softmax", logits)))
    return total(parts)


@rule("SparseSoftmaxCrossEntropyWithLogits", takes_none=True)
def _sparse_cross_entropy(op: Site, g: Any, g_residual: Any) -> Any:
    return _by_logits(op, op.inputs[0], g, g_residual), None


@rule("SoftmaxCrossEntropyWithLogits", takes_none=True)
def _cross_entropy(op: Site, g: Any, g_residual: Any) -> Any:
    logits, labels = op.inputs
    by_logits = by_labels = None
    if op.needs[0]:
        by_logits = unbroadcast(op, _by_logits(op, logits, g, g_residual), logits, op.inputs)
    if op.needs[1]:
        parts = [] if g is None else [apply("ExpandDims", g, -1) * apply("LogSoftmax", logits)]
        parts += [] if g_residual is None else [g_residual]
        by_labels = -unbroadcast(op, total(parts), labels, op.inputs)
    return by_logits, by_labels


@rule("L2Loss")
def _l2_loss(op: Site, g: Any) -> Any:
    return [op.inputs[0] * g]
