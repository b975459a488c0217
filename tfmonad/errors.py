"""Every error that the package raises. Each says which of the user's lines caused it."""

import difflib
from collections.abc import Iterable
from typing import ClassVar

from tfmonad import origins
from tfmonad.origins import Origin


class Error(Exception):
    """The base of all of the package's errors.

    >>> issubclass(tm.BuildError, tm.Error) and issubclass(tm.TensorFlowError, tm.Error)
    True
    """

    def __init__(self, message: str = "", origin: Origin | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.origin = origin or origins.here()

    def __str__(self) -> str:
        if self.origin is None:
            return self.message
        return f"{self.message}\n  at {origins.describe(self.origin)}"

    def __reduce__(self) -> tuple[object, ...]:
        # Code objects cannot be pickled, so the line travels as text.
        return type(self), (str(self),), {"origin": None}


class BuildError(Error, ValueError, TypeError):
    """A mistake that our own checks found, before the runtime ran anything.

    >>> ops.zeros([2]) + ops.zeros([3])
    Traceback (most recent call last):
    tfmonad.errors.BuildError: Add(float32[2], float32[3]): Dimensions must be equal...
    """


class TensorFlowError(Error):
    """A failure that the runtime reported. `code` is its status code; each has a subclass.

    >>> tm.evaluate(ops.constant(1) // 0)
    Traceback (most recent call last):
    tfmonad.errors.InvalidArgument: Integer division by zero...
    """

    code: ClassVar[int] = 2


class Cancelled(TensorFlowError):
    """The run was stopped, usually because its session or queue was closed."""

    code = 1


class Unknown(TensorFlowError):
    """The runtime gave no better code."""

    code = 2


class InvalidArgument(TensorFlowError):
    """An op was given values that it cannot work on."""

    code = 3


class DeadlineExceeded(TensorFlowError):
    """The run took longer than `Options.timeout`."""

    code = 4


class NotFound(TensorFlowError):
    """A file, kernel or resource does not exist."""

    code = 5


class AlreadyExists(TensorFlowError):
    """A file or resource exists already."""

    code = 6


class PermissionDenied(TensorFlowError):
    """The system refused access."""

    code = 7


class ResourceExhausted(TensorFlowError):
    """Memory or disk space ran out."""

    code = 8


class FailedPrecondition(TensorFlowError):
    """Something was used before it was ready, or after it was closed."""

    code = 9


class Aborted(TensorFlowError):
    """A concurrent event, such as the restart of a server, ended the run."""

    code = 10


class OutOfRange(TensorFlowError):
    """The input has ended: for one, a queue is closed and empty."""

    code = 11


class Unimplemented(TensorFlowError):
    """The runtime does not support this use of an op."""

    code = 12


class Internal(TensorFlowError):
    """One of the runtime's own invariants is broken."""

    code = 13


class Unavailable(TensorFlowError):
    """A server cannot be reached."""

    code = 14


class DataLoss(TensorFlowError):
    """A file is cut short or corrupt."""

    code = 15


class Unauthenticated(TensorFlowError):
    """The request lacks valid credentials."""

    code = 16


_BY_CODE = {kind.code: kind for kind in TensorFlowError.__subclasses__()}


def from_status(code: int, message: str) -> TensorFlowError:
    """The error for one of the runtime's status codes."""
    return _BY_CODE.get(code, Unknown)(message)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that lists the names closest to `word`; empty if none is close."""
    names = list(known)
    close = [name for name in names if name.rpartition("/")[2].lower() == word.lower()][:5]
    close += [name for name in difflib.get_close_matches(word, names, 5) if name not in close]
    return f" Did you mean {', '.join(map(repr, close[:5]))}?" if close else ""
