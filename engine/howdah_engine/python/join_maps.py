"""The map side of a join. Each value is tagged with its input's number, a whole column at a time.

Values keep the order of the inputs through the shuffle, so the tags need no sorting.
"""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import is_regular
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch
from howdah_engine.joins import ByColumn
from howdah_engine.protocol.messages import ANY_KIND
from howdah_engine.python.record_mapper import RecordMapper
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.stages import Emit

_MAX_KINDS = 32


def tagging(context: Context, input_index: int, emit: Emit) -> Emit:
    """An `emit` that also notes the kinds of the keys, for the JobTracker to compare."""
    name = context.definition.inputs[input_index].name
    tag = context.definition.joined.index(name)
    kinds = context.key_kinds.setdefault(name, set())

    def emit_tagged(batch: PairBatch) -> None:
        if ANY_KIND not in kinds:
            kinds.update(_kinds_in(batch.keys.column) - {""})
        if len(kinds) > _MAX_KINDS:
            kinds.clear()
            kinds.add(ANY_KIND)
        tags = columns.repeated(tag, len(batch))
        order = batch.order and Keys(columns.struct_of([tags, batch.order.column])).at_full_size()
        emit(PairBatch(batch.keys, columns.struct_of([tags, batch.values]), order))

    return emit_tagged


class ColumnMapper(RecordMapper):
    """Runs `key=` on a table's columns, so that its rows become dicts only in the reduce."""

    def _run_batch(self, batch: Batch) -> None:
        assert isinstance(self._function, ByColumn)
        key, table = self._function.key, batch.columns()
        names = key if isinstance(key, tuple) else (key,)
        fits = isinstance(table, Mapping) and max(len(table), len(names)) <= columns.MAX_FIELDS
        fields = _plain_columns(batch) if fits and len(batch) else {}
        if not fields.keys() >= set(names):
            self._run_records(batch, 0)
            return
        keys = [fields[name] for name in names]
        self._sink.put_columns(
            columns.struct_of(keys) if isinstance(key, tuple) else keys[0], columns.dicts_of(fields)
        )
        self._context.progress.tick()


def _plain_columns(batch: Batch) -> dict[Any, pa.Array]:
    """A table's columns as the engine's own, or none if any holds more than plain values."""
    from howdah_engine.compiler.arrow import holds_objects, to_column
    from howdah_engine.compiler.mappers import records_of
    from howdah_engine.compiler.values import Dicts

    records = records_of(batch)
    if not (records and isinstance(rows := records.value, Dicts)) or holds_objects(rows):
        return {}
    fields = {name: to_column(rows.field(name)) for name in rows.names}
    for name, field in fields.items():
        if isinstance(field, list):
            if not set(map(type, field)) <= columns.PLAIN:
                return {}
            fields[name] = columns.column_of(field)
    return fields


def _kinds_in(keys: pa.Array) -> set[str]:
    if pa.types.is_union(keys.type):
        return set().union(*map(_kinds_in, columns.variants_of(keys)[1].values()))
    return set(map(_kind_of, columns.values_of(keys[:1] if is_regular(keys.type) else keys)))


def _kind_of(key: Any) -> str:
    """Keys of different kinds are never equal. A key that is or holds `None` has no kind."""
    match key:
        case None:
            return ""
        case str():
            return "text"
        case bytes():
            return "bytes"
        case tuple():
            fields = list(map(_kind_of, key))
            return f"({', '.join(fields)})" if all(fields) else ""
        case datetime():
            return "time without a zone" if key.utcoffset() is None else "time with a zone"
    return "date" if isinstance(key, date) else "number"
