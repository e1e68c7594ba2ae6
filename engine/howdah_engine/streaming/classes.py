"""The Java classes that howdah stands in for. Any other is refused by name, with what to use."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from typing import TypeVar

from howdah_common.errors import UsageError
from howdah_engine.streaming.scripts import split_command

ChoiceT = TypeVar("ChoiceT")

# Packages in lower case and then a class, which `Mapper.py` and `my.script.sh` are not.
_CLASS_NAME = re.compile(r"(?:[a-z_][a-z0-9_]*\.){2,}[A-Z][\w$]+")
_HADOOP_PACKAGE = re.compile(r"(?:org\.apache\.(?:hadoop|avro|orc)|io\.delta)\.(?:[a-z0-9]+\.)*")


class Builtin(Enum):
    IDENTITY = auto()
    AGGREGATE = auto()
    FIELD_SELECTION = auto()


class Source(Enum):
    TEXT = auto()
    KEY_VALUE = auto()
    N_LINES = auto()
    SEQUENCE = auto()
    SEQUENCE_AS_TEXT = auto()
    AVRO = auto()
    ORC = auto()
    DELTA = auto()


class Target(Enum):
    TEXT = auto()
    NOTHING = auto()
    SEQUENCE = auto()
    AVRO = auto()
    ORC = auto()


_MAPPERS = {"IdentityMapper": Builtin.IDENTITY, "FieldSelectionMapReduce": Builtin.FIELD_SELECTION}
_REDUCERS = {
    "IdentityReducer": Builtin.IDENTITY,
    "FieldSelectionMapReduce": Builtin.FIELD_SELECTION,
    "ValueAggregatorReducer": Builtin.AGGREGATE,
}
_COMBINERS = {"IdentityReducer": Builtin.IDENTITY, "ValueAggregatorCombiner": Builtin.AGGREGATE}
_PROGRAMS = {"mapper": _MAPPERS, "combiner": _COMBINERS, "reducer": _REDUCERS}
SOURCES = {
    "TextInputFormat": Source.TEXT,
    "KeyValueTextInputFormat": Source.KEY_VALUE,
    "NLineInputFormat": Source.N_LINES,
    "SequenceFileInputFormat": Source.SEQUENCE,
    "SequenceFileAsTextInputFormat": Source.SEQUENCE_AS_TEXT,
    "AvroAsTextInputFormat": Source.AVRO,
    "OrcInputFormat": Source.ORC,
    "DeltaInputFormat": Source.DELTA,
}
LINE_SOURCES = (Source.TEXT, Source.KEY_VALUE, Source.N_LINES)
TARGETS = {
    "TextOutputFormat": Target.TEXT,
    "NullOutputFormat": Target.NOTHING,
    "SequenceFileOutputFormat": Target.SEQUENCE,
    "AvroTextOutputFormat": Target.AVRO,
    "OrcOutputFormat": Target.ORC,
}
LACKING_CODECS = {Target.AVRO: ("gzip", "hadoop-lz4"), Target.ORC: ("gzip", "bz2")}
HASHES_FIELDS = {"HashPartitioner": False, "KeyFieldBasedPartitioner": True}
COMPARES_FIELDS = {"Text$Comparator": False, "KeyFieldBasedComparator": True}


def program(role: str, text: str) -> Builtin | str:
    """What runs as the mapper, combiner or reducer: a stand-in, or else `text` as a command."""
    name = text.strip()
    if not name:
        return Builtin.IDENTITY
    if role != "mapper" and name.lower() == "aggregate":
        return Builtin.AGGREGATE
    if _CLASS_NAME.fullmatch(name):
        return choose(f"-{role}", name, _PROGRAMS[role], "a command, or ")
    if not split_command(text) or "\0" in text:
        raise UsageError(f"-{role} {text!r} is not a command.")
    return text


def choose(option: str, name: str, choices: Mapping[str, ChoiceT], others: str = "") -> ChoiceT:
    name = name.strip()
    package = _HADOOP_PACKAGE.match(name)
    short_name = name[package.end() :] if package else name
    if short_name not in choices:
        raise UsageError(
            f"{option} : class not found : {name}. howdah runs no Java. Use {others}one of the "
            f"classes that it stands in for: {', '.join(choices)}."
        )
    return choices[short_name]
