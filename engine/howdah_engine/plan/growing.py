"""Checks, before any work, that a job can replace partitions of the table that it is to write."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

from howdah_common.errors import UsageError
from howdah_common.fs.filesystem import FileSystem
from howdah_engine.formats.tables.format import TableFormat
from howdah_engine.job import Job
from howdah_engine.protocol.messages import TableTypes
from howdah_engine.protocol.tables import (
    Shape,
    TablePart,
    check_shapes,
    format_of,
    parts_of,
    table_part,
)

if TYPE_CHECKING:
    from howdah_engine.runtime.context import Context


class Table(NamedTuple):
    types: TableTypes = {}
    schema: bytes = b""  # The main output's.


def shapes_of(job: Job) -> dict[str, Shape]:
    """Raise unless each of the job's outputs is partitioned."""
    shapes = {}
    for name, format in {"": job.output_format, **job.outputs}.items():
        if not (isinstance(format, TableFormat) and format.partition_by):
            raise UsageError(
                "--overwrite-partitions replaces the folders that partition_by makes, and the "
                f"job's output{f' {name!r}' * bool(name)} has none. Give it a format such as "
                'Parquet(partition_by="day"), or pass --overwrite to replace the whole output.'
            )
        shapes[name] = Shape(format.partition_by, format_of(format.suffix))
    return shapes


def existing_table(context: "Context") -> Table:
    assignment = context.assignment
    if assignment.overwrite != "partitions":
        return Table()
    fs, shapes = context.host.fs, shapes_of(context.job)
    parts = parts_of(list(fs.list_files(assignment.output)))
    check_shapes(assignment.output, parts, shapes)
    return describe_table(fs, assignment.output, parts, context.progress.tick)


def describe_table(
    fs: FileSystem,
    table: str,
    parts: Mapping[str, TablePart],
    tick: Callable[[], None] = lambda: None,
) -> Table:
    """Only Parquet states its columns' types."""
    if not any(part.shape.format == "Parquet" for part in parts.values()):
        return Table()
    import pyarrow as pa

    from howdah_engine.formats.parquet.table_types import table_fields, types_of

    fields = table_fields(fs, table, parts, tick)
    return Table(types_of(fields), bytes(pa.schema(fields.get("", {}).values()).serialize()))


def types_if_alike(
    fs: FileSystem, folder: str, places: list[str], schema: bytes
) -> TableTypes | None:
    """The types in parts that were written earlier, unless the table's would have changed them."""
    import pyarrow as pa

    from howdah_engine.formats.parquet.table_types import table_fields, types_of

    stated = {field.name: field.type for field in pa.ipc.read_schema(pa.py_buffer(schema))}
    parts = {place: part for place in places if (part := table_part(place))}
    found = table_fields(fs, folder, parts)
    fields = (field for own in found.values() for field in own.values())
    is_alike = all(stated.get(field.name, field.type) == field.type for field in fields)
    return types_of(found) if is_alike else None
