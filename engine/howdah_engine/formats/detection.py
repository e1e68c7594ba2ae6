"""Says which format a file is in, for where no job says so. A new format needs a row here."""

from howdah_common.fs.filesystem import FileStatus, FileSystem
from howdah_engine.formats import Csv, InputFormat, JsonLines, Pairs, Parquet, Text
from howdah_engine.formats.compression import compression_of
from howdah_engine.formats.lines.signatures import PAIRS_MAGIC

_BY_FIRST_BYTES: dict[bytes, type[InputFormat]] = {b"PAR1\x15": Parquet, PAIRS_MAGIC: Pairs}
_BY_EXTENSION: dict[str, type[InputFormat]] = {
    "csv": Csv,
    "tsv": Csv,
    "jsonl": JsonLines,
    "ndjson": JsonLines,
    "parquet": Parquet,
}


def format_of(fs: FileSystem, file: FileStatus) -> InputFormat:
    """A file's first bytes decide, and then its name. Any other file is taken for text."""
    with fs.open(file.path, file.version) as stored:
        start = stored.read(max(map(len, _BY_FIRST_BYTES)))
    for magic, format in _BY_FIRST_BYTES.items():
        if start.startswith(magic):
            return format()
    name = file.name.rpartition(".")[0] if compression_of(file.path) else file.name
    return _BY_EXTENSION.get(name.rpartition(".")[2].lower(), Text)()
