"""Runs a `@batch` mapper.

A batch that raises is halved until single records are to blame. One in which an earlier attempt
died is run a record at a time.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

import pyarrow as pa

from howdah_engine.calls import pairs_in
from howdah_engine.failures import is_about_one_record
from howdah_engine.formats.base import Batch
from howdah_engine.job import Function
from howdah_engine.mapping import Mapper
from howdah_engine.position import NOWHERE
from howdah_engine.protocol import Culprit
from howdah_engine.userarrays import columns_in, is_columns

Data: TypeAlias = "pa.Array | pa.RecordBatch"


class BatchMapper(Mapper):
    def _run_batch(self, batch: Batch) -> None:
        batch.expect_arrow()
        bad = batch.bad_records()
        for index in sorted(bad):
            self._skip_unreadable(batch, index, bad[index])
        rows = [i for i in range(len(batch)) if i not in bad] if bad else range(len(batch))
        if not rows:
            return
        data, records = batch.arrow(), cache(batch.records)

        def culprit(row: int) -> Culprit:
            return self._culprit(batch, rows[row], records()[rows[row]], data.take([row]))

        skipping = self._skipping
        positions = range(self._first, self._first + len(batch))
        if not any(position in positions for position in (*skipping.suspects, *skipping.fatal)):
            self._run_rows(data, rows, range(len(rows)), culprit)
            return
        for row, index in enumerate(rows):
            if self._first + index in skipping.fatal:
                skipping.skip_fatal(culprit(row))
                continue
            if self._first + index in skipping.suspects:
                self._context.note.describe(culprit(row))
            self._run_rows(data, rows, range(row, row + 1), culprit)

    def _run_rows(
        self, data: Data, indexes: Sequence[int], rows: range, culprit: Callable[[int], Culprit]
    ) -> None:
        """`indexes` has the place of each row of `data` among its batch's records."""
        error = self._try(data.slice(rows.start, len(rows)), self._first + indexes[rows.start])
        if error is not None and len(rows) == 1:
            self._skipping.skip(error, culprit(rows.start))
        elif error is not None:
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                self._run_rows(data, indexes, half, culprit)
            if not self._skipping.is_on:
                raise error  # No one record brings it about.

    def finish(self, close: Function) -> None:
        with self._context.user_code():
            result = close()
        if isinstance(result, tuple) and result and is_columns(result[0]):
            self._put(result)
        else:
            self._sink.drain(iter(pairs_in(result, "mapper's close()")))

    def _try(self, data: Data, position: int) -> BaseException | None:
        context = self._context
        context.task.hold()
        context.note.cell[0] = position
        try:
            with context.user_code():
                result = self._function(data)
        except BaseException as error:
            if not is_about_one_record(error):
                raise
            context.task.drop()
            return error
        finally:
            context.note.cell[0] = NOWHERE
            context.tick()
        context.task.keep()
        self._put(result)
        return None

    def _put(self, result: Any) -> None:
        if pairs := columns_in(result, self._context.stats.escaped):
            self._sink.put_columns(*pairs)
