"""The column types that a job's input states, for a typed output to keep.

A record's Python values do not show that a number was an int16, or that a dict was a map. So a
column of the output takes the type of the input's column of that name, if its values fit.
"""

from contextlib import suppress
from typing import TypeGuard

import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats import Csv, InputFormat
from howdah_engine.formats.arrow.inference import SIMPLE_TYPES
from howdah_engine.formats.arrow.schemas import widen_fields
from howdah_engine.formats.base import Piece
from howdah_engine.formats.tables.typed_format import TypedFormat, TypedInput
from howdah_engine.plan import read_ahead
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.messages import Kind, Split
from howdah_engine.runtime.context import Context


def schema_for_reducers(context: Context, splits: list[Split]) -> bytes:
    """The input's schema, for reducers, which never see it. It is empty if none needs it."""
    outputs = (context.job.output_format, *context.job.outputs.values())
    if not any(isinstance(output, TypedFormat) and output.schema is None for output in outputs):
        return b""
    return bytes(pa.schema(_fields(context, splits)).serialize())


def task_input_type(context: Context) -> pa.DataType:
    """The columns of a task's input as a struct type. Those of a table that it adds to win."""
    assignment = context.assignment
    if assignment.input_types:
        fields = _unpacked(assignment.input_types)
    else:
        fields = _fields(context, [assignment.split] if assignment.split else [])
    if assignment.table_schema:
        typed = (field for field in _unpacked(assignment.table_schema) if field.type != pa.null())
        fields = list({field.name: field for field in [*fields, *typed]}.values())
    return pa.struct(fields)


def _unpacked(schema: bytes) -> list[pa.Field]:
    return list(pa.ipc.read_schema(pa.py_buffer(schema)))


def _fields(context: Context, splits: list[Split]) -> list[pa.Field]:
    files = {(index, piece.path): piece for split in splits for index, piece in read_split(split)}
    fields: dict[str, pa.Field] = {}
    formats = context.definition.input_format
    if context.assignment.kind is Kind.PLAN:  # A map has announced its own pieces.
        typed = [(f, p) for (index, _), p in files.items() if is_typed(f := formats(index))]
        read_ahead.before_opening(context.host.fs, typed)
    for (index, _), piece in files.items():
        for field in _stated(context.host.fs, formats(index), piece):
            with suppress(TypeError, ValueError):  # The mapper may yet make them agree.
                fields[field.name] = widen_fields(fields.get(field.name, field), field)
        context.progress.tick()
    return list(fields.values())


def is_typed(format: InputFormat) -> TypeGuard[TypedInput]:
    return isinstance(format, TypedInput) and format.states_types


def _stated(fs: FileSystem, format: InputFormat, piece: Piece) -> list[pa.Field]:
    if isinstance(format, Csv):
        types = {str(name): kind for name, kind in format.types.items() if isinstance(kind, type)}
        return [pa.field(n, SIMPLE_TYPES[t]) for n, t in types.items() if t in SIMPLE_TYPES]
    if is_typed(format):
        return list(format.schema_of(fs, piece))
    return []
