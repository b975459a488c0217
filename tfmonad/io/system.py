"""Paths as users give them, and the operating system's failures as our errors."""

import errno
import os
from typing import Any, TypeAlias

from tfmonad import errors

Path: TypeAlias = str | os.PathLike[str]

_KINDS: dict[int | None, type[errors.TensorFlowError]] = {
    errno.ENOENT: errors.NotFound,
    errno.EEXIST: errors.AlreadyExists,
    errno.ENAMETOOLONG: errors.InvalidArgument,
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), errors.PermissionDenied),
    **dict.fromkeys((errno.EISDIR, errno.ENOTDIR), errors.FailedPrecondition),
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE), errors.ResourceExhausted
    ),
}


def as_path(path: Any, what: str) -> str:
    """`path` as a string. `what` names the function that takes it."""
    text = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    if not text or "\0" in text:
        raise errors.BuildError(f"{what} takes a path, as a str or a Path, not {path!r:.100}.")
    return text


def failure(doing: str, path: str, error: OSError) -> errors.TensorFlowError:
    """The error to raise in place of `error`. `doing` is a verb, such as ``"read"``."""
    kind = _KINDS.get(error.errno, errors.Unknown)
    return kind(f"Cannot {doing} {path!r}: {error.strerror or error}.")
