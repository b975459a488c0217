"""Threads that wait in the runtime, so that the caller can wait in Python, where Ctrl-C works."""

import math
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

from tfmonad import errors

A = TypeVar("A")

_POLL = 0.1
"""A signal that lands on another thread wakes nobody, so a wait is made of short ones."""


class Job:
    """A call on a worker thread."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.function = function
        self.result: Any = None
        self.error: BaseException | None = None
        self.done = False
        self.running = threading.Lock()
        self.running.acquire()

    def wait(self, seconds: float) -> bool:
        """Whether the call ends within `seconds`."""
        deadline = time.monotonic() + seconds
        while not self.done and (left := deadline - time.monotonic()) > 0:
            self.running.acquire(timeout=min(left, _POLL))
        return self.done

    def outcome(self) -> Any:
        """What the call returned, or raise what it raised."""
        if self.error is None:
            return self.result
        try:
            raise self.error
        finally:
            self.error = None


class Workers:
    """As many threads as there are calls at once. They are daemons: none can delay an exit."""

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Job | None]] = []
        self._closed = False

    def start(self, function: Callable[[], Any]) -> Job:
        """Begin a call."""
        job = Job(function)
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=(inbox,), name="tfmonad", daemon=True).start()
        inbox.put(job)
        return job

    def _serve(self, inbox: "SimpleQueue[Job | None]") -> None:
        while (job := inbox.get()) is not None:
            try:
                job.result = job.function()
            except BaseException as error:
                job.error = error.with_traceback(None)
                if isinstance(error, errors.Error):
                    error.origin = None  # The line is the waiting thread's to give.
            del job.function
            self._idle.append(inbox)
            job.done = True
            job.running.release()
            del job
            if self._closed:
                self.close()

    def call(
        self,
        function: Callable[[], A],
        timeout: float | None,
        cancel: Callable[[], object] | None = None,
    ) -> A:
        """The result of a call that Ctrl-C and `timeout` can leave. `cancel` tries to end it."""
        job = self.start(function)
        try:
            in_time = self._wait(job, timeout)
        except BaseException:
            self._stop(job, cancel, 1.0 if cancel else 0.5)
            raise
        # A run that ends well while it is being cancelled has taken its elements: give them.
        if not in_time and (not self._stop(job, cancel, 0.25 if cancel else 0) or job.error):
            raise errors.DeadlineExceeded(f"The run took longer than its timeout of {timeout} s.")
        return job.outcome()

    def _wait(self, job: Job, timeout: float | None) -> bool:
        return job.wait(math.inf if timeout is None else timeout)

    def _stop(self, job: Job, cancel: Callable[[], object] | None, patience: float) -> bool:
        if cancel is not None:
            self.start(cancel)
        return job.wait(patience)

    def close(self) -> None:
        """End the idle threads now, and each busy one when its call returns."""
        self._closed = True
        while True:
            try:
                self._idle.pop().put(None)
            except IndexError:
                return
