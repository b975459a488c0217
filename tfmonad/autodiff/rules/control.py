"""Gradients through calls, branches and loops: sweep over a copy of the body, then run that."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfmonad.autodiff import tapes
from tfmonad.autodiff.cotangents import dense, gradient_spec, total, zero_gradient
from tfmonad.autodiff.custom import BACKWARD
from tfmonad.autodiff.registry import Site, rule
from tfmonad.autodiff.sweep import backpropagate, dependents
from tfmonad.autodiff.tapes import Replica
from tfmonad.errors import BuildError
from tfmonad.graph import flow
from tfmonad.graph.draft import Draft
from tfmonad.graph.flow import Outputs
from tfmonad.graph.function import Frame, inline
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.outputs import Output, outputs_of
from tfmonad.graph.subgraph import is_tape
from tfmonad.graph.tensor import AnyTensor
from tfmonad.native.functions import CALLS, LOOPS, Function


def _sweep(
    replica: Replica, seeded: Sequence[int], wanted: Sequence[int]
) -> tuple[Outputs, list[Any]]:
    """New parameters for the gradients by some results, and the gradients by some parameters."""
    with replica.frame as frame:
        draft, sources = frame.draft, [frame.params[i] for i in wanted]
        seeds = [frame.parameter(gradient_spec(replica.results[i])) for i in seeded]
        pairs = [(replica.results[i], seed) for i, seed in zip(seeded, seeds, strict=True)]
        found = backpropagate(draft, pairs, sources)
        return seeds, [None if g is None else draft.lower(dense(g)) for g in found]


def _needed(gradients: Sequence[Any], known: set[int]) -> tuple[list[Node], set[int]]:
    """The nodes that compute `gradients` from the `known` tensors, and which of those they use."""
    roots = [g for g in gradients if g is not None]
    used = {g.key for g in roots if g.key in known}

    def parents(node: Node) -> list[Node]:
        used.update(x.key for x in node.args if x.key in known)
        return [x.node for x in node.args if x.key not in known] + list(waits(node))

    def waits(node: Node) -> tuple[Node, ...]:
        # The other control inputs are effects of the forward pass, which must not happen again.
        return node.control[:1] if is_tape(node) else ()

    nodes = ancestors([g.node for g in roots if g.key not in known], parents)
    for node in nodes:
        if node.operation.stateful and node.op != "VariableShape":
            raise BuildError(
                f"Its gradient needs a {node.operation.outputs[0].dtype} that it does not keep."
            )
    return [node.changed(node.operation, node.args, waits(node)) for node in nodes], used


def _replay(draft: Draft, gradients: Sequence[Any], given: Mapping[int, Any]) -> list[Any]:
    """Compute a replica's `gradients` here. `given` has its parameters and its residuals."""
    nodes, used = _needed(gradients, set(given))
    copies = draft.copy(nodes, {key: draft.lower(given[key]) for key in used})
    return [None if g is None else copies.output(g) for g in gradients]


def _through(op: Site, tape: Node, function: Function, gradients: Sequence[Any], skip: int) -> Any:
    """Gives a function that adds the backward pass of one call. `skip` inputs are not its own."""
    replica = tapes.replicate(op.draft, tape, function)
    given: dict[int, Any] = {
        x.key: y for x, y in zip(replica.frame.params, tape.args[skip:], strict=True)
    }
    recorded = tapes.slots(tape, replica)
    given |= {x.key: Output(tape, recorded[x.key]) for x in replica.residuals}
    seeded = [i for i, g in enumerate(gradients) if g is not None]
    seeds, found = _sweep(replica, seeded, [i for i, need in enumerate(op.needs[skip:]) if need])
    given |= {x.key: op.draft.lower(gradients[i]) for i, x in zip(seeded, seeds, strict=True)}
    return found, given


def _spread(op: Site, found: Sequence[Any]) -> list[Any]:
    supply = iter(found)
    return [next(supply) if need else None for need in op.needs]


@rule(*CALLS, takes_none=True)
def _call(op: Site, *gradients: Any) -> Any:
    tape = tapes.taped(op.draft, op.node)
    return _spread(op, _replay(op.draft, *_through(op, tape, tape.attrs["f"], gradients, 0)))


@rule(*tapes.IFS, takes_none=True)
def _if(op: Site, *gradients: Any) -> Any:
    draft, tape = op.draft, tapes.taped(op.draft, op.node)
    passes = [
        _through(op, tape, tape.attrs[key], gradients, 1) for key in ("then_branch", "else_branch")
    ]
    inputs = [x for x, need in zip(op.inputs[1:], op.needs[1:], strict=True) if need]
    reached = [any(found[i] is not None for found, _ in passes) for i in range(len(inputs))]
    branches = {}
    for found, given in passes:
        with Frame(draft, "the gradient of a cond") as frame:
            results = zip(inputs, _replay(draft, found, given), reached, strict=True)
            branches[frame] = [
                draft.lower(zero_gradient(x) if g is None else g) for x, g, r in results if r
            ]
    supply = iter(outputs_of(flow.add_if(draft, op.inputs[0], branches)))
    computed = iter([next(supply) if r else None for r in reached])
    return [None] + [next(computed) if need else None for need in op.needs[1:]]


def _on_the_path(replica: Replica, needs: Sequence[bool], gradients: Sequence[Any]) -> list[int]:
    """The positions of a loop's state that lie between a wanted input and a result."""
    nodes = ancestors([y.node for y in replica.results], control=False)
    reach: dict[int, set[int]] = {}
    pending = [i for i, need in enumerate(needs) if need]
    while pending:
        i = pending.pop()
        if i not in reach:
            active = dependents(nodes, [replica.frame.params[i]])
            reach[i] = {k for k, y in enumerate(replica.results) if y.key in active}
            pending += reach[i]
    useful = {i for i, g in enumerate(gradients) if g is not None and i in reach}
    while more := {i for i in reach if i not in useful and reach[i] & useful}:
        useful |= more
    return sorted(useful)


@rule(*LOOPS, takes_none=True)
def _while(op: Site, *gradients: Any) -> Any:
    if not tapes.is_tapeable(op.node):
        raise BuildError("This loop does not count its iterations, as tm's and tf.while_loop's do.")
    draft, tape = op.draft, tapes.taped(op.draft, op.node)
    replica = tapes.replicate(draft, tape, tape.attrs["body"])
    params, recorded = list(replica.frame.params), tapes.slots(tape, replica)
    path = _on_the_path(replica, op.needs, gradients)
    moving = [i for i in path if i not in replica.constant]
    seeds, found = _sweep(replica, moving, path)
    fixed = {params[i].key: tape.args[i] for i in replica.constant}
    known = {x.key for x in (params[0], *seeds, *replica.residuals)} | set(fixed)
    used = _needed(found, known)[1]
    residuals = [x for x in replica.residuals if x.key in used]
    count: Output[Any] = Output(tape, 0)

    def body(number: Output[Any], state: Outputs) -> list[AnyTensor]:
        sums = dict(zip(path, state, strict=False))
        popped = [
            flow.pop(items, x.spec) for items, x in zip(state[len(path) :], residuals, strict=True)
        ]
        given: dict[int, Any] = {**fixed, params[0].key: count - 1 - number}
        given |= {seed.key: sums[i] for i, seed in zip(moving, seeds, strict=True)}
        given |= {x.key: element for x, (_, element) in zip(residuals, popped, strict=True)}
        following: list[Any] = []
        for i, g in zip(path, _replay(draft, found, given), strict=True):
            if i in replica.constant:
                following.append(sums[i] if g is None else total([sums[i], g]))
            else:
                following.append(zero_gradient(sums[i]) if g is None else g)
        return following + [rest for rest, _ in popped]

    def start(i: int) -> AnyTensor:
        if gradients[i] is not None:
            return gradients[i]
        return zero_gradient(op.inputs[i] if i in replica.constant else Output(op.node, i))

    initial = [*map(start, path), *(Output(tape, recorded[x.key]) for x in residuals)]
    label = "the gradient of a loop"
    _, last = flow.add_while(
        draft, initial, lambda number, _: number < count, body, None, label, room=tape.args[1]
    )
    results = dict(zip(path, last, strict=False))
    return [results.get(i) for i in range(len(op.inputs))]


@rule("IdentityN", takes_none=True)
def _identity_n(op: Site, *gradients: Any) -> Any:
    if "_gradient_op_type" in op.attrs:
        raise BuildError(
            "It had a tf.custom_gradient, which is Python code that a graph does not hold."
        )
    if BACKWARD not in op.attrs:
        return list(gradients)
    backward: Function = op.attrs[BACKWARD]
    count = len(backward.body.params) - len(op.inputs)
    pairs = zip(gradients[:count], op.inputs, strict=False)
    seeds = [op.draft.lower(zero_gradient(y) if g is None else g) for g, y in pairs]
    found = inline(op.draft, backward, [*op.inputs, *seeds])
    # The results' own gradients go on too: to the variables that the function closes over.
    return [*gradients[:count], *found, *[None] * (len(op.inputs) - count - len(found))]
