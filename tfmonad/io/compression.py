"""The two ways in which a whole record file may be compressed."""

import io
import zlib
from typing import Any, BinaryIO

from tfmonad.errors import BuildError

WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "zlib": zlib.MAX_WBITS}
_CHUNK = 1 << 16


def checked(compression: Any) -> str | None:
    """``"gzip"``, ``"zlib"`` or None. TensorFlow's spellings are understood too."""
    if compression is None or compression == "":
        return None
    if not isinstance(compression, str) or compression.lower() not in WINDOW_BITS:
        raise BuildError(f"compression is 'gzip', 'zlib' or None, not {compression!r:.100}.")
    return compression.lower()


def recognized(start: bytes) -> str | None:
    """The compression that the first bytes of a file announce, as RFC 1950 and 1952 define."""
    if start.startswith(b"\x1f\x8b\x08"):
        return "gzip"
    deflated = len(start) > 1 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return "zlib" if deflated else None


class Inflated(io.RawIOBase):
    """The content of a compressed file, or of several that were joined end to end.

    A read raises `zlib.error` for damage, and `EOFError` if the file stops inside a stream.
    """

    def __init__(self, source: BinaryIO, compression: str) -> None:
        self._source = source
        self._bits = WINDOW_BITS[compression]
        self._stream: Any = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            stream = self._stream
            between = stream is None or stream.eof
            left = stream and (stream.unused_data if between else stream.unconsumed_tail)
            packed = left or self._source.read(_CHUNK)
            if between:
                if not packed:
                    return 0
                stream = self._stream = zlib.decompressobj(self._bits)
            data = stream.decompress(packed, len(buffer))
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed and not stream.eof:
                raise EOFError
