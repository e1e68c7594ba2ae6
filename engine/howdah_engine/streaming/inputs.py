"""Hadoop's text, key-value and N-line input formats, cut into splits where Hadoop cuts them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import pyarrow as pa

from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_common.fs.globs import is_hidden
from howdah_engine.formats.base import Batch, Piece, ReadStats
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.lines.line_reader import Chunk, LineReader, can_cut
from howdah_engine.formats.reading.format import SLOP, is_cuttable, pieces_at
from howdah_engine.formats.settings import SplitSettings
from howdah_engine.kernels.arrays import Numbers, offsets_of, to_arrow
from howdah_engine.plan.listing import Listing
from howdah_engine.plan.splits import READ_BATCH_BYTES, SizedByWholeInput
from howdah_engine.streaming.classes import Source
from howdah_engine.streaming.config import LineLayout, StreamingConfig
from howdah_engine.streaming.lines import (
    IndexedLines,
    PairColumns,
    join_pairs,
    split_pairs,
    with_line_feeds,
)

LOCAL_BLOCK_BYTES = 32 << 20  # What Hadoop takes a local file's blocks to be.
_INPUT_CLASSES = {
    "SequenceFile": "SequenceFileAsTextInputFormat",
    "Avro": "AvroAsTextInputFormat",
    "Orc": "OrcInputFormat",
}


@contextmanager
def _with_streaming_advice() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        for format, name in _INPUT_CLASSES.items():
            if (advice := f"input_format={format}()") in str(error):
                raise BadInput(str(error).replace(advice, f"-inputformat {name}")) from None
        if "format" not in str(error).rpartition(". ")[2].lower():
            raise
        raise BadInput(
            f"{error} That takes a Python job. For Streaming, convert it to lines of UTF-8 first."
        ) from None


class LineBatch(Batch):
    def __init__(self, config: StreamingConfig, reader: LineReader, chunk: Chunk) -> None:
        self._config, self._reader, self._chunk = config, reader, chunk

    def __len__(self) -> int:
        return self._chunk.line_count

    def for_command(self) -> bytes | memoryview:
        config = self._config
        if not config.ignores_key:
            return join_pairs(*self.pairs(), config.map_input)
        if config.source is Source.KEY_VALUE:
            return join_pairs(pa.nulls(len(self)), self.pairs()[1], LineLayout(b""))
        return with_line_feeds(self._chunk.data, self._reader.ends)

    def pairs(self) -> PairColumns:
        lines = self._reader.ends.to_array(self._chunk.data)
        if self._config.source is Source.KEY_VALUE:
            separator = os.fsencode(self._config.settings.key_value_separator)[:1]
            return split_pairs(IndexedLines.of_column(lines), LineLayout(separator))
        return to_arrow(self.offsets()).cast(pa.string()).view(pa.binary()), lines

    def offsets(self) -> Numbers:
        """Where each line starts in its file."""
        chunk, ends = self._chunk, self._reader.ends
        if ends.custom:
            starts = offsets_of(ends.to_array(chunk.data))[:-1]
            starts = starts + np.arange(len(self)) * len(ends.custom)
        else:
            data = np.frombuffer(chunk.data.replace(b"\r\n", b" \n"), np.uint8)
            line_ends = np.flatnonzero((data == ord("\n")) | (data == ord("\r")))
            starts = np.append(0, line_ends[: len(self) - 1] + 1)
        offsets: Numbers = starts + chunk.offset
        if not (self._reader.piece.start or chunk.lines_before):
            offsets[0] = 0  # Even after a byte-order mark.
        return offsets


class StreamingInput(LineFormat, SizedByWholeInput):
    """A piece's `detail`, if it has one, is the start and the length that Hadoop would give it."""

    shares_splits = False

    def __init__(self, config: StreamingConfig, conf: Conf) -> None:
        self._config = config
        self._limits = SplitSettings.from_conf(conf)
        self._goal_bytes = 1
        self._block_bytes: dict[str, int] = {}  # By path.
        self.line_end = config.settings.record_delimiter or None

    def measure(self, fs: FileSystem, listings: Sequence[Listing]) -> None:
        settings = self._config.settings
        for listing in () if settings.recursive else listings:
            _refuse_inner_folders(fs, listing)
        files = [file for listing in listings for file in listing.files]
        self._goal_bytes = sum(file.size_bytes for file in files) // max(1, settings.maps)
        for file, blocks in zip(files, fs.locations([file.path for file in files]), strict=True):
            sizes = (block.size_bytes for block in blocks)
            self._block_bytes[file.path] = max(sizes, default=LOCAL_BLOCK_BYTES)

    @_with_streaming_advice()
    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        whole = pieces_at(file, [])
        config = self._config
        # In the middle of a bz2 file nothing tells a line's offset, or its number.
        needs_places = config.source is Source.N_LINES or (
            config.source is Source.TEXT
            and not (config.ignores_key and isinstance(config.mapper, str))
        )
        if not is_cuttable(file.path, is_lines=not needs_places):
            return whole
        if self._config.source is Source.N_LINES:
            starts = list(islice(self._group_starts(fs, whole[0]), self._limits.max_splits + 1))
            return pieces_at(file, starts) if starts else []
        if not can_cut(self.charset, self.line_end):
            return whole
        pieces = list(islice(self._ranges(file), self._limits.max_splits + 1))
        if len(pieces) > 1:
            self.lines(fs, pieces[0], ReadStats()).check_start()
        return pieces

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        with _with_streaming_advice():
            yield from super().batches(fs, piece, batch_bytes, stats)

    def batch(self, reader: LineReader, chunk: Chunk) -> LineBatch:
        return LineBatch(self._config, reader, chunk)

    def _ranges(self, file: FileStatus) -> Iterator[Piece]:
        limits, block_bytes = self._limits, self._block_bytes.get(file.path, LOCAL_BLOCK_BYTES)
        size = min(self._goal_bytes, block_bytes, limits.max_bytes or block_bytes)
        size = max(size, limits.min_bytes, 1)
        start = 0
        while True:
            is_last = (file.size_bytes - start) / size <= 1 + SLOP
            end = file.size_bytes if is_last else start + size
            # A line that starts right at a cut is the earlier split's.
            bounds = start and start + 1, min(end + 1, file.size_bytes)
            yield Piece(file.path, file.version, *bounds, (start, end - start))
            if is_last:
                return
            start = end

    def _group_starts(self, fs: FileSystem, whole: Piece) -> Iterator[int]:
        reader, step = self.lines(fs, whole, ReadStats()), self._config.settings.lines_per_map
        for chunk in reader.chunks(READ_BATCH_BYTES):
            yield from (
                self.batch(reader, chunk).offsets()[-chunk.lines_before % step :: step].tolist()
            )


def _refuse_inner_folders(fs: FileSystem, listing: Listing) -> None:
    for match in listing.matches:
        for child in fs.children(match.path) if match.is_folder else ():
            if child.is_folder and not is_hidden(child.name):
                raise UsageError(
                    f"Not a file: {child.path}. To read the folders within an input, pass "
                    "-D mapreduce.input.fileinputformat.input.dir.recursive=true."
                )
