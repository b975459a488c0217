"""Waiting for a run's elements before it starts, so that an interrupted wait takes none of them.

The runtime collects a batch element by element, and drops what it has if the run is cancelled.
So does a run that has had its element from one queue, and still waits on another.
"""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from tfmonad import dtypes, errors, proto
from tfmonad.data import Array
from tfmonad.execution.runtime import Runtime
from tfmonad.graph.node import Node
from tfmonad.graph.outputs import Output
from tfmonad.native import functions, registry
from tfmonad.native.connection import Request, run_options

_BATCHES = ("QueueDequeueManyV2", "QueueDequeueUpToV2")
_DEQUEUES = ("QueueDequeueV2", *_BATCHES)
_QUEUES = ("FIFOQueueV2", "RandomShuffleQueueV2", "PaddingFIFOQueueV2")
_LIGHT = ("Const", "Placeholder", "Identity", "EnsureShape", "NoOp", *_QUEUES)


def suits_one_thread(nodes: Sequence[Node]) -> bool:
    """Whether a run that waits on queues is best made with no hand-off to the runtime's threads.

    Whatever follows a wait is then done by the thread that ends it, so it has to be little.
    """
    rest = [node for node in nodes if node.op not in _LIGHT and not node.op.startswith("Queue")]
    waits = any(parent.op.startswith("Queue") for node in nodes for parent in node.parents())
    if waits or len(rest) > 32:
        return not rest
    return not any(functions.may_block(node.op, node.operation.functions) for node in rest)


def queue_identity(handle: Node) -> int | str:
    """What tells a queue from others: several nodes may stand for it by one shared name."""
    return handle.attrs.get("shared_name") or handle.serial


class _Need:
    """How many elements one queue must hold for a run not to wait on it."""

    def __init__(self, handle: Node) -> None:
        self.handle = handle
        self.capacity = handle.attrs["capacity"] if handle.attrs["capacity"] > 0 else math.inf
        self.count = handle.attrs.get("min_after_dequeue", 0)
        self.fed: list[int] = []
        """The places of the feeds that add to `count`."""

    def add(self, dequeue: Node, places: Mapping[int, int]) -> None:
        n = dequeue.args[-1]
        while n.node.op in ("Cast", "EnsureShape") and not n.spec.value:
            n = n.node.args[0]
        if dequeue.op in _BATCHES and n.key in places:
            self.fed.append(places[n.key])
        else:
            known = n.spec.value[0] if n.spec.value else None
            self.count += 1 if known is None else known


class Gate:
    """What stands before the runs of one program. Make it with `gate_for`."""

    def __init__(
        self, runtime: Runtime, needs: list[_Need], names: Mapping[int, str], polls: bool
    ) -> None:
        self._needs, self._run = needs, runtime.connection.run
        # Those who take one element at a time wait their turn, or a batch might never gather.
        key = queue_identity(needs[0].handle) if len(needs) == 1 else self
        self._turn = runtime.turns.setdefault(key, threading.Lock())
        self._probe = None
        if polls:
            graph_def, fetches = proto.GraphDef(), list[Any]()
            for need in needs:
                for op, dtype in ("QueueSizeV2", dtypes.int32), ("QueueIsClosedV2", dtypes.bool_):
                    name = runtime.private_name("gate")
                    graph_def.node.add(name=name, op=op, input=[names[need.handle.serial]])
                    fetches.append((f"{name}:0", dtype))
            runtime.extend_privately(graph_def.SerializeToString() + registry.versions_field())
            self._probe = Request([], fetches, [])

    def _is_open(self, feeds: Sequence[Array]) -> bool:
        if self._probe is None:
            return True
        found, ready = self._run(self._probe, (), run_options(inline=True)), True
        for need, size, closed in zip(self._needs, found[::2], found[1::2], strict=True):
            if size >= need.capacity:
                return True  # Its producer may be unable to go on until this run has taken some.
            wanted = need.count + sum([int(feeds[place].sum()) for place in need.fed])
            ready = ready and (closed or int(size) >= wanted)
        return ready

    def wait(self, feeds: Sequence[Array], timeout: float | None) -> float | None:
        """Return when the run's elements are there, or will never be. Gives the time left."""
        start = time.monotonic()
        while self._turn.locked():
            _pause(start, timeout)
        with self._turn:
            while not self._is_open(feeds):
                _pause(start, timeout)
        # A run whose elements came at the last moment must not be cancelled as it takes them.
        return timeout and max(round(timeout - (time.monotonic() - start), 2), min(timeout, 0.05))


def _pause(start: float, timeout: float | None) -> None:
    waited = time.monotonic() - start
    if timeout is not None and waited >= timeout:
        raise errors.DeadlineExceeded(
            f"The run waited on a queue for longer than its timeout of {timeout} s."
        )
    # A small share of the wait so far, so that the delay which this adds stays as small.
    time.sleep(min(max(waited / 8, 0.0002), 0.005))


def gate_for(
    runtime: Runtime, nodes: Sequence[Node], names: Mapping[int, str], feeds: Sequence[Output[Any]]
) -> Gate | None:
    """The gate for a program that dequeues, unless it could itself bring about what it awaits."""
    dequeues = [node for node in nodes if node.op in _DEQUEUES and node.args[0].node.op in _QUEUES]
    if not dequeues or runtime.remote:
        return None
    for node in nodes:
        fills = any(channel == "tail" for _, channel, _ in node.operation.accesses)
        if fills or node.op.endswith("Switch"):
            return None
    places = {x.key: i for i, x in enumerate(feeds)}
    needs: dict[int | str, _Need] = {}
    for node in dequeues:
        handle = node.args[0].node
        needs.setdefault(queue_identity(handle), _Need(handle)).add(node, places)
    polls = len(dequeues) > 1 or dequeues[0].op in _BATCHES
    return Gate(runtime, list(needs.values()), names, polls)
