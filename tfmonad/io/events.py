"""Event files: the log of a training run, as TensorBoard reads it."""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tfmonad import proto
from tfmonad.action import Action
from tfmonad.data import as_int
from tfmonad.errors import BuildError, FailedPrecondition
from tfmonad.execution.live import Context
from tfmonad.graph import export
from tfmonad.graph.tensor import Tensor
from tfmonad.io import framing, system
from tfmonad.session import Session, effect

_PLAIN = (float, np.floating)


class EventWriter:
    """One event file. Each event is handed to the system as it is logged, so a crash loses none.

    >>> tm.run_session(tm.event_writer("logs"))
    <closed EventWriter logs/events.out.tfevents...>
    """

    def __init__(self, logdir: str) -> None:
        # TensorBoard reads a folder's files in the order of their names, which begin with the time.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = f"events.out.tfevents.{seconds:010}.{nanoseconds:09}.{os.urandom(4).hex()}"
        self.path = os.path.join(logdir, name)
        self._lock = threading.Lock()
        try:
            os.makedirs(logdir, exist_ok=True)
            self._file = open(self.path, "xb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise system.failure("log to the folder", logdir, error) from None

    def write(self, event: Any) -> None:
        """Append an ``Event`` message, with the present time."""
        event.wall_time = time.time()
        record = b"".join(framing.frame(event.SerializeToString()))
        try:
            with self._lock:
                if (written := self._file.write(record)) < len(record):
                    self._complete(record, written)
        except OSError as error:
            raise system.failure("write", self.path, error) from None
        except ValueError:
            raise FailedPrecondition(
                f"The writer of {self.path!r} is closed, as it is when its session ends. Make "
                "another with tm.event_writer."
            ) from None

    def _complete(self, record: bytes, written: int) -> None:
        """Write the rest, or take the start back: half a record would hide all later ones."""
        start = self._file.tell() - written
        try:
            while written < len(record):
                written += self._file.write(record[written:])
        except BaseException:
            self._file.truncate(self._file.seek(start))
            raise

    def close(self) -> None:
        """Release the file before the session does."""
        self._file.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self._file.closed}EventWriter {self.path}>"


def event_writer(logdir: system.Path) -> Session[EventWriter]:
    """Open a new event file in the folder `logdir`, which is made if need be, for this session.

    >>> import os
    >>> os.path.exists(tm.run_session(tm.event_writer("logs/first")).path)
    True
    """
    folder = system.as_path(logdir, "event_writer")

    def start(context: Context) -> EventWriter:
        writer = EventWriter(folder)
        context.live.cleanup.callback(writer.close)
        # With no version, TensorBoard would drop events whenever a step is lower than the last.
        writer.write(proto.Event(file_version="brain.Event:2"))
        return writer

    return effect(start)


def _refusal(wanted: str, given: Any) -> BuildError:
    hint = ""
    if isinstance(given, Action):
        hint = " Bind it first: x = yield from action."
    elif isinstance(given, Tensor):
        hint = " Fetch its value first, with tm.run."
    return BuildError(f"{wanted}, not {given!r:.100}.{hint}")


def _check_writer(writer: Any, what: str) -> None:
    if not isinstance(writer, EventWriter):
        raise _refusal(f"{what} takes a writer from tm.event_writer first", writer)


def _number(tag: Any, value: Any) -> float:
    if not isinstance(tag, str) or not tag:
        raise _refusal("A tag is a string such as 'loss'", tag)
    if isinstance(value, _PLAIN):
        return float(value)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if not isinstance(value, str | bytes | complex | np.complexfloating | np.ndarray):
        with suppress(TypeError, ValueError, OverflowError):
            return float(value)
    raise _refusal(f"log_summary needs one real number for {tag!r}", value)


def _add(summary: Any, data: Any) -> None:
    """Put what `data` holds into the message `summary`."""
    if isinstance(data, bytes):
        try:
            summary.MergeFromString(data)
        except DecodeError:
            raise _refusal("log_summary needs the bytes of a Summary", data) from None
    elif data.__class__ is dict or isinstance(data, Mapping):
        for tag, value in data.items():
            summary.value.add(simple_value=_number(tag, value), tag=tag)
    elif isinstance(data, list | tuple):
        for part in data:
            _add(summary, part)
    elif getattr(getattr(data, "DESCRIPTOR", None), "name", "") == "Summary":
        summary.MergeFromString(data.SerializeToString())
    else:
        raise _refusal("log_summary takes a fetched summary or {tag: number} last", data)


def log_summary(writer: EventWriter, step: int | np.integer[Any], data: Any) -> Session[None]:
    """Log a fetched summary, a dict ``{tag: number}``, or a list of those, at a training step.

    >>> log = lambda writer: tm.log_summary(writer, 0, {"loss": 0.5})
    >>> tm.run_session(tm.event_writer("logs").bind(log))
    """
    _check_writer(writer, "log_summary")
    number = as_int(step)
    if number is None:
        raise _refusal("log_summary takes an integer step second", step)
    if not -(2**63) <= number < 2**63:
        raise _refusal("A step must fit in 64 bits", step)

    def log(_: Context) -> None:
        event = proto.Event(step=number)
        _add(event.summary, data)
        writer.write(event)

    return effect(log)


def log_graph(writer: EventWriter) -> Session[None]:
    """Log the graph as it has been built so far, for TensorBoard's Graphs tab.

    >>> tm.run_session(tm.initialized_variable(0).then(tm.event_writer("logs")).bind(tm.log_graph))
    """
    _check_writer(writer, "log_graph")

    def log(context: Context) -> None:
        with context.draft.lock:
            state = context.draft.freeze()
        writer.write(proto.Event(graph_def=export.state_graph_def(state).SerializeToString()))

    return effect(log)
