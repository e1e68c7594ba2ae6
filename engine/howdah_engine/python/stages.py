"""The stages of a job that is written in Python."""

import sys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from howdah_common.messages import unpack
from howdah_engine.columnar.columns import values_of
from howdah_engine.columnar.keys import Keys
from howdah_engine.formats import InputFormat
from howdah_engine.formats.base import Batch
from howdah_engine.job import Definition, Function, is_batch
from howdah_engine.joins import ByColumn
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.protocol.errors import BadKey
from howdah_engine.protocol.position import NOWHERE
from howdah_engine.python.batch_mapper import BatchMapper
from howdah_engine.python.calls import (
    instantiate,
)
from howdah_engine.python.collector import Yields
from howdah_engine.python.compiling import log_reason, may_compile
from howdah_engine.python.join_maps import ColumnMapper, tagging
from howdah_engine.python.record_mapper import Mapper, RecordMapper, default_mapper
from howdah_engine.python.reduce_stages import ReduceStages
from howdah_engine.python.sinks import OutputSink, PairSink, ShuffleSink, Unsortable
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import INTERRUPTS, Blamed, Call, culprit_for_key
from howdah_engine.shuffle.partitions import by_choice, by_range
from howdah_engine.shuffle.stages import Emit


def mapper_of(definition: Definition, input_index: int) -> Function:
    return default_mapper if (mapper := definition.mapper(input_index)) is None else mapper


class PythonStages(ReduceStages):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._position = 0  # How many records have been mapped. A plan maps several inputs.

    def map(self, input_index: int, batches: Iterator[Batch], emit: Emit | None) -> None:
        context = self._context
        mapper = mapper_of(context.definition, input_index)
        with context.timer.user_code():
            function, close = instantiate(mapper)
        input_format = context.definition.input_format(input_index)
        input_bytes = context.input.total_bytes if input_format.reads_files else sys.maxsize
        if emit and context.definition.joined:
            emit = tagging(context, input_index, emit)
        is_keyed = isinstance(mapper, ByColumn)
        is_studied = mapper is not default_mapper and not (is_batch(mapper) or is_keyed)
        is_studied = is_studied and may_compile(context, input_bytes)
        yields = _study(context, input_format, mapper, function) if is_studied else Yields()
        sink: PairSink = (
            ShuffleSink(context, "mapper", emit, self._order_by, yields)
            if emit
            else OutputSink(context, "mapper")
        )
        parts = context, input_index, function, sink
        runner = _compiled(*parts) if is_studied and input_format.has_columns else None
        if is_keyed and input_format.has_columns and may_compile(context, input_bytes):
            runner = ColumnMapper(*parts)
        runner = runner or (BatchMapper if is_batch(mapper) else RecordMapper)(*parts)
        try:
            self._position = runner.run(batches, self._position)
            if close:
                runner.finish(close)
        except Unsortable as unsortable:
            raise unsortable.error from None

    def partition(self, keys: Keys) -> Numbers:
        if self._job.total_order:
            return by_range(keys, self._bounds)
        if self._job.partitioner is None:
            return super().partition(keys)
        return self._choose(self._job.partitioner, values_of(keys.column))

    @cached_property
    def _bounds(self) -> list[bytes]:
        return list(unpack(self._context.assignment.shared))

    def _choose(self, partitioner: Function, keys: list[Any]) -> Numbers:
        choices: list[Any] = []
        try:
            with self._context.progress.watching(choices.__len__), self._context.timer.user_code():
                for key in keys:
                    choices.append(partitioner(key))
        except INTERRUPTS:
            raise
        except Exception as error:  # noqa: BLE001 (the job's own code)
            raise Blamed(error, culprit_for_key(NOWHERE, Call("partitioner", key))) from None
        self._context.progress.tick()
        try:
            return by_choice(choices, self.reducers)
        except BadKey as error:
            raise BadKey(f"What a partitioner returns is hashed as a key is. {error}") from None


def _study(context: Context, format: InputFormat, mapper: Function, function: Function) -> Yields:
    """Use what the mapper's source proves. `function` is what is called for each record."""
    from howdah_engine.compiler.facts import columns_read, yielded_values

    if format.narrows:
        context.input.needed_columns = columns_read(function)
    values = yielded_values(mapper)
    return Yields() if values is None else Yields(True, values)


def _compiled(context: Context, index: int, function: Function, sink: PairSink) -> Mapper | None:
    from howdah_engine.compiler.source import Refused
    from howdah_engine.python.compiled_mapper import CompiledMapper

    try:
        return CompiledMapper(context, index, function, sink)
    except Refused as reason:
        log_reason("mapper", reason)
        return None
