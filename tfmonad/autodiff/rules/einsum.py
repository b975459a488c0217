"""Einsum. The gradient by one operand is the einsum of the output's gradient and the other."""

from typing import Any

from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.rules.broadcasting import sum_to
from tfmonad.autodiff.rules.numbers import conj
from tfmonad.autodiff.rules.sizes import size
from tfmonad.graph.tensor import apply


def _einsum(operands: list[Any], terms: list[str], result: str) -> Any:
    """Here a single dot stands for the ellipsis, so that each label is one character."""
    if terms == [result]:
        return operands[0]
    return apply("Einsum", operands, equation=f"{','.join(terms)}->{result}".replace(".", "..."))


def _by_operand(op: Site, x: Any, own: str, operands: list[Any], terms: list[str]) -> Any:
    # With broadcasting, the batch axes go first, where they can be summed as for any other op.
    broadcast = "." in "".join(terms[1:])
    layout = "." + own.replace(".", "") if broadcast else own
    labels = dict.fromkeys(layout)
    shared = "".join([label for label in labels if label in "".join(terms)])
    gradient = _einsum(operands, terms, shared)
    # A label that only this operand has was summed over; one that it repeats took a diagonal.
    summed = "".join([label for label in labels if label not in shared])
    if summed:
        places = [own.index(label) for label in summed]
        lengths = [size(x, i - len(own) if "." in own[:i] else i) for i in places]
        ones = apply("Fill", tuple(lengths), 1, T=x.dtype)
        gradient = _einsum([gradient, ones], [shared, summed], layout)
    else:
        gradient = _einsum([gradient], [shared], layout)
    if not broadcast:
        return gradient
    core = len(layout) - 1
    if "." not in own or own == layout:
        return sum_to(op, gradient, x, core)
    # Labels of their own, as the repeated ones have had their effect.
    spare = iter("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
    own = "".join([label if label == "." else next(spare) for label in own])
    layout = "." + own.replace(".", "")
    moved = _einsum([x], [own], layout)
    return _einsum([sum_to(op, gradient, moved, core)], [layout], own)


@rule("Einsum")
def _gradient(op: Site, g: Any) -> Any:
    left, result = op.attrs["equation"].replace("...", ".").replace(" ", "").split("->")
    terms = (left if "." in result else left.replace(".", "")).split(",")
    gradients = []
    for i, x in enumerate(op.inputs):
        others = [j for j in range(len(terms)) if j != i]
        operands = [g] + [conj(op.inputs[j]) for j in others]
        labels = [result] + [terms[j] for j in others]
        gradients.append(_by_operand(op, x, terms[i], operands, labels) if op.needs[i] else None)
    return gradients
