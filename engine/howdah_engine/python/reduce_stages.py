"""The stages that take a key's values, in a job that is written in Python."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from howdah_engine.columnar.key_bytes import key_bytes, plain_key
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.folds import is_builtin_fold, is_fold
from howdah_engine.job import Function, is_batch
from howdah_engine.protocol.errors import JobMistake, show
from howdah_engine.python.batch_reducer import BatchReducer
from howdah_engine.python.calls import (
    PairStream,
    call_close,
    call_with_groups,
    check_pair,
    instantiate,
    pairs_in,
)
from howdah_engine.python.key_groups import KeyGroups
from howdah_engine.python.sinks import OutputSink, ShuffleSink, Unsortable
from howdah_engine.python.yields import Yields
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.folds import folder_of
from howdah_engine.shuffle.stages import Emit, Stages


def as_reducer(function: Function) -> Function:
    return (lambda key, values: (key, function(values))) if is_builtin_fold(function) else function


class ReduceStages(Stages):
    def __init__(self, context: Context) -> None:
        super().__init__(context.assignment.reducers)
        self._context = context
        job = self._job = context.job
        self._order_by = job.order_values_by
        combiner = job.reducer if job.combiner is None and is_fold(job.reducer) else job.combiner
        if is_fold(job.reducer) and is_fold(combiner):
            self._order_by = None  # No code of the job's would see the order.
        self.folder = folder_of(combiner) if is_fold(combiner) and self._order_by is None else None
        self.has_combiner = combiner is not None and self.folder is None

    def combine(self, batches: Iterator[PairBatch], emit: Emit) -> None:
        sink = ShuffleSink(self._context, "combiner", emit, self._order_by, Yields())
        groups = KeyGroups(self._context, batches, "combiner")
        try:
            with self._context.progress.watching(groups.probe):
                for some in groups:
                    sink.drain(_combined(self._combiner, some), groups.culprit)
        except Unsortable as unsortable:
            raise unsortable.error from None

    def reduce(self, batches: Iterator[PairBatch]) -> None:
        context, reducer = self._context, self._job.reducer
        sink = OutputSink(context, "reducer")
        if reducer is None or is_fold(reducer):
            if reducer:
                batches = folder_of(reducer).results(batches)
            for batch in batches if reducer else _with_first_keys(batches):
                sink.put_columns(batch.key_per_pair(), batch.values)
            return
        assert callable(reducer)
        with context.timer.user_code():
            function, close = instantiate(reducer)
        if is_batch(reducer):
            runner = BatchReducer(context, function)
            runner.run(batches)
            if close:
                runner.finish(close)
            return
        groups = KeyGroups(context, batches, "reducer")
        with context.progress.watching(groups.probe):
            for some in groups:
                sink.drain(call_with_groups(function, some), groups.culprit)
        if close:
            sink.drain(call_close(close, "reducer"))

    @cached_property
    def _combiner(self) -> Function:
        assert self._job.combiner is not None
        with self._context.timer.user_code():
            return instantiate(as_reducer(self._job.combiner))[0]


def _with_first_keys(batches: Iterator[PairBatch]) -> Iterator[PairBatch]:
    """Show a key that spans batches as it first came: it may be 1 in one and 1.0 in the next."""
    last: Keys | None = None
    for batch in batches:
        keys, count = batch.keys, len(batch.keys)
        if last and last.bytes_at(0) == keys.bytes_at(0):
            keys = Keys.concat([last, keys.slice(1, count)]) if count > 1 else last
        last = keys.slice(count - 1, count)
        yield replace(batch, keys=keys)


def _combined(combiner: Function, groups: Iterator[tuple[Any, Any]]) -> PairStream:
    for key, values in groups:
        for pair in pairs_in(combiner(key, values), "combiner"):
            if type(pair) is not tuple or len(pair) != 2:
                check_pair(pair, "combiner")
            if pair[0] is key:
                yield pair
            elif key_bytes(plain_key(pair[0])) == key_bytes(key):
                yield key, pair[1]
            else:
                raise JobMistake(
                    f"The combiner was given the key {show(key)} and gave {show(pair[0])}. A "
                    "combiner may run any number of times, so it must keep its key. Change keys "
                    "in the mapper."
                )
