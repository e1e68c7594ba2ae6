"""The course of a map task and of a reduce task, for every kind of job."""

import shutil
from collections.abc import Iterator
from time import perf_counter

from howdah_engine.attempt.output_dir import finished_files
from howdah_engine.columnar.pair_batch import PairBatch
from howdah_engine.formats.base import Batch, Piece
from howdah_engine.plan.input_types import for_task
from howdah_engine.plan.splits import read_split
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.errors import JobMistake, on_local_disk, show
from howdah_engine.protocol.messages import HotKey, Manifest
from howdah_engine.runtime import heap
from howdah_engine.runtime.context import Context
from howdah_engine.shuffle.map_buffer import MapBuffer
from howdah_engine.shuffle.merge import Merge
from howdah_engine.shuffle.stages import Stages

_COPY_BYTES = 1 << 20


def run_map(context: Context) -> int | None:
    """Returns the checksum of the output for the reducers, if the job has any."""
    split, stats = context.assignment.split, context.stats
    assert split is not None
    pieces = read_split(split)
    input_index, context.piece = pieces[0]
    context.task.input_path = context.piece.path
    context.phase = "map"
    for counter in (Counter.MAP_INPUT_RECORDS, Counter.MAP_OUTPUT_RECORDS):
        context.add(counter, 0)

    stages = _stages(context)
    sorter = MapBuffer(context, stages) if context.assignment.reducers else None
    batches = _read(context, input_index, [piece for _, piece in pieces])
    stages.map(input_index, batches, sorter.add if sorter else None)
    context.add(Counter.SPLIT_RAW_BYTES, len(split.data))
    if context.piece.path:
        context.add(Counter.BYTES_READ, stats.bytes_read)
        is_store = context.host.fs.scheme == "hdfs"
        context.add(
            Counter.HDFS_BYTES_READ if is_store else Counter.FILE_BYTES_READ, stats.bytes_read
        )
    context.phase = "sort"
    return sorter.finish() if sorter else None


def run_reduce(context: Context) -> None:
    """As in Hadoop, shuffle, sort and reduce each make a third of its progress."""
    maps = context.assignment.maps

    def on_fetched(count: int) -> None:
        context.fraction = lambda: count / (maps or 1) / 3
        context.tick()

    context.phase, start = "shuffle", perf_counter()
    segments = context.host.fetch(on_fetched)
    context.waiting_s = perf_counter() - start
    context.add(Counter.SHUFFLED_MAPS, maps)
    context.add(Counter.MERGED_MAP_OUTPUTS, len(segments))
    context.add(Counter.REDUCE_SHUFFLE_BYTES, sum(segment.size_bytes for segment in segments))
    for counter in (
        Counter.REDUCE_INPUT_GROUPS,
        Counter.REDUCE_INPUT_RECORDS,
        Counter.REDUCE_OUTPUT_RECORDS,
    ):
        context.add(counter, 0)

    context.phase = "sort"
    merge = Merge(context, segments)
    blocks = merge.blocks(context.budget.block_cost)
    context.phase = "reduce"
    context.fraction = lambda: (2 + merge.fraction) / 3
    stages = _stages(context)
    stages.reduce(_counted(context, stages, blocks))


def close_output(context: Context) -> Manifest:
    """Make all that the attempt has written durable, below its `attempt_output`.

    The manifest tells what was written, since a listing would pass over what has been lost since.
    """
    output, fs = context.output, context.host.fs
    assert output is not None
    context.task.flush()
    output.close()
    for name, amount in output.counters.items():
        context.add(Counter(name), amount)
    context.skipping.close()
    prefix = f"{context.assignment.attempt_output}/"
    files = output.shared_files() | output.files | context.skipping.files
    written, folder = output.bytes_written, context.task.files_folder
    for path in finished_files(folder):
        target = f"{prefix}{path.relative_to(folder)}"
        if target in files:
            raise JobMistake(
                f"The file {path.relative_to(folder)} in task.output_dir has the name of one of "
                "the task's parts. Give it another."
            )
        with on_local_disk(path), path.open("rb") as source, fs.create(target) as copy:
            shutil.copyfileobj(source, copy, _COPY_BYTES)
            files[target] = source.tell()
        written += files[target]
        context.tick()
    if written:
        context.add(Counter.BYTES_WRITTEN, written)
        is_store = fs.scheme == "hdfs"
        context.add(Counter.HDFS_BYTES_WRITTEN if is_store else Counter.FILE_BYTES_WRITTEN, written)
    return Manifest(files={path.removeprefix(prefix): size for path, size in files.items()})


def _stages(context: Context) -> Stages:
    assert context.output
    context.output.input_type = lambda: for_task(context)
    return context.job.stages(context)


def _read(context: Context, input_index: int, pieces: list[Piece]) -> Iterator[Batch]:
    format, stats = context.input_format(input_index), context.stats
    if format.may_reorder:
        context.skipping.expected = context.assignment.skipped_records
    total_bytes, mapped_bytes = sum(piece.size_bytes for piece in pieces) or 1, 0
    context.fraction = lambda: (
        (mapped_bytes + context.share_of_batch() * (stats.bytes_read - mapped_bytes)) / total_bytes
    )
    context.host.fs.expect([piece.path for piece in pieces])
    for piece in pieces:
        context.piece, context.task.input_path = piece, piece.path
        for batch in format.batches(
            context.host.fs, piece, context.budget.batch_bytes, context.stats
        ):
            context.add(Counter.MAP_INPUT_RECORDS, len(batch))
            yield batch
            context.share_of_batch, mapped_bytes = float, stats.bytes_read
            heap.collect_cycles()
        context.tick()


def _counted(context: Context, stages: Stages, blocks: Iterator[PairBatch]) -> Iterator[PairBatch]:
    """Counts keys and pairs as they pass, and finds the key with the most."""
    last_key, last_count, most = None, 0, 0
    for block in blocks:
        counts = stages.records_per_key(block)
        context.add(Counter.REDUCE_INPUT_RECORDS, int(counts.sum()))
        goes_on = block.keys.bytes_at(0) == last_key
        counts[0] += last_count if goes_on else 0
        last_key, last_count = block.keys.bytes_at(len(counts) - 1), int(counts[-1])
        if counts[largest := int(counts.argmax())] > most:
            most = int(counts[largest])
            context.hot_key = HotKey(key=show(block.keys.key_at(largest), 80), records=most)
        context.add(Counter.REDUCE_INPUT_GROUPS, len(counts) - goes_on)
        yield block
        heap.collect_cycles()
