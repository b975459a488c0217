"""One runtime session: extend it, run it, close it. Everything here is by name."""

import atexit
import ctypes
import functools
import os
import sys
import time
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

from tfmonad import dtypes, errors, ffi, proto
from tfmonad.data import Array
from tfmonad.dtypes import DType
from tfmonad.ffi import lib
from tfmonad.native import arrays

Port = tuple[str, DType[Any]]
"""The name and dtype of a tensor to feed or fetch."""


@functools.cache
def run_options(inline: bool = False, trace: bool = False) -> ffi.Buffer:
    """``RunOptions``. With `inline`, the calling thread runs the ops, and none is handed off."""
    options = proto.RunOptions(inter_op_thread_pool=-inline, trace_level=3 * trace)
    return ffi.Buffer.of(options.SerializeToString())


@functools.cache
def _thread_limit() -> tuple[Any, int]:
    """The setter of the calling thread's limit on threads per kernel, and that limit's default.

    The C API has only a limit for the whole process. These are from ``core/util/work_sharder.h``.
    """
    library = ffi.library()
    setter = library._ZN10tensorflow26SetPerThreadMaxParallelismEi
    setter.restype = None
    return setter, library._ZN10tensorflow26GetPerThreadMaxParallelismEv()


class _Process:
    """Whether this process can use the runtime: a fork does not copy its threads."""

    started = False
    forked = False

    @classmethod
    def after_fork(cls) -> None:
        cls.forked = cls.started


os.register_at_fork(after_in_child=_Process.after_fork)


def _fork_error() -> errors.Error:
    return errors.FailedPrecondition(
        "This process was forked from one that had used a session, and TensorFlow's runtime does "
        "not survive a fork. Start it with spawn: multiprocessing.get_context('spawn')."
    )


def _names(names: Sequence[str]) -> Any:
    return (c_char_p * len(names))(*[name.encode() for name in names])


class Request:
    """The names that a kind of run feeds, fetches and targets, ready for C."""

    def __init__(self, feeds: Sequence[Port], fetches: Sequence[Port], targets: Sequence[str]):
        self.feeds, self.fetches, self.targets = feeds, fetches, targets
        self.idle: list[_Call] = []


class _Call:
    """The C memory for one run of a request at a time. Small feed tensors are used again."""

    def __init__(self, request: Request) -> None:
        feeds, fetches, targets = request.feeds, request.fetches, request.targets
        self.delete = lib.TF_DeleteTensor
        self.inputs = (c_void_p * len(feeds))()
        self.outputs: Any = (c_void_p * len(fetches))()
        self.views: list[Array | None] = [None] * len(feeds)
        self.feeds = [(i, dtype) for i, (_, dtype) in enumerate(feeds)]
        self.fetches = [(i, dtype) for i, (_, dtype) in enumerate(fetches)]
        self.status = ffi.Status()
        self.arguments = (
            *(_names([name for name, _ in feeds]), self.inputs, c_int(len(feeds))),
            *(_names([name for name, _ in fetches]), self.outputs, c_int(len(fetches))),
            *(_names(targets), c_int(len(targets))),
        )

    def fill(self, i: int, array: Array, dtype: DType[Any]) -> None:
        """Put a new tensor at input `i`."""
        self.release(i)
        if dtype is dtypes.string or array.nbytes > arrays.SMALL:
            self.inputs[i] = arrays.to_tensor(array, dtype)
        else:
            self.inputs[i], view = arrays.allocate(dtype, array.shape)
            view[...] = array
            self.views[i] = view

    def release(self, i: int) -> None:
        """Delete the tensor at input `i`, if there is one."""
        tensor, self.inputs[i], self.views[i] = self.inputs[i], None, None
        if tensor:
            self.delete(tensor)

    def __del__(self) -> None:
        for tensor in (*self.inputs, *self.outputs):
            if tensor:
                self.delete(tensor)


class Connection:
    """Threads may run at once, and close it meanwhile: the last of them frees the session."""

    def __init__(self, target: str, config: bytes) -> None:
        if _Process.forked:
            raise _fork_error()
        _Process.started = True
        self._session: ffi.DeprecatedSession | None
        self._session = ffi.DeprecatedSession(ffi.SessionOptions(target, config))
        # Every argument is a ctypes object already, so the conversions of `lib.TF_Run` are skipped.
        self._run = ctypes.CFUNCTYPE(None)(ctypes.cast(lib.TF_Run, c_void_p).value)  # type: ignore[arg-type]
        self._run.argtypes = None  # type: ignore[assignment]

    def check(self) -> ffi.DeprecatedSession:
        """The session, or an error that says why it cannot be used."""
        session = self._session
        if _Process.forked:
            raise _fork_error()
        if session is None:
            raise errors.FailedPrecondition("The session is closed. Open another.")
        return session

    def extend(self, graph_def: bytes) -> None:
        """Add the nodes and functions of a serialized GraphDef. A failure adds no node."""
        ffi.checked(lib.TF_ExtendGraph, self.check(), graph_def, len(graph_def))

    def run(
        self,
        request: Request,
        feeds: Sequence[Array],
        options: ffi.Buffer,
        metadata: ffi.Buffer | None = None,
    ) -> list[Any]:
        """The fetched values of one run. `feeds` are clean arrays of the request's dtypes."""
        session = self.check()
        try:
            call = request.idle.pop()
        except IndexError:
            call = _Call(request)
        views, inputs, outputs = call.views, call.inputs, call.outputs
        for i, dtype in call.feeds:
            array, view = feeds[i], views[i]
            # A variable or a queue may have kept the buffer of the last run's feed.
            if view is not None and view.shape == array.shape and lib.TF_TensorMaybeMove(inputs[i]):
                view[...] = array
            else:
                call.fill(i, array, dtype)
        status = call.status._as_parameter_
        self._run(session._as_parameter_, options._as_parameter_, *call.arguments, metadata, status)
        if lib.TF_GetCode(status):
            call.status.check()
        for i, _ in call.feeds:
            if views[i] is None:
                call.release(i)
        results = []
        for i, dtype in call.fetches:
            tensor, outputs[i] = outputs[i], None
            results.append(arrays.take(tensor, dtype))
        # After a failure the call is dropped instead, and deletes whatever it still holds.
        request.idle.append(call)
        return results

    def run_alone(self, *arguments: Any) -> list[Any]:
        """An inline `run` whose kernels do not share their work with other threads."""
        limit, usual = _thread_limit()
        try:
            limit(1)
            return self.run(*arguments)
        finally:
            limit(usual)

    def close(self) -> None:
        """Cancel every run that can be cancelled, and refuse new ones."""
        session, self._session = self._session, None
        if session is not None and not _Process.forked:
            lib.TF_CloseDeprecatedSession(session, ffi.Status())


@atexit.register
def _spare_running_kernels() -> None:
    """A run that could not be cancelled would crash when C++ destroys its globals at exit.

    So if there is one, the process ends, with its proper status, as soon as Python has finished.
    """
    running = {Connection.run.__code__, ffi.checked.__code__}
    for _ in range(20):
        if not any(frame.f_code in running for frame in sys._current_frames().values()):
            return
        time.sleep(0.01)
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)
