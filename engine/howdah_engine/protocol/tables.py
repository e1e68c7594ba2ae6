"""What the names of a partitioned table's files say of it, and what must stay so as it grows."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from howdah_common.errors import UsageError
from howdah_common.fs.filesystem import ListedFile, foreign_files, is_part
from howdah_engine.protocol.messages import TableTypes

# A named output lies in `_NAME`.
_FOLDERS = re.compile(r"(?:_([^/=]+)/)?((?:[^/=]+=[^/]*/)*)(?=[^/]+$)")
_FORMATS = {".parquet": "Parquet", ".json": "JSON Lines", ".csv": "CSV", ".tsv": "CSV"}
_FORMATS |= {".avro": "Avro", ".orc": "ORC"}


class Shape(NamedTuple):
    columns: tuple[str, ...]  # Those that name its folders.
    format: str

    def __str__(self) -> str:
        return f"{self.format} with " + (
            f"partition_by={list(self.columns)}" if self.columns else "no partition_by"
        )


class TablePart(NamedTuple):
    output: str  # It is "" for the main one.
    partition: str  # Its folder, within the job's output.
    shape: Shape


def table_part(place: str, any_name: bool = False) -> TablePart | None:
    """What the file at `place` is a part of, if it is one."""
    folder, _, name = place.rpartition("/")
    if not (match := _FOLDERS.match(place)) or name.startswith((".", "_")):
        return None
    if not (is_part(name) or (any_name and match[2] and format_of(name) != "text")):
        return None
    columns = tuple(unquote(level.partition("=")[0]) for level in match[2].split("/")[:-1])
    return TablePart(match[1] or "", folder, Shape(columns, format_of(name)))


def format_of(name: str) -> str:
    return next((format for suffix, format in _FORMATS.items() if suffix in name), "text")


def parts_of(files: Sequence[ListedFile]) -> dict[str, TablePart]:
    """A table's parts, by place. Arrow, DuckDB and pandas each name theirs in another way."""
    added = set(foreign_files(files))
    places = (file.place for file in files if file.place not in added)
    return {place: part for place in places if (part := table_part(place, any_name=True))}


def check_shapes(table: str, parts: Mapping[str, TablePart], wanted: Mapping[str, Shape]) -> None:
    """Raise unless the table's parts have the shapes of the job's outputs."""
    for place, part in parts.items():
        if wanted.get(part.output, part.shape) != part.shape:
            raise UsageError(
                f"{table}/{place} is {part.shape}, and the job writes {wanted[part.output]}. Make "
                "the job write what the table holds, or choose another path."
            )


def check_types(table: str, held: TableTypes, written: TableTypes) -> None:
    for output, types in written.items():
        for column, kind in types.items():
            if (before := held.get(output, {}).get(column, kind)) != kind:
                raise UsageError(
                    f"The column {column!r} is {before} in {table}{f'/_{output}' * bool(output)}, "
                    f"and the job wrote it as {kind}, so the table is left as it was. Convert the "
                    "values, or state the table's types with Parquet(schema=...)."
                )
