"""The column types of a Parquet table that a job is to add partitions to."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

import pyarrow as pa

from howdah_common.errors import FileChanged, PathNotFound
from howdah_common.fs.filesystem import FileSystem
from howdah_common.stores.objects import in_parallel
from howdah_engine.formats.arrow.schemas import family, storage_type, widen_fields
from howdah_engine.formats.parquet.format import Parquet
from howdah_engine.formats.tables.typed_reader import stated_fields
from howdah_engine.protocol.messages import TableTypes
from howdah_engine.protocol.tables import TablePart

Fields = dict[str, dict[str, pa.Field]]  # By the output's name and the column's.


def table_fields(
    fs: FileSystem,
    table: str,
    parts: Mapping[str, TablePart],
    tick: Callable[[], None] = lambda: None,
) -> Fields:
    """It reads one footer from each partition, since later ones may have further columns."""
    chosen = {parts[p]: p for p in sorted(parts) if parts[p].shape.format == "Parquet"}

    def read(place: str) -> Iterable[pa.Field]:
        path = f"{table}/{place}"
        with (
            suppress(PathNotFound, FileChanged),  # Another job is replacing it.
            Parquet().open_path(fs, path, fs.status(path).version) as file,
        ):
            return stated_fields(file.schema).values()
        return ()

    found: Fields = {}
    for part, fields in zip(chosen, in_parallel(read, chosen.values()), strict=True):
        known = found.setdefault(part.output, {})
        for field in fields:
            if not known.setdefault(field.name, field).equals(field):
                with suppress(TypeError, ValueError):  # The table disagrees with itself.
                    known[field.name] = widen_fields(known[field.name], field)
        tick()
    return found


def types_of(fields: Fields) -> TableTypes:
    return {
        output: dict(pair for name, field in own.items() for pair in _types(name, field.type))
        for output, own in fields.items()
    }


def _types(name: str, kind: pa.DataType) -> Iterator[tuple[str, str]]:
    """Types that Parquet stores alike get one name. A column of only nulls has no type yet."""
    kind = storage_type(kind)
    if kind == pa.null():
        return
    match group := family(kind):
        case "struct" | "tuple":
            yield name, "a struct"
            for field in kind:
                yield from _types(f"{name}.{field.name}", field.type)
        case "list":
            yield name, "a list"
            yield from _types(f"{name}[]", kind.value_type)
        case "map":
            yield name, "a map"
            yield from _types(f"{name}.key", kind.key_type)
            yield from _types(f"{name}.value", kind.item_type)
        case "text" | "bytes":
            yield name, "string" if group == "text" else "binary"
        case _:
            yield name, str(kind)
