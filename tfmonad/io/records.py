"""TFRecord files, read and written as streams of `bytes`."""

import io
import os
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from tfmonad.errors import BuildError, DataLoss
from tfmonad.io import compression as compressions
from tfmonad.io import framing, system
from tfmonad.io.framing import FOOTER, HEADER, checksum

_BUFFER = 1 << 16
_TRUSTED = 1 << 20
"""Where the size of a stream is unknown, memory is taken this much at a time, as data arrives."""


class _Damage(Exception):
    """What is wrong with the record that is being read."""


def read_records(path: system.Path, compression: str | None = None) -> Iterator[bytes]:
    """Each record of a file, checked against its checksum. `compression`: "gzip" or "zlib".

    >>> tm.write_records("words.tfrecord", [b"one", b"two"])
    2
    >>> list(tm.read_records("words.tfrecord"))
    [b'one', b'two']
    """
    name, packing = system.as_path(path, "read_records"), compressions.checked(compression)
    try:
        os.stat(name)  # It is opened only when it is read: a list of readers holds no descriptors.
    except OSError as error:
        raise system.failure("read", name, error) from None
    return _read(name, packing)


def _read(path: str, compression: str | None) -> Iterator[bytes]:
    offset, start = 0, b""
    try:
        with io.BufferedReader(io.FileIO(path), _BUFFER) as file:
            start = file.peek()[: HEADER.size]
            read, size = file.read, os.fstat(file.fileno()).st_size
            sized = compression is None and size > 0
            if compression is not None:
                read = io.BufferedReader(compressions.Inflated(file, compression), _BUFFER).read
            while head := read(12):
                if len(head) < 12:
                    raise EOFError
                length = HEADER.unpack(head)[0]
                if head != framing.header(length):
                    raise _Damage("has a length that does not match its checksum")
                end = offset + length + 16
                # The file may have grown since it was opened.
                if sized and end > size and end > (size := os.fstat(file.fileno()).st_size):
                    raise EOFError
                data = read(length) if sized or length <= _TRUSTED else _gather(read, length)
                foot = read(4)
                if len(foot) < 4 or len(data) < length:
                    raise EOFError
                if FOOTER.unpack(foot)[0] != checksum(data):
                    raise _Damage("has data that does not match its checksum")
                yield data
                offset = end
    except OSError as error:
        raise system.failure("read", path, error) from None
    except (_Damage, EOFError, zlib.error) as error:
        raise DataLoss(
            f"Cannot read {path!r}: {_cause(error, offset, start, compression)}"
        ) from None


def _gather(read: Any, length: int) -> bytes:
    data = io.BytesIO()
    while data.tell() < length and data.write(read(min(_TRUSTED, length - data.tell()))):
        pass
    return data.getvalue()


def _cause(error: Exception, offset: int, start: bytes, compression: str | None) -> str:
    """Why a file that begins with `start` could not be read."""
    plain = start == framing.header(int.from_bytes(start[:8], "little"))
    actual = None if plain else compressions.recognized(start)
    if not offset and actual != compression and (plain or actual):
        state = f"compressed with {actual}" if actual else "not compressed"
        return f"it is {state}. Pass compression={actual!r}."
    if isinstance(error, EOFError):
        problem = "is cut short: the file is truncated"
    elif isinstance(error, zlib.error):
        problem = f"is in a corrupt part of the {compression} stream ({error})"
    else:
        problem = f"{error}: the file is corrupt"
    where = f"offset {offset}" + " of the uncompressed data" * bool(compression)
    doubt = "" if offset or plain else ", or is no TFRecord file"
    return f"the record at {where} {problem}{doubt}."


def write_records(
    path: system.Path, records: Iterable[bytes], compression: str | None = None
) -> int:
    """Write a file of `records`, and give their number. `compression`: "gzip" or "zlib".

    The file takes its place only when it is complete, so a failure leaves an older one as it was.

    >>> tm.write_records("numbers.tfrecord.gz", (b"%d" % n for n in range(100)), "gzip")
    100
    """
    name, packing = system.as_path(path, "write_records"), compressions.checked(compression)
    if isinstance(records, str | bytes | bytearray | memoryview) or not (
        hasattr(records, "__iter__") or hasattr(records, "__getitem__")
    ):
        raise BuildError(f"write_records takes a list or a stream of bytes, not {records!r:.60}.")
    deflater = packing and zlib.compressobj(wbits=compressions.WINDOW_BITS[packing])
    count = 0
    with _replacing(name) as file:
        write = (lambda data: file.write(deflater.compress(data))) if deflater else file.write
        for count, record in enumerate(records, 1):
            pieces = framing.frame(record if record.__class__ is bytes else _bytes(record, count))
            # Only around the writes: an OSError from the user's iterator is the user's.
            try:
                for piece in pieces if len(pieces[1]) > _BUFFER else (b"".join(pieces),):
                    write(piece)
            except OSError as error:
                raise system.failure("write", name, error) from None
        if deflater:
            with _writing(name):
                file.write(deflater.flush())
    return count


def _bytes(record: Any, count: int) -> bytes:
    if isinstance(record, bytes | bytearray | memoryview):
        return bytes(memoryview(record))
    cures = (cure for cure in ("SerializeToString", "encode", "tobytes") if hasattr(record, cure))
    hint = next((f" Convert it with .{cure}()." for cure in cures), "")
    raise BuildError(
        f"A record is bytes, but the one at index {count - 1} is {record!r:.60}.{hint}"
    )


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise system.failure("write", path, error) from None


@contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends well."""
    with _writing(path):
        mode = os.stat(path).st_mode if os.path.exists(path) else None
        if mode is not None and not stat.S_ISREG(mode):
            # A pipe or a device is written to, not replaced.
            draft, file = None, open(path, "wb", _BUFFER)  # noqa: SIM115
        else:
            if mode is not None:
                os.close(os.open(path, os.O_WRONLY))  # A rename would ignore that it is read-only.
            target = os.path.realpath(path)
            draft = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.tmp")
            file = open(draft, "xb", _BUFFER)  # noqa: SIM115
    try:
        if draft and mode is not None:
            with suppress(OSError):  # Some file systems have no modes.
                os.chmod(draft, stat.S_IMODE(mode))
        yield file
        with _writing(path):
            file.flush()
            if draft and mode is not None:
                os.fsync(file.fileno())  # Or a power cut could take both the old and the new.
            file.close()
            if draft:
                os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            file.close()
        if draft:
            with suppress(OSError):
                os.remove(draft)
        raise
