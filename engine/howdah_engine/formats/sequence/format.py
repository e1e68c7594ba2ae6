"""`SequenceFile`: Hadoop's file of keys and values, cut at its sync markers."""

from collections.abc import Iterator, Sequence

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats.base import Batch, PartWriter, Piece, ReadStats, Sink
from howdah_engine.formats.errors import require
from howdah_engine.formats.reading.format import InputFormat, even_cuts, pieces_at
from howdah_engine.formats.settings import HADOOP_CODECS
from howdah_engine.formats.writing.format import OutputFormat


class SequenceFile(InputFormat, OutputFormat):
    """Reads and writes `(key, value)` records of Hadoop's standard Writables.

    Args:
        key: For output: the keys' class, such as "IntWritable". By default it follows from the
            first key of each part.
        value: The same for the values.
        compression: For output: "deflate", "gzip", "bz2", "zstd", "snappy" or "lz4". It is applied
            to blocks of records, so the file can still be split.
    """

    extension = ".seq"
    compresses_inside = True

    def __init__(
        self, key: str | None = None, value: str | None = None, *, compression: str | None = None
    ) -> None:
        own = "hadoop-lz4" if compression == "lz4" else compression
        require(
            own in (None, *HADOOP_CODECS.values()),
            "SequenceFile's compression= takes deflate, gzip, bz2, zstd, snappy or lz4, not "
            f"{compression!r}.",
        )
        super().__init__(own)
        self.key, self.value = _class_name("key", key), _class_name("value", value)
        self.writes_empty_parts = bool(key and value)

    def passes_over(self, fs: FileSystem, file: FileStatus) -> str:
        data = file.path.removesuffix(file.name) + "data"
        return "the index of a MapFile" if file.name in ("index", "bloom") and fs.find(data) else ""

    def pieces(self, fs: FileSystem, file: FileStatus, size_bytes: int) -> Sequence[Piece]:
        return pieces_at(file, even_cuts(fs, file, size_bytes)) if file.size_bytes else []

    def batches(
        self, fs: FileSystem, piece: Piece, batch_bytes: int, stats: ReadStats
    ) -> Iterator[Batch]:
        from howdah_engine.formats.sequence.pairs import read_batches

        return read_batches(fs, piece, batch_bytes, stats)

    def writer(self, sink: Sink) -> PartWriter:
        from howdah_engine.formats.sequence.pairs import PairWriter

        return PairWriter(self, sink, self.key, self.value)


def _class_name(argument: str, name: str | None) -> str | None:
    if name is None:
        return None
    from howdah_engine.formats.sequence.writables import PACKAGE, WRITABLES

    short = str(name).removeprefix(PACKAGE)
    require(short in WRITABLES, f"{argument}= takes one of {', '.join(WRITABLES)}, not {name!r}.")
    return short
