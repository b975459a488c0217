"""The sorted table of LevelDB, which a checkpoint's index and a whole V1 checkpoint are.

A file is data blocks, a block that indexes them, and a footer that locates that one. The runtime
aborts on some damaged tables and reads others in part, so every block is checked here first.
"""

import os
import struct
from collections.abc import Iterator, Mapping

from tfmonad.io.framing import checksum

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_SIZE = 48
_WORD = struct.Struct("<I")
_PLAIN, _SNAPPY = 0, 1


class Damaged(Exception):
    """The bytes are not a whole, sound table."""


def read_table(path: str) -> Iterator[tuple[bytes, bytes]]:
    """Each key of the table in a file, in order, with its value."""
    with open(path, "rb") as stream:
        end = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, end - _FOOTER_SIZE))
        footer = stream.read()
        if len(footer) < _FOOTER_SIZE or not footer.endswith(_MAGIC):
            raise Damaged("it is cut short, or is no checkpoint" if end else "it is empty")

        def block(handle: bytes, at: int = 0) -> Iterator[tuple[bytes, bytes]]:
            (offset, size), _ = _numbers(handle, at, 2)
            if offset + size + 1 + _WORD.size > end:
                raise Damaged("a block lies beyond its end")
            stream.seek(offset)
            content = stream.read(size + 1)
            if checksum(content) != _WORD.unpack(stream.read(_WORD.size))[0]:
                raise Damaged(f"the checksum of the block at offset {offset} does not match")
            return _entries(_unsnap(content[:-1]) if content[-1] == _SNAPPY else content[:-1])

        try:
            for _, handle in block(footer, _numbers(footer, 0, 2)[1]):
                yield from block(handle)
        except (IndexError, struct.error):
            raise Damaged("a block is malformed") from None


def _numbers(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    """`count` varints from position `at`, and the position after them."""
    found = []
    for _ in range(count):
        number = shift = 0
        while data[at] > 127:
            number |= (data[at] & 127) << shift
            at, shift = at + 1, shift + 7
        found.append(number | data[at] << shift)
        at += 1
    return found, at


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    (restarts,) = _WORD.unpack(block[-_WORD.size :])
    end = len(block) - _WORD.size * (restarts + 1)
    at, key = 0, b""
    while at < end:
        (kept, added, size), at = _numbers(block, at, 3)
        key = key[:kept] + block[at : at + added]
        at += added + size
        yield key, block[at - size : at]


def _unsnap(data: bytes) -> bytes:
    """Undo Snappy: each tag brings either literal bytes or a copy of earlier ones."""
    _, at = _numbers(data, 0, 1)
    out = bytearray()
    while at < len(data):
        kind, high = data[at] & 3, data[at] >> 2
        width = (max(0, high - 59), 1, 2, 4)[kind]
        number = int.from_bytes(data[at + 1 : at + 1 + width], "little")
        at += 1 + width
        if kind == 0:
            size = (number if width else high) + 1
            out += data[at : at + size]
            at += size
            continue
        size, back = ((high & 7) + 4, high >> 3 << 8 | number) if kind == 1 else (high + 1, number)
        for _ in range(size):
            out.append(out[-back])
    return bytes(out)


def _varints(*numbers: int) -> bytes:
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def table_bytes(items: Mapping[bytes, bytes]) -> bytes:
    """The file for a table of at least one item."""
    out = bytearray()

    def block(entries: Mapping[bytes, bytes]) -> bytes:
        content, restarts = bytearray(), []
        for key in sorted(entries):
            restarts.append(len(content))
            content += _varints(0, len(key), len(entries[key])) + key + entries[key]
        restarts = restarts or [0]
        content += struct.pack(f"<{len(restarts) + 1}IB", *restarts, len(restarts), _PLAIN)
        handle = _varints(len(out), len(content) - 1)
        out.extend(content + _WORD.pack(checksum(bytes(content))))
        return handle

    index = {max(items): block(items)}
    handles = block({}) + block(index)
    return bytes(out + handles.ljust(_FOOTER_SIZE - len(_MAGIC), b"\0") + _MAGIC)
