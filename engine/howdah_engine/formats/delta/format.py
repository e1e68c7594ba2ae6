"""`Delta`: the rows of a Delta Lake table's current version, which lie in Parquet files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, BinaryIO

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import Piece
from howdah_engine.formats.errors import needing_extra
from howdah_engine.formats.parquet.format import Parquet
from howdah_engine.formats.tables.format import column_names
from howdah_engine.formats.tables.table_file import TableFile
from howdah_engine.formats.tables.typed_format import TypedInput

if TYPE_CHECKING:
    from howdah_engine.formats.reading.format import LoggedFile


class Delta(TypedInput):
    """Reads each row of a table's current version as a dict by column name.

    Args:
        columns: The only columns to read.
    """

    reads_log = True
    reads_folder_columns = False  # The log has them.

    def __init__(self, columns: Sequence[str] | None = None) -> None:
        self.columns = column_names("columns", columns)

    def logged_files(
        self, fs: FileSystem, folder: str, files: Sequence[FileStatus]
    ) -> list[LoggedFile]:
        with needing_extra("Delta", "delta"):
            from howdah_engine.formats.delta.log import current_files

        return current_files(fs, folder, files)

    def open(self, file: BinaryIO, path: str) -> AbstractContextManager[TableFile]:
        return Parquet().open(file, path)

    @contextmanager
    def open_piece(self, fs: FileSystem, piece: Piece) -> Iterator[TableFile]:
        from howdah_engine.formats.delta.reader import DeltaFile

        with self.open_path(fs, piece.path, piece.version) as parquet:
            yield DeltaFile(parquet, piece.logged)
