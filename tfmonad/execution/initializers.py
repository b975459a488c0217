"""Running the pending initializers: once each, in order, and in as few runs as will do."""

from collections.abc import Sequence

from tfmonad.errors import Error
from tfmonad.execution.options import Options
from tfmonad.execution.plan import Plan, scratch, select
from tfmonad.execution.runtime import Runtime
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.state import in_order
from tfmonad.graph.tensor import Variable, apply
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
            if runtime.remote and getattr(error, "code", 0) in (4, 14):
                raise  # The server is at fault, not the initializer.
            if len(batch) > 1:
                together = False  # Find the one at fault, so that the others still run.
                continue
            graph.initialized += 1
            raise
        graph.initialized += len(batch)


def _is_own_initializer(node: Node) -> bool:
    return node.op == "AssignVariableOp" and node.name.startswith(
        f"{node.args[0].node.name}/initialize"
    )


def _first_batch(pending: list[Node]) -> list[Node]:
    """The leading initializers of variables, if a second try at them would do no harm."""
    count = next(
        (i for i, node in enumerate(pending) if not _is_own_initializer(node)), len(pending)
    )
    kinds = {node.operation for node in ancestors(pending[:count])}
    if any(functions.may_block(kind.type, kind.functions) for kind in kinds):
        count = 1
    return pending[: count or 1]


def _not_yet_done(
    runtime: Runtime, draft: Draft, batch: list[Node], options: Options
) -> list[Node]:
    """`batch`, less the shared variables that another session has initialized on the server."""
    variables: list[Variable[object]] = list(draft.graph.variables.values())
    shared = {v.handle.key for v in variables if v.named}
    asked = [node for node in batch if _is_own_initializer(node) and node.args[0].key in shared]
    with draft.lock:
        side = scratch(draft)
        flags = [side.lower(apply("VarIsInitializedOp", node.args[0])) for node in asked]
        job = select(side, flags, ())
    answers = Plan(runtime, job, flags, (), options).run((), options)
    done = {node.serial for node, answer in zip(asked, answers, strict=True) if answer}
    return [node for node in batch if node.serial not in done]
