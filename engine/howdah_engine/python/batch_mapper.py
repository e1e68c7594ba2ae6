"""Runs a `@batch` mapper.

A call that raises has already shown its rows to the mapper, which may remember them. So from there
on the attempt only *scouts*: it halves such calls to find the rows to blame, and gives no output.
The next attempt runs those rows alone, and its mapper sees each row once.

For example, rows 0-7 raise because of row 5. The attempt tries 0-3 (good), 4-7, 4-5, 4 (good), 5
and 6-7 (good). The next attempt calls the mapper with 0-4, with 5, which it skips, and with 6-7.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from howdah_engine.formats.base import Batch, Piece
from howdah_engine.job import Function, batch_size
from howdah_engine.protocol.messages import BatchLimit, Cause, Culprit, Failure, Kind
from howdah_engine.protocol.position import NOWHERE
from howdah_engine.python.arrow_rows import arrow_rows
from howdah_engine.python.calls import pairs_in
from howdah_engine.python.record_mapper import Mapper
from howdah_engine.python.sinks import PairSink
from howdah_engine.python.user_arrays import (
    count_pairs,
    is_batch_result,
    typed_columns,
    without_tables,
)
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import Blamed, Failed, describe_failure, is_about_one_record

Data: TypeAlias = "pa.Array | pa.RecordBatch"

_CAUSES = {
    Cause.TIMEOUT: "passed mapreduce.task.timeout",
    Cause.MEMORY: "ran out of memory",
    Cause.CRASH: "crashed",
    Cause.EXCEPTION: "kept raising",
}


class _Source(NamedTuple):
    first: int  # The position of the batch's first record.
    batch: Batch
    records: Callable[[], list[Any]]


@dataclass
class _Rows:
    """Good records of one piece. With a `size`, those that fill no call wait for the next batch."""

    data: Data
    positions: Sequence[int]
    sources: list[_Source]
    piece: Piece | None

    def fits(self, later: "_Rows") -> bool:
        is_table = isinstance(self.data, pa.RecordBatch)
        types = [rows.data.schema if is_table else rows.data.type for rows in (self, later)]
        return later.piece is self.piece and types[0] == types[1]

    def joined(self, later: "_Rows") -> "_Rows":
        join = pa.concat_batches if isinstance(self.data, pa.RecordBatch) else pa.concat_arrays
        data, positions = join([self.data, later.data]), [*self.positions, *later.positions]
        return _Rows(data, positions, self.sources + later.sources, self.piece)

    def after(self, count: int) -> "_Rows | None":
        if not (positions := self.positions[count:]):
            return None
        sources = [each for each in self.sources if each.first + len(each.batch) > positions[0]]
        return _Rows(self.data.slice(count), positions, sources, self.piece)


class BatchMapper(Mapper):
    def __init__(
        self, context: Context, input_index: int, function: Function, sink: PairSink
    ) -> None:
        super().__init__(context, input_index, function, sink)
        self._failure: Failure | None = None  # Once this is set, the attempt only scouts.
        self._found: list[BatchLimit] = []  # These let the next attempt avoid that failure.
        self._blamed = 0
        self._batch_end = 0
        self._size = batch_size(context.definition.mapper(input_index))
        self._waiting: _Rows | None = None

    def run(self, batches: Iterator[Batch], position: int) -> int:
        position = super().run(batches, position)
        self._run_waiting()
        if self._failure:
            raise self._start_again()
        lasting = [limit for limit in self._context.assignment.batch_limits if limit.end is None]
        if least := min(lasting, key=lambda limit: limit.rows, default=None):
            self._context.warn(
                f"The @batch mapper {_CAUSES[least.cause]} on a large batch, so its task went on "
                f"with smaller batches, of at most {least.rows:,} row{'s' * (least.rows > 1)}."
            )
        return position

    def finish(self, close: Function) -> None:
        with self._context.timer.user_code():
            result = close()
        if is_batch_result(result):
            self._put(result)
        else:
            self._sink.drain(iter(pairs_in(result, "mapper's close()")))

    def _run_batch(self, batch: Batch) -> None:
        batch.expect_arrow()
        bad, first = batch.bad_records(), self._first
        for index in sorted(bad):
            self._skip_unreadable(batch, index, bad[index])
        self._batch_end = first + len(batch)
        positions: Sequence[int] = range(first, self._batch_end)
        if bad:
            positions = [position for position in positions if position - first not in bad]
        if not positions:
            return
        source = _Source(first, batch, cache(batch.records))
        rows = _Rows(batch.arrow(), positions, [source], self._context.input.piece)
        if self._waiting and self._waiting.fits(rows):
            rows = self._waiting.joined(rows)
        else:
            self._run_waiting()
        count = len(rows.positions)
        count -= count % (self._size or 1)
        self._waiting = rows.after(count)
        if count:
            self._run_first(rows, count)

    def _run_waiting(self) -> None:
        """Reading may have gone on to the next file, which the mapper must not see yet."""
        rows, self._waiting, cursor = self._waiting, None, self._context.input
        if rows:
            current = cursor.piece
            if rows.piece:
                cursor.move_to(rows.piece)
            self._run_first(rows, len(rows.positions))
            if current:
                cursor.move_to(current)

    def _run_first(self, given: _Rows, count: int) -> None:
        data, positions, skipping = given.data, given.positions[:count], self._skipping

        def culprit(row: int) -> Culprit:
            position = positions[row]
            first, batch, records = [each for each in given.sources if each.first <= position][-1]
            index = position - first
            found = self._culprit(batch, index, records()[index], data.take([row]))
            return found.model_copy(update={"position": position})

        done = 0
        self._context.input.start_batch(lambda: done / count)
        for rows in self._calls(positions):
            done = rows.start
            if positions[rows.start] in skipping.fatal:
                skipping.skip_fatal(culprit(rows.start), self._may_reorder)
                continue
            if positions[rows.start] in skipping.suspects:
                self._context.position_note.describe(culprit(rows.start))
            self._run_rows(data, positions, rows, culprit)

    def _calls(self, positions: Sequence[int]) -> Iterator[range]:
        """Yield the rows for each call: as many as the limits allow, but a suspect row alone."""
        limits = self._context.assignment.batch_limits
        alone = (*self._skipping.suspects, *self._skipping.fatal)
        size = self._size or len(positions)
        if not (limits or alone) and size >= len(positions):
            yield range(len(positions))
            return
        spans = [(limit.start, limit.end or self._batch_end, limit.rows) for limit in limits]
        spans += [(position, position + 1, 1) for position in alone]
        places, most = np.array(positions), np.full(len(positions), size)
        for start, end, rows in spans:
            if start < self._batch_end and end > positions[0]:
                own = most[slice(*places.searchsorted([start, end]))]
                np.minimum(own, rows, out=own)
        for start, end in pairwise([0, *(np.flatnonzero(np.diff(most)) + 1).tolist(), len(most)]):
            step = int(most[start])
            yield from (range(row, min(row + step, end)) for row in range(start, end, step))

    def _run_rows(
        self, data: Data, positions: Sequence[int], rows: range, culprit: Callable[[int], Culprit]
    ) -> None:
        """Map `rows` of `data`, and halve them if that raises. `positions` has each row's."""
        start, skipping = positions[rows.start], self._skipping
        if (error := self._try(data.slice(rows.start, len(rows)), start)) is None:
            return
        if len(rows) == 1:
            if self._failure and skipping.is_on:
                self._blame(start)
            else:
                self._retry_or_skip(data.slice(rows.start, 1), error, culprit(rows.start))
            return
        if not self._failure and self._context.assignment.kind is not Kind.PLAN:
            self._failure = describe_failure(error, self._context.host)
        # The frames of a call that ran out of memory hold on to that memory.
        is_too_large = isinstance(error, MemoryError)
        error = None if is_too_large else error
        found, half = len(self._found), (len(rows) + 1) // 2
        for part in (rows[:half], rows[half:]):
            self._run_rows(data, positions, part, culprit)
        if len(self._found) > found:
            return
        # Both halves passed, so no single record causes the error.
        if error is None:
            self._found.append(BatchLimit(start=start, rows=half, cause=Cause.MEMORY))
        elif skipping.is_on:
            self._found.append(BatchLimit(start=start, end=positions[rows[-1]] + 1, rows=half))
        else:
            raise error

    def _retry_or_skip(self, row: Data, error: BaseException, culprit: Culprit) -> None:
        tries = 1
        while self._await_retry(error, tries):
            if (again := self._try(row, culprit.position)) is None:
                self._fail_if_stateful(Blamed(error, culprit))
                return
            error, tries = again, tries + 1
        self._skipping.skip(error, culprit)

    def _blame(self, position: int) -> None:
        self._blamed += 1
        # Too many may be bad, or may only seem so to a mapper that has seen them before.
        gives_up = self._blamed > self._context.job.skip_bad_records
        end = self._batch_end if gives_up else position + 1
        self._found.append(BatchLimit(start=position, end=end, rows=1))
        if gives_up:
            raise self._start_again()

    def _start_again(self) -> Failed:
        assert self._failure
        return Failed(self._failure.model_copy(update={"batch_limits": self._found}))

    def _try(self, data: Data, position: int) -> BaseException | None:
        context, note = self._context, self._context.position_note.cell
        context.task.hold()
        note[0], note[1] = position, len(data)
        try:
            with context.timer.user_code():
                result = self._function(data)
        except BaseException as error:
            note[0], note[1] = NOWHERE, 1
            if not is_about_one_record(error):
                raise
            context.task.drop()
            return error
        finally:
            context.progress.tick()
        # A death in what follows is no record's fault, but fewer rows may help.
        note[0] = position if len(data) > 1 else NOWHERE
        if self._failure:
            context.task.drop()
        else:
            context.task.keep()
            self._put(result)
        note[0], note[1] = NOWHERE, 1
        return None

    def _put(self, result: Any) -> None:
        result = without_tables(result)
        if not count_pairs(result):
            return
        (keys, values), is_escaped = result, self._context.input.stats.escaped
        if self._takes_rows and (rows := arrow_rows(keys, values, is_escaped)):
            self._context.write(pa.nulls(len(rows)), rows)
        else:
            self._sink.put_columns(*typed_columns(keys, values, is_escaped))
