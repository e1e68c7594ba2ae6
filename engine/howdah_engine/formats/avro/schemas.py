"""Avro's schemas as Arrow's, and the reverse."""

import re
from itertools import count
from typing import Any

import pyarrow as pa
from pyarrow import types

from howdah_engine.formats.arrow.schemas import Misfit

# By a type's name and its logical type.
_TYPES = {
    ("null", None): pa.null(),
    ("boolean", None): pa.bool_(),
    ("int", None): pa.int32(),
    ("long", None): pa.int64(),
    ("float", None): pa.float32(),
    ("double", None): pa.float64(),
    ("bytes", None): pa.binary(),
    ("string", None): pa.string(),
    ("enum", None): pa.string(),
    ("fixed", None): pa.binary(),
    ("string", "uuid"): pa.uuid(),
    ("fixed", "uuid"): pa.uuid(),
    ("fixed", "duration"): pa.duration("ms"),
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
    ("long", "timestamp-millis"): pa.timestamp("ms", "UTC"),
    ("long", "timestamp-micros"): pa.timestamp("us", "UTC"),
    ("long", "local-timestamp-millis"): pa.timestamp("ms"),
    ("long", "local-timestamp-micros"): pa.timestamp("us"),
}
_NAMES = {kind: names for names, kind in reversed(_TYPES.items())}
_FIELD_NAME = re.compile(r"[^\W\d]\w*")  # Java takes any letter.


def without_defaults(schema: Any) -> Any:
    """Reading needs none, and fastavro refuses the ill-typed ones that older writers allowed."""
    if isinstance(schema, dict):
        return {name: without_defaults(part) for name, part in schema.items() if name != "default"}
    return list(map(without_defaults, schema)) if isinstance(schema, list) else schema


def arrow_schema(schema: Any) -> tuple[pa.Schema, bool]:
    """A record's fields, and whether all have types. Unions and recursive records have none."""
    named: dict[str, pa.DataType] = {}
    is_typed = True

    def field(name: str, avro: Any, space: str) -> pa.Field:
        nonlocal is_typed
        branches = avro if isinstance(avro, list) else [avro]
        found = [convert(branch, space) for branch in branches]
        kinds = [kind for kind in found if kind != pa.null()] or [pa.null()]
        if len(kinds) > 1 or kinds[0] is None:
            is_typed = False
            return pa.field(name, pa.null())
        return pa.field(name, kinds[0], nullable=pa.null() in found or not found)

    def convert(avro: Any, space: str) -> "pa.DataType | None":
        avro = avro if isinstance(avro, dict) else {"type": avro}
        name, logical, own = avro["type"], avro.get("logicalType"), avro.get("name", "")
        if not isinstance(name, str):
            return field("", name, space).type
        space = own.rpartition(".")[0] or avro.get("namespace", space) or ""
        if name in ("record", "error"):
            kind = pa.struct(field(each["name"], each["type"], space) for each in avro["fields"])
        elif name == "array":
            kind = pa.list_(field("item", avro["items"], space))
        elif name == "map":
            kind = pa.map_(pa.string(), field("value", avro["values"], space))
        elif logical == "decimal" and name in ("bytes", "fixed"):
            digits, scale = avro["precision"], avro.get("scale", 0)
            decimal = pa.decimal128 if digits <= 38 else pa.decimal256
            kind = decimal(digits, scale) if digits <= 76 else None
        else:
            referred = named.get(name if "." in name else f"{space}.{name}")
            kind = _TYPES.get((name, logical), _TYPES.get((name, None), referred))
        if own:
            named[f"{space}.{own.rpartition('.')[2]}"] = kind
        return kind

    top = None if isinstance(schema, list) else convert(schema, "")
    is_record = top is not None and types.is_struct(top)
    return pa.schema(top if is_record else ()), is_record and is_typed


def stored_type(kind: pa.DataType) -> pa.DataType:
    if types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if types.is_time(kind):
        return pa.time64("us")
    if kind in (pa.int8(), pa.int16()):
        return pa.int32()
    if types.is_duration(kind) or not (kind in _NAMES or types.is_decimal(kind)):
        raise TypeError(f"Avro has no type for {kind}")
    return kind


def avro_schema(schema: pa.Schema) -> Any:
    """Each type is one that `stored_type` gives, or is made of those."""
    numbers = count(1)

    def field(own: pa.Field, path: tuple[str, ...]) -> Any:
        return ["null", convert(own.type, path)] if own.nullable else convert(own.type, path)

    def convert(kind: pa.DataType, path: tuple[str, ...]) -> Any:
        if types.is_struct(kind):
            record, fields = f"record{next(numbers)}" if path else "Row", []
            for own in kind:
                if not _FIELD_NAME.fullmatch(own.name):
                    reason = "Avro's names have only letters, digits and _, and no digit first"
                    raise Misfit((*path, own.name), reason)
                default = {"default": None} if own.nullable else {}
                fields.append({"name": own.name, "type": field(own, (*path, own.name)), **default})
            return {"type": "record", "name": record, "fields": fields}
        if types.is_map(kind):
            if kind.key_type != pa.string():
                raise Misfit(path, "the keys of Avro's maps must be text")
            return {"type": "map", "values": field(kind.item_field, path)}
        if types.is_list(kind):
            return {"type": "array", "items": field(kind.value_field, path)}
        if types.is_decimal(kind):
            digits = {"precision": kind.precision, "scale": kind.scale}
            return {"type": "bytes", "logicalType": "decimal", **digits}
        name, logical = _NAMES[kind]
        return {"type": name, "logicalType": logical} if logical else name

    return convert(pa.struct(schema), ())
