"""Runs a mapper over records.

There are two ways, which give the same output. The fast way does nothing for each record: if the
mapper raises with 3 of 10 records left in the iterator, the seventh is to blame, and `undoing.py`
can skip it. The careful way notes each record's position first, where it outlives a crash. If
records may be skipped, it also holds back a record's pairs, counts and writes until the mapper has
finished with that record.
"""

import inspect
import time
from collections.abc import Iterator, Mapping
from operator import length_hint
from types import GeneratorType, TracebackType
from typing import Any

import pyarrow as pa

from howdah_engine.formats.base import BadRecord, Batch
from howdah_engine.formats.errors import invalid_text_in
from howdah_engine.job import Function
from howdah_engine.protocol.errors import UnreadableRecord, show
from howdah_engine.protocol.messages import Culprit, Kind
from howdah_engine.protocol.position import NOWHERE
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.protocol.transient import is_transient, pause_s
from howdah_engine.python.calls import (
    PairStream,
    call_close,
    call_with_records,
    check_pair,
    pairs_in,
)
from howdah_engine.python.sinks import OutputSink, PairSink, Unsortable, check_sortable
from howdah_engine.python.undoing import map_undoing
from howdah_engine.python.user_arrays import typed_column
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import (
    MAX_RECORD_CHARACTERS,
    Blamed,
    Call,
    is_about_one_record,
)
from howdah_engine.runtime.spool import Spool

MIN_TRIES = 4  # A record with a transient error is tried this often before it is skipped.
_TICK_S = 0.1
_SKIPPED_FOR_IO = (
    "Records were skipped for I/O errors or timeouts that outlasted every try, so they may be "
    "good ones. They are listed in _skipped/."
)


def default_mapper(record: Any) -> Any:
    return record if isinstance(record, tuple) and len(record) == 2 else (record, None)


class Mapper:
    """What record and `@batch` mappers share."""

    def __init__(
        self, context: Context, input_index: int, function: Function, sink: PairSink
    ) -> None:
        self._context = context
        self._input_index = input_index
        self._function = function
        self._sink = sink
        # Rows may keep their Arrow types only if they go straight to the output.
        output = context.output if isinstance(sink, OutputSink) else None
        self._takes_rows = output is not None and output.takes_rows
        self._skipping = context.skipping
        self._may_reorder = context.definition.input_format(input_index).may_reorder
        self._first = 0  # The position of the batch's first record.

    def run(self, batches: Iterator[Batch], position: int) -> int:
        """Number the records from `position` on, and return the position after the last."""
        self._first = position
        for batch in batches:
            self._run_batch(batch)
            self._first += len(batch)
        return self._first

    def finish(self, close: Function) -> None:
        self._sink.drain(call_close(close, "mapper"))

    def _run_batch(self, batch: Batch) -> None:
        raise NotImplementedError

    def _culprit(self, batch: Batch, index: int, record: Any, argument: Any) -> Culprit:
        if (whole := batch.whole_record(index)) is not None:
            record = argument = whole
        call = Call("mapper", argument, None, self._input_index, self._context.task.input_path)
        is_bad = isinstance(record, BadRecord)
        return Culprit(
            position=self._first + index,
            place=batch.place(index),
            record=show(record.raw if is_bad else record, MAX_RECORD_CHARACTERS),
            replay=b"" if is_bad else call.pack(),
        )

    def _await_retry(self, error: BaseException, tries: int) -> bool:
        """Whether a record that would be skipped gets another try. If so, pause for it."""
        context = self._context
        if (
            not (self._skipping.is_on and is_transient(error))
            or context.assignment.kind is Kind.PLAN
        ):
            return False
        attempts = EngineSettings.from_conf(context.assignment.conf).max_map_attempts
        if tries >= max(MIN_TRIES, attempts):
            context.warn(_SKIPPED_FOR_IO)
            return False
        for _ in range(round(pause_s(tries) / _TICK_S)):
            context.progress.tick()
            time.sleep(_TICK_S)
        return True

    def _fail_if_stateful(self, failed: Blamed) -> None:
        """After a retry worked, fail a mapper that is an object: it has seen the record twice."""
        if not inspect.isfunction(self._function):
            raise failed

    def _skip_unreadable(self, batch: Batch, index: int, record: BadRecord) -> None:
        self._skipping.skip(
            UnreadableRecord(record.message), self._culprit(batch, index, record, None)
        )


class RecordMapper(Mapper):
    def _run_batch(self, batch: Batch) -> None:
        bad = batch.bad_records()
        only_copies = self._function is default_mapper and not bad and not self._skipping.fatal
        if only_copies and self._takes_rows and (rows := batch.rows()):
            self._context.write(pa.nulls(len(rows)), rows)
            return
        if only_copies and (columns := batch.pairs()):
            if len(batch):
                keys, values = columns
                self._sink.put_columns(
                    keys if isinstance(keys, list) else typed_column(keys, False, is_key=True),
                    values
                    if isinstance(values, list)
                    else typed_column(values, False, is_key=False),
                )
            return
        self._run_records(batch, 0)

    def _run_records(self, batch: Batch, start: int) -> None:
        """Only the fast way can start within a batch."""
        bad, records = batch.bad_records(), batch.records()
        context, rest = self._context, iter(records[start:] if start else records)
        mapper = _checking_text(self._function) if self._doubts_text(batch) else self._function

        def last() -> int:
            return max(0, len(records) - length_hint(rest) - 1)

        def culprit(*given: Any) -> Culprit:
            [record] = given or [batch.records()[last()]]  # The mapper may have changed its copy.
            return self._culprit(batch, last(), record, record)

        def readable() -> Iterator[Any]:
            for index, record in enumerate(rest, start):
                if index in bad:
                    self._skip_unreadable(batch, index, bad[index])
                else:
                    yield record

        context.input.start_batch(lambda: 1 - (length_hint(rest) + 1) / (len(records) + 1))
        good = readable() if bad else rest
        try:
            with context.progress.watching(lambda: length_hint(rest)):
                if context.assignment.careful:
                    self._sink.drain(self._carefully(mapper, batch, rest, bad), culprit)
                elif self._skipping.is_on:
                    map_undoing(context, mapper, good, self._sink, culprit)
                else:
                    self._sink.drain(call_with_records(mapper, good), culprit)
        except Unsortable as error:
            raise self._find_unsortable(batch, len(records) - length_hint(rest)) or error from None

    def _doubts_text(self, batch: Batch) -> bool:
        """A typed table takes only valid text, and its writer cannot name the record."""
        return self._takes_rows and batch.may_hold_surrogates()

    def _carefully(
        self, mapper: Function, batch: Batch, records: Iterator[Any], bad: Mapping[int, BadRecord]
    ) -> PairStream:
        context, skipping = self._context, self._skipping
        task, noted, collect = context.task, context.position_note.cell, self._sink.collect
        held = Spool(context.host.scratch_folder, 0)
        for position, record in enumerate(records, self._first):
            index = position - self._first
            if index in bad:
                self._skip_unreadable(batch, index, bad[index])
                continue
            if position in skipping.fatal:
                skipping.skip_fatal(self._culprit(batch, index, record, record), self._may_reorder)
                continue
            if position in skipping.suspects:
                context.position_note.describe(self._culprit(batch, index, record, record))
            noted[0] = position
            if not skipping.is_on:
                yield from pairs_in(mapper(record), "mapper")
                noted[0] = NOWHERE
                continue
            tries, failed, last = 0, None, None
            while True:
                task.hold()
                try:
                    pairs = iter(pairs_in(mapper(record), "mapper"))
                    while (last := collect(pairs)).has_more:
                        held.add((last.keys, last.values), 1)
                        context.progress.tick()
                    break
                except BaseException as error:
                    if not is_about_one_record(error):
                        raise
                    noted[0] = NOWHERE
                    task.drop()
                    held.clear()
                    tries, last = tries + 1, None
                    failed = Blamed(error, self._culprit(batch, index, record, record))
                    if not self._await_retry(error, tries):
                        skipping.skip(error, failed.culprit)
                        break
                record = batch.records()[index]  # The mapper may have changed the first copy.
                noted[0] = position
            noted[0] = NOWHERE
            if last is None:
                continue
            if failed:
                self._fail_if_stateful(failed)
            task.keep()
            if held:
                for keys, values in held.drain():
                    yield from zip(keys, values, strict=True)
            yield from zip(last.keys, last.values)  # noqa: B905 (a keyword doubles the call's cost)

    def _find_unsortable(self, batch: Batch, count: int) -> Blamed | None:
        """Run the batch's first records again, checking pair by pair, to blame the right one."""
        bad = batch.bad_records()
        for index, record in enumerate(batch.records()[:count]):
            if index in bad or self._first + index in self._skipping.fatal:
                continue
            try:
                pairs = pairs_in(self._function(record), "mapper")
                error = _first_unsortable(pairs, self._context.job.order_values_by)
            except Exception:  # noqa: BLE001 (a record that has been skipped)
                continue
            if error:
                error.__suppress_context__ = True
                return Blamed(error, self._culprit(batch, index, record, record))
        return None


def _checking_text(mapper: Function) -> Function:
    def checked(record: Any) -> Iterator[Any]:
        for pair in pairs_in(mapper(record), "mapper"):
            check_pair(pair, "mapper")
            if fault := invalid_text_in(pair):
                raise UnreadableRecord(f"The output cannot take this record's text: {fault}")
            yield pair

    return checked


def _first_unsortable(pairs: Any, order_by: Function | None) -> Exception | None:
    """Return the error of the first pair that cannot be sorted, as if raised at its `yield`."""
    for pair in pairs:
        check_pair(pair, "mapper")
        try:
            check_sortable(pair[0], pair[1], order_by)
        except Exception as error:  # noqa: BLE001 (`order_by` is the job's own code)
            if isinstance(pairs, GeneratorType) and (frame := pairs.gi_frame):
                at_yield = TracebackType(error.__traceback__, frame, frame.f_lasti, frame.f_lineno)
                return error.with_traceback(at_yield)
            return error
    return None
