"""A plan: all that is worked out once for a set of fetches and feeds."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from tfmonad import ffi, origins
from tfmonad.errors import BuildError
from tfmonad.execution.feeds import Slot, check_free
from tfmonad.execution.options import Options
from tfmonad.execution.program import Program
from tfmonad.execution.rehearsal import Rehearsal
from tfmonad.execution.runtime import Runtime
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import Node, ancestors
from tfmonad.graph.outputs import Output
from tfmonad.graph.subgraph import Subgraph, extract
from tfmonad.graph.tensor import apply
from tfmonad.graph.thawed import Tables
from tfmonad.native.registry import PLACEHOLDERS

Fetch = Output[Any] | Node | None
"""A tensor to fetch, a node to run, or nothing."""


class Job(NamedTuple):
    """A subgraph to run, and the placeholder in it for each feed; None for one that it ignores."""

    subgraph: Subgraph
    inputs: Sequence[Output[Any] | None]
    rehearsal: Rehearsal | None


def scratch(draft: Draft) -> Draft:
    """A draft for nodes that belong to one plan, and never enter the graph's state."""
    side = Draft(draft.graph)
    side.origin = draft.origin
    side.enter(side.scope._replace(tables=Tables(draft.graph)))
    return side


def select(side: Draft, fetches: Sequence[Fetch], fed: Sequence[Output[Any]], **how: Any) -> Job:
    """What a run has to compute, cut off at the tensors that are fed."""
    outputs = list({x.key: x for x in fetches if isinstance(x, Output)}.values())
    targets = list({x.serial: x for x in fetches if isinstance(x, Node)}.values())
    for x in outputs:
        if x.dtype.kind == "V":
            raise BuildError(f"Cannot fetch {x!r}: a {x.dtype} lives only in the runtime.")
    if len({x.key for x in fed}) < len(fed):
        twice = next(x for i, x in enumerate(fed) if x.key in [y.key for y in fed[:i]])
        raise BuildError(f"{twice.name!r} is fed twice.")
    cuts: dict[int, Output[Any]] = {}
    inputs = [_stand_in(side, x, [*(y.node for y in outputs), *targets], cuts) for x in fed]
    keys = {x.key for x in inputs}
    # The runtime refuses to fetch what is fed, or to run it.
    outputs = [cuts.get(x.key, x) for x in outputs]
    outputs = [side.lower(apply("Identity", x)) if x.key in keys else x for x in outputs]
    targets = [node for node in targets if node.serial not in keys]
    subgraph = extract(outputs, targets, cuts=cuts, by_name=lambda name: side.find(name)[0], **how)
    present = {node.serial for node in subgraph.nodes}
    missing = [
        n for n in subgraph.nodes if n.operation.type in PLACEHOLDERS and n.serial not in keys
    ]
    if missing:
        lines = [
            f"  {n.name!r} ({n.operation.outputs[0]}), made at {origins.describe(n.origin)}"
            for n in missing[:10]
        ]
        raise BuildError(
            "This run needs a feed for the placeholder\n" + "\n".join(lines) + "\n"
            "Pass it after the fetches: tm.run(fetches, {placeholder: data})."
        )
    used = [x if x.node.serial in present else None for x in inputs]
    return Job(subgraph, used, Rehearsal.of(subgraph.nodes, inputs))


def _stand_in(side: Draft, x: Output[Any], roots: list[Node], cuts: dict[int, Any]) -> Output[Any]:
    """The placeholder that takes the feed for `x`. Notes in `cuts` what it replaces."""
    if x.node.op in PLACEHOLDERS:
        return x
    dtype, shape = x.spec.held or (x.dtype, x.shape)
    stand_in: Output[Any] = Output(side.effect(apply("Placeholder", dtype=dtype, shape=shape)))
    if x.spec.held:
        for node in ancestors(roots):
            if any(arg.key == x.key for arg in node.args):
                if node.op != "ReadVariableOp":
                    raise BuildError(
                        f"Cannot feed the variable {x.node.name!r} to a run that uses it in "
                        f"{node.name!r} ({node.op}). Set it with tm.assign instead."
                    )
                cuts[node.serial] = stand_in
    else:
        if x.spec.value is not None:
            check_free(x, ancestors(roots))
        cuts[x.key] = stand_in
    return stand_in


class Plan:
    """Checks the data for its feeds, runs, and gives one result per fetch."""

    def __init__(
        self,
        runtime: Runtime,
        job: Job,
        fetches: Sequence[Fetch],
        slots: Sequence[Slot],
        options: Options,
        compiled: bool = False,
    ) -> None:
        self.slots = slots
        self.constants = [s.output for s in slots if s.output.node.op in ("Const", "Fill")]
        """The constants that it feeds, which a later node could make ambiguous."""
        self._used = [x is not None for x in job.inputs]
        self._all_used = all(self._used)
        self._rehearsal = job.rehearsal
        places: dict[int, int] = {}
        self._places = [
            places.setdefault(x.key, len(places)) if isinstance(x, Output) else None
            for x in fetches
        ]
        self._in_place = self._places == list(range(len(fetches)))
        self._repeats = len(places) < len(fetches) - self._places.count(None)
        self.program = None
        if job.subgraph.nodes:
            inputs = [x for x in job.inputs if x is not None]
            self.program = Program(runtime, job.subgraph, inputs, options, compiled)
        parts = {
            "fetch": [x.name for x in fetches if isinstance(x, Output)],
            "target": [x.name for x in fetches if isinstance(x, Node)],
            "feed": [slot.output.name for slot in slots],
        }
        self._summary = "; ".join(f"{k} {', '.join(names)}" for k, names in parts.items() if names)

    def run(
        self, data: Sequence[Any], options: Options, metadata: ffi.Buffer | None = None
    ) -> list[Any]:
        """The result for each fetch, given the data for each feed."""
        arrays = list(map(Slot.clean, self.slots, data))
        if self._rehearsal is not None:
            self._rehearsal.check(arrays)
        if not self._all_used:
            arrays = list(compress(arrays, self._used))
        if options.tracer is not None:
            options.tracer(f"run: {self._summary}")
        values = self.program.run(arrays, options.timeout, metadata) if self.program else []
        if self._in_place:
            return values
        results: list[Any] = [None if place is None else values[place] for place in self._places]
        if self._repeats:
            # Each fetched array is the caller's own, even if its tensor was fetched twice.
            return [x.copy() if hasattr(x, "copy") else x for x in results]
        return results
