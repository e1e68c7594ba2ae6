"""Settles one type for each column that the folders of a Parquet table hold.

A folder's name is only text. The parts that `partition_by` wrote state the column's type, and other
parts may have been added beside them by any program.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence

import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.base import FolderFile
from howdah_engine.formats.parquet.reader import folder_value, full_schema, open_parquet


def folder_types(
    fs: FileSystem, files: Sequence[FolderFile], warn: Callable[[str], None]
) -> dict[str, pa.DataType]:
    """A column has the first stated type that holds all its folders' values, or else it is text.

    A column that all the files hold themselves gets none, since its folders are not needed.
    """
    columns: defaultdict[str, _Column] = defaultdict(_Column)
    for _, found in files:
        for name, text, _ in found:
            columns[name].texts.update(() if text is None else [text])
    by_folder = {posixpath.dirname(file.path): (file, found) for file, found in files if found}
    fs.expect([file.path for file, _ in by_folder.values()])
    for file, found in by_folder.values():
        if all(columns[name].settled is not None for name, _, _ in found):
            continue
        with open_parquet(fs, file.path, file.version) as parquet:
            stored, full = parquet.schema_arrow.names, full_schema(parquet)
        for name, _, _ in found:
            columns[name].is_needed |= name not in stored
            if full.get_field_index(name) >= 0:
                columns[name].consider(full.field(name).type, is_stored=name in stored)

    types = {}
    for name, column in columns.items():
        if column.is_needed:
            types[name] = column.settled or column.stored or pa.string()
            if column.misfit and not (column.settled or column.stored):
                warn(f"The column {name!r} is read as text in all rows: {column.misfit}.")
    return types


class _Column:
    def __init__(self) -> None:
        self.texts: set[str] = set()
        self.is_needed = False  # Some file has it only in its folder's name.
        self.settled: pa.DataType | None = None  # `partition_by` stated this type.
        self.stored: pa.DataType | None = None  # A file holds the column in this type.
        self.misfit = ""
        self._fits: dict[pa.DataType, bool] = {pa.null(): False}

    def consider(self, kind: pa.DataType, is_stored: bool) -> None:
        if kind not in self._fits:
            self._fits[kind] = self._holds_all(kind)
        if self._fits[kind] and is_stored:
            self.stored = self.stored or kind
        elif self._fits[kind]:
            self.settled = self.settled or kind

    def _holds_all(self, kind: pa.DataType) -> bool:
        for text in sorted(self.texts):
            try:
                folder_value(text, kind)
            except pa.ArrowException:
                self.misfit = f"a folder has the value {text!r}, which is no {kind}"
                return False
        return True
