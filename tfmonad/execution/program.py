"""A subgraph that has been sent, and the choice of the thread that waits for its runs.

Python handles Ctrl-C only between calls into C. So a run is made in the calling thread only once
it has been seen to be short, and otherwise on a worker.
"""

import threading
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from tfmonad import ffi, proto
from tfmonad.data import Array
from tfmonad.errors import DeadlineExceeded, TensorFlowError
from tfmonad.execution import explain, gates, sizing
from tfmonad.execution.options import Options
from tfmonad.execution.runtime import Runtime
from tfmonad.graph.outputs import Output
from tfmonad.graph.subgraph import Subgraph
from tfmonad.native import functions, registry
from tfmonad.native.connection import Request, run_options

INLINE_SECONDS = 0.004
"""Below this, handing ops to the runtime's threads costs more than running them at once gains."""
DIRECT_SECONDS = 0.1
"""Below this, a run on up to twice the data still ends well within two seconds of a Ctrl-C."""


class _Lane:
    """A way to cancel one run alone, with no element lost from any queue.

    The run also waits on a private queue, which it fills when all else is done. Closing that
    queue fails the run, and the runtime then cancels whatever else it is waiting for.
    """

    def __init__(self, runtime: Runtime, request: Request) -> None:
        self.runtime = runtime
        queue, flag, fill, wait, close = (runtime.private_name("lane") for _ in range(5))
        ends = {name.partition(":")[0] for name, _ in request.fetches} | set(request.targets)
        flags = {"list": {"type": ["DT_BOOL"]}}
        true = {"tensor": {"dtype": "DT_BOOL", "bool_val": [True]}}
        nodes: list[Any] = [
            (queue, "FIFOQueueV2", [], {"component_types": flags}),
            (flag, "Const", [], {"dtype": {"type": "DT_BOOL"}, "value": true}),
            (
                fill,
                "QueueEnqueueV2",
                [queue, flag, *(f"^{e}" for e in ends)],
                {"Tcomponents": flags},
            ),
            (wait, "QueueDequeueV2", [queue], {"component_types": flags}),
            (close, "QueueCloseV2", [queue], {"cancel_pending_enqueues": {"b": True}}),
        ]
        graph_def = proto.GraphDef()
        for name, op, inputs, attrs in nodes:
            attr = {key: proto.AttrValue(**value) for key, value in attrs.items()}
            graph_def.node.add(name=name, op=op, input=inputs, attr=attr)
        runtime.extend_privately(graph_def.SerializeToString() + registry.versions_field())
        self.request = Request(request.feeds, request.fetches, [*request.targets, fill, wait])
        self._close = Request([], [], [close])
        self.spent = False

    def cancel(self) -> None:
        """End the run that is in this lane. The lane cannot be used again."""
        self.spent = True
        self.runtime.connection.run(self._close, [], run_options(inline=True))


class Program:
    """Runs a subgraph: arrays for `feeds` in, the values of its outputs out."""

    def __init__(
        self,
        runtime: Runtime,
        subgraph: Subgraph,
        feeds: Sequence[Output[Any]],
        options: Options,
        compiled: bool = False,
    ) -> None:
        self.runtime = runtime
        self.nodes = subgraph.nodes
        self.names = names = runtime.send(subgraph.nodes, options)
        self.request = Request(
            [(f"{names[x.node.serial]}:{x.index}", x.dtype) for x in feeds],
            [(f"{names[x.node.serial]}:{x.index}", x.dtype) for x in subgraph.outputs],
            [names[node.serial] for node in subgraph.targets],
        )
        kinds = {node.operation for node in self.nodes}
        self._blocks = runtime.remote or any(
            functions.may_block(k.type, k.functions) for k in kinds
        )
        self._cancellable = self._blocks and not compiled
        self._gate = gates.gate_for(runtime, self.nodes, names, feeds) if self._blocks else None
        self._light = self._blocks and not runtime.remote and gates.suits_one_thread(self.nodes)
        self._compiled = compiled
        self._predictable: bool | None = False if self._blocks else None
        self._lanes: list[_Lane] = []
        self._run = runtime.connection.run
        self._inline = run_options(inline=True)
        # The sizes of feeds, in bytes, at which a run is known to be short.
        self._inline_sizes = self._direct_sizes = range(0)
        # Those at which it is short by its shapes alone. No timing decides this, so that equal
        # runs split their sums alike, and round alike.
        self._tiny_sizes = range(0) if self._blocks else sizing.tiny_sizes(self.nodes, feeds)
        self._run_tiny = runtime.connection.run_alone if len(self.nodes) > 8 else self._run
        self._runs = 0

    def run(
        self, feeds: Sequence[Array], timeout: float | None, metadata: ffi.Buffer | None = None
    ) -> list[Any]:
        """One run. With `metadata`, it is traced, and that is filled with its ``RunMetadata``."""
        size = 0
        for array in feeds:
            size += array.nbytes
        try:
            if size in self._tiny_sizes and (self._runs or not self.runtime.is_large):
                self._runs = self._runs or 1
                mode = self._inline if metadata is None else run_options(True, trace=True)
                return self._run_tiny(self.request, feeds, mode, metadata)
            if size in self._inline_sizes and metadata is None and (timeout or 1) > 0.1:
                return self._run(self.request, feeds, self._inline)
            start = perf_counter()
            results = self._run_slowly(feeds, size, timeout, metadata)
        except TensorFlowError as error:
            raise explain.located(error, self.nodes, self.names) from None
        self._runs += 1
        # The first run also prepares the kernels, and many programs never have a second.
        if self._runs > 1 and self._predictable is not False:
            self._learn(size, perf_counter() - start)
        return results

    def _run_slowly(
        self, feeds: Sequence[Array], size: int, timeout: float | None, metadata: ffi.Buffer | None
    ) -> list[Any]:
        self.runtime.connection.check()
        if self._gate is not None:
            timeout = self._gate.wait(feeds, timeout)
        short = size in self._direct_sizes
        inline = self._light or (not self._blocks and not short and self._runs < 3)
        mode = run_options(inline, metadata is not None)
        if timeout is None:
            direct = short or threading.current_thread() is not threading.main_thread()
        else:
            direct = short and timeout > 1
        if direct and not self.runtime.remote:
            return self._run(self.request, feeds, mode, metadata)
        workers = self.runtime.workers
        if not self._cancellable:
            return workers.call(lambda: self._run(self.request, feeds, mode, metadata), timeout)
        try:
            lane = self._lanes.pop()
        except IndexError:
            lane = workers.call(lambda: _Lane(self.runtime, self.request), timeout)
        reusable = False
        try:
            results = workers.call(
                lambda: self._run(lane.request, feeds, mode, metadata), timeout, lane.cancel
            )
            reusable = True
        except TensorFlowError as error:
            reusable = not isinstance(error, DeadlineExceeded)
            raise
        finally:
            if reusable and not lane.spent:
                self._lanes.append(lane)
        return results

    def _learn(self, size: int, seconds: float) -> None:
        if self._predictable is None:
            self._predictable = not sizing.sized_by_data(self.nodes)
        if self._predictable and seconds < DIRECT_SECONDS:
            # XLA compiles anew for each shape, which can take any time.
            self._direct_sizes = range(size, size + 1) if self._compiled else range(2 * size + 64)
            if seconds < INLINE_SECONDS:
                self._inline_sizes = self._direct_sizes
