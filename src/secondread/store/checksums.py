"""A checksum in front of stored bytes, so that damage is never taken for content.

It is spelt as a protobuf field that no message has, so a record that carries one is still a
protobuf message, which the first release can read.
"""

import zlib

_TAG = b"\xfd\xfe\xfc\xfb\x0e"  # Field 502,261,743, of 32 bits.
_BYTES = len(_TAG) + 4


def with_checksum(data: bytes) -> bytes:
    return _checksum(data) + data


def claims_checksum(stored: bytes) -> bool:
    """Whether there was one, even if part of its tag has since changed."""
    return sum(byte == expected for byte, expected in zip(stored, _TAG, strict=False)) >= 3


def verified(stored: bytes) -> bytes | None:
    """The content, or None unless it is just as `with_checksum` gave it."""
    data = stored[_BYTES:]
    return data if stored[:_BYTES] == _checksum(data) else None


def _checksum(data: bytes) -> bytes:
    return _TAG + zlib.crc32(data).to_bytes(4)
