"""Producers: threads that run nodes in the background, usually to fill a queue.

A producer that fails closes the queues that it fills. That wakes whoever waits on them with an
`OutOfRange`, in whose place the producer's own error is raised.
"""

import itertools
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any

import attrs

from tfmonad import nest, origins
from tfmonad.combinators import rereadable
from tfmonad.errors import BuildError, Cancelled, Error, OutOfRange, TensorFlowError
from tfmonad.execution.feeds import Feed, Feeds, split
from tfmonad.execution.gates import queue_identity
from tfmonad.execution.live import Context, Live
from tfmonad.execution.plan import Fetch, Plan, scratch, select
from tfmonad.graph.node import ControlNode, Node, ancestors
from tfmonad.graph.outputs import Output, uncopied
from tfmonad.graph.tensor import apply
from tfmonad.session import Session, effect

_THREAD_NAME = "tfmonad producer"


class _Background(Context):
    """A producer's view of the session."""

    def initialize(self) -> None:
        """Leave the initializers, and their errors, to the threads that build them."""


def _queues_filled(nodes: Iterable[Node]) -> dict[int, Output[Any]]:
    """The queues that running `nodes` adds to or closes, by the serial of each one's node."""
    found = {}
    for node in ancestors(nodes):
        for position, channel, _ in node.operation.accesses:
            handle = uncopied(node.args[position])
            if channel == "tail":
                found[handle.node.serial] = handle
    return found


@attrs.define
class _Failure:
    """What ended a producer, kept for those who take from its queues."""

    error: BaseException
    traceback: TracebackType | None
    queues: set[int | str]
    origin: origins.Origin | None
    heard: bool = False

    def warn(self) -> None:
        self.heard = True
        if self.origin is not None:
            what = f"{type(self.error).__name__}: {self.error}"
            origins.warn(f"This producer failed, and no run was told so. {what}", self.origin)


class _Crew:
    """The producers of one session."""

    def __init__(self, live: Live) -> None:
        self.running: set[_Producer] = set()
        self.failures: list[_Failure] = []
        self.finished: dict[int | str, origins.Origin | None] = {}
        """For each queue that a producer's `then` has used, the line of that producer."""
        self.lock = threading.Lock()
        live.on_failure.append(self.explain)
        live.cleanup.callback(self.close)

    def known(self, error: BaseException) -> _Failure | None:
        """The failure that `error` stands for, if it has come from another producer."""
        return next((failure for failure in self.failures if failure.error is error), None)

    def explain(self, error: TensorFlowError, plan: Plan) -> None:
        """Raise the error of the producer that closed a queue under this run, if one did."""
        if self.failures and plan.program and isinstance(error, OutOfRange | Cancelled):
            used = {queue_identity(node) for node in plan.program.nodes if not node.args}
            for failure in list(self.failures):
                if failure.queues & used:
                    # A producer only passes it on, to those who take from its own queues.
                    failure.heard |= threading.current_thread().name != _THREAD_NAME
                    cause = failure.error
                    raise cause.with_traceback(failure.traceback) from cause.__cause__

    def close(self) -> None:
        """Let the threads leave the runtime, which has cancelled their runs."""
        start = time.monotonic()
        for producer in list(self.running):
            if producer.thread is not threading.current_thread() and producer.thread.is_alive():
                # Nothing can interrupt a generator, so one that is stuck is left behind.
                producer.thread.join(start + 0.02 - time.monotonic())
                if not producer.reading:
                    producer.thread.join(start + 0.5 - time.monotonic())
        for failure in self.failures:
            if not failure.heard:
                failure.warn()


class _Producer:
    """One thread. All that can be checked before it starts is checked by the constructor."""

    def __init__(self, caller: Context, crew: _Crew, nodes: Any, then: Any, fed: bool) -> None:
        # To wait for room in a queue is no fault, however long it takes.
        self.context = _Background(caller.live, attrs.evolve(caller.options, timeout=None))
        self.origin = self.context.draft.origin = caller.draft.origin
        self.crew, self.fed = crew, fed
        with caller.draft.lock:
            work, last = (
                self._controls(map(caller.resolve, nest.leaves(x))) for x in (nodes, then)
            )
        if not work:
            raise BuildError("async_prod_nodes needs a node to run, such as one from tm.enqueue.")
        self.work = work
        self.handles = _queues_filled(x.node for x in work + last)
        self.queues = {queue_identity(handle.node) for handle in self.handles.values()}
        self.then = self.context.plan(last, (), keep=False) if last else None
        self.plan = None if fed else self.context.plan(work, (), keep=False)
        self.closes = any(x.node.op.startswith("QueueClose") for x in last)
        self.working = True
        self.reading = False
        """Whether the thread is in the user's iterator."""
        self.thread: threading.Thread

    @staticmethod
    def _controls(fetches: Iterable[Fetch]) -> list[ControlNode]:
        return [
            ControlNode(x.node if isinstance(x, Output) else x) for x in fetches if x is not None
        ]

    def start(self, items: Iterator[Feeds]) -> None:
        self.thread = threading.Thread(None, self._live, _THREAD_NAME, (items,), daemon=True)
        self.crew.running.add(self)
        self.thread.start()

    def _live(self, items: Iterator[Feeds]) -> None:
        try:
            self._produce(items)
        except BaseException as error:
            if not self.context.live.closed:
                self._fail(error)
        finally:
            self.reading = True
            try:
                if isinstance(items, Generator):
                    items.close()
            finally:
                self.crew.running.discard(self)

    def _produce(self, items: Iterator[Feeds]) -> None:
        context, plan = self.context, self.plan
        keys: Sequence[Any] = ()
        ids: list[int] = []
        self.reading = True
        for item in items:
            self.reading = False
            try:
                fed, data = split(item)
                # `keys` keeps the tensors alive, so their ids stay theirs.
                if plan is None or list(map(id, fed)) != ids:
                    keys = fed
                    ids, plan = list(map(id, keys)), context.plan(self.work, keys, keep=False)
                context.execute(plan, data)
            except Error as error:
                if self._stops_at(error):
                    return
                raise
            self.reading = True
        self.reading = False
        self._finish()

    def _stops_at(self, error: Error) -> bool:
        """Whether `error`, from one of its runs, is an ordinary end."""
        crew = self.crew
        if crew.known(error):
            return False
        error.origin = self.origin
        if isinstance(error, OutOfRange):
            # Its own input has ended. The last one to fill a queue passes that on.
            if self.then is None:
                self._close(self.queues.difference(*[other.queues for other in self._retire()]))
            self._finish()
        elif isinstance(error, Cancelled) and self.fed and self.queues & crew.finished.keys():
            other = origins.describe(crew.finished[next(iter(self.queues & crew.finished.keys()))])
            raise Error(
                f"This producer had items left when its queue was closed by the one from {other}\n"
                "Chain their feeds into one producer, or close the queue once all have ended.",
                self.origin,
            )
        return isinstance(error, OutOfRange | Cancelled)

    def _retire(self) -> list["_Producer"]:
        """Count this producer as done, and give those that are not."""
        with self.crew.lock:
            self.working = False
            return [other for other in list(self.crew.running) if other.working]

    def _finish(self) -> None:
        others = self._retire()
        # Of those that were given one node to close their queue, the last runs it.
        if self.then and not (self.closes and any(x.then is self.then for x in others)):
            self.crew.finished.update(dict.fromkeys(self.queues, self.origin))
            try:
                self.context.execute(self.then, ())
            except Cancelled:
                pass  # The queue is closed already.
            except Error as error:
                error.origin = self.origin
                raise

    def _fail(self, error: BaseException) -> None:
        failure = self.crew.known(error)
        if failure is None:
            error.add_note(f"Raised in the producer from {origins.describe(self.origin)}")
            if not error.__suppress_context__ and not isinstance(error, Error):
                error.__cause__ = error.__context__  # Raising it again replaces its context.
            failure = _Failure(error, error.__traceback__, set(), self.origin)
            self.crew.failures.append(failure)
        failure.queues.update(self.queues)
        self._close(self.queues)
        if not self.queues and not failure.heard:
            failure.warn()

    def _close(self, queues: set[int | str]) -> None:
        """Close each queue, on a worker: a close waits for other producers' enqueues."""
        for handle in self.handles.values():
            if queue_identity(handle.node) in queues:
                op = "QueueCloseV2" if handle.dtype.kind == "V" else "QueueClose"
                # A queue that cannot be reached cannot be waited on either.
                with suppress(Error):
                    self._run_aside(apply(op, handle))

    def _run_aside(self, term: Any) -> None:
        """Start a node that stays out of the graph's state, and do not wait for it."""
        context = self.context
        with context.draft.lock:
            side = scratch(context.draft)
            fetches = [side.effect(term)]
            job = select(side, fetches, ())
        plan = Plan(context.live.runtime, job, fetches, (), context.options)
        context.live.runtime.workers.start(lambda: plan.run((), context.options))


def async_prod_nodes(
    nodes: Any, feeds: Iterable[Feeds] | None = None, then: Any = None
) -> Session[None]:
    """Run `nodes` on a thread: for ever, or once for each item of `feeds`, and then run `then`.

    It ends when the session closes, or a queue that it fills does. If it fails, a run that finds
    one of those queues empty raises its error.

    >>> @tm.Session.do
    ... def squares():
    ...     q = yield from tm.make_queue([tm.int32], shapes=[[]])
    ...     x = yield from tm.placeholder(tm.int32, [])
    ...     put, close = yield from tm.sequence([tm.enqueue(q, [x * x]), tm.close_queue(q)])
    ...     yield from tm.async_prod_nodes(put, ({x: n} for n in range(4)), then=close)
    ...     return (yield from tm.dequeue_up_to(q, 10).bind(tm.run))
    >>> tm.run_session(squares())
    (array([0, 1, 4, 9], dtype=int32),)
    """
    if isinstance(feeds, Mapping | Feed):
        raise BuildError(
            "async_prod_nodes takes an iterable with the feeds for each run, as in "
            "({x: row} for row in rows). For the same feeds every time, use itertools.repeat."
        )
    read = None if feeds is None else rereadable(feeds, "async_prod_nodes")

    def start(context: Context) -> None:
        live = context.live
        with context.draft.lock:
            if _Crew not in live.services:
                live.services[_Crew] = _Crew(live)
            crew = live.services[_Crew]
        producer = _Producer(context, crew, nodes, then, fed=read is not None)
        context.initialize()
        producer.start(itertools.repeat({}) if read is None else read())

    return effect(start)
