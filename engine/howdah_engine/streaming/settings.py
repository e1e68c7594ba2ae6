"""The properties that only Streaming jobs read."""

from typing import Any

from howdah_common.conf.settings import Seconds, Settings, setting


def _separator(name: str, description: str) -> Any:
    return setting(name, "\t", description, min_length=1)


def _protocol(name: str, stream: str) -> Any:
    return setting(name, "text", f"The form of the {stream}: `text` or `keyonlytext`.")


class StreamingSettings(Settings):
    maps: int = setting(
        "mapreduce.job.maps", 2, "A Streaming job has at least about this many maps.", ge=0
    )
    recursive: bool = setting(
        "mapreduce.input.fileinputformat.input.dir.recursive",
        False,
        "Let a Streaming job read the folders within its input folders.",
    )
    lines_per_map: int = setting(
        "mapreduce.input.lineinputformat.linespermap",
        1,
        "How many lines each map gets from NLineInputFormat.",
        ge=1,
    )
    record_delimiter: str = setting(
        "textinputformat.record.delimiter",
        "",
        "What ends a record of a Streaming job's input, in place of LF, CRLF and CR.",
    )
    key_value_separator: str = _separator(
        "mapreduce.input.keyvaluelinerecordreader.key.value.separator",
        "Its first byte ends the key in KeyValueTextInputFormat.",
    )

    ignore_key: bool | None = setting(
        "stream.map.input.ignoreKey",
        None,
        "Give the mapper values without their keys. By default, only from TextInputFormat.",
    )
    map_input: str = _protocol("stream.map.input", "mapper's input")
    map_output: str = _protocol("stream.map.output", "mapper's output")
    reduce_input: str = _protocol("stream.reduce.input", "reducer's input")
    reduce_output: str = _protocol("stream.reduce.output", "reducer's output")
    map_input_separator: str = _separator(
        "stream.map.input.field.separator", "Between key and value in the mapper's input."
    )
    map_output_separator: str = _separator(
        "stream.map.output.field.separator", "Between the fields of the mapper's output."
    )
    map_key_fields: int = setting(
        "stream.num.map.output.key.fields",
        1,
        "How many fields of the mapper's output are the key.",
        ge=1,
        le=1 << 20,
    )
    reduce_input_separator: str = _separator(
        "stream.reduce.input.field.separator", "Between key and value in the reducer's input."
    )
    reduce_output_separator: str = _separator(
        "stream.reduce.output.field.separator", "Between the fields of the reducer's output."
    )
    reduce_key_fields: int = setting(
        "stream.num.reduce.output.key.fields",
        1,
        "How many fields of the reducer's output are the key.",
        ge=1,
        le=1 << 20,
    )

    partitioner: str = setting(
        "mapred.partitioner.class", "", "A Streaming job's partitioner, as with `-partitioner`."
    )
    comparator: str = setting(
        "mapreduce.job.output.key.comparator.class",
        "",
        "Name `KeyFieldBasedComparator` here to sort a Streaming job's keys by their fields.",
    )
    key_field_separator: str = _separator(
        "mapreduce.map.output.key.field.separator", "Between the fields that `-k` options count."
    )
    partitioner_options: str = setting(
        "mapreduce.partition.keypartitioner.options",
        "",
        "The fields that KeyFieldBasedPartitioner hashes, such as `-k1,2`.",
    )
    partition_fields: int | None = setting(
        "num.key.fields.for.partition", None, "N here stands for the options `-k1,N`.", ge=0
    )
    comparator_options: str = setting(
        "mapreduce.partition.keycomparator.options",
        "",
        "The order of KeyFieldBasedComparator, such as `-k1,1 -k2,2nr`.",
    )
    selection_separator: str = _separator(
        "mapreduce.fieldsel.data.field.separator", "Between the fields of FieldSelectionMapReduce."
    )
    map_selection: str = setting(
        "mapreduce.fieldsel.map.output.key.value.fields.spec",
        "0-:",
        "The key and value fields that FieldSelectionMapReduce maps to, such as `6,1-3:0-`.",
    )
    reduce_selection: str = setting(
        "mapreduce.fieldsel.reduce.output.key.value.fields.spec",
        "0-:",
        "The key and value fields that FieldSelectionMapReduce reduces to.",
    )

    output_separator: str = setting(
        "mapreduce.output.textoutputformat.separator",
        "\t",
        "Between key and value in a Streaming job's part files.",
    )
    compress: bool = setting(
        "mapreduce.output.fileoutputformat.compress", False, "Compress a Streaming job's output."
    )
    codec: str = setting(
        "mapreduce.output.fileoutputformat.compress.codec",
        "DefaultCodec",
        "`DefaultCodec` (.deflate), `GzipCodec`, `BZip2Codec`, `ZStandardCodec`, `SnappyCodec` "
        "or `Lz4Codec`.",
    )

    exit_is_failure: bool = setting(
        "stream.non.zero.exit.is.failure", True, "A command's non-zero status fails its attempt."
    )
    background_timeout_s: Seconds = setting(
        "howdah.streaming.background.timeout",
        30,
        "Seconds for which a process that a command leaves running may hold its stdout. After "
        "that the job fails.",
        ge=0,
    )
    reporter_prefix: str = setting(
        "stream.stderr.reporter.prefix",
        "reporter:",
        "What starts the counter and status lines on a command's stderr.",
    )
    variable_limit: int = setting(
        "stream.jobconf.truncate.limit",
        -1,
        "How many characters of each property a command's environment gets. -1 means all.",
    )
