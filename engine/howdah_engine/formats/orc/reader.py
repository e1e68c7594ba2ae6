"""Reads the stripes that start in a piece."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa
from pyarrow import orc

from howdah_common.errors import HowdahError
from howdah_engine.formats.arrow.storing import rebuilt
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.errors import BadInput, damaged
from howdah_engine.formats.orc.calendars import from_julian
from howdah_engine.formats.tables.table_file import MAX_BATCH_ROWS, TableFile

# In a column's attributes, where its type in Spark does not follow from that in ORC.
SPARK_TYPE = b"spark.sql.catalyst.type"


@contextmanager
def open_orc(file: BinaryIO, path: str) -> Iterator["OrcFile"]:
    try:
        yield OrcFile(file, path)
    except HowdahError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if "out of range for nanosecond" in str(error):
            raise BadInput(
                f"{path} holds a timestamp outside the years 1677 to 2262, which Arrow cannot read "
                "from ORC. Leave its column out with columns=, or convert the file to Parquet."
            ) from None
        if "time zone" in str(error).lower():
            raise BadInput(
                f"Reading {path} needs the system's time zones ({error}). Install tzdata."
            ) from None
        raise damaged(path, "ORC", error) from None


class OrcFile(TableFile):
    def __init__(self, file: BinaryIO, path: str) -> None:
        self.name, self._orc = path, orc.ORCFile(file)
        stored = self._orc.schema
        fields = [rebuilt(field, _as_meant) for field in stored]
        self.schema = pa.schema(fields, stored[0].metadata if fields else None)

    def offsets(self, file_bytes: int) -> list[int]:
        """Arrow does not tell where stripes lie, but writers give them much the same size."""
        return [number * file_bytes // self._orc.nstripes for number in range(self._orc.nstripes)]

    def batches(
        self, piece: Piece, names: list[str], batch_bytes: int, stats: ReadStats
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        # Nor does it tell how many rows the stripes before a piece have.
        self.name, reach, before = piece.name, stats.meter(piece), 0
        # One column is needed to count the rows.
        columns = list(map(self.schema.get_field_index, names)) or [0]
        for number, offset in enumerate(self.offsets(piece.detail)):
            if piece.start <= offset < piece.end:
                reach(offset)
                stripe = self._orc.read_stripe(number, columns)
                schema = pa.schema(map(self.schema.field, stripe.schema.names))
                arrays = list(map(pa.Array.view, stripe.columns, schema.types))
                if self._orc.writer == "ORC_JAVA":
                    arrays = list(map(from_julian, arrays))
                stripe = pa.RecordBatch.from_arrays(arrays, schema=schema)
                step = batch_bytes * len(stripe) // max(1, stripe.nbytes)
                step = max(1, min(MAX_BATCH_ROWS, step))
                for start in range(0, len(stripe), step):
                    yield before + start, stripe.slice(start, step)
                before += len(stripe)


def _as_meant(field: pa.Field) -> pa.Field:
    if (field.metadata or {}).get(SPARK_TYPE) == b"timestamp_ntz" and field.type == pa.int64():
        field = field.with_type(pa.timestamp("us"))
    return field.remove_metadata()
