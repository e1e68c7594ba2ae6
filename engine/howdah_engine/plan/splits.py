"""From input paths to splits, and back to the pieces that a map reads.

Splits are contiguous in path order, which keeps values in input order. Where they fall depends on
the data and the settings alone, never on the cluster or on an earlier run. Default sizes move in
powers of two, so that most splits stay the same as an input grows, and their kept work is reused.
This module loads neither Arrow nor NumPy.

A *piece* is a range of one file, and a *split* is the pieces that one map reads. At a split size of
64 MiB, the files a (128 MiB), b (10 MiB) and c (20 MiB) give three splits: a's first half, a's
second half, and b with c.
"""

import pickle
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import ceil
from operator import attrgetter
from typing import Any

from howdah_common.conf.properties import Conf
from howdah_common.errors import LimitExceeded, UsageError
from howdah_common.fs.filesystem import BlockLocation, FileStatus, FileSystem, is_within
from howdah_common.fs.urls import common_folder
from howdah_common.sizes import format_size
from howdah_engine.formats.base import Batch, FolderFile, Piece, ReadStats
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.reading.format import SLOP, FilelessInput, InputFormat, is_cuttable
from howdah_engine.formats.settings import SplitSettings
from howdah_engine.formats.tables.folder_columns import folder_columns
from howdah_engine.plan import read_ahead
from howdah_engine.plan.gathering import gather
from howdah_engine.plan.listing import Listing, list_inputs
from howdah_engine.protocol import renamed
from howdah_engine.protocol.messages import Split

# An input is cut into about this many splits, each between the size below and a block.
WANTED_SPLITS = 8
FINEST_SPLIT_BYTES = 4 << 20
# Opening a file takes about as long as mapping this much, so many tiny files make several splits.
OPEN_COST_BYTES = 4 << 10
MAX_NODES_PER_SPLIT = 3
READ_BATCH_BYTES = 1 << 20
_PIECE_FIELDS = attrgetter("path", "version", "start", "end", "detail", "folder_columns", "logged")


class SizedByWholeInput(ABC):
    """An input format that must see all of the job's files before it can cut any of them."""

    @abstractmethod
    def measure(self, fs: FileSystem, listings: Sequence[Listing]) -> None: ...


@dataclass(frozen=True, slots=True)
class _LocatedPiece:
    piece: Piece
    blocks: Sequence[BlockLocation] = ()  # These are the blocks that the piece lies in.


def survey(
    fs: FileSystem, inputs: Sequence[tuple[str, InputFormat]], readers: Sequence[Hashable] = ()
) -> list[Listing]:
    """List a job's inputs, each a path and its format, with the columns that their folders hold."""
    for path, format in inputs:
        _check_path(path, format)
    logged = [index for index, (_, format) in enumerate(inputs) if format.reads_log]
    listings = list_inputs(fs, [path for path, _ in inputs], readers, logged)
    for index in logged:
        _follow_logs(fs, listings[index], inputs[index][1])
    for (_, format), listing in zip(inputs, listings, strict=True):
        _pass_over_leftovers(fs, listing, format)
    # Several inputs may name parts of one table, and its columns still have one type each.
    tables: defaultdict[tuple[str, type], list[tuple[int, FolderFile]]] = defaultdict(list)
    for index, ((path, format), listing) in enumerate(zip(inputs, listings, strict=True)):
        for file in listing.files if format.reads_folder_columns else ():
            if "=" in file.path:
                table, columns = folder_columns(file.path, common_folder(path, file.path))
                tables[table, type(format)].append((index, (file, columns)))
    for members in tables.values():
        first = members[0][0]
        files = [file for _, file in members]
        types = inputs[first][1].folder_types(fs, files, listings[first].warnings.append)
        for index, (file, columns) in members:
            typed = (column._replace(type=types.get(column.name)) for column in columns)
            listings[index].folder_columns[file.path] = tuple(typed)
    for format in {id(format): format for _, format in inputs}.values():
        own = [each for (_, its), each in zip(inputs, listings, strict=True) if its is format]
        _add_default_columns(fs, own, format)
    return listings


def _pass_over_leftovers(fs: FileSystem, listing: Listing, format: InputFormat) -> None:
    """A file that is all of its input is read, so that its damage is told."""
    passed = {file.path: what for file in listing.files if (what := format.passes_over(fs, file))}
    if 0 < len(passed) < len(listing.files):
        first, *others = passed
        listing.warnings.append(
            f"{first} is {passed[first]}, and is passed over"
            + (f", with {len(others):,} more like it." if others else ".")
        )
        listing.files = [file for file in listing.files if file.path not in passed]


def _add_default_columns(fs: FileSystem, listings: list[Listing], format: InputFormat) -> None:
    found = (columns for listing in listings for columns in listing.folder_columns.values())
    given = {column.name for columns in found for column in columns}
    files = [file for listing in listings for file in listing.files]
    if defaults := format.default_columns(fs, files, given):
        for listing in listings:
            for file in listing.files:
                own = listing.folder_columns.get(file.path, ())
                listing.folder_columns[file.path] = (*own, *defaults)


def _follow_logs(fs: FileSystem, listing: Listing, format: InputFormat) -> None:
    found, listing.files = listing.files, []
    for table in listing.matches:
        own = [file for file in found if is_within(file.path, table.path)]
        for file, entry in format.logged_files(fs, table.path, own):
            listing.files.append(file)
            listing.logged[file.path] = entry


def pieces_of(
    fs: FileSystem, listing: Listing, format: InputFormat, file: FileStatus, size_bytes: int
) -> Sequence[Piece]:
    pieces = format.pieces(fs, file, size_bytes)
    columns, logged = listing.folder_columns.get(file.path, ()), listing.logged.get(file.path)
    if columns or logged:
        return [replace(piece, folder_columns=columns, logged=logged) for piece in pieces]
    return pieces


def make_splits(
    fs: FileSystem,
    inputs: Sequence[tuple[str, InputFormat]],
    conf: Conf,
    listings: Sequence[Listing] = (),
) -> list[Split]:
    """Cut a job's inputs, each a path and its format. Inputs with no files give no splits."""
    settings = SplitSettings.from_conf(conf)
    listings = listings or survey(fs, inputs)
    files = [file for listing in listings for file in listing.files]
    total_bytes = sum(file.size_bytes + OPEN_COST_BYTES for file in files)
    size_bytes = _split_size(total_bytes, settings)

    # Cutting a huge file into tiny pieces would use up the memory before any split is counted.
    cuttable_bytes = (f.size_bytes for f in files if is_cuttable(f.path, is_lines=True))
    if max(cuttable_bytes, default=0) > 2 * size_bytes * settings.max_splits:
        raise _too_many(settings, size_bytes)

    splits: list[Split] = []
    for index, ((_, format), listing) in enumerate(zip(inputs, listings, strict=True)):
        groups: Iterator[list[_LocatedPiece]]
        if isinstance(format, FilelessInput):
            groups = ([_LocatedPiece(piece)] for piece in format.plan(size_bytes))
        elif format.shares_splits:
            pieces = _cut_files(fs, format, listing, size_bytes, settings)
            groups = _group(pieces, size_bytes, max(settings.max_bytes or 0, settings.min_bytes))
        else:
            groups = ([piece] for piece in _cut_files(fs, format, listing, size_bytes, settings))
        for group in groups:
            if len(splits) == settings.max_splits:
                raise _too_many(settings, size_bytes)
            splits.append(_split(index, group, format, size_bytes))
    return splits


def read_split(split: Split) -> list[tuple[int, Piece]]:
    """A split's pieces in order, each with the position of its input among the job's."""
    return [(index, Piece(*fields)) for index, *fields in renamed.loads(split.data)]


def read_records(fs: FileSystem, path: str, format: InputFormat) -> Iterator[Any]:
    """All records under a path, in this process. A bad one raises when its turn comes."""
    for batch in _all_batches(fs, path, format):
        yield from batch.records()[: min(batch.bad_records(), default=None)]
        _refuse_bad_records(batch)


def read_batches(fs: FileSystem, path: str, format: InputFormat) -> Iterator[Batch]:
    for batch in _all_batches(fs, path, format):
        _refuse_bad_records(batch)
        yield batch


def _refuse_bad_records(batch: Batch) -> None:
    for index, bad in batch.bad_records().items():
        raise BadInput(f"{batch.place(index)}: {bad.message}")


def all_pieces(fs: FileSystem, path: str, format: InputFormat) -> list[Piece]:
    """The pieces under a path, cut no smaller than their files."""
    [listing] = survey(fs, [(path, format)])
    return [
        piece
        for file in listing.files
        for piece in pieces_of(fs, listing, format, file, max(1, file.size_bytes))
    ]


def _all_batches(fs: FileSystem, path: str, format: InputFormat) -> Iterator[Batch]:
    pieces = all_pieces(fs, path, format)
    read_ahead.before_reading(fs, format, pieces)
    for piece in pieces:
        yield from format.batches(fs, piece, READ_BATCH_BYTES, ReadStats())


def _check_path(path: str, format: InputFormat) -> None:
    name = type(format).__name__
    if format.reads_files and not path:
        raise UsageError(f"{name} reads files, but the job was given no input path.")
    if path and not format.reads_files:
        raise UsageError(f"{name} reads no file, so the input {path} would be ignored. Omit it.")


def power_of_two(least: int) -> int:
    return 1 << max(0, least - 1).bit_length()


def _split_size(total_bytes: int, settings: SplitSettings) -> int:
    size_bytes = settings.max_bytes
    if size_bytes is None:
        share = power_of_two(-(-total_bytes // WANTED_SPLITS))
        size_bytes = min(settings.block_bytes, max(FINEST_SPLIT_BYTES, share))
    return max(size_bytes, settings.min_bytes)


def _piece_size(file_bytes: int, size_bytes: int, settings: SplitSettings) -> int:
    """By default a file of a few pieces gets 2, 4 or 8, so that slots finish together."""
    count = ceil(file_bytes / size_bytes - SLOP)
    if settings.max_bytes or not 1 < count < WANTED_SPLITS:
        return size_bytes
    even_bytes = -(-file_bytes // power_of_two(count))
    return min(size_bytes, max(even_bytes, FINEST_SPLIT_BYTES, settings.min_bytes))


def _too_many(settings: SplitSettings, size_bytes: int) -> LimitExceeded:
    return LimitExceeded(
        f"The input makes over {settings.max_splits:,} splits of {format_size(size_bytes)}, the "
        "limit for one job. Pass a larger --split-size, or raise mapreduce.job.max.map."
    )


def _cut_files(
    fs: FileSystem, format: InputFormat, listing: Listing, size_bytes: int, settings: SplitSettings
) -> Iterator[_LocatedPiece]:
    files = listing.files
    read_ahead.before_cutting(fs, format, files, size_bytes)
    for file, blocks in zip(files, fs.locations([file.path for file in files]), strict=True):
        piece_bytes = _piece_size(file.size_bytes, size_bytes, settings)
        if len(blocks) > 1:  # It is cut at each, whatever size the job's own blocks have.
            piece_bytes = min(piece_bytes, max(block.size_bytes for block in blocks))
        for piece in pieces_of(fs, listing, format, file, piece_bytes):
            first = bisect_right(blocks, piece.start, key=_end)
            last = bisect_left(blocks, piece.end, key=attrgetter("offset"))
            yield _LocatedPiece(piece, blocks[first:last])


def _group(
    pieces: Iterator[_LocatedPiece], group_bytes: int, asked_bytes: int
) -> Iterator[list[_LocatedPiece]]:
    """Join small files up to `group_bytes`, and the pieces of one file only up to `asked_bytes`."""
    files: list[list[_LocatedPiece]] = []  # Since the last cut within a file.
    costs: list[int] = []

    def gathered() -> Iterator[list[_LocatedPiece]]:
        paths = [file[0].piece.path for file in files]
        for group in gather(paths, costs, group_bytes * (1 + SLOP)):
            yield list(chain.from_iterable(files[group]))

    for located in pieces:
        size_bytes = located.piece.size_bytes
        if not files or not located.piece.start:
            files.append([located])
            costs.append(size_bytes + OPEN_COST_BYTES)
        elif costs[-1] + size_bytes <= asked_bytes * (1 + SLOP):
            files[-1].append(located)
            costs[-1] += size_bytes
        else:
            yield from gathered()
            files, costs = [[located]], [size_bytes]
    yield from gathered()


def _split(index: int, group: list[_LocatedPiece], format: InputFormat, size_bytes: int) -> Split:
    pieces = [located.piece for located in group]
    first, total_bytes = pieces[0], sum(piece.size_bytes for piece in pieces)
    others = len({piece.path for piece in pieces}) - 1
    if isinstance(format, FilelessInput):
        label = format.label(first)
    elif others:
        label = f"{first.path} and {others:,} more file{'s' * (others > 1)}"
    else:
        label = f"{first.path}:{first.start}+{total_bytes}"
    return Split(
        label=label,
        size_bytes=total_bytes,
        nodes=_nearest_nodes(group),
        unsplittable=format.reads_files and total_bytes > 2 * size_bytes,
        is_guessed=format.guesses_cuts and first.start > 0,
        data=pickle.dumps([(index, *_PIECE_FIELDS(piece)) for piece in pieces]),
    )


def _nearest_nodes(group: list[_LocatedPiece]) -> list[str]:
    held: Counter[str] = Counter()
    for located in group:
        for block in located.blocks:
            overlap = min(_end(block), located.piece.end) - max(block.offset, located.piece.start)
            held.update(dict.fromkeys(block.nodes, overlap))
    most = max(held.values(), default=0)
    ranked = held.most_common()
    # Nodes that tie for the most are all named: a block may have many replicas.
    return [
        node
        for rank, (node, count) in enumerate(ranked)
        if count == most or (rank < MAX_NODES_PER_SPLIT and 2 * count > most)
    ]


def _end(block: BlockLocation) -> int:
    return block.offset + block.size_bytes
