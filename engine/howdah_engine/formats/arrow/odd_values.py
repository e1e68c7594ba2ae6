"""Values that Arrow holds and `to_pylist` refuses or cuts, as Python's nearest. It is slow."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from howdah_engine.formats.arrow.casting import leaves, numbers_of
from howdah_engine.formats.arrow.nano_time import with_nanosecond
from howdah_engine.formats.arrow.schemas import family


def to_list(array: pa.Array, **options: Any) -> list[Any]:
    """`to_pylist`, which alone would drop the nanoseconds of a time of day in silence."""
    if any((numbers_of(times) % 1000).any() for _, times in leaves(array, "time64[ns]")):
        return list(map(to_python, array))
    values: list[Any] = array.to_pylist(**options)
    return values


def to_python(scalar: pa.Scalar) -> Any:
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if types.is_dictionary(kind):
        return to_python(scalar.value)
    if types.is_struct(kind):
        return _dict_or_pairs([(field.name, to_python(scalar[n])) for n, field in enumerate(kind)])
    if types.is_map(kind):
        return _dict_or_pairs([(to_python(pair[0]), to_python(pair[1])) for pair in scalar.values])
    if family(kind) == "list":
        return list(map(to_python, scalar.values))
    if family(kind) == "text":
        return scalar.as_buffer().to_pybytes().decode(errors="surrogateescape")
    if not types.is_temporal(kind):
        return scalar.as_py()
    with suppress(ValueError, OverflowError):
        if kind == pa.time64("ns"):
            microseconds, nanosecond = divmod(scalar.value, 1000)
            return with_nanosecond(pa.scalar(microseconds, pa.time64("us")).as_py(), nanosecond)
        return scalar.as_py()
    # The year is out of Python's range, or there are nanoseconds and no pandas.
    unit = {pa.date32(): "D", pa.date64(): "ms"}.get(kind) or kind.unit
    number: Any = np.timedelta64 if family(kind) in ("duration", "time") else np.datetime64
    return number(scalar.value, unit)


def _dict_or_pairs(pairs: list[tuple[Any, Any]]) -> Any:
    with suppress(TypeError):  # A key may be a list or a dict.
        if len(found := dict(pairs)) == len(pairs):
            return found
    return pairs
