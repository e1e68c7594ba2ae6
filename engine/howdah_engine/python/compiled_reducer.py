"""Runs a reducer or combiner that the compiler has split into aggregates and a tail.

The tail has run for no key whose aggregates are in doubt. So at the first doubt, the input is
rewound to the open key, and the interpreter takes the rest of the task from there.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from operator import length_hint
from typing import Any

import pyarrow as pa

from howdah_engine.columnar import columns
from howdah_engine.columnar.pair_batch import COST_PER_BYTE, COST_PER_PAIR, PairBatch
from howdah_engine.compiler.reducer_aggregates import Unsure
from howdah_engine.compiler.reducer_programs import Folded, OpenKey, ReducerProgram
from howdah_engine.compiler.reducers import split_reducer
from howdah_engine.compiler.room import room_for
from howdah_engine.compiler.source import Refused
from howdah_engine.kernels.arrays import Numbers
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake
from howdah_engine.protocol.messages import Culprit
from howdah_engine.protocol.position import NOWHERE
from howdah_engine.python.calls import Caller, call_with_groups
from howdah_engine.python.compiling import log_reason, must_pay
from howdah_engine.python.key_groups import noting_positions, values_at
from howdah_engine.python.sinks import PairSink
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import Call, culprit_for_key
from howdah_engine.shuffle.folds import InferredFolder
from howdah_engine.shuffle.stages import SortedInput

_KEPT_BATCHES = 4
_ROOM_PER_COST = 8


def program_of(context: Context, role: str, function: object) -> ReducerProgram | None:
    try:
        return ReducerProgram(split_reducer(function), must_pay(context), role == "combiner")
    except Refused as refused:
        log_reason(role, refused)
        return None


def reduce_combined(
    context: Context, batches: SortedInput, folder: InferredFolder, sink: PairSink
) -> None:
    """The maps have worked out their parts of the aggregates, so only the tail is left to run."""
    try:
        program = ReducerProgram(split_reducer(context.job.reducer), must_pay(context))
    except Refused as refused:
        raise JobMistake(
            f"The maps have combined for the reducer, which {context.host.node} cannot compile: "
            f"{refused}. Run the job with -D howdah.compile=false."
        ) from None
    are_ones = context.assignment.combining and context.assignment.combining.are_ones
    most = context.budget.batch_cost // (COST_PER_PAIR + 8 * COST_PER_BYTE)

    def ones(counts: Numbers, row: int) -> list[Any]:
        return [1] * min(int(counts[row]), most) if are_ones else []

    reducer = CompiledReducer(context, program, "reducer", sink, call_with_groups)
    for batch in folder.results(batches):
        folded = Folded(batch.keys.column, folder.aggregates(batch.values))
        reducer.finish(folded, partial(ones, folder.counts(batch.values)))


class CompiledReducer:
    def __init__(
        self, context: Context, program: ReducerProgram, role: str, sink: PairSink, call: Caller
    ) -> None:
        self._context, self._program = context, program
        self._role, self._sink, self._call = role, sink, call
        self.position = 0  # How many keys are done.
        self._keys: Iterator[Any] = iter(
            ()
        )  # Of those, the ones that a Python tail has yet to get.
        if role == "reducer":
            context.progress.share_taken = self._share_taken

    def _share_taken(self) -> float:
        handed = self._context.counters.count_of(Counter.REDUCE_INPUT_GROUPS)
        return (self.position - length_hint(self._keys)) / (handed or 1)

    def run(self, source: SortedInput) -> Iterator[PairBatch]:
        """Return the batches that are left to the interpreter."""
        aggregates, budget = self._program.split.aggregates, self._context.budget

        def fits(cost: int) -> bool:
            return cost * len(aggregates) <= budget.buffer_cost // 2

        states = [OpenKey(aggregate, fits) for aggregate, _ in aggregates]
        opened: PairBatch | None = None  # The open key's pairs in the batch where it starts.
        number = 0  # That batch's.
        later: list[PairBatch] | None = []  # The batches since, unless they are too many to keep.
        try:
            for index, batch in enumerate(source):
                later = None if later is None or len(later) == _KEPT_BATCHES else [*later, batch]
                if not index and self._role == "combiner" and self._program.is_small(len(batch)):
                    raise Unsure
                is_new = opened is not None and opened.keys.bytes_at(0) != batch.keys.bytes_at(0)
                shown = batch.starting_with(opened.keys) if opened and not is_new else batch
                with room_for(_ROOM_PER_COST * budget.batch_cost):
                    items, last = self._program.items(shown), len(batch.keys) - 1
                results, count = [], last + is_new
                for state, (column, groups) in zip(states, items, strict=True):
                    cut = int(groups.searchsorted(last))
                    if count:
                        results.append(state.close(column[:cut], groups[:cut] + is_new, count))
                    state.add(column[cut:])
                if count:
                    self._finish_keys(opened, batch, is_new, results)
                if count or opened is None:
                    opened = batch.slice(len(batch) - int(batch.counts()[-1]), len(batch))
                    number, later = index, []
            if opened is not None:
                nothing = pa.nulls(0), opened.counts()[:0]
                results = [state.close(*nothing, 1) for state in states]
                self.finish(Folded(opened.keys.column, results), partial(values_at, opened))
        except Unsure:
            states.clear()
            if later is None:
                source.rewind(number + 1)
            return chain([opened] if opened else [], later or [], source)
        return iter(())

    def _finish_keys(
        self, opened: PairBatch | None, batch: PairBatch, is_new: bool, results: list[pa.Array]
    ) -> None:
        """These are the open key, and all of the batch's but its last."""
        keys = [batch.keys.column[int(opened is not None and not is_new) : -1]]
        keys = [part for part in ([opened.keys.column] if opened else []) + keys if len(part)]

        def values(row: int) -> list[Any]:
            return values_at(opened, 0) if opened and not row else values_at(batch, row - is_new)

        self.finish(Folded(columns.concat(keys), results), values)

    def finish(self, folded: Folded, values: Callable[[int], list[Any]]) -> None:
        context, first = self._context, self.position
        if not first and self._role == "reducer":
            context.counters.add(Counter.COMPILED_REDUCES, 1)
        self.position += len(folded.keys)
        context.progress.tick()
        is_careful = context.assignment.careful
        with room_for(_ROOM_PER_COST * context.budget.batch_cost):
            pairs = None if is_careful else self._program.pairs(folded)
        if pairs:
            if len(pairs[0]):
                self._sink.put_columns(*pairs)
            return
        self._keys = keys = iter(columns.values_of(folded.keys))

        def position() -> int:
            return first + max(0, len(folded.keys) - length_hint(keys) - 1)

        def culprit() -> Culprit:
            row = position() - first
            call = Call(self._role, columns.value_at(folded.keys, row), values(row))
            return culprit_for_key(first + row if self._role == "reducer" else NOWHERE, call)

        results = zip(*map(columns.values_of, folded.results), strict=True)
        calls: Iterator[Any] = zip(keys, results, strict=True)
        calls = noting_positions(context, calls, position, culprit) if is_careful else calls
        with context.progress.watching(lambda: (first, length_hint(keys))):
            self._sink.drain(self._call(self._program.python_tail, calls), culprit)
