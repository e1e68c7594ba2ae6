"""INT96, the timestamps of Spark, Hive and Impala, which hold any year to the nanosecond.

No Arrow type does: microseconds reach every year, and nanoseconds only 1677 to 2262, beyond
which they wrap around in silence. So a column is read in microseconds, unless that would cut digits
off. That is decided for each row group, so that it does not depend on the splits.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from howdah_engine.kernels.arrays import Numbers

_MAX_MICROSECONDS = 2**63 // 1000 - 1  # The most that nanoseconds can hold too.
_SCAN_ROWS = 4096


def may_hold_nanoseconds(parquet: pq.ParquetFile) -> bool:
    """Spark's timestamps are microseconds, so its files need no second look."""
    is_sparks = b"org.apache.spark.version" in (parquet.metadata.metadata or {})
    return not is_sparks and any(column.physical_type == "INT96" for column in parquet.schema)


def columns_with_nanoseconds(
    coarse: pq.ParquetFile, fine: pq.ParquetFile, group: int, columns: list[str]
) -> dict[str, bool]:
    """The columns that have such digits in a row group, each with whether all its years fit too.

    `coarse` reads the file in microseconds, and `fine` in nanoseconds.
    """
    schemas = coarse.schema_arrow, fine.schema_arrow
    found = {}
    for name in (name for name in columns if schemas[0].field(name) != schemas[1].field(name)):
        has_digits, fits = False, True
        scans = (
            file.iter_batches(_SCAN_ROWS, [group], [name], use_threads=False)
            for file in (coarse, fine)
        )
        for first, second in zip(*scans, strict=True):
            for micros, nanos in _timestamps(first[name], second[name]):
                has_digits |= bool((micros * 1000 != nanos).any())  # Both wrap around alike.
                fits &= bool((abs(micros) <= _MAX_MICROSECONDS).all())
        if has_digits:
            found[name] = fits
    return found


def _timestamps(coarse: pa.Array, fine: pa.Array) -> Iterator[tuple[Numbers, Numbers]]:
    """The INT96 values at any depth of a column, as each reading gives them."""
    if coarse.type == fine.type:
        return
    if pa.types.is_timestamp(coarse.type):
        micros, nanos = (np.from_dlpack(a.drop_null().cast(pa.int64())) for a in (coarse, fine))
        yield micros, nanos
    elif pa.types.is_struct(coarse.type):
        for fields in zip(coarse.flatten(), fine.flatten(), strict=True):
            yield from _timestamps(*fields)
    else:
        yield from _timestamps(coarse.values, fine.values)
