"""Carries bytes that are not UTF-8 through Arrow strings, which must be valid UTF-8.

Where a record mapper sees the surrogate U+DC80 to U+DCFF, a `@batch` mapper sees one character of
the private range U+10FF80 to U+10FFFF. A character of that range that is really in the input is
escaped as its four bytes, so `restore` always undoes `escape`.
"""

import re

import numpy as np
import pyarrow as pa

from howdah_engine.kernels.arrays import binary_array, binary_parts

_FIRST_ESCAPE = 0x10FF00
_FIRST_SURROGATE = 0xDC00
_NEEDS_ESCAPE = re.compile("[\udc80-\udcff\U0010ff80-\U0010ffff]")
# In UTF-8: a real character's four escapes (of F4, 8F, BE or BF, and any), or else one escape.
_ESCAPE = re.compile(
    rb"\xf4\x8f(?:\xbf\xb4\xf4\x8f\xbe\x8f\xf4\x8f\xbe[\xbe\xbf]\xf4\x8f\xbe.|[\xbe\xbf].)", re.S
)
_LEAD_BYTE = 0xF4


def escape(text: str) -> str:
    return text if text.isascii() else _NEEDS_ESCAPE.sub(_escape_one, text)


def may_hold_escapes(utf8: bytes) -> bool:
    return _LEAD_BYTE in utf8 and _ESCAPE.search(utf8) is not None


def restore(text: str) -> str:
    """The string that a record mapper would have made."""
    if text.isascii() or max(text) < "\U0010ff80":
        return text
    return _ESCAPE.sub(_restore_one, text.encode()).decode(errors="surrogatepass")


def restore_bytes(array: pa.Array) -> pa.Array:
    """`restore` for each of an array's strings. They are encoded as UTF-8 with `surrogatepass`."""
    data, offsets = binary_parts(array)
    view = np.frombuffer(data, np.uint8)
    if view.max(initial=0) < _LEAD_BYTE:
        return array.cast(pa.binary())
    leads = np.flatnonzero(view == _LEAD_BYTE)
    parts: list[bytes | memoryview] = []
    growth = np.zeros(len(offsets), np.int64)
    done = 0
    for row in np.unique(np.searchsorted(offsets, leads, side="right") - 1).tolist():
        start, end = offsets[row : row + 2].tolist()
        restored = _ESCAPE.sub(_restore_one, data[start:end])
        parts += data[done:start], restored
        growth[row + 1], done = len(restored) - (end - start), end
    return binary_array(b"".join([*parts, data[done:]]), offsets + np.cumsum(growth))


def _escape_one(match: re.Match[str]) -> str:
    return "".join(chr(_FIRST_ESCAPE + byte) for byte in match[0].encode(errors="surrogateescape"))


def _restore_one(match: re.Match[bytes]) -> bytes:
    original = bytes(ord(character) - _FIRST_ESCAPE for character in match[0].decode())
    if len(original) > 1:
        return original
    return chr(_FIRST_SURROGATE + original[0]).encode(errors="surrogatepass")
