"""`Orc`: typed columns, cut between stripes."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

from howdah_engine.formats.tables.format import InputType, Layout
from howdah_engine.formats.tables.table_file import TableFile
from howdah_engine.formats.tables.typed_format import TypedFormat


class Orc(TypedFormat):
    """Reads each row as a dict by column name, and writes each pair as a row.

    Args:
        columns: For input: the only columns to read.
        schema: For output: a `pyarrow.Schema`, or Python or Arrow types by column name. By
            default, the types follow from the job's input and from the values.
        compression: For output: "snappy" (the default), "deflate", "zstd" or "lz4".
        partition_by: For output: a column, or a list of them. Each row goes into the folder
            `column=value` of its own value.
    """

    extension = ".orc"
    compressions = ("snappy", "deflate", "zstd", "lz4")
    may_be_empty = True  # Hive leaves such files for empty buckets.

    def open(self, file: BinaryIO, path: str) -> AbstractContextManager[TableFile]:
        from howdah_engine.formats.orc.reader import open_orc

        return open_orc(file, path)

    def layout(self, scratch_folder: Path | None, input_type: InputType | None) -> Layout:
        from howdah_engine.formats.orc.layout import OrcLayout

        return OrcLayout(self, scratch_folder, input_type)
