"""The stages that take a key's values, in a job that is written in Python."""

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from howdah_engine.columnar.key_bytes import key_bytes, plain_key
from howdah_engine.columnar.keys import Keys
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.folds import is_builtin_fold, is_fold
from howdah_engine.job import Function, is_batch
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake, show
from howdah_engine.protocol.messages import Combining
from howdah_engine.python.batch_reducer import BatchReducer
from howdah_engine.python.calls import (
    Caller,
    PairStream,
    call_close,
    call_with_groups,
    check_pair,
    instantiate,
    pairs_in,
)
from howdah_engine.python.collector import Yields
from howdah_engine.python.compiling import is_compiling, may_compile
from howdah_engine.python.join_groups import JoinGroups
from howdah_engine.python.key_groups import KeyGroups
from howdah_engine.python.sinks import OutputSink, PairSink, ShuffleSink, Unsortable
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.folds import InferredFolder, folder_of
from howdah_engine.shuffle.stages import Emit, SortedInput, Stages

if TYPE_CHECKING:
    from howdah_engine.compiler.reducer_programs import ReducerProgram


def as_reducer(function: Function) -> Function:
    return (lambda key, values: (key, function(values))) if is_builtin_fold(function) else function


class ReduceStages(Stages):
    def __init__(self, context: Context) -> None:
        super().__init__(context.assignment.reducers)
        self._context = context
        job = self._job = context.job
        self._order_by = job.order_values_by
        combiner = job.reducer if job.combiner is None and is_fold(job.reducer) else job.combiner
        combining = context.assignment.combining
        combiner = sum if combining and combining.is_combiner else combiner
        if is_fold(job.reducer) and is_fold(combiner):
            self._order_by = None  # No code of the job's would see the order.
        self.folder = folder_of(combiner) if is_fold(combiner) and self._order_by is None else None
        self.has_combiner = combiner is not None and self.folder is None
        if combining and combining.folds:
            self.folder = InferredFolder(combining.folds)

    def infer_combining(self, input_bytes: int) -> Combining | None:
        job, definition = self._job, self._context.definition
        function = job.reducer if job.combiner is None else job.combiner
        if not (inspect.isfunction(function) and is_compiling(self._context, input_bytes)):
            return None
        if is_batch(job.reducer) or is_fold(function) or definition.joined:
            return None
        from howdah_engine.compiler.reducer_folds import infer_combining

        inputs = range(len(definition.inputs) or 1)
        return infer_combining(job, [definition.mapper(index) for index in inputs])

    def records_per_key(self, batch: PairBatch) -> Numbers:
        if not isinstance(self.folder, InferredFolder):
            return batch.counts()
        counts = self.folder.counts(batch.values)
        return counts.copy() if batch.starts is None else np.add.reduceat(counts, batch.starts[:-1])

    def combine(self, batches: SortedInput, emit: Emit) -> None:
        sink = ShuffleSink(self._context, "combiner", emit, self._order_by, Yields())
        try:
            program = self._combiner_program
            self._run("combiner", lambda: self._combiner, program, batches, sink, _combined)
        except Unsortable as unsortable:
            raise unsortable.error from None

    def reduce(self, batches: SortedInput) -> None:
        context, reducer = self._context, self._job.reducer
        sink = OutputSink(context, "reducer")
        if reducer is None or is_fold(reducer):
            for batch in (
                folder_of(reducer).results(batches) if reducer else _with_first_keys(batches)
            ):
                sink.put_columns(batch.key_per_pair(), batch.values)
            return
        assert callable(reducer)
        if isinstance(self.folder, InferredFolder):
            from howdah_engine.python.compiled_reducer import reduce_combined

            reduce_combined(context, batches, self.folder, sink)
            return
        with context.timer.user_code():
            function, close = instantiate(reducer)
        if is_batch(reducer):
            runner = BatchReducer(context, function)
            runner.run(batches)
            if close:
                runner.finish(close)
            return
        size_bytes = context.counters.count_of(Counter.REDUCE_SHUFFLE_BYTES)
        program = self._program("reducer", reducer, size_bytes)
        self._run("reducer", lambda: function, program, batches, sink, call_with_groups)
        if close:
            sink.drain(call_close(close, "reducer"))

    def _run(
        self,
        role: str,
        function: Callable[[], Function],
        program: "ReducerProgram | None",
        batches: SortedInput,
        sink: PairSink,
        call: Caller,
    ) -> None:
        """Run the program for as long as it is sure, and then the function."""
        rest: Iterator[PairBatch] = batches
        position = 0
        if program:
            from howdah_engine.python.compiled_reducer import CompiledReducer

            compiled = CompiledReducer(self._context, program, role, sink, call)
            rest, position = compiled.run(batches), compiled.position
        groups: KeyGroups
        if self._context.definition.joined:
            groups = JoinGroups(self._context, rest)
        else:
            groups = KeyGroups(self._context, rest, role, position)
        with self._context.progress.watching(groups.probe):
            for some in groups:
                sink.drain(call(function(), some), groups.culprit)

    def _program(self, role: str, function: object, input_bytes: int) -> "ReducerProgram | None":
        is_join = self._context.definition.joined
        if is_fold(function) or is_join or not may_compile(self._context, input_bytes):
            return None
        from howdah_engine.python.compiled_reducer import program_of

        return program_of(self._context, role, function)

    @cached_property
    def _combiner_program(self) -> "ReducerProgram | None":
        split = self._context.assignment.split
        return self._program("combiner", self._job.combiner, split.size_bytes if split else 0)

    @cached_property
    def _combiner(self) -> Function:
        assert self._job.combiner is not None
        with self._context.timer.user_code():
            return instantiate(as_reducer(self._job.combiner))[0]


def _with_first_keys(batches: Iterator[PairBatch]) -> Iterator[PairBatch]:
    """Show a key that spans batches as it first came."""
    last: Keys | None = None
    for batch in batches:
        goes_on = last and last.bytes_at(0) == batch.keys.bytes_at(0)
        shown = batch.starting_with(last) if last and goes_on else batch
        last = shown.keys.slice(len(shown.keys) - 1, len(shown.keys))
        yield shown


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
