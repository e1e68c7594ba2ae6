"""What a format whose files state their types must tell of an open file."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from howdah_engine.formats.base import Piece, ReadStats

if TYPE_CHECKING:
    import pyarrow as pa

MAX_BATCH_ROWS = 65_536


class TableFile:
    """An open file. Its rows lie in groups, each of which can be read alone."""

    name: str  # It stands before a row's number in reports.
    schema: pa.Schema  # That of the columns that it holds itself, with the file's metadata.

    def offsets(self, file_bytes: int) -> list[int]:
        """Roughly where each group starts."""
        raise NotImplementedError

    def batches(
        self, piece: Piece, names: list[str], batch_bytes: int, stats: ReadStats
    ) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Some columns of the groups that start in a piece, each after the count of rows before."""
        raise NotImplementedError
