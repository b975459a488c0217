"""Tapes: the twin of a loop, a branch or a call that also gives what its gradient needs.

The backward pass computes a body's pure nodes again. What it cannot compute again, or must not,
are the *residuals*: a loop's state, and the outputs of nodes with state or effects.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfmonad import dtypes
from tfmonad.graph import flow
from tfmonad.graph.draft import Draft
from tfmonad.graph.flow import Outputs
from tfmonad.graph.function import Frame, define, inline
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.outputs import Output, outputs_of, uncopied
from tfmonad.graph.subgraph import TAPE
from tfmonad.graph.tensor import AnyTensor, Term
from tfmonad.graph.thawed import Tables
from tfmonad.native.functions import CALLS, LOOPS, Function
from tfmonad.native.operation import Operation
from tfmonad.native.specs import Spec, spec
from tfmonad.ops.creation import zeros

IFS = frozenset({"If", "StatelessIf"})
_TAPED = IFS | LOOPS | CALLS


class Replica(NamedTuple):
    """A copy of a function's body, on parameters of its own."""

    frame: Frame
    results: list[Output[Any]]
    residuals: list[Output[Any]]
    constant: frozenset[int]
    """For a loop, the positions of the state that the body passes on unchanged."""


def _copy(
    draft: Draft, function: Function, specs: Sequence[Spec]
) -> tuple[Frame, list[Output[Any]]]:
    with Frame(draft, "the body of a gradient") as frame:
        return frame, inline(draft, function, [frame.parameter(x) for x in specs])


def replicate(draft: Draft, node: Node, function: Function) -> Replica:
    """A copy of one of the functions of `node`, in which each stateful call has its tape."""
    is_loop = node.op in LOOPS
    args = node.args[node.op in IFS :]
    specs = [x.spec for x in args]
    constant: frozenset[int] = frozenset()
    if is_loop:
        # A loop's own outputs tell the shapes that hold at every iteration.
        pairs = zip(specs, node.operation.outputs, strict=True)
        specs = [spec(x.dtype, y.shape, held=x.held) for x, y in pairs]
    frame, results = _copy(draft, function, specs)
    if is_loop:
        same = [uncopied(y).key == x.key for x, y in zip(frame.params, results, strict=True)]
        constant = frozenset(i for i, unchanged in enumerate(same) if unchanged)
        exact = [args[i].spec if i in constant else x for i, x in enumerate(specs)]
        if function.body is None and exact != specs:
            frame, results = _copy(draft, function, exact)
    # The first of a loop's state is its counter, which the backward pass can count for itself.
    state = [x for i, x in enumerate(frame.params) if is_loop and i and i not in constant]
    with frame:
        return Replica(frame, results, _residuals(draft, frame, state, results), constant)


def _residuals(draft: Draft, frame: Frame, state: Outputs, results: Outputs) -> list[Output[Any]]:
    # To keep a list at every iteration would take quadratic time. What is read from it is kept.
    lists = {x.key for x in state if x.dtype is dtypes.variant}
    found = [x for x in state if x.key not in lists]
    params = {x.key for x in frame.params}
    for node in ancestors([y.node for y in results], control=False):
        if any(x.key in lists for x in node.args):
            for x in outputs_of(node):
                is_element = node.op == "TensorListPopBack" and x.index == 1
                if x.dtype is dtypes.variant and not is_element:
                    lists.add(x.key)
                else:
                    found.append(x)
        elif node.operation.stateful and node.serial not in params:
            found += outputs_of(node)
            if node.op in _TAPED and is_tapeable(node):
                found += outputs_of(taped(draft, node))[len(node.operation.outputs) :]
    return [x for x in found if x.dtype is not dtypes.resource and not _passes_through(x)]


def _passes_through(x: Output[Any]) -> bool:
    """Whether `x` is one of our loops' captured tensors, which nothing takes from the loop."""
    body = x.node.attrs["body"].body if x.node.op in LOOPS else None
    return body is not None and body.params[x.index].key == body.subgraph.outputs[x.index].key


def is_tapeable(node: Node) -> bool:
    """Whether `node` is not a loop of unknown layout."""
    return node.op not in LOOPS or flow.COUNTED in node.attrs


def slots(node: Node, replica: Replica) -> dict[int, int]:
    """For the key of each tensor that `node` records, the position of the output that has it."""
    if node.op not in LOOPS:
        return {y.key: i for i, y in enumerate(replica.results)}
    found = {}
    for i, y in enumerate(map(uncopied, replica.results)):
        pushed = (
            y.node.op == "TensorListPushBack" and y.node.args[0].key == replica.frame.params[i].key
        )
        if pushed and node.args[i].node.op == "EmptyTensorList":
            found[y.node.args[1].key] = i
    return found


def _missing(node: Node, replica: Replica) -> list[Output[Any]]:
    recorded = slots(node, replica)
    return [x for x in replica.residuals if x.key not in recorded]


def taped(draft: Draft, node: Node) -> Node:
    """The node that gives the outputs of `node`, and then its residuals. It may be `node`."""
    owner: Any = draft.scope.tables
    while owner.parent is not None and owner.nodes.get(node.name) is not node:
        owner = owner.parent
    tables: Tables = owner
    if ("tape", node.serial) not in tables.shared:
        with draft.within(tables=tables, control=(), device=node.device):
            record = (
                _record_loop if node.op in LOOPS else _record_if if node.op in IFS else _record_call
            )
            twin = record(draft, node)
            tape = (
                node
                if twin is None
                else draft.add(*twin, draft.fresh_name("tape"), node.origin, (node,))
            )
        tables.shared["tape", node.serial] = tape
    return tables.shared["tape", node.serial]


Twin = tuple[Operation, tuple[Output[Any], ...]] | None


def _extended(role: str, replica: Replica, more: Sequence[AnyTensor]) -> Function:
    frame = replica.frame
    with frame:
        results = replica.results + [frame.draft.lower(x) for x in more]
    return define(role, frame.params, frame.close(results).subgraph)


def _record_loop(draft: Draft, node: Node) -> Twin:
    replica = replicate(draft, node, node.attrs["body"])
    missing = _missing(node, replica)
    if not missing:
        return None
    lists = [draft.lower(flow.empty_list(x.spec, node.args[1])) for x in missing]
    with replica.frame as frame:
        pushed = [
            flow.push(frame.parameter(a.spec), x) for a, x in zip(lists, missing, strict=True)
        ]
    test, verdict = _copy(
        draft, node.attrs["cond"], [x.spec for x in frame.params[: len(node.args)]]
    )
    with test:
        for items in lists:
            test.parameter(items.spec)
    condition = define("cond", test.params, test.close(verdict).subgraph)
    state = [*node.operation.outputs, *(x.spec for x in lists)]
    made = flow.while_operation(
        condition, _extended("body", replica, pushed), state, **{TAPE: True}
    )
    return made, (*node.args, *lists)


def _blank(x: Output[Any]) -> AnyTensor:
    """What the branch that is not taken gives for one of the other's residuals."""
    if x.dtype is not dtypes.variant:
        return zeros([size or 0 for size in x.shape or ()], x.dtype)
    # XLA wants both branches to give lists of one size, so imitate the list that a loop began with.
    start = x.node.args[x.index].node if x.node.op in LOOPS else x.node
    if start.op == "TensorListFromTensor":
        return flow.list_of_rows(_blank(start.args[0]))
    if start.op == "EmptyTensorList" and all(y.node.op == "Const" for y in start.args):
        return Term(
            start.operation, tuple(Term(y.node.operation, (), None) for y in start.args), None
        )
    return flow.empty_list(spec(dtypes.float32, ()), 1)


def _record_if(draft: Draft, node: Node) -> Twin:
    yes, no = (replicate(draft, node, node.attrs[key]) for key in ("then_branch", "else_branch"))
    mine, theirs = _missing(node, yes), _missing(node, no)
    if not mine and not theirs:
        return None
    branches = [
        _extended("then", yes, [*mine, *map(_blank, theirs)]),
        _extended("else", no, [*map(_blank, mine), *theirs]),
    ]
    outputs = [*node.operation.outputs, *(spec(x.dtype, x.shape) for x in mine + theirs)]
    return flow.if_operation(node.args, branches, outputs, **{TAPE: True}), node.args


def _record_call(draft: Draft, node: Node) -> Twin:
    replica = replicate(draft, node, node.attrs["f"])
    missing = _missing(node, replica)
    if not missing:
        return None
    outputs = [*node.operation.outputs, *(x.spec for x in missing)]
    return flow.call_operation(
        _extended("call", replica, missing), outputs, **{TAPE: True}
    ), node.args
