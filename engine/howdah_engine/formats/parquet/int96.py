"""INT96, the timestamps of Spark, Hive and Impala, which hold any year to the nanosecond.

No Arrow type does: microseconds reach every year, and nanoseconds only 1677 to 2262, beyond
which they wrap around in silence. So a column is read in microseconds, unless that would cut digits
off. That is decided for each row group, so that it does not depend on the splits.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from howdah_engine.formats.arrow.casting import leaves, numbers_of

_MAX_MICROSECONDS = 2**63 // 1000 - 1  # The most that nanoseconds can hold too.
_SCAN_ROWS = 4096


def may_hold_nanoseconds(parquet: pq.ParquetFile) -> bool:
    """Spark's timestamps are microseconds, so its files need no second look."""
    is_sparks = b"org.apache.spark.version" in (parquet.metadata.metadata or {})
    return not is_sparks and any(column.physical_type == "INT96" for column in parquet.schema)


def with_nanoseconds(
    batches: Iterator[pa.RecordBatch],
    files: tuple[pq.ParquetFile, pq.ParquetFile],
    group: int,
    columns: list[str],
    path: str,
    warnings: list[str],
) -> Iterator[pa.RecordBatch]:
    """A row group's batches, with those INT96 columns read again that need nanoseconds.

    `files` are one file, opened to read microseconds and to read nanoseconds.
    """
    coarse, fine = (file.schema_arrow for file in files)
    names = []
    for name in (name for name in columns if coarse.field(name) != fine.field(name)):
        has_digits, fits = False, True
        scans = (_timestamps(file, group, name) for file in files)
        for micros, nanos in zip(*scans, strict=True):
            if micros.type != nanos.type:  # Other timestamps are read alike.
                micros, nanos = numbers_of(micros), numbers_of(nanos)
                has_digits |= bool((micros * 1000 != nanos).any())  # Both wrap around alike.
                fits &= bool((abs(micros) <= _MAX_MICROSECONDS).all())
        warning = (
            f"The column {name!r} of {path} is cut to microseconds: it has both nanoseconds and "
            "years outside 1677 to 2262, and no type holds both."
        )
        if has_digits and fits:
            names.append(name)
        elif has_digits and warning not in warnings:
            warnings.append(warning)
    again = None
    for batch in batches:
        if names:
            again = again or files[1].iter_batches(len(batch), [group], names, use_threads=False)
            finer = next(again)
            for name in names:
                batch = batch.set_column(batch.schema.get_field_index(name), name, finer[name])
        yield batch


def _timestamps(file: pq.ParquetFile, group: int, name: str) -> Iterator[pa.Array]:
    for batch in file.iter_batches(_SCAN_ROWS, [group], [name], use_threads=False):
        yield from (array for _, array in leaves(batch[name], "timestamp"))
