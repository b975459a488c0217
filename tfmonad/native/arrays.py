"""NumPy arrays into and out of the runtime's tensors, which are bare pointers here."""

import ctypes
import math
from typing import Any

import numpy as np

from tfmonad import dtypes, errors, ffi
from tfmonad.data import MAX_RANK, Array
from tfmonad.dtypes import DType
from tfmonad.ffi import Memory, lib
from tfmonad.native import strings

SMALL = 1 << 16
"""Up to this many bytes, copying costs less than any bookkeeping that would avoid it."""


class _Owner(Memory):  # type: ignore[misc]
    """A tensor's memory, which frees the tensor once no array views it."""

    handle: ffi.Tensor


def allocate(dtype: DType[Any], shape: tuple[int, ...]) -> tuple[int, Array]:
    """A new numeric tensor, and an array to fill it through, valid until it is deleted."""
    size = math.prod(shape) * dtype.dtype.itemsize
    sizes = (ctypes.c_int64 * len(shape))(*shape)
    tensor = lib.TF_AllocateTensor(dtype.number, sizes, len(shape), size)
    if not size:
        return tensor, np.empty(shape, dtype.dtype)
    address = tensor and lib.TF_TensorData(tensor)
    if not address:
        lib.TF_DeleteTensor(tensor)
        raise errors.ResourceExhausted(f"There is no memory for a tensor of {size:,} bytes.")
    return tensor, np.ndarray(shape, dtype.dtype, Memory.from_address(address))


def to_tensor(array: Array, dtype: DType[Any]) -> int:
    """A new tensor with a copy of a clean array. The runtime may keep it, so it cannot borrow."""
    if dtype is dtypes.string:
        return strings.to_tensor(array)
    tensor, view = allocate(dtype, array.shape)
    view[...] = array
    return tensor


def shape_of(tensor: int) -> tuple[int, ...]:
    """The shape of a tensor."""
    rank = lib.TF_NumDims(tensor)
    if not rank:
        return ()
    if rank > MAX_RANK:
        raise errors.InvalidArgument(f"NumPy cannot hold a result of {rank} dimensions.")
    return tuple([lib.TF_Dim(tensor, axis) for axis in range(rank)])


def take(tensor: int, dtype: DType[Any]) -> Any:
    """Delete a tensor, and give its content as the caller's own array, or a scalar for rank 0."""
    owned = True
    try:
        shape = shape_of(tensor)
        if 0 in shape:
            return np.empty(shape, dtype.dtype)
        address = lib.TF_TensorData(tensor)
        if dtype is dtypes.string:
            return strings.from_cells(address, shape)
        view = np.ndarray(shape, dtype.dtype, Memory.from_address(address))
        if not shape:
            return view[()]
        # The buffer may also be that of a constant, a variable or a feed.
        if view.nbytes <= SMALL or not lib.TF_TensorMaybeMove(tensor):
            return view.copy()
        memory = _Owner.from_address(address)
        owned, memory.handle = False, ffi.Tensor(tensor)
        return np.ndarray(shape, dtype.dtype, memory)
    finally:
        if owned:
            lib.TF_DeleteTensor(tensor)
