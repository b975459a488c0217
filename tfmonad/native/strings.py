"""String tensors in bulk, with as few calls per element as the layout of ``TF_TString`` allows.

A cell has 24 bytes. The low two bits of its first give its form, and the rest give its length.
A small string lies in the cell, after that byte. A large one has its length in the first word, and
its address in the third. Both end in a NUL. The other two forms are left to the C API.
"""

import ctypes
import functools
import math
import sys
from typing import Any

import numpy as np

from tfmonad import dtypes, errors, ffi, proto
from tfmonad.data import Array
from tfmonad.ffi import lib
from tfmonad.native import literals

_CELL = ctypes.sizeof(ffi.TF_TString)
_SMALL_CAPACITY = _CELL - 2
_FEW = 16 if sys.byteorder == "little" else math.inf
"""Up to this many, a call for each costs less than setting up arrays. Those assume a byte order."""
_LONG = 1024
"""From this mean length, a call for each costs less than the extra copies in a message."""
_Pointers = ctypes.c_char_p * 2**56


@functools.lru_cache(maxsize=256)
def _blank(shape: tuple[int, ...]) -> bytes:
    """The message for a tensor of empty strings. Parsed from one, a tensor frees its strings."""
    message = proto.TensorProto(dtype=dtypes.string.number)
    message.tensor_shape.CopyFrom(literals.shape_to_proto(shape))
    return bytes(message.SerializeToString())


def to_tensor(array: Array) -> int:
    """A new tensor with a copy of an array of `bytes`."""
    items, cells = array.ravel().tolist(), None
    count = len(items)
    if count > _FEW:
        # A sample is enough to choose a way: each is right for any strings.
        longest = max(map(len, items[:: count // 8]))
        if longest <= _SMALL_CAPACITY:
            cells = _small_cells(items)
        if cells is None and longest < _LONG and (message := _message(items, array.shape)):
            return ffi.parse_tensor(message)
    try:
        tensor = ffi.parse_tensor(_blank(array.shape))
    except errors.InvalidArgument:
        raise errors.ResourceExhausted(f"There is no memory for {count:,} strings.") from None
    address = count and lib.TF_TensorData(tensor)  # To ask an empty tensor would crash.
    if cells is not None:
        np.ndarray(count, cells.dtype, ffi.Memory.from_address(address))[:] = cells
    else:
        copy = lib.TF_StringCopy
        for item in items:
            copy(address, item, len(item))
            address += _CELL
    return tensor


def _message(items: list[bytes], shape: tuple[int, ...]) -> bytes | None:
    """A ``TensorProto`` whose content is each length as a varint, and then all of the strings."""
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    size = int(lengths.sum()) + 4 * len(items)
    if size >= 2**28:
        return None
    # Each takes four bytes, as a varint may: a bit is opened after each seven, and then set.
    varints = lengths.astype(np.uint32)
    for kept in (7, 15, 23):
        varints += varints >> kept << kept
    varints |= 0x808080
    return b"".join([_blank(shape), proto.header(4, size), varints.tobytes(), *items])


def _small_cells(items: list[bytes]) -> Array | None:
    """The cells for strings, if all are small and none holds a NUL."""
    joined = b"\0".join([b"", *items, b"\xff" * _CELL])
    gaps = (np.frombuffer(joined, np.uint8) == 0).nonzero()[0]
    if len(gaps) != len(items) + 1:
        return None
    lengths = gaps[1:] - gaps[:-1]
    lengths -= 1
    if lengths.max() > _SMALL_CAPACITY:
        return None
    # From the gap before a string, 24 bytes are its cell but for the first: its NUL is in place.
    windows = np.ndarray(len(joined) - _CELL + 1, f"V{_CELL}", joined, 0, (1,))
    cells = windows[gaps[:-1]]
    cells.view(np.uint8)[::_CELL] = lengths << 2
    return cells


def from_cells(address: int, shape: tuple[int, ...]) -> Any:
    """A copy of the strings of a tensor: an array of `bytes`, or the one for rank 0."""
    if not shape:
        return ffi.read_string(address)
    count = math.prod(shape)
    items = _terminated(address, count) if count > _FEW else None
    if items is None:
        items = list(map(ffi.read_string, range(address, address + count * _CELL, _CELL)))
    return np.fromiter(items, object, count).reshape(shape)


def _terminated(address: int, count: int) -> list[bytes] | None:
    """The strings, if each is of a form that ends in a NUL."""
    words = np.ndarray((count, 3), np.int64, ffi.Memory.from_address(address))
    first = words[:, 0]
    forms = int(np.bitwise_or.reduce(first)) & 3
    if forms > 1:
        return None
    starts = np.arange(address + 1, address + count * _CELL, _CELL)
    lengths = first & 255
    if forms:
        large = first & 1
        starts, lengths = np.where(large, words[:, 2], starts), np.where(large, first, lengths)
    lengths >>= 2
    # ctypes reads each up to its first NUL, which is too early if it holds one.
    pointers: Any = _Pointers.from_address(ctypes.addressof(ctypes.c_char.from_buffer(starts.data)))
    items: list[bytes] = pointers[:count]
    if sum(map(len, items)) != lengths.sum():
        return list(map(ffi.read, starts.tolist(), lengths.tolist()))
    return items
