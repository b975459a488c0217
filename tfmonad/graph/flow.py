"""The nodes that call functions: ``If``, ``While`` and calls, over flat lists of tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfmonad import dtypes
from tfmonad.data import covering
from tfmonad.graph.draft import Draft
from tfmonad.graph.function import Closure, Frame, define
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output, outputs_of
from tfmonad.graph.tensor import AnyTensor, apply, assume, convert
from tfmonad.native import operation
from tfmonad.native.functions import Function
from tfmonad.native.operation import Operation
from tfmonad.native.specs import Spec, spec

Outputs = Sequence[Output[Any]]

LOWERED = "_lower_using_switch_merge"
"""Has the runtime inline a branch or a loop. Without it, an error inside reads as cancelled."""
COUNTED = "_num_original_outputs"
"""Marks a loop whose state starts with its count of iterations and their limit, or -1.

It is the mark and the layout that TensorFlow's own loops have.
"""
UNBOUNDED = -1


def _stateful(*functions: Function) -> bool:
    return any(function.definition.signature.is_stateful for function in functions)


def if_operation(
    args: Outputs, branches: Sequence[Function], outputs: Sequence[Spec], **marks: Any
) -> Operation:
    """The operation that calls one of two `branches`. The first of `args` chooses."""
    attrs = {
        "Tcond": args[0].dtype,
        "Tin": [x.dtype for x in args[1:]],
        "Tout": [x.dtype for x in outputs],
        "then_branch": branches[0],
        "else_branch": branches[1],
        "output_shapes": [x.shape for x in outputs],
        LOWERED: True,
    }
    return operation.make(
        "If" if _stateful(*branches) else "StatelessIf", attrs | marks, tuple(outputs)
    )


def while_operation(
    condition: Function, body: Function, state: Sequence[Spec], **marks: Any
) -> Operation:
    """The operation that calls `body` on its state while `condition` holds."""
    attrs = {
        "T": [x.dtype for x in state],
        "cond": condition,
        "body": body,
        "output_shapes": [x.shape for x in state],
        # With more, one iteration's reads could overtake the writes of the one before.
        "parallel_iterations": 1,
        LOWERED: True,
        COUNTED: len(state),
    }
    op = "While" if _stateful(condition, body) else "StatelessWhile"
    return operation.make(op, attrs | marks, tuple(state))


def call_operation(function: Function, outputs: Sequence[Spec], **marks: Any) -> Operation:
    """The operation that calls `function`."""
    types = [dtypes.from_number(x.type) for x in function.definition.signature.input_arg]
    attrs = {"Tin": types, "Tout": [x.dtype for x in outputs], "f": function}
    return operation.make("StatefulPartitionedCall", attrs | marks, tuple(outputs))


def _hoisted_reads(draft: Draft, own: Closure, others: Sequence[Closure]) -> dict[int, Output[Any]]:
    """Outer reads to replace those of float variables that the branches or the loop never write.

    The value is the same, and a gradient then has no need to record it at every iteration.
    """
    written = {
        node.args[i].key
        for closure in (own, *others)
        for node in closure.subgraph.nodes
        for i, _, changes in node.operation.accesses
        if changes
    }
    outer = {x.key for x in own.captured} - written
    return {
        node.serial: draft.lower(apply("ReadVariableOp", node.args[0], **node.attrs))
        for node in own.subgraph.nodes
        if node.op == "ReadVariableOp"
        and node.args[0].key in outer
        and node.operation.outputs[0].dtype.is_inexact
        and not node.control
    }


def _close_hoisting(frame: Frame, results: Outputs, own: Closure, *others: Closure) -> Closure:
    reads = _hoisted_reads(frame.draft, own, others)
    return frame.close(results, reads) if reads else own


def _captured(closures: Sequence[Closure]) -> list[Output[Any]]:
    return list({x.key: x for closure in closures for x in closure.captured}.values())


def _add(
    draft: Draft, made: Operation, args: Outputs, closures: Sequence[Closure], name: str | None
) -> Node:
    waits_for = {node.serial: node for closure in closures for node in closure.waits_for}
    full = (
        draft.fresh_name(made.type.removeprefix("Stateless"))
        if name is None
        else draft.claim_name(name)
    )
    node = draft.add(made, tuple(args), full, None, tuple(waits_for.values()))
    if node.body and any(closure.subgraph.targets for closure in closures):
        draft.scope.tables.effects.append(node)
    return node


def add_if(
    draft: Draft, predicate: Output[Any], branches: Mapping[Frame, Outputs], name: str | None = None
) -> Node:
    """The node that runs the first of two bodies, or the second, and gives its results."""
    (yes, yes_results), (no, no_results) = branches.items()
    first, second = yes.close(yes_results), no.close(no_results)
    closures = [
        _close_hoisting(yes, yes_results, first, second),
        _close_hoisting(no, no_results, second, first),
    ]
    captured = _captured(closures)
    functions = [
        define(r, captured, c.subgraph) for r, c in zip(("then", "else"), closures, strict=True)
    ]
    pairs = zip(yes_results, no_results, strict=True)
    outputs = [spec(a.dtype, covering(a.shape, b.shape)) for a, b in pairs]
    args = [predicate, *captured]
    return _add(draft, if_operation(args, functions, outputs), args, closures, name)


def add_while(
    draft: Draft,
    initial: Sequence[AnyTensor],
    condition: Callable[[Output[Any], Outputs], AnyTensor] | None,
    body: Callable[[Output[Any], Outputs], Sequence[AnyTensor]],
    limit: AnyTensor | None,
    label: str,
    name: str | None = None,
    room: AnyTensor | None = None,
) -> tuple[Node, list[Output[Any]]]:
    """A loop, and its last state. Both functions take the iteration's number and the state.

    It stops when `condition` fails, or after `limit` iterations. A loop with no limit may know
    the `room` that a record of its iterations would need.
    """
    bound = next(x for x in (limit, room, convert(UNBOUNDED)) if x is not None)
    start = [draft.lower(x) for x in (convert(0), bound, *initial)]
    state = [spec(x.dtype, x.shape) for x in start]
    with Frame(draft, f"the condition of {label}") as test:
        count, most, *current = map(test.parameter, state)
        verdict = draft.lower(_verdict(count, None if limit is None else most, condition, current))
    with Frame(draft, f"the body of {label}") as frame:
        count, most, *current = map(frame.parameter, state)
        results = [draft.lower(x) for x in (count + 1, most, *body(count, current))]
    tested = test.close([verdict])
    closures = [tested, _close_hoisting(frame, results, frame.close(results), tested)]
    captured = _captured(closures)
    stepped = closures[1].subgraph
    made = while_operation(
        define("cond", test.params + captured, tested.subgraph),
        define(
            "body", frame.params + captured, stepped._replace(outputs=[*stepped.outputs, *captured])
        ),
        state + [x.spec for x in captured],
    )
    node = _add(draft, made, start + captured, closures, name)
    return node, outputs_of(node)[2 : len(start)]


def _verdict(count: Output[Any], limit: Output[Any] | None, condition: Any, state: Outputs) -> Any:
    if condition is None:
        return count < limit  # type: ignore[operator]
    return condition(count, state) if limit is None else condition(count, state) & (count < limit)


# --- Lists, which collect one tensor per iteration. They are used as stacks. ---


def empty_list(element: Spec, limit: AnyTensor | int) -> AnyTensor:
    """A list for up to `limit` tensors like `element`. Only XLA needs that limit."""
    unknown = element.shape is None or element.dtype is dtypes.variant
    sizes = -1 if unknown else [-1 if size is None else size for size in element.shape or ()]
    # XLA cannot compile a body that pushes onto a list with no room, even if it never runs.
    bound = convert(limit)
    known = bound.spec.value
    room = convert(known[0] or 1) if known else apply("SelectV2", bound == 0, 1, bound)
    return apply("EmptyTensorList", sizes, room, element_dtype=element.dtype)


def push(items: AnyTensor, element: AnyTensor) -> AnyTensor:
    """`items`, with one more at the end."""
    return apply("TensorListPushBack", items, element)


def pop(items: AnyTensor, element: Spec) -> tuple[AnyTensor, AnyTensor]:
    """`items` without its last element, and that element."""
    rest, last = apply("TensorListPopBack", items, -1, element_dtype=element.dtype)
    shaped: Any = assume(last, element.shape)
    rest.operation = shaped.operation  # One node gives both, and it must know the shape.
    return rest, shaped


def list_of_rows(x: AnyTensor) -> AnyTensor:
    """The rows of `x` as a list."""
    return apply("TensorListFromTensor", x, -1)


def stack_of_rows(x: AnyTensor) -> AnyTensor:
    """A list that pops the rows of `x`, first to last."""
    if not (x.shape and x.shape[0]):
        # XLA cannot compile a body that pops from an empty list, so that gets one spare row.
        sizes = apply("Shape", x)
        spare = apply("ConcatV2", [1 - apply("Minimum", sizes[:1], 1), sizes[1:]], 0)
        blank = convert(b"" if x.dtype is dtypes.string else 0, x.dtype)
        x = apply("ConcatV2", [x, apply("Fill", spare, blank)], 0)
    return list_of_rows(apply("ReverseV2", x, [0]))


def stack_list(items: AnyTensor, element: Spec, count: AnyTensor) -> AnyTensor:
    """A list of `count` tensors like `element` as one tensor."""
    if element.shape is None:
        sizes: Any = -1
    else:
        # An empty list has no element to tell an unknown size, so that is taken to be zero.
        unknown = -apply("Minimum", count, 1) if None in element.shape else None
        sizes = [unknown if size is None else size for size in element.shape]
    stacked = apply("TensorListStack", items, sizes, element_dtype=element.dtype)
    rows = count.spec.value[0] if count.spec.value else None
    if not rows:
        stacked = stacked[:count]  # XLA gives the spare row of an empty list too.
    return assume(stacked, None if element.shape is None else (rows, *element.shape))
