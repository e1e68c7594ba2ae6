"""Reads a column of text as numbers, in the rows where Arrow reads just what Python would."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.kernels.arrays import Numbers, binary_parts, take

_TYPES = {int: pa.int64(), float: pa.float64()}
_FORMS = {int: r"^-?[0-9]+$", float: r"^-?([0-9]+\.?[0-9]*|\.[0-9]+)$"}
_CHARACTERS = {int: b"-0123456789", float: b"-.0123456789"}
_MAX_CHARACTERS = {int: 18, float: 40}


def parse_numbers(text: pa.Array, kind: type) -> tuple[Numbers, Numbers]:
    """Each row as an `int` or a `float`, and a mask of the rows that are left to Python, as 0."""
    text = text.view(pa.binary())
    data, offsets = binary_parts(text)
    sizes = np.diff(offsets)
    is_odd = (sizes == 0) | (sizes > _MAX_CHARACTERS[kind])
    # Arrow takes some forms that Python does not, such as 0x1f.
    if not bytes(data).translate(None, _CHARACTERS[kind]):
        try:
            return _cast(text, is_odd, kind), is_odd
        except pa.ArrowInvalid:
            pass
    is_odd |= ~pc.match_substring_regex(text, _FORMS[kind]).to_numpy(zero_copy_only=False)
    return _cast(text, is_odd, kind), is_odd


def _cast(text: pa.Array, is_odd: Numbers, kind: type) -> Numbers:
    if not is_odd.any():
        return text.view(pa.string()).cast(_TYPES[kind]).to_numpy()  # type: ignore[no-any-return]
    numbers, rows = np.zeros(len(text), np.dtype(kind)), np.flatnonzero(~is_odd)
    numbers[rows] = take(text, rows).view(pa.string()).cast(_TYPES[kind]).to_numpy()
    return numbers
