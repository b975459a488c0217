"""Running the pending initializers: once each, in order, and in as few runs as will do."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from tfmonad.data import compatible
from tfmonad.errors import BuildError, DeadlineExceeded, Error, Unavailable
from tfmonad.execution import cluster
from tfmonad.execution.options import Options
from tfmonad.execution.plan import Plan, scratch, select
from tfmonad.execution.runtime import Runtime
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.outputs import Variable
from tfmonad.graph.state import in_order
from tfmonad.graph.tensor import apply
from tfmonad.native import functions


def initialize(runtime: Runtime, draft: Draft, options: Options) -> None:
    """Run every pending initializer. One that fails raises, and is not tried again."""
    graph = draft.graph

    def run(fetches: Sequence[Node]) -> None:
        with draft.lock:
            job = select(scratch(draft), fetches, (), as_built=len(fetches) > 1)
        Plan(runtime, job, fetches, (), options).run((), options)

    together = True
    while pending := [x.node for x in in_order(graph.initializers, graph.initialized)]:
        batch = _first_batch(pending) if together else pending[:1]
        try:
            run(_not_yet_done(runtime, draft, batch, options) if runtime.remote else batch)
        except Error as error:
            if runtime.remote and isinstance(error, DeadlineExceeded | Unavailable):
                raise  # The server is at fault, not the initializer.
            if len(batch) > 1:
                together = False  # Find the one at fault, so that the others still run.
                continue
            graph.initialized += 1
            raise
        graph.initialized += len(batch)


def is_own_initializer(node: Node) -> bool:
    """Whether `node` is the write that gives a variable its initial value."""
    return node.op == "AssignVariableOp" and node.name.startswith(
        f"{node.args[0].node.name}/initialize"
    )


def _first_batch(pending: list[Node]) -> list[Node]:
    """The leading initializers of variables, if a second try at them would do no harm."""
    count = next(
        (i for i, node in enumerate(pending) if not is_own_initializer(node)), len(pending)
    )
    kinds = {node.operation for node in ancestors(pending[:count])}
    if any(functions.may_block(kind.type, kind.functions) for kind in kinds):
        count = 1
    return pending[: count or 1]


def _not_yet_done(
    runtime: Runtime, draft: Draft, batch: list[Node], options: Options
) -> list[Node]:
    """`batch`, less the shared variables that another session has initialized on the server."""
    shared = {v.handle.key: v for v in draft.graph.variables.values() if v.named}
    asked = {
        node.serial: shared[node.args[0].key]
        for node in batch
        if is_own_initializer(node) and node.args[0].key in shared
    }

    def ask(op: str, variables: list[Variable[Any]]) -> list[Any]:
        with draft.lock:
            side, questions = scratch(draft), []
            for variable in variables:
                with side.within(device=variable.handle.node.device):
                    questions.append(side.lower(apply(op, variable)))
            job = select(side, questions, ())
        return Plan(runtime, job, questions, (), options).run((), options) if questions else []

    flags = ask("VarIsInitializedOp", list(asked.values()))
    done = dict(compress(asked.items(), flags))
    # Reading them also checks their dtypes.
    for variable, sizes in zip(done.values(), ask("Shape", list(done.values())), strict=True):
        if not compatible(tuple(sizes.tolist()), variable.shape):
            raise BuildError(
                f"The variable {variable.node_name!r} is {variable.spec} here, but the server "
                f"already has one of that name with the shape {sizes.tolist()}. Choose another "
                "name, or restart the server.",
                variable.handle.node.origin,
            )
    return [
        cluster.unless_initialized(node) if node.serial in asked else node
        for node in batch
        if node.serial not in done
    ]
