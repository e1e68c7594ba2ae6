"""Reads the files of a table that states its types, with the columns that its folders hold."""

from collections.abc import Callable, Container, Generator, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.errors import BadInput, shown
from howdah_engine.formats.tables.folder_columns import folder_columns
from howdah_engine.formats.tables.table_file import TableFile
from howdah_engine.formats.tables.typed_batch import RowBatch, WholeRows
from howdah_engine.kernels.arrays import binary_scalar, holds_strings

# In a partition's metadata: the whole schema, with the columns that only its folders hold.
FULL_SCHEMA = b"howdah.schema.v1"


def read_batches(
    open_file: Callable[[], AbstractContextManager[TableFile]],
    piece: Piece,
    wanted: Sequence[str] | None,
    batch_bytes: int,
    stats: ReadStats,
    needed: Set[Any] | None = None,
) -> Generator[RowBatch, None, None]:
    """A record has the `wanted` columns, but the mapper reads only those that are `needed`."""
    reach = stats.meter(piece)
    with ExitStack() as files:
        file = files.enter_context(open_file())
        selection, whole = Selection(file.schema, piece, wanted, needed), None
        if selection.is_narrowed:
            again = partial(read_batches, open_file, piece, wanted, batch_bytes, ReadStats())
            files.callback((whole := WholeRows(again)).close)
        for before, batch in file.batches(piece, selection.stored, batch_bytes, stats):
            yield RowBatch(selection.complete(batch), file.name, before, whole)
    reach(piece.end)


class Selection:
    """The columns of a piece's records. Those in `stored` are read, and its folders hold others."""

    def __init__(
        self,
        schema: pa.Schema,
        piece: Piece,
        wanted: Sequence[str] | None,
        needed: Set[Any] | None = None,
    ) -> None:
        self._piece, self._stated = piece, stated_fields(schema)
        names, self.constants, self.casts = _columns(schema, piece, wanted)
        self.names = names if needed is None else _narrowed(names, self.constants, needed)
        self.is_narrowed = len(self.names) < len(names)
        self.stored = [name for name in self.names if name not in self.constants]

    @property
    def schema(self) -> pa.Schema:
        types = self.casts | {name: value.type for name, value in self.constants.items()}
        return pa.schema(
            pa.field(n, types[n]) if n in types else self._stated[n] for n in self.names
        )

    def complete(self, stored: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [self._array(stored, name) for name in self.names]
        schema = pa.schema(map(_field, self.names, arrays, map(self._stated.get, self.names)))
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def _array(self, stored: pa.RecordBatch, name: str) -> pa.Array:
        if name in self.constants:
            return pa.repeat(self.constants[name], len(stored))
        if name in self.casts:
            return _as_in_folders(stored[name], self.casts[name], name, self._piece)
        return stored[name]


def _narrowed(names: list[str], constants: Container[str], needed: Set[Any]) -> list[str]:
    """One stored column stays, since the rows must be counted."""
    stored = [name for name in names if name not in constants]
    kept = {*needed, *stored[:1]} if needed.isdisjoint(stored) else needed
    return [name for name in names if name in kept] or names


def _field(name: str, array: pa.Array, stated: "pa.Field | None") -> pa.Field:
    if stated is None or (array.null_count and not stated.nullable):
        return pa.field(name, array.type)
    return stated.with_type(array.type)


def stated_fields(schema: pa.Schema) -> dict[str, pa.Field]:
    """A file's own columns, and those that `partition_by` left to its folders."""
    full = (schema.metadata or {}).get(FULL_SCHEMA)
    stated = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(full.decode()))) if full else ()
    # Another program may have copied the metadata to a file with other columns.
    return {field.name: field for field in [*stated, *schema]}


def folder_value(text: str | None, kind: pa.DataType) -> pa.Scalar:
    if text is None:
        return pa.nulls(1, kind)[0]
    value = binary_scalar(text.encode(errors="replace")).cast(pa.string())
    if pa.types.is_timestamp(kind) and kind.unit == "ms":  # Python writes six digits of a second.
        value = value.cast(pa.timestamp("us", kind.tz))
    return value.cast(kind)


def _columns(
    schema: pa.Schema, piece: Piece, wanted: Sequence[str] | None
) -> tuple[list[str], dict[str, pa.Scalar], dict[str, pa.DataType]]:
    """The columns to give, the values of those that only folders hold, and the casts to make.

    A column is cast if this file holds it, while others leave it to folders of another type.
    """
    path, stored = piece.path, schema.names
    if len(set(stored)) < len(stored):
        raise BadInput(f"{path} has two columns of one name, so its rows cannot be dicts.")
    # A piece that version 0.1 planned has only its path to go by.
    found = piece.folder_columns or (() if piece.logged else folder_columns(path, path)[1])
    folders = {c.name: c for c in found if not (c.is_default and c.name in stored)}
    types = {n: f.type for n, f in stated_fields(schema).items() if n in folders or n in stored}
    names = list(types | folders)
    if missing := [name for name in wanted or () if name not in names]:
        raise BadInput(f"{path} has no column {missing[0]!r}. It has {shown(names)}.")
    names, constants, casts = list(wanted or names), {}, {}
    for name, text, settled, _ in (folders[name] for name in names if name in folders):
        kind = types.get(name, pa.string()) if settled is None else settled
        if name not in stored:
            constants[name] = folder_value(text, kind)
        elif settled is not None and kind != types[name]:
            casts[name] = kind
    return names, constants, casts


def _as_in_folders(array: pa.Array, kind: pa.DataType, name: str, piece: Piece) -> pa.Array:
    with suppress(pa.ArrowException):
        cast = array.cast(kind)
        # Arrow would drop the time of day to make a date, for one.
        if holds_strings(array) or holds_strings(cast) or cast.cast(array.type).equals(array):
            return cast
    raise BadInput(
        f"{piece.path} holds the column {name!r} as {array.type}, and the folders of its table "
        f"hold it as {kind}. Write the file again with that type, or read it apart from the rest."
    )
