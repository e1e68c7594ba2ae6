"""Arrow's many types as the fewer that ORC and Avro have, with the values unchanged."""

from collections.abc import Callable

import pyarrow as pa
from pyarrow import types

from howdah_engine.formats.arrow.casting import conform
from howdah_engine.formats.arrow.schemas import Misfit, family, storage_type

StoredType = Callable[[pa.DataType], pa.DataType]  # It raises `TypeError` if there is none.
_BY_FAMILY = {"text": pa.string(), "null": pa.string(), "bytes": pa.binary(), "date": pa.date32()}
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.int64(),
    pa.float16(): pa.float32(),
}


def stored_schema(schema: pa.Schema, leaf: StoredType) -> pa.Schema:
    """`leaf` has the last word on each type that holds no others."""

    def stored(field: pa.Field, path: tuple[str, ...]) -> pa.Field:
        kind = storage_type(field.type)
        match group := family(kind):
            case "struct" | "tuple":
                return field.with_type(pa.struct(stored(f, (*path, f.name)) for f in kind))
            case "list":
                return field.with_type(pa.list_(stored(kind.value_field, path)))
            case "map":
                pair = stored(kind.key_field, path), stored(kind.item_field, path)
                return field.with_type(pa.map_(*pair))
        if types.is_decimal(kind) and kind.precision <= 38:
            kind = pa.decimal128(kind.precision, kind.scale)
        try:
            return field.with_type(leaf(_BY_FAMILY.get(group) or _WIDER.get(kind, kind)))
        except TypeError as error:
            raise Misfit(path, str(error)) from None

    return pa.schema((stored(field, (field.name,)) for field in schema), schema.metadata)


def rebuilt(field: pa.Field, change: Callable[[pa.Field], pa.Field]) -> pa.Field:
    """A field of such a type, after `change` has seen each field within it, and then itself."""
    kind = field.type
    if types.is_struct(kind):
        kind = pa.struct(rebuilt(each, change) for each in kind)
    elif types.is_map(kind):
        kind = pa.map_(rebuilt(kind.key_field, change), rebuilt(kind.item_field, change))
    elif types.is_list(kind):
        kind = pa.list_(rebuilt(kind.value_field, change))
    return change(field.with_type(kind))


def stored_table(table: pa.Table, schema: pa.Schema) -> pa.Table:
    rows = conform(table.to_struct_array().combine_chunks(), pa.struct(schema))
    return pa.Table.from_arrays(rows.flatten(), schema=schema)
