"""A map task, for every kind of job: read a split, map it, and sort the pairs for the reducers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace

from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats import InputFormat
from howdah_engine.formats.base import Batch, Piece
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan import read_ahead
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import MISCUT, Cause, Failure
from howdah_engine.runtime import heap
from howdah_engine.runtime.context import Context
from howdah_engine.runtime.failures import Failed
from howdah_engine.shuffle.map_buffer import MapBuffer
from howdah_engine.shuffle.stages import Stages

_READ_FROM = {"hdfs": Counter.HDFS_BYTES_READ, "file": Counter.FILE_BYTES_READ}


def run_map(context: Context, make_stages: Callable[[], Stages]) -> int | None:
    """Return the checksum of the output for the reducers, if the job has any."""
    split, cursor, counters = context.assignment.split, context.input, context.counters
    assert split is not None
    indexed = read_split(split)
    input_index, pieces = indexed[0][0], [piece for _, piece in indexed]
    total_bytes = cursor.total_bytes = sum(piece.size_bytes for piece in pieces) or 1
    cursor.move_to(pieces[0])  # A mapper may ask for its file before it has had a record.
    progress = context.progress
    progress.start_phase(
        "map", lambda: cursor.bytes_mapped() * progress.share_taken() / total_bytes
    )
    counters.show(Counter.MAP_INPUT_RECORDS, Counter.MAP_OUTPUT_RECORDS)

    stages, buffer = make_stages(), None
    if context.assignment.reducers:
        buffer = MapBuffer(stages, context.budget, context.scratch, counters, context.progress)
    if context.assignment.left_out:
        # The next map must still hear where this split's last record ends.
        format, last = context.definition.input_format(input_index), pieces[-1]
        with suppress(BadInput):
            beyond = replace(last, start=last.end)
            cursor.stats.overrun_bytes = format.find_overlap(context.host.fs, beyond)
        return buffer.finish(context.host.map_output) if buffer else None
    cursor.stats.overrun_bytes = context.assignment.overlap_bytes
    trial = context.host.trial
    batches = trial.batches(context) if trial else _read(context, input_index, pieces)

    def emit(pairs: PairBatch) -> None:
        assert buffer
        if trial:
            trial.shuffled(pairs)
        buffer.add(pairs)

    with _doubting_start(context, input_index, pieces[0]):
        stages.map(input_index, batches, emit if buffer else None)
        context.progress.start_phase("sort")
        checksum = buffer.finish(context.host.map_output) if buffer else None
    counters.add(Counter.SPLIT_RAW_BYTES, len(split.data))
    if pieces[0].path:
        by_scheme = _READ_FROM.get(context.host.fs.of(pieces[0].path).scheme)
        for counter in filter(None, (Counter.BYTES_READ, by_scheme)):
            counters.add(counter, cursor.stats.bytes_read)
    return checksum


@contextmanager
def _doubting_start(context: Context, input_index: int, first: Piece) -> Iterator[None]:
    """A map that starts within a record meets trouble that the job must not be blamed for."""

    def check() -> None:
        format = context.definition.input_format(input_index)
        with context.progress.watching(lambda: int(time.process_time())):
            overlap_bytes = format.find_overlap(context.host.fs, first)
        if overlap_bytes != context.assignment.overlap_bytes:
            failure = Failure(cause=Cause.KILLED, message=MISCUT, overlap_bytes=overlap_bytes)
            raise Failed(failure) from None

    if context.assignment.suspects:
        check()
    try:
        yield
    except Exception as error:
        if not (isinstance(error, Failed) and error.failure.batch_limits):  # Those cost no attempt.
            check()
        raise


def format_for(context: Context, input_index: int) -> InputFormat:
    """An input's format, which reads only the columns that the mapper needs."""
    format = context.definition.input_format(input_index)
    if context.input.needed_columns is not None:
        format = copy(format)
        format.needed_columns = context.input.needed_columns
    return format


def _read(context: Context, input_index: int, pieces: list[Piece]) -> Iterator[Batch]:
    fs, cursor, format = context.host.fs, context.input, format_for(context, input_index)
    fs.expect([piece.path for piece in pieces])
    read_ahead.before_reading(fs, format, pieces, context.budget.read_ahead_bytes)
    for piece in pieces:
        cursor.move_to(piece)
        for batch in format.batches(fs, piece, context.budget.batch_bytes, cursor.stats):
            cursor.batch_records = len(batch)
            context.counters.add(Counter.MAP_INPUT_RECORDS, len(batch))
            yield batch
            cursor.finish_batch()
            heap.collect_cycles()
        context.progress.tick()
