"""Says which format a file is in, for where no job says so. A new format needs a row here."""

import re

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats import (
    Avro,
    Csv,
    Delta,
    InputFormat,
    JsonLines,
    Orc,
    Pairs,
    Parquet,
    SequenceFile,
    Text,
)
from howdah_engine.formats.base import Piece, ReadStats
from howdah_engine.formats.compression import compression_of, open_input
from howdah_engine.formats.lines.signatures import (
    AVRO_MAGIC,
    ORC_MAGIC,
    PAIRS_MAGIC,
    SEQUENCE_MAGIC,
    wide_encoding,
)
from howdah_engine.protocol.previews import TABLE_LOG

_BY_FIRST_BYTES: dict[bytes, type[InputFormat]] = {
    b"PAR1\x15": Parquet,
    PAIRS_MAGIC: Pairs,
    AVRO_MAGIC: Avro,
    ORC_MAGIC: Orc,
    SEQUENCE_MAGIC: SequenceFile,
}
_BY_EXTENSION: dict[str, type[InputFormat]] = {
    "csv": Csv,
    "tsv": Csv,
    "jsonl": JsonLines,
    "ndjson": JsonLines,
    "orc": Orc,
    "parquet": Parquet,
}


def format_of_table(fs: FileSystem, folder: str) -> InputFormat | None:
    """The format of a folder whose log says which of its files count."""
    return Delta() if fs.find(f"{folder}/{TABLE_LOG}") else None


def format_of(fs: FileSystem, file: FileStatus) -> InputFormat:
    """A file's first bytes decide, and then its name. Any other file is taken for text."""
    with fs.open(file.path, file.version) as stored:
        start = stored.read(32)
    for magic, format in _BY_FIRST_BYTES.items():
        if re.match(magic, start, re.DOTALL):
            return format()
    name = file.name.rpartition(".")[0] if compression_of(file.path) else file.name
    format = _BY_EXTENSION.get(name.rpartition(".")[2].lower(), Text)
    if format is Text or format is Csv or format is JsonLines:
        return format(encoding=wide_encoding(first_bytes(fs, file, 8)) or "utf-8")
    return format()


def first_bytes(fs: FileSystem, file: FileStatus, count: int) -> bytes:
    """They are decompressed, if the file's name says so."""
    whole = Piece(file.path, file.version, 0, file.size_bytes)
    with open_input(fs, whole, ReadStats()) as (stream, _):
        return stream.read(count)
