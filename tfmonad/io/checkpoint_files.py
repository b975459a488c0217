"""A checkpoint on disk: what it holds, and how a new one takes its place.

A checkpoint is ``prefix.index`` and the files ``prefix.data-00000-of-00002`` and so on that the
index refers to. One from before TensorFlow 0.12, called V1, is a single file.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from google.protobuf.message import DecodeError

from tfmonad import errors, proto
from tfmonad.io import folders
from tfmonad.io.sorted_table import Damaged, read_table, table_bytes

_SUFFIX = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")


class Entry(NamedTuple):
    """The number of a stored tensor's dtype, and its shape."""

    dtype: int
    shape: tuple[int, ...]


class Contents(NamedTuple):
    """A checkpoint's tensors by key, and what follows the prefix in the name of each file."""

    prefix: str
    entries: dict[str, Entry]
    suffixes: list[str]


def _data_suffix(shard: int, count: int) -> str:
    return f".data-{shard:05}-of-{count:05}"


def prefixes_in(folder: str) -> list[str]:
    """The checkpoints in a folder, oldest first."""
    found = []
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder or ".") as listing:
        for file in listing:
            prefix = file.path.removesuffix(".index")
            if prefix != file.path and file.is_file() and _shard_count(prefix):
                found.append((file.stat().st_mtime_ns, os.path.basename(prefix)))
    return [os.path.join(folder, name) for _, name in sorted(found)]


def exists(prefix: str) -> bool:
    """Whether there is a checkpoint, sound or not, at `prefix`."""
    return os.path.isfile(prefix + ".index") or os.path.isfile(prefix)


def read_contents(prefix: str) -> Contents:
    """What the checkpoint at `prefix` holds, once its files are seen to be there and whole."""
    stem = _SUFFIX.sub("", prefix)
    if not os.path.isfile(prefix + ".index") and os.path.isfile(stem + ".index"):
        prefix = stem  # The user has named one of its files.
    bundle = os.path.isfile(prefix + ".index")
    if not exists(prefix):
        near = prefixes_in(prefix if os.path.isdir(prefix) else os.path.dirname(prefix))
        hint = f" Did you mean {', '.join(map(repr, near[-5:]))}?" if near else ""
        raise errors.NotFound(f"there is no file {prefix + '.index'!r}.{hint}")
    path = prefix + ".index" * bundle
    try:
        return _read_bundle(prefix) if bundle else _read_single_file(prefix)
    except (Damaged, DecodeError) as error:
        raise errors.DataLoss(f"the file {path!r} is corrupt: {error}.") from None


def _read_bundle(prefix: str) -> Contents:
    table = dict(read_table(prefix + ".index"))
    if b"" not in table:
        raise Damaged("it has no header")
    count = proto.BundleHeaderProto.FromString(table.pop(b"")).num_shards
    entries: dict[str, Entry] = {}
    ends: dict[str, int] = {}
    for key, value in table.items():
        entry = proto.BundleEntryProto.FromString(value)
        # A partitioned tensor has an entry with no data, and one under a zero byte per slice.
        if not key.startswith(b"\0"):
            shape = tuple([dim.size for dim in entry.shape.dim])
            entries[key.decode(errors="surrogateescape")] = Entry(entry.dtype, shape)
        if not entry.slices:
            suffix = _data_suffix(entry.shard_id, count)
            ends[suffix] = max(ends.get(suffix, 0), entry.offset + entry.size)
    for suffix, end in ends.items():
        if not os.path.isfile(prefix + suffix):
            raise errors.NotFound(f"its data file {prefix + suffix!r} is missing.")
        if (size := os.path.getsize(prefix + suffix)) < end:
            raise errors.DataLoss(
                f"the file {prefix + suffix!r} is cut short: it has {size:,} bytes of {end:,}."
            )
    return Contents(prefix, entries, [".index", *ends])


def _read_single_file(path: str) -> Contents:
    headers = [value for key, value in read_table(path) if not key]
    if not headers:
        raise Damaged("it has no header")
    entries = {
        tensor.name: Entry(tensor.type, tuple([dim.size for dim in tensor.shape.dim]))
        for tensor in proto.SavedTensorSlices.FromString(headers[0]).meta.tensor
    }
    return Contents(path, entries, [""])


@contextmanager
def plain_prefix(contents: Contents) -> Iterator[str]:
    """A prefix for the same files that the runtime will not mistake for a glob pattern."""
    prefix = os.path.abspath(contents.prefix)
    if not re.search(r"[*?\[\\]", prefix):
        yield prefix
        return
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        alias = os.path.join(folder, "checkpoint")
        for suffix in contents.suffixes:
            os.symlink(prefix + suffix, alias + suffix)
        try:
            yield alias
        except errors.TensorFlowError as error:
            raise type(error)(error.message.replace(alias, prefix)) from None


def commit(parts: Sequence[str], prefix: str, stage: str) -> None:
    """Make one checkpoint at `prefix` of the single-shard ones at `parts`, in one atomic step.

    Data files are named after their count. With another count than the old checkpoint has, the
    new files overwrite none of the old, and all changes when the new index replaces the old one.
    """
    count = len(parts) + (len(parts) == _shard_count(prefix))
    merged = {}
    for shard, part in enumerate(parts):
        if not os.path.exists(part + ".index"):
            raise errors.FailedPrecondition(
                "the server wrote to a folder that this process cannot see. The client and all "
                "tasks need the same file system, under the same path."
            )
        for key, value in read_table(part + ".index"):
            message = (proto.BundleEntryProto if key else proto.BundleHeaderProto).FromString(value)
            setattr(message, *(("shard_id", shard) if key else ("num_shards", count)))
            merged[key] = message.SerializeToString()
        os.replace(part + _data_suffix(0, 1), prefix + _data_suffix(shard, count))
    if count > len(parts):
        folders.write_file(prefix + _data_suffix(count - 1, count), b"", stage)
    folders.write_file(prefix + ".index", table_bytes(merged), stage)
    folder, name = os.path.split(prefix)
    stale = re.compile(rf"{re.escape(name)}\.data-\d{{5}}-of-(?!{count:05})\d{{5}}")
    for file in filter(stale.fullmatch, os.listdir(folder)):
        os.remove(os.path.join(folder, file))


def _shard_count(prefix: str) -> int:
    """The number of data files of the checkpoint at `prefix`; 0 if none there can be read."""
    try:
        _, header = next(read_table(prefix + ".index"))
        return proto.BundleHeaderProto.FromString(header).num_shards
    except (FileNotFoundError, StopIteration, Damaged, DecodeError):
        return 0
