"""Settles one type for each column that the folders of a typed table hold.

A folder's name is only text. The parts that `partition_by` wrote state the column's type, and other
parts may have been added beside them by any program.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache

import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem, Span
from howdah_engine.formats.base import FolderFile
from howdah_engine.formats.tables.table_file import TableFile
from howdah_engine.formats.tables.typed_reader import folder_value, stated_fields


def folder_types(
    fs: FileSystem,
    files: Sequence[FolderFile],
    warn: Callable[[str], None],
    open_file: Callable[[str, str], AbstractContextManager[TableFile]],
    schema_span: Callable[[str, str, int], Span],
) -> dict[str, pa.DataType]:
    """A column has the first stated type that holds all its folders' values, or else it is text.

    A column that all the files hold themselves gets none, since its folders are not needed.
    """
    texts = defaultdict[str, set[str]](set)
    for _, found in files:
        for name, text, *_ in found:
            texts[name].update(() if text is None else [text])
    misfits: dict[str, str] = {}

    @cache
    def holds_all(name: str, kind: pa.DataType) -> bool:
        for text in sorted(texts[name]):
            try:
                folder_value(text, kind)
            except pa.ArrowException:
                misfits[name] = f"a folder has the value {text!r}, which is no {kind}"
                return False
        return True

    settled: dict[str, pa.DataType] = {}  # `partition_by` stated these types.
    stored: dict[str, pa.DataType] = {}  # Files hold the columns in these types.
    needed: set[str] = set()  # Some file has these only in its folder's name.
    by_folder = {posixpath.dirname(file.path): (file, found) for file, found in files if found}
    fs.expect([file.path for file, _ in by_folder.values()])
    files_seen = (file for file, _ in by_folder.values())
    fs.read_ahead([schema_span(f.path, f.version, f.size_bytes) for f in files_seen])
    for file, found in by_folder.values():
        if all(name in settled for name, *_ in found):
            continue
        with open_file(file.path, file.version) as table:
            own, fields = table.schema.names, stated_fields(table.schema)
        needed.update(name for name, *_ in found if name not in own)
        for name, kind in ((c.name, fields[c.name].type) for c in found if c.name in fields):
            if kind != pa.null() and holds_all(name, kind):
                (stored if name in own else settled).setdefault(name, kind)
    types = stored | settled
    for name, misfit in misfits.items():
        if name in needed and name not in types:
            warn(f"The column {name!r} is read as text in all rows: {misfit}.")
    return {name: types.get(name, pa.string()) for name in texts if name in needed}
