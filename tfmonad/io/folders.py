"""Changing what is in a folder so that no reader, and no kill, ever finds it half done."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tfmonad import errors
from tfmonad.io import system

_STAGE = ".tfmonad-unfinished-"


def path_text(path: Any, what: str) -> str:
    """`path` as text, if it is a local path. `what` names the function that takes it."""
    text = system.as_path(path, what)
    if "://" in text:
        raise errors.BuildError(f"{what} takes a local path, not the URL {text!r}.")
    return text


@contextmanager
def explained(task: str) -> Iterator[None]:
    """Retell a failure of the system or the runtime as "Cannot `task`", with its cause."""
    try:
        yield
    except errors.TensorFlowError as error:
        cause = error.message.partition("\nThe failing node is")[0]
        raise type(error)(f"Cannot {task}: {cause}") from None
    except OSError as error:
        kind = type(system.failure(task, "", error))
        raise kind(f"Cannot {task}: {error}") from None


@contextmanager
def locked(folder: str, exclusive: bool = False) -> Iterator[bool]:
    """Keep writers, or everybody, out of `folder`. Tells whether its file system could."""
    descriptor = None
    try:
        held = False
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
            held = True
        yield held
    finally:
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
            os.close(descriptor)


@contextmanager
def staging(folder: str) -> Iterator[str]:
    """Make and lock `folder`, and give a temporary one inside it, to move finished files from."""
    os.makedirs(folder, exist_ok=True)
    with locked(folder, exclusive=True) as alone:
        for name in os.listdir(folder) if alone else ():
            if name.startswith(_STAGE):  # Its writer was killed.
                shutil.rmtree(os.path.join(folder, name), ignore_errors=True)
        stage = os.path.join(folder, _STAGE + os.urandom(6).hex())
        os.mkdir(stage)
        try:
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def write_file(path: str, content: bytes, stage: str) -> None:
    """Give `path` all of `content`, or leave it as it is."""
    draft = os.path.join(stage, "file")
    with open(draft, "wb") as stream:
        stream.write(content)
    os.replace(draft, path)


def swap(new: str, old: str) -> None:
    """Put the folder `new` in the place of `old`, which is moved to `new` or beside it."""
    import ctypes

    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    here, flag = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE.
    if exchange is None or exchange(here, os.fsencode(new), here, os.fsencode(old), flag):
        # This system or file system has no way to do it in one step.
        os.rename(old, new + ".old")
        try:
            os.rename(new, old)
        except BaseException:
            os.rename(new + ".old", old)
            raise
