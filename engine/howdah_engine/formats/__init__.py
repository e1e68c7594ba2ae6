"""Input and output formats. Making a format loads neither Arrow nor NumPy; using one does."""

from howdah_engine.formats.base import BadRecord, Generated, InputFormat, OutputFormat, PartWriter
from howdah_engine.formats.binary import FixedLength, WholeFile
from howdah_engine.formats.pairs import Pairs
from howdah_engine.formats.text import KeyValue, Text

__all__ = [
    "BadRecord",
    "FixedLength",
    "Generated",
    "InputFormat",
    "KeyValue",
    "OutputFormat",
    "Pairs",
    "PartWriter",
    "Text",
    "WholeFile",
]
