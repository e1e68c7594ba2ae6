"""Where a function's pairs go: into the shuffle, or into the job's output."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from howdah_engine import columns
from howdah_engine.calls import Pairs
from howdah_engine.chunks import Chunk
from howdah_engine.context import Context
from howdah_engine.failures import INTERRUPTS, Blamed, Failed
from howdah_engine.formats.base import Column
from howdah_engine.gather import Gathered, gather_for_output, gather_for_shuffle
from howdah_engine.job import Function
from howdah_engine.keybytes import plain_key
from howdah_engine.keys import Keys
from howdah_engine.mistakes import BadKey
from howdah_engine.position import NOWHERE
from howdah_engine.protocol import Culprit
from howdah_engine.snapshots import Frozen
from howdah_engine.stages import Emit

# Enough to spread the cost of Arrow's calls, and few enough to stay in the CPU's cache.
MAX_PAIRS = 4096


class Unsortable(Exception):
    """Some pair among many has a bad key, or a value that `order_values_by` fails on."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Sink(ABC):
    def __init__(self, context: Context, role: str) -> None:
        self._context = context
        self._role = role
        self._room = context.budget.batch_bytes
        self._count = MAX_PAIRS

    def drain(self, pairs: Pairs, culprit: Callable[[], Culprit] | None = None) -> None:
        """Take all of `pairs`. If they raise, `culprit` says what the job's code was given."""
        position = self._context.note.cell
        has_more = True
        while has_more:
            try:
                with self._context.user_code():
                    gathered = self.gather(pairs)
            except (Blamed, Failed, *INTERRUPTS):
                raise
            except BaseException as error:
                if culprit is None or self._context.is_broken:
                    raise
                raise Blamed(error, culprit(), skippable=self._role == "mapper") from None
            has_more = gathered.has_more
            if gathered.keys:
                # A crash in what follows is no fault of the record that is being run.
                running, position[0] = position[0], NOWHERE
                self._put(gathered)
                position[0] = running
            del gathered

    @abstractmethod
    def gather(self, pairs: Pairs) -> Gathered: ...

    @abstractmethod
    def put_columns(self, keys: Column, values: Column) -> None:
        """Take one or more pairs that nothing else refers to."""

    @abstractmethod
    def _put(self, gathered: Gathered) -> None: ...


class OutputSink(Sink):
    def gather(self, pairs: Pairs) -> Gathered:
        return gather_for_output(pairs, self._count, self._room, self._role)

    def put_columns(self, keys: Column, values: Column) -> None:
        self._context.write(
            *(c if isinstance(c, list) else columns.for_output(c) for c in (keys, values))
        )

    def _put(self, gathered: Gathered) -> None:
        self._context.write(gathered.keys, gathered.values)


class ShuffleSink(Sink):
    def __init__(self, context: Context, role: str, emit: Emit, order_by: Function | None) -> None:
        super().__init__(context, role)
        self._emit = emit
        self._order_by = order_by
        self._count = 16  # The loop does not weigh keys, so their size is learnt as they come.

    def gather(self, pairs: Pairs) -> Gathered:
        return gather_for_shuffle(pairs, self._count, self._room, self._role)

    def put_columns(self, keys: Column, values: Column) -> None:
        self._emit(self._chunk(keys, values))

    def _put(self, gathered: Gathered) -> None:
        keys, values = gathered.keys, gathered.values
        chunk = self._chunk(
            keys, columns.repeated(values[0], len(keys)) if gathered.is_one_value else values
        )
        fitting = self._room * len(keys) // (chunk.keys.sort.get_total_buffer_size() + 1)
        self._count = max(1, min(fitting, 8 * self._count, MAX_PAIRS))
        self._emit(chunk)

    def _chunk(self, keys: Column, values: Column) -> Chunk:
        try:
            return Chunk(
                Keys.of(keys) if isinstance(keys, list) else Keys.of_column(keys),
                columns.column_of(values) if isinstance(values, list) else values,
                None if self._order_by is None else self._order(self._order_by, values),
            )
        except BadKey as error:
            raise Unsortable(error) from None

    def _order(self, order_by: Function, values: Column) -> pa.Array:
        objects = values if isinstance(values, list) else columns.values_of(values)
        try:
            with self._context.user_code():
                ranks = [order_by(pickle.loads(v) if type(v) is Frozen else v) for v in objects]
        except INTERRUPTS:
            raise
        except Exception as error:  # noqa: BLE001 (the job's own code)
            raise Unsortable(error) from None
        try:
            return Keys.of(ranks).whole_bytes()
        except BadKey as error:
            raise _bad_sort_key(error) from None


def check_sortable(key: Any, value: Any, order_by: Function | None) -> None:
    """For one pair, raise what a `ShuffleSink` finds only among many."""
    plain_key(key)
    if order_by:
        rank = order_by(value)
        try:
            plain_key(rank)
        except BadKey as error:
            raise _bad_sort_key(error) from None


def _bad_sort_key(error: BadKey) -> BadKey:
    return BadKey(f"What order_values_by returns is sorted as a key is. {error}")
