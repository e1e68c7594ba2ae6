"""Works out what a Streaming job does, from its options (the spec) and properties (the settings).

A mistake is refused before any work. This module loads neither Arrow nor NumPy.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

from howdah_common.conf.properties import Conf
from howdah_common.errors import UsageError
from howdah_common.libraries.pins import Resolution
from howdah_engine.formats.settings import HADOOP_CODECS
from howdah_engine.protocol.package import (
    NO_REDUCER,
    PackageManifest,
    SideFile,
    StreamingSpec,
    write_package,
)
from howdah_engine.streaming import classes
from howdah_engine.streaming.classes import Builtin, Source, Target, choose, program
from howdah_engine.streaming.key_specs import KeySpec, parse_key_specs
from howdah_engine.streaming.selection import Selection
from howdah_engine.streaming.settings import StreamingSettings


@dataclass(frozen=True, slots=True)
class LineLayout:
    """How a line holds a pair: the key is the first `key_fields` fields."""

    separator: bytes
    key_fields: int = 1
    key_only: bool = False


# To ignore one of these would change the job's result.
_JAVA_PROPERTIES = {
    "mapreduce.input.pathFilter.class": "Choose the files with a glob in -input.",
    "mapred.input.pathFilter.class": "Choose the files with a glob in -input.",
    "mapred.mapper.class": "Use -mapper.",
    "mapred.reducer.class": "Use -reducer.",
}


class StreamingConfig:
    def __init__(self, spec: StreamingSpec, conf: Conf) -> None:
        self.spec = spec
        self.settings = settings = StreamingSettings.from_conf(conf)
        self.warnings: list[str] = []
        for name, advice in _JAVA_PROPERTIES.items():
            if conf.get(name):
                raise UsageError(f"{name} names a Java class, and howdah runs no Java. {advice}")

        self.mapper = program("mapper", spec.mapper)
        self.reducer = program("reducer", "" if spec.reducer == NO_REDUCER else spec.reducer)
        aggregates = self.reducer is Builtin.AGGREGATE and not spec.combiner
        self.combiner = Builtin.AGGREGATE if aggregates else program("combiner", spec.combiner)
        for name, value in spec.environment.items():
            if not name or "=" in name or "\0" in name + value:
                raise UsageError(f"{name!r} cannot be set in a command's environment.")

        input_format = spec.input_format or "TextInputFormat"
        self.source = choose("-inputformat", input_format, classes.SOURCES)
        self.ignores_key = (
            self.source is Source.TEXT if settings.ignore_key is None else settings.ignore_key
        )
        output_format = spec.output_format or "TextOutputFormat"
        self.target = choose("-outputformat", output_format, classes.TARGETS)
        self.writes_output = self.target is not Target.NOTHING
        self.compression = (
            choose("The output codec", settings.codec, HADOOP_CODECS) if settings.compress else None
        )
        if self.compression in classes.LACKING_CODECS.get(self.target, ()):
            raise UsageError(f"{output_format} has no {settings.codec}. Use SnappyCodec.")
        self.map_input = _layout(settings.map_input, settings.map_input_separator)
        self.map_output = _layout(
            settings.map_output, settings.map_output_separator, settings.map_key_fields
        )
        self.reduce_input = _layout(settings.reduce_input, settings.reduce_input_separator)
        self.reduce_output = _layout(
            settings.reduce_output, settings.reduce_output_separator, settings.reduce_key_fields
        )
        streams = settings.map_input, settings.map_output
        self.warnings += (
            f"-io {protocol} is unknown, so lines are exchanged as `text`."
            for protocol in {*streams, settings.reduce_input, settings.reduce_output}
            if protocol.lower() not in ("text", "keyonlytext")
        )
        separator = os.fsencode(settings.selection_separator)
        self.map_selection = Selection.parse(settings.map_selection, separator)
        self.reduce_selection = Selection.parse(settings.reduce_selection, separator)

        self.key_field_separator = os.fsencode(settings.key_field_separator)
        partitioner = spec.partitioner or settings.partitioner or "HashPartitioner"
        self.partitions_by_fields = choose("-partitioner", partitioner, classes.HASHES_FIELDS)
        fields = settings.partition_fields
        self.partition_specs = self._key_specs(
            settings.partitioner_options if fields is None else f"-k1,{fields}",
            self.partitions_by_fields,
            "-partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner",
        )
        comparator = settings.comparator or "Text$Comparator"
        self.order_specs = self._key_specs(
            settings.comparator_options,
            choose("The key comparator", comparator, classes.COMPARES_FIELDS),
            "-D mapreduce.job.output.key.comparator.class="
            "org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
        )

    def _key_specs(self, options: str, is_used: bool, remedy: str) -> list[KeySpec]:
        if not options.strip():
            return []
        if not is_used:
            self.warnings.append(f"The key options {options!r} do nothing without {remedy}.")
            return []
        specs, ignored = parse_key_specs(options)
        self.warnings += (
            f"{word!r} in the key options {options!r} is ignored: only -k, -n and -r count."
            for word in ignored
        )
        return specs


def write_streaming_package(
    file: IO[bytes],
    spec: StreamingSpec,
    conf: Conf,
    side_files: Iterable[SideFile] = (),
    libraries: Resolution | None = None,
    requirements_file: str = "",
) -> None:
    """`conf` is the request's. It is only checked here, together with `spec`."""
    StreamingConfig(spec, conf)
    manifest = PackageManifest(streaming=spec, requirements_file=requirements_file)
    write_package(file, manifest, side_files=side_files, libraries=libraries)


def _layout(protocol: str, separator: str, key_fields: int = 1) -> LineLayout:
    if protocol.lower() in ("rawbytes", "typedbytes"):
        raise UsageError(
            f"-io {protocol} is not supported: commands exchange lines of text. Encode binary "
            "data, as in Base64, or write a Python job, whose keys and values may be bytes."
        )
    return LineLayout(os.fsencode(separator), key_fields, protocol.lower() == "keyonlytext")
