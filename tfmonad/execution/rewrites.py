"""`jit` and `run_many`: a run's subgraph as a compiled function, or as the body of a loop."""

from collections.abc import Sequence
from typing import Any

from tfmonad import dtypes, proto
from tfmonad.execution.plan import Job
from tfmonad.graph import flow
from tfmonad.graph.draft import Draft
from tfmonad.graph.function import close, define, splice
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output, outputs_of
from tfmonad.graph.scanning import add_scan
from tfmonad.graph.subgraph import Subgraph, extract
from tfmonad.graph.tensor import AnyTensor, apply
from tfmonad.native.functions import Function, references
from tfmonad.native.registry import PLACEHOLDERS

_LARGE_CONSTANT = 4096


def _stays_outside(node: Node) -> bool:
    """Feeds and resources are a function's arguments. So are large constants, to spare a copy."""
    operation = node.operation
    if node.args or node.control:
        return False
    is_resource = any(x.dtype is dtypes.resource for x in operation.outputs)
    return is_resource or operation.type in PLACEHOLDERS or len(operation.wire) > _LARGE_CONSTANT


def _inner(subgraph: Subgraph) -> Subgraph:
    return subgraph._replace(nodes=[node for node in subgraph.nodes if not _stays_outside(node)])


def _around(job: Job, node: Node, outputs: Sequence[Output[Any]]) -> Job:
    """`job`, done by one node."""
    subgraph = extract(outputs, [node])
    present = {each.serial for each in subgraph.nodes}
    used = [x if x is not None and x.node.serial in present else None for x in job.inputs]
    return job._replace(subgraph=subgraph, inputs=used)


def _for_xla(function: Function, done: dict[str, Function]) -> Function:
    """`function` with its branches and loops left whole, as XLA needs them."""
    if function.name not in done:
        definition = proto.FunctionDef()
        definition.CopyFrom(function.definition)
        called = {}
        for node in definition.node_def:
            if flow.LOWERED in node.attr:
                del node.attr[flow.LOWERED]
            for reference in references(node.attr):
                inner = _for_xla(function.called[reference.name], done)
                reference.name, called[inner.name] = inner.name, inner
        done[function.name] = Function(definition, called, function.body)
    return done[function.name]


def compiled(side: Draft, job: Job) -> Job:
    """`job` as one call of a function that XLA compiles."""
    inner = _inner(job.subgraph)
    if not inner.nodes:
        return job
    captured = close(inner).captured
    function = _for_xla(define("jit", captured, inner), {})
    made = flow.call_operation(function, [x.spec for x in inner.outputs], _XlaMustCompile=True)
    call = side.add(made, tuple(captured), side.fresh_name("jit"))
    return _around(job, call, outputs_of(call))


def repeated(side: Draft, job: Job, stacked: int) -> Job:
    """`job` in a loop, with its outputs stacked.

    Its last `stacked` inputs get one more axis, and each iteration takes a row of them. One more
    input, at the end, is the number of iterations.
    """

    def placeholder(dtype: Any, shape: Any) -> Output[Any]:
        return Output(side.effect(apply("Placeholder", dtype=dtype, shape=shape)))

    inputs = list(job.inputs)
    tables = {}
    for i in range(len(inputs) - stacked, len(inputs)):
        if (x := inputs[i]) is not None:
            inputs[i] = tables[x.key] = placeholder(
                x.dtype, x.shape if x.shape is None else (None, *x.shape)
            )
    times = placeholder(dtypes.int32, ())
    inner = _inner(job.subgraph)
    close(inner)  # It refuses what no function can hold.

    def step(number: Output[Any], _: object) -> tuple[list[AnyTensor], Sequence[AnyTensor]]:
        rows = {
            key: side.lower(apply("GatherV2", table, number, 0)) for key, table in tables.items()
        }
        return [], splice(side, inner, rows)

    loop, _, results = add_scan(side, [], step, times, "run_many")
    if job.rehearsal is not None:
        job.rehearsal.stacked = stacked
    return _around(job._replace(inputs=[*inputs, times]), loop, [side.lower(x) for x in results])
