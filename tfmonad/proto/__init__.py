"""TensorFlow's protocol buffer messages, by name: ``proto.GraphDef``, ``proto.ConfigProto``.

They live in a private descriptor pool, because the default one would clash with TensorFlow's
own. So they are different classes from TensorFlow's, and the two exchange bytes.

>>> from tfmonad import proto
>>> proto.NodeDef.FromString(proto.NodeDef(name="x").SerializeToString()).name
'x'
"""

import functools
import os
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

MAX_BYTES = 2**31 - 1
"""The size of the largest message that the format can hold."""


@functools.cache
def _pool() -> Any:
    with open(os.path.join(os.path.dirname(__file__), "descriptors.bin"), "rb") as stream:
        files = descriptor_pb2.FileDescriptorSet.FromString(stream.read()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool


def __getattr__(name: str) -> Any:
    if not name.startswith("_"):
        for package in ("tensorflow", "tensorflow.core"):
            try:
                descriptor = _pool().FindMessageTypeByName(f"{package}.{name}")
            except KeyError:
                continue
            message = globals()[name] = message_factory.GetMessageClass(descriptor)
            return message
    raise AttributeError(f"there is no message called {name!r}")


@functools.lru_cache(maxsize=4096)
def header(number: int, size: int) -> bytes:
    """What precedes `size` bytes in the length-delimited field `number` (below 16).

    Serialized messages merge by concatenation. With this, a node's serialized attributes are
    reused for every node that has them, and a large constant is not copied to be wrapped.
    """
    encoded = bytearray([number << 3 | 2])
    while size > 127:
        encoded.append(size & 127 | 128)
        size >>= 7
    encoded.append(size)
    return bytes(encoded)


def field(number: int, payload: bytes) -> bytes:
    """`payload` as the length-delimited field `number` of a message."""
    return header(number, len(payload)) + payload
