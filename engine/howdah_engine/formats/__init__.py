"""Input and output formats. Making a format loads neither Arrow nor NumPy; using one does.

Each format has a folder, whose `format.py` holds its public class and imports the rest only when
it is used. `reading`, `writing`, `lines`, `tables` and `arrow` hold what several formats share.
"""

from importlib import import_module

from howdah_engine.formats.avro.format import Avro
from howdah_engine.formats.base import BadRecord, PartWriter
from howdah_engine.formats.binary.format import FixedLength, WholeFile
from howdah_engine.formats.csv.format import Csv
from howdah_engine.formats.delta.format import Delta
from howdah_engine.formats.json.format import JsonLines
from howdah_engine.formats.orc.format import Orc
from howdah_engine.formats.pairs.format import Pairs
from howdah_engine.formats.parquet.format import Parquet
from howdah_engine.formats.reading.format import Generated, InputFormat
from howdah_engine.formats.sequence.format import SequenceFile
from howdah_engine.formats.sql.format import Sql
from howdah_engine.formats.text.format import KeyValue, Text
from howdah_engine.formats.writing.format import OutputFormat

__all__ = [
    "Avro",
    "BadRecord",
    "Csv",
    "Delta",
    "FixedLength",
    "Generated",
    "InputFormat",
    "JsonLines",
    "KeyValue",
    "Orc",
    "OutputFormat",
    "Pairs",
    "Parquet",
    "PartWriter",
    "SequenceFile",
    "Sql",
    "Text",
    "WholeFile",
]


def preload() -> None:
    """Import what most attempts read and write with, so that a fork server pays for it once."""
    for module in (
        "lines.batch",
        "text.writer",
        "reading.batches",
        "pairs.file",
        "binary.fixed_records",
    ):
        import_module(f"{__name__}.{module}")
