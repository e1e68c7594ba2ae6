"""KeyFieldBasedPartitioner as partition numbers, and KeyFieldBasedComparator as sort bytes.

`-k2,2nr` cuts the second field from each key, and gives it bytes that sort as its number does: a
sign, how many digits it has, and the digits. `r` then inverts the bytes. So 10 comes before 9:

>>> specs = [KeySpec(first_field=2, last_field=2, numeric=True, reverse=True)]
>>> nine, ten = comparator_bytes(pa.array([b"a.9", b"b.10"]), specs, b".").to_pylist()
>>> nine[:-3].hex(" "), ten[:-4].hex(" ")  # The key's own bytes follow, to break ties.
('fd ff ff ff fe c6 ff', 'fd ff ff ff fd ce cf ff')
"""

import re
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from howdah_engine.kernels.arrays import Numbers, binary_array, binary_parts, joined, offsets_of
from howdah_engine.shuffle.partitions import hadoop_hash
from howdah_engine.streaming.key_specs import KeySpec
from howdah_engine.streaming.lines import IndexedLines, Separators

_NUMBER = r"^(?P<sign>-?)0*(?P<whole>[0-9]*)(?:\.(?P<fraction>[0-9]*[1-9]))?"
_ENCODED_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]?")


def field_hashes(keys: pa.Array, specs: Sequence[KeySpec], separator: bytes) -> Numbers:
    if not specs:
        return _string_hashes(keys)
    try:
        keys.view(pa.string()).validate(full=True)
    except pa.ArrowInvalid:
        keys = pa.array([java_string(key).encode() for key in keys.to_pylist()], pa.binary())
    hashes: Numbers = np.zeros(len(keys), np.uint32)
    for _, fields in _ranges(keys, specs, separator):
        hashes = hadoop_hash(fields, hashes)
    return hashes


def comparator_bytes(keys: pa.Array, specs: Sequence[KeySpec], separator: bytes) -> pa.Array:
    """Bytes that sort as the specs say. Keys that tie are in the order of their own bytes.

    No range's bytes are a prefix of another's, so ranges can be joined, or inverted to reverse.
    """
    parts = []
    for spec, (present, fields) in zip(specs, _ranges(keys, specs, separator), strict=True):
        part = _number_bytes(present, fields) if spec.numeric else _text_bytes(present, fields)
        parts.append(_inverted(part, np.ones(len(keys), np.bool_)) if spec.reverse else part)
    return joined(*parts, keys)


def fixed_width(numbers: Numbers, dtype: str) -> pa.Array:
    """Each number's bytes as a row."""
    cells = numbers.astype(dtype)
    return binary_array(cells.tobytes(), np.arange(len(cells) + 1) * cells.itemsize)


def java_string(data: bytes) -> str:
    """Java replaces an encoded surrogate with one U+FFFD, where Python would give three."""
    return _ENCODED_SURROGATE.sub(b"\xff", data).decode(errors="replace")


def _ranges(
    keys: pa.Array, specs: Sequence[KeySpec], separator: bytes
) -> Iterator[tuple[Numbers, pa.Array]]:
    """For each spec, whether its range starts within each key, and the range's bytes."""
    rows = IndexedLines.of_column(keys)
    separators = Separators(rows, separator)
    for spec in specs:
        starts = separators.field_start(spec.first_field) + (spec.first_byte - 1)
        ends = rows.ends
        if spec.last_field and spec.last_byte:
            ends = np.minimum(separators.field_start(spec.last_field) + spec.last_byte, ends)
        elif spec.last_field:
            ends = separators.field_end(spec.last_field)
        yield starts < rows.ends, rows.cut(np.minimum(starts, ends), ends)


def _string_hashes(keys: pa.Array) -> Numbers:
    """Java's `String.hashCode`, which for ASCII is the hash of the bytes."""
    hashes = hadoop_hash(keys, 0)
    is_ascii = pc.string_is_ascii(keys.view(pa.string())).to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(~is_ascii).tolist():
        units = np.frombuffer(java_string(keys[row].as_py()).encode("utf-16-le"), "<u2")
        hashes[row] = reduce(lambda h, unit: (31 * h + unit) & 0xFFFFFFFF, units.tolist(), 0)
    return hashes


def _text_bytes(present: Numbers, fields: pa.Array) -> pa.Array:
    if not np.frombuffer(binary_parts(fields)[0], np.uint8).all():
        fields = pc.replace_substring(fields, b"\0", b"\0\xff")
    return joined(fixed_width(present, "u1"), fields, b"\0\0")


def _number_bytes(present: Numbers, fields: pa.Array) -> pa.Array:
    sign, whole, fraction = pc.extract_regex(fields, _NUMBER).flatten()
    signs, digits, decimals = (np.diff(offsets_of(part)) for part in (sign, whole, fraction))
    is_negative = (signs > 0) & (digits + decimals > 0)
    magnitudes = joined(fixed_width(digits, ">u4"), whole, fraction, b"\0")
    return joined(
        fixed_width(present * (2 - is_negative), "u1"), _inverted(magnitudes, is_negative)
    )


def _inverted(column: pa.Array, chosen: Numbers) -> pa.Array:
    data, offsets = binary_parts(column)
    masks = np.repeat(chosen.astype(np.uint8) * np.uint8(0xFF), np.diff(offsets))
    return binary_array(np.frombuffer(data, np.uint8) ^ masks, offsets)
