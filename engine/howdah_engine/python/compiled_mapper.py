"""Runs a record mapper as the batch function that the compiler makes of it.

The interpreter runs the rows that the compiler marks, and their pairs take their places among the
others. At the first row that needs more than that, as when it fails the task, the pairs before it
are passed on and `RecordMapper` takes the rest of the batch. So every failure is its to report.

Compiling can lose time. Each batch's gain or loss is booked, and while the balance is below zero
the interpreter takes whole batches, which slowly earn another try.
"""

import math
from collections.abc import Iterator
from operator import length_hint

import numpy as np

from howdah_engine.columnar.snapshots import snapshot
from howdah_engine.compiler.arrow import holds_objects, may_share, to_column
from howdah_engine.compiler.mappers import Mapped, MapperProgram, Records, records_of
from howdah_engine.compiler.room import TooLarge, room_for
from howdah_engine.formats.base import BadRecord, Batch
from howdah_engine.job import Function
from howdah_engine.protocol.counters import MAX_NAME_CHARACTERS, Counter, is_standard
from howdah_engine.protocol.messages import Culprit
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.python.calls import pairs_in
from howdah_engine.python.collector import collect_objects
from howdah_engine.python.compiling import log_reason, must_pay
from howdah_engine.python.record_mapper import RecordMapper
from howdah_engine.python.sinks import PairSink, Unsortable
from howdah_engine.python.undoing import can_undo
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import INTERRUPTS

_ROOM_PER_BATCH_BYTE = 16
_BYTES_PER_PAIR = 64
_PROBE_SHARE = 8  # A try starts with this part of a batch, so that little is lost if it fails.
_MIN_PROBE_ROWS = 256
_RETRY_SHARE = 0.01  # Of the interpreter's time, so much may go into further tries.
_MAX_BALANCE_STEPS = 2_000_000


class CompiledMapper(RecordMapper):
    def __init__(
        self, context: Context, input_index: int, function: Function, sink: PairSink
    ) -> None:
        """Raises `Refused`."""
        super().__init__(context, input_index, function, sink)
        self._program = MapperProgram(function)
        self._must_pay = must_pay(context)
        self._max_counters = EngineSettings.from_conf(context.assignment.conf).max_counters
        self._balance = self._steps_per_row = 0.0
        self._is_proven = not self._must_pay
        self._most_rows = 1 << 30  # It falls if values grow too large.
        self._compiled_rows = 0
        self._reason = ""

    def run(self, batches: Iterator[Batch], position: int) -> int:
        with room_for(_ROOM_PER_BATCH_BYTE * self._context.budget.batch_bytes):
            end = super().run(batches, position)
        if 2 * self._compiled_rows > end - position:
            self._context.counters.add(Counter.COMPILED_MAPS, 1)
        elif end > position:
            log_reason(
                "mapper", self._reason or "Too little of its input could be read as columns."
            )
        return end

    def _run_batch(self, batch: Batch) -> None:
        start = 0
        if not self._program.compiled.is_current():
            self._reason = "Other code of the job's has replaced something that it uses."
        elif self._doubts_text(batch):
            self._reason = "Its input has text that the output may not take."
        elif self._balance >= 0 and (records := records_of(batch)) is not None:
            while start < len(batch) and self._balance >= 0:
                size = min(len(batch) - start, self._most_rows)
                if not self._is_proven:
                    size = min(size, max(_MIN_PROBE_ROWS, len(batch) // _PROBE_SHARE))
                try:
                    end = self._run_rows(batch, records, start, size)
                except TooLarge:
                    self._reason = "It makes too much of each record."
                    self._most_rows, self._is_proven = max(1, size // 4), True
                    if size == 1:
                        self._most_rows = _MIN_PROBE_ROWS
                        self._balance -= self._must_pay * _MAX_BALANCE_STEPS / 100
                        break
                    continue
                start, is_cut = end, end < start + size
                if is_cut:
                    break
        if start < len(batch):
            self._balance += _RETRY_SHARE * max(10, self._steps_per_row) * (len(batch) - start)
            self._run_records(batch, start)

    def _run_rows(self, batch: Batch, records: Records, start: int, size: int) -> int:
        """Map `size` rows from `start` on, and return the first row that was not mapped."""
        context = self._context
        if size < len(records):
            records = records.take(np.arange(start, start + size))
        with context.timer.user_code():
            mapped = self._program.map(records)
        if may_share(mapped.values):
            self._balance, self._reason = -math.inf, "Its values hold several lists, sets or dicts."
            return start
        if self._must_pay and not self._book(mapped, 1 if self._is_proven else len(batch) / size):
            return start
        if not self._must_pay and mapped.run.marked.any():
            self._reason = mapped.run.worst_line()
        counts = mapped.counts(size)
        new = counts.keys() - context.task.counts.keys()
        if len(context.task.counts) + len(new) > self._max_counters or not all(map(_is_name, new)):
            return start
        with context.timer.user_code():
            end, pairs = self._interpret(batch, records, start, mapped, new)
        try:
            with room_for(None):  # Rows have been run, so it is too late to start again.
                self._put(batch, start, mapped.with_pairs(end, *pairs))
        except Unsortable as error:
            raise self._find_unsortable(batch, start + end) or error from None
        for name, amount in (counts if end == size else mapped.counts(end)).items():
            if name not in context.task.counts:
                context.task.add_counter(name)
            context.task.counts[name] += amount
        self._compiled_rows += end - int(np.count_nonzero(mapped.run.marked[:end]))
        context.progress.tick()
        return start + end

    def _book(self, mapped: Mapped, scale: float) -> bool:
        """Book a gain, which may be that of a probe. Return whether the pairs are worth having."""
        marked, size = int(np.count_nonzero(mapped.run.marked)), len(mapped.run.marked)
        self._steps_per_row = mapped.saved() / max(1, size - marked)
        self._is_proven = mapped.gain(scale) > 0
        if self._is_proven:
            self._balance = min(self._balance + max(0, mapped.gain()), _MAX_BALANCE_STEPS)
        else:
            self._balance += mapped.gain()
            self._reason = mapped.run.worst_line()
        return 2 * marked < size

    def _interpret(
        self, batch: Batch, records: Records, start: int, mapped: Mapped, new: set[str]
    ) -> tuple[int, tuple[list[int], list[object], list[object]]]:
        """Run the marked rows until one needs `RecordMapper`. Give that row, and their pairs."""
        task, marked = self._context.task, np.flatnonzero(mapped.run.marked)
        room = 4 * self._context.budget.batch_bytes
        pairs = rows, keys, values = [], [], []  # type: ignore[var-annotated]
        for row, record in zip(marked.tolist(), records.at(marked), strict=True):
            if type(record) is BadRecord:
                if not self._skipping.is_on:
                    return row, pairs
                self._skip_unreadable(batch, start + row, record)
                continue
            task.hold()
            try:
                stream = iter(pairs_in(self._function(record), "mapper"))
                most = max(1, room // _BYTES_PER_PAIR)
                own = collect_objects(stream, most, room, "mapper", snapshot, snapshot)
            except INTERRUPTS:
                raise
            except BaseException as error:  # noqa: BLE001 (the job's own code)
                task.drop()
                if not (self._skipping.is_on and isinstance(error, Exception) and can_undo(error)):
                    return row, pairs
                self._skipping.skip(error, self._culprit(batch, start + row, record, record))
                continue
            if own.has_more or (
                task.has_changed and len(new | set(task.counts)) > self._max_counters
            ):
                task.drop()
                return row, pairs
            task.keep()
            room = own.room - _BYTES_PER_PAIR * len(own.keys)
            rows += [row] * len(own.keys)
            keys += own.keys
            values += own.values
        return len(mapped.run.marked), pairs

    def _put(self, batch: Batch, start: int, mapped: Mapped) -> None:
        if not len(mapped.rows):
            return
        if not (holds_objects(mapped.keys) or holds_objects(mapped.values)):
            self._sink.put_columns(to_column(mapped.keys), to_column(mapped.values))
            return
        keys = iter(mapped.keys.objects())

        def culprit() -> Culprit:  # An object may not pickle, for one.
            index = start + int(mapped.rows[-1 - length_hint(keys)])
            record = batch.records()[index]
            return self._culprit(batch, index, record, record)

        self._sink.drain(zip(keys, mapped.values.objects(), strict=True), culprit)


def _is_name(counter: str) -> bool:
    return 0 < len(counter) <= MAX_NAME_CHARACTERS and not is_standard(counter)
