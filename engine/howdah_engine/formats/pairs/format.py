"""`Pairs`: keys and values with their Python types, as they pass between chained jobs."""

from collections.abc import Iterator, Sequence
from typing import Any

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import Batch, PartWriter, Piece, ReadStats, Sink, numbered
from howdah_engine.formats.blocks import HADOOP_FRAMED
from howdah_engine.formats.errors import require
from howdah_engine.formats.reading.format import InputFormat, even_cuts, pieces_at, snap
from howdah_engine.formats.writing.format import OutputFormat


class Pairs(InputFormat, OutputFormat):
    """Keeps `(key, value)` records with their Python types. Reading them runs pickle.

    Args:
        compression: For output: "gzip", "bz2", "xz", "zstd", "lz4" or "deflate". It is applied
            inside the file, which can still be split.
    """

    extension = ".pairs"
    compresses_inside = True

    def __init__(self, compression: str | None = None) -> None:
        require(
            compression not in HADOOP_FRAMED,
            f"Pairs' compression= takes gzip, bz2, xz, zstd, lz4 or deflate, not {compression!r}.",
        )
        super().__init__(compression)

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        if cuts := even_cuts(fs, file, size_bytes):
            from howdah_engine.formats.pairs.file import PairsFile

            with fs.open(file.path, file.version) as stored:
                cuts = snap(cuts, PairsFile(stored, file.path).frame_offsets[:-1])
        return pieces_at(file, cuts)

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.pairs.file import PairsFile
        from howdah_engine.formats.reading.batches import KeyValueBatch

        reach = stats.meter(piece)
        with fs.open(piece.path, piece.version) as stored:
            for before, decode in PairsFile(stored, piece.path).read(piece.start, piece.end):
                reach(stored.tell())
                yield KeyValueBatch(decode, numbered(piece.path, before), stats)
        reach(piece.end)

    def writer(self, sink: Sink) -> PartWriter:
        from howdah_engine.formats.pairs.file import PairsWriter

        return PairsWriter(self, sink)


class StoredRecords(Pairs):
    """Reads the records of `howdah.Records`, which are stored as the values of small frames."""

    def __init__(self, code: Sequence[Any]) -> None:
        """`code` has the classes of the records, so that the job's package has them too."""
        super().__init__()
        self.code = code

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.pairs.file import PairsFile
        from howdah_engine.formats.reading.batches import ListBatch

        reach, end = stats.meter(piece), 0
        records: list[Any] = []
        with fs.open(piece.path, piece.version) as stored:
            start = piece.start
            for before, decode in PairsFile(stored, piece.path).read(piece.start, piece.end):
                records += (values := decode()[1])
                end = before + len(values)
                if stored.tell() - start >= batch_bytes:
                    reach(start := stored.tell())
                    yield ListBatch(records, numbered("the input", end - len(records)), stats)
                    records = []
        reach(piece.end)
        if records:
            yield ListBatch(records, numbered("the input", end - len(records)), stats)
