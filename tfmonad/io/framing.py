"""The TFRecord frame, which record files and event files share.

Each record is its length in 8 bytes, the checksum of those, its data, and the checksum of that.
"""

import functools
import struct

from google_crc32c import value as crc32c

HEADER = struct.Struct("<QI")
FOOTER = struct.Struct("<I")


def checksum(data: bytes) -> int:
    """The format's masked CRC32C: rotated right by 15 bits, plus a constant."""
    crc: int = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


@functools.lru_cache(maxsize=4096)
def header(length: int) -> bytes:
    """What comes before a record of `length` bytes."""
    return HEADER.pack(length, checksum(length.to_bytes(8, "little")))


def frame(data: bytes) -> tuple[bytes, bytes, bytes]:
    """The pieces that stand for one record in a file."""
    return header(len(data)), data, FOOTER.pack(checksum(data))
