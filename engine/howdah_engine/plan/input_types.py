"""The column types that a job's input states, for a Parquet output to keep.

A record's Python values do not show that a number was an int16, or that a dict was a map. So a
column of the output takes the type of the input's column of that name, if its values fit.
"""

from contextlib import suppress

import pyarrow as pa

from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats import Csv, Parquet
from howdah_engine.formats.arrow.inference import SIMPLE_TYPES
from howdah_engine.formats.arrow.schemas import widen_fields
from howdah_engine.formats.base import Piece
from howdah_engine.job import Definition
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.messages import Assignment, Split
from howdah_engine.runtime.progress import ProgressMeter


class InputTypes:
    def __init__(self, fs: FileSystem, definition: Definition, progress: ProgressMeter) -> None:
        self._fs, self._definition, self._progress = fs, definition, progress

    def for_reducers(self, splits: list[Split]) -> bytes:
        """The input's schema, for reducers, which never see it. It is empty if none needs it."""
        job = self._definition.job
        outputs = (job.output_format, *job.outputs.values())
        if not any(isinstance(output, Parquet) and output.schema is None for output in outputs):
            return b""
        return bytes(pa.schema(self._type_of_rows(splits)).serialize())

    def for_task(self, assignment: Assignment) -> pa.DataType:
        """The columns of a task's input, as a struct type."""
        if assignment.input_types:
            return pa.struct(pa.ipc.read_schema(pa.py_buffer(assignment.input_types)))
        return self._type_of_rows([assignment.split] if assignment.split else [])

    def _type_of_rows(self, splits: list[Split]) -> pa.DataType:
        pieces = (each for split in splits for each in read_split(split))
        files = {(index, piece.path): piece for index, piece in pieces}
        fields: dict[str, pa.Field] = {}
        for (index, _), piece in files.items():
            for field in self._stated(index, piece):
                with suppress(TypeError, ValueError):  # The mapper may yet make them agree.
                    fields[field.name] = widen_fields(fields.get(field.name, field), field)
            self._progress.tick()
        return pa.struct(fields.values())

    def _stated(self, input_index: int, piece: Piece) -> list[pa.Field]:
        format = self._definition.input_format(input_index)
        if isinstance(format, Csv):
            types = {
                str(name): kind for name, kind in format.types.items() if isinstance(kind, type)
            }
            return [
                pa.field(n, SIMPLE_TYPES[kind]) for n, kind in types.items() if kind in SIMPLE_TYPES
            ]
        if type(format).batches is Parquet.batches:
            # Only a job that reads Parquet pays for importing Arrow's reader.
            from howdah_engine.formats.parquet.reader import schema_of

            return list(schema_of(self._fs, piece))
        return []
