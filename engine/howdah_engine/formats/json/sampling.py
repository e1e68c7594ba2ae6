"""What the plan learns of a JSON table's types from a few of its lines."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import FolderFile, Piece, ReadStats
from howdah_engine.formats.compression import compression_of
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.json.numbers import number_types
from howdah_engine.formats.json.reader import parse_line, read_batches
from howdah_engine.formats.lines.format import LineFormat
from howdah_engine.formats.reading.format import pieces_at
from howdah_engine.formats.tables.folder_columns import NULL_PARTITION

_SAMPLE_BYTES = 2 << 20
_SAMPLE_PLACES = 32
_OWN_PART = re.compile(r"part-(m-)?\d+\.jsonl.*")
_PROBE_BYTES = 1 << 10


def float_fields(format: LineFormat, fs: FileSystem, files: Sequence[FileStatus]) -> set[str]:
    """The fields that hold a float somewhere in the sample, which depends on the files alone."""
    found: set[str] = set()
    for piece, size_bytes in _places(format, [file for file in files if file.size_bytes]):
        reader = format.lines(fs, piece, ReadStats())
        with suppress(BadInput, ValueError, RecursionError):  # The map that meets it reports it.
            for chunk in islice(reader.chunks(size_bytes + 1), 1):
                lines = (reader.decode(line, 0) for line in reader.ends.split(chunk.data))
                fields = number_types(list(map(parse_line, lines)))
                found.update(path for path, kinds in fields if float in kinds)
    return found


def _places(format: LineFormat, files: Sequence[FileStatus]) -> Iterator[tuple[Piece, int]]:
    """Where to read, and how much: evenly among the files, and evenly within each."""
    files = files[:: 1 + len(files) // (_SAMPLE_PLACES + 1)]
    for file in files:
        is_stream = compression_of(file.path, format.compression) or format.charset.transcoded
        count = 1 if is_stream else _SAMPLE_PLACES // len(files)
        for start, end in pairwise(file.size_bytes * n // count for n in range(count + 1)):
            yield Piece(file.path, file.version, start, end), _SAMPLE_BYTES // len(files) // count


def folder_types(
    format: LineFormat, fs: FileSystem, files: Sequence[FolderFile]
) -> dict[str, type]:
    """The parts that `partition_by` wrote keep the columns, so one row shows their types."""
    for file, columns in files:
        if columns and _OWN_PART.fullmatch(file.name) and NULL_PARTITION not in file.path:
            reader = format.lines(fs, pieces_at(file, [])[0], ReadStats())
            for batch in read_batches(reader, _PROBE_BYTES, None):
                row = batch.records()[0]
                kinds = {c.name: type(row.get(c.name)) for c in columns if type(row) is dict}
                return {name: kind for name, kind in kinds.items() if kind in (int, float, bool)}
    return {}
