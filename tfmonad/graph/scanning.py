"""A loop of a known length that stacks what each iteration gives: `scan` and `run_many`."""

from collections.abc import Callable, Sequence
from typing import Any

from tfmonad.graph.draft import Draft
from tfmonad.graph.flow import Outputs, add_while, empty_list, push, stack_list
from tfmonad.graph.function import Frame, splice
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output
from tfmonad.graph.tensor import AnyTensor
from tfmonad.native.specs import spec

Step = Callable[[Output[Any], Outputs], tuple[Sequence[AnyTensor], Sequence[AnyTensor]]]
"""From the iteration's number and the state, to the next state and the tensors to stack."""


def add_scan(
    draft: Draft,
    initial: Sequence[AnyTensor],
    step: Step,
    length: AnyTensor,
    label: str,
    name: str | None = None,
) -> tuple[Node, Outputs, list[AnyTensor]]:
    """The loop, its last state, and its stacked outputs."""
    # The loop's state has a list per output, so the step is built first, to learn what they are.
    with Frame(draft, f"the body of {label}") as frame:
        number = frame.parameter(spec(length.dtype, ()))
        state = [frame.parameter(spec(x.dtype, x.shape)) for x in initial]
        following, ys = ([draft.lower(x) for x in xs] for xs in step(number, state))
    built = frame.close(following + ys)
    size = len(initial)

    def body(count: Output[Any], current: Outputs) -> list[AnyTensor]:
        given = {x.key: y for x, y in zip(frame.params, (count, *current[:size]), strict=True)}
        results = splice(draft, built.subgraph, given)
        return [*results[:size], *map(push, current[size:], results[size:])]

    lists = [empty_list(y.spec, length) for y in ys]
    with draft.within(control=tuple(draft.nodes_of([draft.scope.control, built.waits_for]))):
        node, last = add_while(draft, [*initial, *lists], None, body, length, label, name)
    return (
        node,
        last[:size],
        [stack_list(x, y.spec, length) for x, y in zip(last[size:], ys, strict=True)],
    )
