"""Arrays and shapes to and from ``TensorProto`` and ``TensorShapeProto``."""

import functools
import math
from typing import Any

import numpy as np

from tfmonad import dtypes, proto
from tfmonad.data import Array, Shape, as_shape
from tfmonad.dtypes import DType
from tfmonad.errors import BuildError

_VALUE_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
    "string": "string_val",
}


def shape_to_proto(shape: Shape) -> Any:
    """The message for a shape."""
    if shape is None:
        return proto.TensorShapeProto(unknown_rank=True)
    return proto.TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in shape])


def shape_from_proto(message: Any) -> Shape:
    """The checked shape in a message."""
    if message.unknown_rank:
        return None
    return as_shape([None if dim.size == -1 else dim.size for dim in message.dim])


@functools.lru_cache(maxsize=4096)
def _preamble(number: int, shape: tuple[int, ...]) -> bytes:
    message = proto.TensorProto(dtype=number, tensor_shape=shape_to_proto(shape))
    return bytes(message.SerializeToString())


def tensor_parts(array: Array, dtype: DType[Any]) -> tuple[bytes, Any]:
    """Two buffers that, joined, are the serialized message for a clean array."""
    preamble = _preamble(dtype.number, array.shape)
    if dtype is dtypes.string:
        return preamble, proto.TensorProto(string_val=array.ravel().tolist()).SerializeToString()
    if not array.size:
        return preamble, b""
    content = array.tobytes() if array.size < 4096 else array.ravel().view(np.uint8).data
    return preamble + proto.header(4, array.nbytes), content


def tensor_from_proto(message: Any) -> Array:
    """The read-only array in a message."""
    dtype, shape = dtypes.from_number(message.dtype), shape_from_proto(message.tensor_shape)
    if shape is None or None in shape:
        raise BuildError("A constant has no definite shape.")
    sizes: Any = shape
    count, content = math.prod(sizes), message.tensor_content
    if content and dtype is not dtypes.string:
        if len(content) != count * dtype.dtype.itemsize:
            raise BuildError(f"A {dtype} constant of shape {list(sizes)} has {len(content)} bytes.")
        return np.frombuffer(content, dtype.dtype).reshape(sizes)
    field = _VALUE_FIELDS.get(dtype.name, "int_val")
    listed = list(getattr(message, field))
    if field == "half_val":
        values = np.array(listed).astype(np.uint16).view(dtype.dtype)
    elif dtype.is_complex:
        values = np.array(listed[: len(listed) // 2 * 2], dtype.real.dtype).view(dtype.dtype)
    else:
        values = np.array(listed, object if dtype is dtypes.string else None).astype(dtype.dtype)
    # The format leaves out a run of equal values at the end.
    if len(values) <= 1:
        blank = b"" if dtype is dtypes.string else 0
        return np.broadcast_to(np.array(values[0] if listed else blank, dtype.dtype), sizes)
    values = np.pad(values[:count], (0, max(0, count - len(values))), mode="edge").reshape(sizes)
    values.flags.writeable = False
    return values
