"""The backward sweep: visit the nodes between sources and results, last first, applying rules.

Rules only write expressions. Those that lead to no source are never rendered.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tfmonad import dtypes, origins
from tfmonad.autodiff.cotangents import (
    Cotangent,
    Rows,
    dense,
    gradient_spec,
    is_differentiable,
    total,
    zero_gradient,
)
from tfmonad.autodiff.registry import NO_GRADIENT, RULES, Site, load_rules
from tfmonad.data import compatible
from tfmonad.errors import BuildError
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.outputs import Output, output_key
from tfmonad.graph.tensor import Tensor, Term, apply, assume, convert


def dependents(nodes: Sequence[Node], sources: Sequence[Output[Any]]) -> set[int]:
    """The keys of `sources`, and of the outputs of `nodes` that vary smoothly with them."""
    active = {x.key for x in sources}
    for node in nodes:
        for x in node.args:
            if x.key in active:
                if node.operation.type not in NO_GRADIENT:
                    for index, output in enumerate(node.operation.outputs):
                        if output.dtype.is_inexact or is_differentiable(output):
                            active.add(output_key(node, index) if index else node.serial)
                break
    return active


def backpropagate(
    draft: Draft, seeds: Sequence[tuple[Output[Any], Cotangent]], sources: Sequence[Output[Any]]
) -> list[Cotangent | None]:
    """The gradient by each source, or None, given the gradient by each of some results."""
    load_rules()
    nodes = ancestors([y.node for y, _ in seeds], control=False)
    return _sweep(draft, nodes, seeds, sources)


def pull_back(
    draft: Draft,
    function: Callable[..., Sequence[Any]],
    inputs: Sequence[Any],
    gradients: Sequence[Any],
) -> list[Any]:
    """The gradient by each of `inputs`, or None, given that by each result of `function`, or None.

    With this, the rule of a fused op can be a formula that computes the same as the op.
    """
    lowered = [draft.lower(x) for x in inputs]
    start = draft.graph.serial
    # Nodes of their own, because one input may equal another, or depend on it.
    own: list[Output[Any]] = [
        Output(draft.add(apply("Identity", x).operation.with_outputs((x.spec,)), (x,)))
        for x in lowered
    ]
    results = zip(function(*own), gradients, strict=True)
    seeds = [(draft.lower(y), g) for y, g in results if g is not None]
    nodes = ancestors(
        [y.node for y, _ in seeds],
        lambda node: [x.node for x in node.args if x.node.serial >= start],
    )
    return [None if g is None else dense(g) for g in _sweep(draft, nodes, seeds, own)]


def _sweep(
    draft: Draft,
    nodes: Sequence[Node],
    seeds: Sequence[tuple[Output[Any], Cotangent]],
    sources: Sequence[Output[Any]],
) -> list[Cotangent | None]:
    active = dependents(nodes, sources)
    parts: dict[int, list[Cotangent]] = {}
    memo: dict[Any, Any] = {}
    for y, gradient in seeds:
        if y.key in active:
            parts.setdefault(y.key, []).append(gradient)
    for node in reversed(nodes):
        count = len(node.operation.outputs)
        if count == 1:
            if node.serial not in parts:
                continue
            gradients: list[Any] = [total(parts[node.serial])]
        else:
            found = [parts.get(output_key(node, index)) for index in range(count)]
            if not any(found):
                continue
            gradients = [total(some) if some else None for some in found]
        needs = [x.key in active for x in node.args]
        if True in needs and node.operation.type not in NO_GRADIENT:
            results = _apply_rule(Site(node, needs, draft, memo), gradients)
            for x, needed, result in zip(node.args, needs, results, strict=True):
                if needed and result is not None:
                    if result.__class__ is not Term or result.spec is not x.spec:
                        result = _checked(node, x, result)
                    parts.setdefault(x.key, []).append(result)
    return [total(parts[x.key]) if x.key in parts else None for x in sources]


def _apply_rule(site: Site, gradients: list[Any]) -> Sequence[Any]:
    node = site.node
    rule = RULES.get(node.operation.type)
    if rule is None:
        raise BuildError(
            f"There is no gradient rule for {_described(node)}\nIf no gradient should flow there, "
            f'use ops.stop_gradient. Or give it a rule with @tm.register_gradient("{node.op}").'
        )
    for index, gradient in enumerate(gradients):
        if gradient is None:
            output: Output[Any] = Output(node, index)
            if not rule.takes_none and is_differentiable(output.spec):
                gradients[index] = zero_gradient(output)
        elif gradient.__class__ is Rows and not rule.takes_rows:
            gradients[index] = dense(gradient)
    try:
        results = rule.function(site, *gradients)
    except BuildError as error:
        message = f"Cannot differentiate {_described(node)}\n{error.message}"
        raise BuildError(message, error.origin) from None
    if not isinstance(results, (tuple, list)):
        results = (results,)
    if len(results) != len(node.args):
        raise BuildError(
            f"A rule gives one gradient, or None, per input. It gave {len(results)} for the "
            f"{len(node.args)} inputs of {_described(node)}"
        )
    return results


def _checked(node: Node, x: Output[Any], gradient: Any) -> Cotangent:
    """A rule's result for the input `x`, known to have all of the shape that `x` is known to."""
    if isinstance(gradient, Rows) or x.dtype is dtypes.variant:
        return gradient
    wanted = gradient_spec(x)
    if not isinstance(gradient, Tensor):
        try:
            gradient = convert(gradient, wanted.dtype)
        except BuildError:
            raise BuildError(
                f"A rule gives tensors, but gave {gradient!r:.100} for {_described(node)}"
            ) from None
    if gradient.dtype is not wanted.dtype or not compatible(gradient.shape, wanted.shape):
        raise BuildError(
            f"A rule gave a {gradient.spec} gradient for a {wanted} input of {_described(node)}"
        )
    if isinstance(gradient, Term) and wanted.shape not in (None, gradient.shape):
        sizes = zip(wanted.shape, gradient.shape or wanted.shape, strict=True)
        return assume(gradient, [m if m is not None else n for m, n in sizes])
    return gradient


def _described(node: Node) -> str:
    return f"the {node.op} op {node.name!r}, made at {origins.describe(node.origin)}"
