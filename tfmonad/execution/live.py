"""The live state of an open session, and the view of it that one `perform` has."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from tfmonad import nest
from tfmonad.action import Action
from tfmonad.errors import BuildError, DeadlineExceeded, Error, TensorFlowError, Unavailable
from tfmonad.execution import initializers, rewrites
from tfmonad.execution.feeds import Slot, fed_output, row_count, split
from tfmonad.execution.options import Options
from tfmonad.execution.plan import Fetch, Plan, scratch, select
from tfmonad.execution.runtime import Runtime
from tfmonad.graph.draft import Draft
from tfmonad.graph.node import ControlNode
from tfmonad.graph.outputs import Output, Stored
from tfmonad.graph.state import GraphState
from tfmonad.graph.subgraph import extract
from tfmonad.graph.tensor import Tensor
from tfmonad.graph.thawed import Graph
from tfmonad.interpreter import uncollected


class Live:
    """What the threads of one session share."""

    def __init__(self, options: Options) -> None:
        self.graph = Graph(GraphState())
        self.graph.live = True
        self.runtime = Runtime(self.graph, options)
        self.plans: dict[tuple[Any, ...], Plan] = {}
        self.initializing = threading.RLock()
        self.closed = False
        self.services: dict[Any, Any] = {}
        """What upper layers keep for the length of the session, under keys of their own."""
        self.cleanup = ExitStack()
        """Unwound when the session closes, after its runs have been cancelled."""
        self.on_failure: list[Callable[[TensorFlowError, Plan], None]] = []
        """Called when a run fails. One may raise a better error, such as a producer's."""

    def close(self) -> None:
        """Cancel every run, and release everything."""
        self.closed = True
        with self.cleanup:
            self.runtime.close()
        self.plans.clear()
        self.services.clear()
        self.on_failure.clear()


class Context:
    """What a Session effect gets: the session, the draft of its graph, and the options in force."""

    def __init__(self, live: Live, options: Options) -> None:
        self.live = live
        self.draft = Draft(live.graph)
        self.options = options

    def initialize(self) -> None:
        """Empty the node buffer, and run the pending initializers."""
        live, graph = self.live, self.live.graph
        graph.flushed = graph.serial
        if graph.initialized != len(graph.initializers):
            if not live.initializing.acquire(timeout=min(self.options.timeout or -1, 1e6)):
                raise DeadlineExceeded("Another thread's initializers outlasted the timeout.")
            try:
                initializers.initialize(live.runtime, self.draft, self.options)
            finally:
                live.initializing.release()

    def extend(self) -> None:
        """Send the node buffer, and run the pending initializers."""
        try:
            uncollected(self._send_buffer, self.draft)
        except (DeadlineExceeded, Unavailable):
            raise
        except Error:
            pass  # A node that the runtime refuses is an error only for a run that needs it.
        self.live.runtime.connection.check()
        self.initialize()

    def _send_buffer(self, draft: Draft) -> None:
        with draft.lock:
            buffer = draft.freeze().node_buffer
            needed = extract((), buffer, by_name=lambda name: draft.find(name)[0], ordered=False)
        self.live.runtime.send(needed.nodes, self.options)

    def resolve(self, x: Any) -> Fetch:
        """What one leaf of the fetches stands for in the graph. Hold the draft's lock."""
        draft = self.draft
        if isinstance(x, Tensor):
            return draft.lower(x)
        if isinstance(x, ControlNode):
            return draft.own_node(x.node)
        if isinstance(x, str):
            node, index = draft.find(x)
            if index is None and (x.startswith("^") or not node.operation.outputs):
                return node
            output = draft.find_tensor(x)
            return draft.lower(Stored(output)) if output.spec.held else output
        if x is None:
            return None
        hint = "Wrap data in ops.constant."
        if isinstance(x, Action):
            hint = "Bind it first: x = yield from action, and then run x."
        raise BuildError(f"A fetch is a tensor, a control node or a name, not {x!r:.100}. {hint}")

    def plan(
        self,
        leaves: Sequence[Any],
        fed: Sequence[Any],
        jit: bool = False,
        keep: bool = True,
        stacked: int | None = None,
    ) -> Plan:
        """The plan for these fetches and fed tensors. Without `keep`, it fetches nothing.

        With `stacked`, it is that of `rewrites.repeated`.
        """
        draft, live = self.draft, self.live
        key = [jit, keep, stacked, len(leaves)]
        fetches: list[Any] = []
        outputs = []
        with draft.lock:
            for leaf in leaves:
                x: Any = self.resolve(leaf)
                fetches.append(x)
                key.append(x.key if x.__class__ is Output else x and ~x.serial)
            for tensor in fed:
                output = fed_output(draft, tensor)
                outputs.append(output)
                key.append(output.key)
        plan = live.plans.get(tuple(key))
        if plan is None:
            if not keep:
                fetches = [x.node if isinstance(x, Output) else x for x in fetches]
            plan = live.plans.setdefault(tuple(key), self._prepare(fetches, outputs, jit, stacked))
        for output in plan.constants:
            draft.check_distinct(output, "feed")
        self.initialize()
        return plan

    def _prepare(
        self, fetches: list[Fetch], fed: list[Output[Any]], jit: bool, stacked: int | None
    ) -> Plan:
        slots = [Slot(x, i >= len(fed) - (stacked or 0)) for i, x in enumerate(fed)]
        with self.draft.lock:
            side = scratch(self.draft)
            job = select(side, fetches, fed)
            if stacked is not None:
                job = rewrites.repeated(side, job, stacked)
                slots.append(Slot(job.inputs[-1]))  # type: ignore[arg-type]
            if jit:
                job = rewrites.compiled(side, job)
        return Plan(self.live.runtime, job, fetches, slots, self.options, jit)

    def execute(self, plan: Plan, data: Sequence[Any], metadata: Any = None) -> list[Any]:
        """Run a plan, and let the session's services explain a failure."""
        try:
            return plan.run(data, self.options, metadata)
        except TensorFlowError as error:
            for explain in list(self.live.on_failure):
                explain(error, plan)
            raise

    def run(self, fetches: Any, feeds: Any, jit: bool = False, keep: bool = True) -> Any:
        """The values of a nest of fetches."""
        fed, data = split(feeds)
        if isinstance(fetches, (Tensor, ControlNode)):
            return self.execute(self.plan((fetches,), fed, jit, keep), data)[0]
        results = self.execute(self.plan(nest.leaves(fetches), fed, jit, keep), data)
        return nest.pack(fetches, results) if keep else None

    def run_many(self, fetches: Any, feeds: Any, over: Any, times: Any, jit: bool) -> Any:
        """The stacked values of a nest of fetches, run once per row of `over`, or `times` times."""
        (fed, data), (stacked, rows) = split(feeds), split(over)
        plan = self.plan(nest.leaves(fetches), fed + stacked, jit, True, len(stacked))
        data = [slot.clean(item) for slot, item in zip(plan.slots, data + rows, strict=False)]
        count = row_count(plan.slots[len(fed) : -1], data[len(fed) :], times)
        if jit and not count:  # XLA cannot compile taking a row from none.
            return self.run_many(fetches, feeds, over, times, False)
        return nest.pack(fetches, self.execute(plan, [*data, count]))
