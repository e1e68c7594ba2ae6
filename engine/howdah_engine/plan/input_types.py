"""The column types that a job's input states, for a Parquet output to keep.

A record's Python values do not show that a number was an int16, or that a dict was a map. So a
column of the output takes the type of the input's column of that name, if its values fit.
"""

from contextlib import suppress

import pyarrow as pa

from howdah_engine.formats import Csv, Parquet
from howdah_engine.formats.base import Piece
from howdah_engine.formats.tables.inference import SIMPLE_TYPES
from howdah_engine.formats.tables.schemas import widen_fields
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.messages import Split
from howdah_engine.runtime.context import Context


def for_reducers(context: Context, splits: list[Split]) -> bytes:
    """What the plan hands to the reducers, which do not see the input. It may be empty."""
    outputs = (context.job.output_format, *context.job.outputs.values())
    if not any(isinstance(output, Parquet) and output.schema is None for output in outputs):
        return b""
    return bytes(pa.schema(_type_of_rows(context, splits)).serialize())


def for_task(context: Context) -> pa.DataType:
    """A struct of the columns of this task's input."""
    assignment = context.assignment
    if assignment.input_types:
        return pa.struct(pa.ipc.read_schema(pa.py_buffer(assignment.input_types)))
    return _type_of_rows(context, [assignment.split] if assignment.split else [])


def _type_of_rows(context: Context, splits: list[Split]) -> pa.DataType:
    files = {(index, piece.path): piece for split in splits for index, piece in read_split(split)}
    fields: dict[str, pa.Field] = {}
    for (index, _), piece in files.items():
        for field in _stated(context, index, piece):
            with suppress(TypeError, ValueError):  # The mapper may yet make them agree.
                fields[field.name] = widen_fields(fields.get(field.name, field), field)
        context.tick()
    return pa.struct(fields.values())


def _stated(context: Context, input_index: int, piece: Piece) -> list[pa.Field]:
    format = context.input_format(input_index)
    if isinstance(format, Csv):
        types = {str(name): kind for name, kind in format.types.items() if isinstance(kind, type)}
        return [
            pa.field(n, SIMPLE_TYPES[kind]) for n, kind in types.items() if kind in SIMPLE_TYPES
        ]
    if type(format).batches is Parquet.batches:
        from howdah_engine.formats.parquet.reader import schema_of

        return list(schema_of(context.host.fs, piece))
    return []
