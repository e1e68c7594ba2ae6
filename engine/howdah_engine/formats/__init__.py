"""Input and output formats. Making a format loads neither Arrow nor NumPy; using one does."""

from importlib import import_module

from howdah_engine.formats.base import BadRecord, Generated, InputFormat, OutputFormat, PartWriter
from howdah_engine.formats.binary import FixedLength, WholeFile
from howdah_engine.formats.csv import Csv
from howdah_engine.formats.jsonlines import JsonLines
from howdah_engine.formats.pairs import Pairs
from howdah_engine.formats.parquet import Parquet
from howdah_engine.formats.sql import Sql
from howdah_engine.formats.text import KeyValue, Text

__all__ = [
    "BadRecord",
    "Csv",
    "FixedLength",
    "Generated",
    "InputFormat",
    "JsonLines",
    "KeyValue",
    "OutputFormat",
    "Pairs",
    "Parquet",
    "PartWriter",
    "Sql",
    "Text",
    "WholeFile",
]


def preload() -> None:
    """Import what most attempts read and write with, so that a fork server pays for it once."""
    for module in ("text_reader", "text_writer", "batches", "pairs_file", "fixed_records"):
        import_module(f"{__name__}.{module}")
