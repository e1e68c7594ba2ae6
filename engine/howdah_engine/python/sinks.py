"""Where a function's pairs go: into the shuffle, or into the job's output."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.key_bytes import is_regular, plain_key
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.columnar.snapshots import immutable_or_pickled, key_size, snapshot
from howdah_engine.formats.base import Column
from howdah_engine.job import Function
from howdah_engine.protocol.errors import BadKey
from howdah_engine.protocol.messages import Culprit
from howdah_engine.protocol.position import NOWHERE
from howdah_engine.python.calls import PairStream
from howdah_engine.python.collector import Collected, ColumnCollector, Yields, collect_objects
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import INTERRUPTS, Blamed, Failed
from howdah_engine.shuffle.stages import Emit

_OUTPUT_PAIRS = 4096  # So many stay in the CPU's cache until they are written.
_BYTES_PER_PAIR = 64  # The smallest pair takes about this much, as Python objects.


class Unsortable(Exception):
    """Some pair among many has a bad key, or a value that `order_values_by` fails on."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class PairSink(ABC):
    def __init__(self, context: Context, role: str) -> None:
        self._context = context
        self._role = role
        self._room_bytes = context.budget.batch_bytes

    def drain(
        self,
        pairs: PairStream,
        culprit: Callable[[], Culprit] | None = None,
        settle: Callable[[], int] = lambda: 0,
    ) -> None:
        """Take all of `pairs`. If they raise, `culprit` says what the job's code was given.

        Before any are passed on, `settle` says how many of the last ones are to be forgotten.
        """
        position = self._context.position_note.cell
        has_more = True
        while has_more:
            try:
                with self._context.timer.user_code():
                    count, has_more = self._take(pairs)
                    unwanted = settle()
            except (Blamed, Failed, *INTERRUPTS):
                raise
            except BaseException as error:
                if culprit is None or self._context.timer.engine_error:
                    raise
                raise Blamed(error, culprit(), skippable=self._role == "mapper") from None
            if count > unwanted:
                self._forget(unwanted)
                # A crash in what follows is no fault of the record that is being run.
                running, position[0] = position[0], NOWHERE
                self._put()
                position[0] = running

    @abstractmethod
    def collect(self, pairs: PairStream) -> Collected:
        """Take some of `pairs`, as copies that cannot change, to be given to `drain` later."""

    @abstractmethod
    def put_columns(self, keys: Column, values: Column) -> None:
        """Take one or more pairs that nothing else refers to."""

    @abstractmethod
    def _take(self, pairs: PairStream) -> tuple[int, bool]:
        """Keep some of `pairs` for `_put`. Return how many, and whether there may be more."""

    @abstractmethod
    def _forget(self, count: int) -> None:
        """Forget the last `count` pairs that were kept."""

    @abstractmethod
    def _put(self) -> None: ...


class OutputSink(PairSink):
    """Nothing is sorted after this, so a key may be anything that the format can write."""

    def collect(self, pairs: PairStream) -> Collected:
        return collect_objects(
            pairs, _OUTPUT_PAIRS, self._room_bytes, self._role, snapshot, snapshot
        )

    def put_columns(self, keys: Column, values: Column) -> None:
        self._context.write(
            *(c if isinstance(c, list) else columns.for_output(c) for c in (keys, values))
        )

    def _take(self, pairs: PairStream) -> tuple[int, bool]:
        self._taken = self.collect(pairs)
        return len(self._taken.keys), self._taken.has_more

    def _forget(self, count: int) -> None:
        kept = len(self._taken.keys) - count
        del self._taken.keys[kept:], self._taken.values[kept:]

    def _put(self) -> None:
        self._context.write(self._taken.keys, self._taken.values)
        del self._taken


class ShuffleSink(PairSink):
    def __init__(
        self, context: Context, role: str, emit: Emit, order_by: Function | None, yields: Yields
    ) -> None:
        """What `yields` says must be true of every pair that is drained."""
        super().__init__(context, role)
        self._emit = emit
        self._order_by = order_by
        self._collector = ColumnCollector(role, yields)
        # The loop weighs only a few of the keys, so batches start small and grow as keys allow.
        self._batch_pairs = 16

    def collect(self, pairs: PairStream) -> Collected:
        most = max(1, self._room_bytes // _BYTES_PER_PAIR)
        return collect_objects(
            pairs, most, self._room_bytes, self._role, _as_it_is, immutable_or_pickled
        )

    def put_columns(self, keys: Column, values: Column) -> None:
        self._emit(self._batch(lambda: self._collector.columns_of(keys, values)))

    def _take(self, pairs: PairStream) -> tuple[int, bool]:
        has_more = self._collector.take(pairs, self._batch_pairs, self._room_bytes)
        return self._collector.count, has_more

    def _forget(self, count: int) -> None:
        self._collector.forget(count)

    def _put(self) -> None:
        batch = self._batch(self._collector.columns)
        fitting = self._room_bytes * len(batch) // (batch.keys.column.get_total_buffer_size() + 1)
        self._batch_pairs = max(
            1, min(fitting, 8 * self._batch_pairs, self._room_bytes // _BYTES_PER_PAIR)
        )
        self._emit(batch)

    def _batch(self, make_columns: Callable[[], tuple[pa.Array, pa.Array]]) -> PairBatch:
        try:
            keys, values = make_columns()
            order = None if self._order_by is None else self._order(self._order_by, values)
            return PairBatch(Keys(keys).at_full_size(), values, order and order.at_full_size())
        except BadKey as error:
            raise Unsortable(error) from None

    def _order(self, order_by: Function, values: pa.Array) -> Keys:
        if (fields := _chosen_fields(order_by, values)) is not None:
            return Keys(fields)
        objects = columns.values_of(values)
        try:
            with self._context.timer.user_code():
                ranks = [order_by(value) for value in objects]
        except INTERRUPTS:
            raise
        except Exception as error:  # noqa: BLE001 (the job's own code)
            raise Unsortable(error) from None
        try:
            return Keys.of(ranks)
        except BadKey as error:
            raise _bad_sort_key(error) from None


def _chosen_fields(order_by: Function, values: pa.Array) -> pa.Array | None:
    """Apply an `itemgetter` to whole columns, if the values are tuples of one plain shape."""
    if not (type(order_by) is itemgetter and columns.holds_tuples(values.type)):
        return None
    fields, numbers = columns.fields_of(values), order_by.__reduce__()[1]
    if not all(type(n) is int and -len(fields) <= n < len(fields) for n in numbers):
        return None
    chosen = order_by(fields)
    chosen = columns.struct_of(chosen) if isinstance(chosen, tuple) else chosen
    return chosen if len(numbers) <= columns.MAX_FIELDS and is_regular(chosen.type) else None


def _as_it_is(key: Any) -> tuple[Any, int]:
    return key, key_size(key)


def check_sortable(key: Any, value: Any, order_by: Function | None) -> None:
    """Raise the error that a `ShuffleSink` would raise for a batch that holds this pair."""
    plain_key(key)
    if order_by:
        rank = order_by(value)
        try:
            plain_key(rank)
        except BadKey as error:
            raise _bad_sort_key(error) from None


def _bad_sort_key(error: BadKey) -> BadKey:
    return BadKey(f"What order_values_by returns is sorted as a key is. {error}")
